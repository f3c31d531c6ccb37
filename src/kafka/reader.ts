import { after } from '../core/pause';
import type { Slab } from '../core/record';
import { BatchDecoder } from './batch-decoder';
import { KafkaError } from './errors';
import type { Fetched } from './requests';

export interface PartitionReader {
  /**
   * Resolves when take() has progress to give (records, or only hidden ones), or when the signal aborts or the time
   * passes. Once what was buffered has been taken, rejects with OffsetOutOfRangeError, TopicGoneError,
   * UnreadableBatchError or a KafkaError that retrying cannot mend, such as a missing permission.
   */
  wait(signal: AbortSignal, timeoutMs: number): Promise<void>;
  /** All that is buffered. `nextOffset` is past trailing control, aborted and empty batches. No slab is empty. */
  take(): { slabs: Slab[]; nextOffset: number };
  /** At the last fetch, the broker had more than has been taken. */
  readonly isBehind: boolean;
  /** Set it, and a wait fetches a full buffer, however many readers share the memory. */
  isFavoured: boolean;
  close(): void;
}

/** The buffer between the fetcher, which fills it, and whoever reads one partition. */
export class Reader implements PartitionReader {
  /** The memory held by what take() would return. */
  bufferedBytes = 0;
  /** Somebody has waited for this reader and had nothing since. */
  starved = false;
  isFavoured = false;
  /** Set for good, by a failure or by close(). */
  ended?: Error;
  private slabs: Slab[] = [];
  private takenTo: number;
  private endOffset = 0;
  /** The rest of the last fetch, left compressed until there is room for it. */
  private undecoded?: BatchDecoder;
  private readonly waiters = new Set<() => void>();

  constructor(
    readonly topic: string,
    readonly partition: number,
    public nextOffset: number,
    private readonly onChange: () => void,
  ) {
    this.takenTo = nextOffset;
  }

  get needsFetch(): boolean {
    return !this.undecoded && !this.ended;
  }

  get isBehind(): boolean {
    return !this.ended && this.takenTo < this.endOffset;
  }

  async wait(signal: AbortSignal, timeoutMs: number): Promise<void> {
    if (!this.hasProgress && !this.ended && !signal.aborted) {
      this.starved = true;
      this.onChange();
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          cancel();
          signal.removeEventListener('abort', wake);
          this.waiters.delete(wake);
          resolve();
        };
        const cancel = after(timeoutMs, wake);
        signal.addEventListener('abort', wake);
        this.waiters.add(wake);
      });
    }
    if (this.ended && !this.hasProgress && !signal.aborted) throw this.ended;
  }

  take(): { slabs: Slab[]; nextOffset: number } {
    const { slabs, nextOffset } = this;
    if (this.hasProgress) this.onChange();
    this.slabs = [];
    this.bufferedBytes = 0;
    this.takenTo = nextOffset;
    return { slabs, nextOffset };
  }

  close(): void {
    this.fail(
      new KafkaError(`The reader of topic "${this.topic}", partition ${this.partition} is closed.`, 'CLOSED', false),
    );
  }

  accept(fetched: Fetched): void {
    this.endOffset = fetched.endOffset;
    if (!this.ended) this.undecoded = new BatchDecoder(fetched, this.nextOffset);
  }

  /** Decodes what has been fetched until `limit` bytes are buffered. */
  fill(limit: number): void {
    const decoder = this.undecoded;
    if (!decoder) return;
    try {
      while (!decoder.done && this.bufferedBytes < limit) {
        const bytes = decoder.decodeInto(this.slabs);
        // Bytes count only along with progress, or nobody would be woken to take them.
        if (decoder.nextOffset > this.nextOffset) this.bufferedBytes += bytes;
        this.nextOffset = decoder.nextOffset;
      }
      if (decoder.done) this.undecoded = undefined;
    } catch (error) {
      this.fail(error as Error);
    }
    if (this.hasProgress) this.wake();
  }

  fail(error: Error): void {
    this.ended ??= error;
    this.undecoded = undefined;
    this.wake();
    this.onChange();
  }

  private get hasProgress(): boolean {
    return this.nextOffset > this.takenTo;
  }

  private wake(): void {
    this.starved = false;
    for (const wake of this.waiters) wake();
  }
}
