import type { Slab } from '../core/record';
import { WireReader } from '../core/wire';
import type { KafkaClient, PartitionReader } from '../kafka/client';
import type { Place } from './session';

const SILENCE_MS = 9000;
const NEVER = new AbortController().signal;

/** Reads one partition forwards, as far as it is asked to each time. Unlike a consumer, it gives up in an outage. */
export class Scanner {
  private reader?: PartitionReader;

  constructor(
    private readonly kafka: KafkaClient,
    private readonly place: Place,
    /** The next offset to read. */
    public at: number,
  ) {}

  /** The last slabs may go past `end`. */
  async *upTo(end: number): AsyncGenerator<Slab> {
    const { topic, partition } = this.place;
    while (this.at < end) {
      this.reader ??= this.kafka.read(topic, partition, this.at);
      await this.reader.wait(NEVER, SILENCE_MS);
      const { slabs, nextOffset } = this.reader.take();
      if (nextOffset === this.at) {
        throw new Error(
          `Kafka has sent nothing of topic "${topic}", partition ${partition} for ${SILENCE_MS / 1000} s.`,
        );
      }
      this.at = nextOffset;
      yield* slabs;
    }
  }

  close(): void {
    this.reader?.close();
  }
}

export async function* scan(kafka: KafkaClient, place: Place, from: number, end: number): AsyncGenerator<Slab> {
  const scanner = new Scanner(kafka, place, from);
  try {
    yield* scanner.upTo(end);
  } finally {
    scanner.close();
  }
}

export const keyAt = ({ data, starts }: Slab, row: number): Buffer | null => new WireReader(data, starts[row]).bytes();
