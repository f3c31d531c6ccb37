import { QueueReader } from '../amqp/reader';
import type { CheckedConfig } from '../core/config';
import { Bell, pause } from '../core/pause';
import type { CheckedRoute } from '../core/route-check';
import { atMost } from '../kafka/retry';
import { reasonOf, statusOf } from '../temporal/calls';
import { troubleOf } from './owner';
import { QueueHandOff, type QueueServices } from './queue-hand-off';
import { QueuePosition } from './queue-position';

const MAX_BACKOFF_MS = 5000;
const LAST_CALL_MS = 2000;

/** Keeps one queue's hand-off going. Held messages stay held through Temporal's outages, which spends no deliveries. */
export class QueueConsumer {
  /** Rejects with what the consumer cannot recover from; resolves after stop(). */
  readonly done: Promise<void>;
  private readonly stopping = new AbortController();
  private readonly news = new Bell();

  constructor(
    private readonly config: CheckedConfig,
    private readonly services: QueueServices,
    private readonly route: CheckedRoute,
    private readonly queue: string,
  ) {
    this.done = this.run();
    this.done.catch(() => undefined); // the caller may look only later
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.news.ring();
    await this.done.catch(() => undefined);
  }

  private async run(): Promise<void> {
    const { services, route, queue, news } = this;
    const { signal } = this.stopping;
    // The reader outlasts the last start, whose messages must be acknowledged and not given back.
    const closing = new AbortController();
    const reader = new QueueReader(this.config.amqp, queue, closing.signal, news.ring);
    const position = new QueuePosition(services, queue);
    let handOff: QueueHandOff | undefined;
    try {
      for (let failures = 0; !signal.aborted;) {
        try {
          handOff ??= new QueueHandOff(services, route, queue, await position.load(), news);
          const trouble = (await handOff.turn(reader.receiver)) ?? reader.trouble;
          if (!(await position.tidy(handOff.chain.position))) handOff = void handOff.close();
          if (trouble) services.troubles.raise(queue, trouble);
          else services.troubles.resolve(queue);
          failures = 0;
        } catch (error) {
          services.troubles.raise(queue, queueTroubleOf(error));
          await pause(Math.min(100 * 2 ** failures++, MAX_BACKOFF_MS), signal);
        }
      }
      if (handOff) await atMost(LAST_CALL_MS, Promise.allSettled([handOff.settleDoubt()]));
    } finally {
      handOff?.close();
      closing.abort();
      await reader.done;
    }
  }
}

/** Throws an error that waiting will not mend. */
function queueTroubleOf(error: unknown): string {
  if (statusOf(error) !== undefined) return `Temporal is failing, so messages wait in the queue: ${reasonOf(error)}`;
  return troubleOf(error);
}
