import type { Logger } from '../core/logger';
import { pause } from '../core/pause';
import { KafkaError, messageOf } from './errors';

const WARN_EVERY_MS = 30_000;

/** About 50 ms after the first failure, doubling up to a second. */
export const backoffMs = (failures: number): number =>
  Math.min(25 * 2 ** failures, 1_000) * (0.8 + Math.random() * 0.4);

/** Waits for `work` to settle, but for no longer than `ms`. */
export async function atMost(ms: number, work: Promise<unknown>): Promise<void> {
  const finished = new AbortController();
  await Promise.race([work.catch(() => undefined), pause(ms, finished.signal)]);
  finished.abort();
}

/** Repeats an attempt that fails in a passing way, starting none after `budgetMs`. */
export async function retrying<T>(budgetMs: number, signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + budgetMs;
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      const delay = backoffMs(failures);
      const passing = error instanceof KafkaError && error.retriable;
      if (!passing || signal.aborted || performance.now() + delay > deadline) throw error;
      await pause(delay, signal);
    }
  }
}

/** For loops that retry for ever: an outage is a line every half minute, not one for each attempt. */
export function rareWarning(logger: Logger, message: string): (error: unknown, fields?: object) => void {
  let warnedAt = -Infinity;
  return (error, fields) => {
    if (performance.now() - warnedAt < WARN_EVERY_MS) return;
    warnedAt = performance.now();
    logger.warn({ ...fields, reason: messageOf(error) }, message);
  };
}
