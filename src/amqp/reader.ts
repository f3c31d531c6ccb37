import { once } from 'node:events';
import { pause } from '../core/pause';
import type { Brokers } from '../core/queues';
import { Receiver } from './receiver';

const MAX_BACKOFF_MS = 5000;

/** Keeps a receiver on a queue, through any outage, until the signal aborts. */
export class QueueReader {
  /** Resolves once the last receiver has given back what it held. */
  readonly done: Promise<void>;
  /** Why there is no receiver, once an attempt has failed. */
  trouble?: string;
  private latest?: Receiver;

  constructor(brokers: Brokers, url: string, signal: AbortSignal, onNews: () => void) {
    this.done = this.run(() => new Receiver(brokers, url, onNews), signal, onNews);
  }

  get receiver(): Receiver | undefined {
    return this.latest?.line.failure ? undefined : this.latest;
  }

  private async run(connect: () => Receiver, signal: AbortSignal, onNews: () => void): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      const receiver = connect();
      const ending = new AbortController();
      const stopped = once(signal, 'abort', ending).catch(() => undefined);
      void receiver.open().then(
        () => {
          [this.latest, this.trouble, failures] = [receiver, undefined, 0];
          onNews();
        },
        () => undefined, // the line has ended with the same error
      );
      await Promise.race([receiver.line.ended, stopped]);
      ending.abort();
      if (signal.aborted) return receiver.close();
      this.trouble = receiver.line.failure!.message;
      await pause(Math.min(100 * 2 ** failures, MAX_BACKOFF_MS), signal);
    }
  }
}
