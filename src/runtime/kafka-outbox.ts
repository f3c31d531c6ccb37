import type { Outbox } from '../../activities/services';
import { deadLetterOf, type DeadLetterFacts } from '../core/dead-letter';
import { ConfigError, PermanentError } from '../core/errors';
import type { Destination } from '../core/handlers';
import { isQueue } from '../core/queues';
import type { Message } from '../core/record';
import type { KafkaClient, OutgoingMessage } from '../kafka/client';
import { hasType, RecordTooLargeError } from '../kafka/errors';

const KAFKA_DEFAULT_MAX_BYTES = 1_048_588;
const HEADER_ROOM = 64 * 1024;
/** A record that may be refused for its size goes alone, so that its neighbours are not sent twice. */
const ALONE_FROM_BYTES = 64 * 1024;

interface Waiting {
  message: OutgoingMessage;
  resolve: () => void;
  reject: (error: unknown) => void;
}

const isRefusal = (error: unknown): boolean =>
  error instanceof RecordTooLargeError || hasType(error, 'INVALID_RECORD', 'CORRUPT_MESSAGE');

/** Publishes outputs and dead letters. Those that are ready together go in one request, in the order given. */
export class KafkaOutbox implements Outbox {
  private readonly queues = new Map<string, Waiting[]>();
  private readonly prepared = new Map<string, Promise<number>>();

  constructor(
    private readonly kafka: KafkaClient,
    /** Keep error messages out of dead letters' headers. */
    private readonly terse: boolean,
  ) {}

  async publish(topic: string, message: Message): Promise<void> {
    try {
      await this.send(topic, message);
    } catch (error) {
      throw isRefusal(error) ? new PermanentError((error as Error).message) : error;
    }
  }

  async deadLetter({ topic, partition }: Destination, original: Message, facts: DeadLetterFacts): Promise<void> {
    try {
      const partitions = await this.prepare(topic, facts.topic);
      // As in Spring Kafka, a partition that the topic lacks leaves the choice to the key.
      const place = Number.isInteger(partition) && partition! >= 0 && partition! < partitions ? { partition } : {};
      await this.send(topic, { ...deadLetterOf(original, facts, this.terse), ...place }).catch((error: unknown) => {
        if (this.terse || !(error instanceof RecordTooLargeError)) throw error;
        return this.send(topic, { ...deadLetterOf(original, facts, true), ...place });
      });
    } catch (error) {
      // The topic may have been deleted, or an operator may be about to mend it.
      this.prepared.delete(topic);
      throw error;
    }
  }

  /** Creates a dead-letter topic if it is missing, and refuses one that would lose letters. Gives its partition count. */
  prepare(topic: string, source: string): Promise<number> {
    if (!this.prepared.has(topic)) this.prepared.set(topic, this.findOrCreate(topic, source));
    return this.prepared.get(topic)!;
  }

  private async findOrCreate(topic: string, source: string): Promise<number> {
    const found = await this.kafka.describeTopic(topic);
    if (found?.config?.compacted) {
      throw new ConfigError([
        `Dead-letter topic "${topic}" is compacted, so it would keep one letter for each key. Set its cleanup.policy to delete.`,
      ]);
    }
    if (found) return found.partitions;
    const model = isQueue(source) ? undefined : await this.kafka.describeTopic(source);
    const { partitions = 1, config: sourceConfig } = model ?? {};
    // Twice, since the producer may have compressed the record better than gzip does.
    const maxBytes = Math.min(
      2 * (sourceConfig?.maxMessageBytes ?? KAFKA_DEFAULT_MAX_BYTES) + HEADER_ROOM,
      2 ** 31 - 1,
    );
    const config = { 'max.message.bytes': `${maxBytes}`, 'cleanup.policy': 'delete', 'retention.ms': '-1' };
    await this.kafka.createTopic(topic, { partitions, config });
    return partitions;
  }

  private send(topic: string, message: OutgoingMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiting = { message, resolve, reject };
      if (this.queues.get(topic)?.push(waiting)) return;
      this.queues.set(topic, [waiting]);
      setImmediate(() => void this.flush(topic));
    });
  }

  private async flush(topic: string): Promise<void> {
    const queue = this.queues.get(topic)!;
    while (queue.length > 0) {
      const firstLarge = queue.findIndex(({ message }) => (message.value?.length ?? 0) >= ALONE_FROM_BYTES);
      const failure = await this.write(topic, queue.splice(0, firstLarge < 0 ? queue.length : Math.max(firstLarge, 1)));
      // During an outage, each would otherwise wait for all those before it to fail.
      if (failure) for (const { reject } of queue.splice(0)) reject(failure);
    }
    this.queues.delete(topic);
  }

  /** Returns the error if it was Kafka's trouble and not a record's. */
  private async write(topic: string, waiting: Waiting[]): Promise<unknown> {
    try {
      await this.kafka.publish(
        topic,
        waiting.map(({ message }) => message),
      );
      for (const { resolve } of waiting) resolve();
    } catch (error) {
      if (isRefusal(error) && waiting.length > 1) for (const one of waiting) await this.write(topic, [one]);
      else for (const { reject } of waiting) reject(error);
      if (!isRefusal(error)) return error;
    }
    return undefined;
  }
}
