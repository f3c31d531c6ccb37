import { parseDuration, type Duration } from './duration';
import type { RetryLaterOptions } from './errors';

export type RetryOptions =
  | {
      /** Counts the first try. 10 by default; may be Infinity. */
      attempts?: number;
      /** The first wait. `'1s'` by default. */
      delay?: Duration;
      /** Each wait is this many times the last. 2 by default; 1 gives a fixed delay. */
      factor?: number;
      /** `'5m'` by default, or `delay` if that is longer. */
      maxDelay?: Duration;
      /** Each wait varies by up to this share either way. 0.2 by default. */
      jitter?: number;
      delays?: never;
    }
  | {
      /** The wait before each retry. */
      delays: readonly Duration[];
      /** One more than there are delays, by default. Further retries repeat the last delay. */
      attempts?: number;
      /** 0 by default. */
      jitter?: number;
      delay?: never;
      factor?: never;
      maxDelay?: never;
    };

export interface RetryPolicy {
  attempts: number;
  /** Past the end of the list, its last entry grows by `factor`. */
  delaysMs: number[];
  factor: number;
  maxDelayMs: number;
  jitter: number;
}

export const DEFAULT_RETRY: RetryPolicy = {
  attempts: 10,
  delaysMs: [1000],
  factor: 2,
  maxDelayMs: 300_000,
  jitter: 0.2,
};

/** For trouble that is not the record's fault, and so is waited out however long it lasts. */
export const PATIENT_RETRY: RetryPolicy = { ...DEFAULT_RETRY, attempts: Infinity, maxDelayMs: 30_000 };

const MAX_RETRY_AFTER_MS = 24 * 3_600_000;
const TICK_MS = 100;

/** The wait after a failed attempt. `luck` is in [0, 1), and 0.5 means no jitter. */
export function delayAfter({ delaysMs, factor, maxDelayMs, jitter }: RetryPolicy, attempt: number, luck = 0.5): number {
  const listed = Math.min(attempt, delaysMs.length);
  const grown = delaysMs[listed - 1] && delaysMs[listed - 1] * factor ** (attempt - listed);
  return Math.round(Math.min(Math.min(grown, maxDelayMs) * (1 + jitter * (2 * luck - 1)), maxDelayMs));
}

function requestedMs(after: RetryLaterOptions['after']): number {
  if (typeof after !== 'string') return typeof after?.getTime === 'function' ? after.getTime() - Date.now() : NaN;
  // fetch joins a repeated header with commas.
  const seconds = /^\s*(\d+(?:\.\d+)?)\s*(?:,|$)/.exec(after)?.[1];
  if (seconds) return Number(seconds) * 1000;
  // Date.parse finds a year in almost anything, and reads HTTP's oldest form, which has no zone, as local time.
  const date = /\d\d:\d\d/.test(after) ? after.trim().replace(/:\d\d \d{4}$/, '$& GMT') : '';
  return parseDuration(after) ?? Date.parse(date) - Date.now();
}

/** The wait that a RetryLaterError gets: never shorter than it asked for, up to a day. */
export function postponement(after: RetryLaterOptions['after'], times: number, luck: number): number {
  const asked = requestedMs(after);
  if (!(asked > 0)) return delayAfter(PATIENT_RETRY, times, luck);
  // On shared ticks, so that records told the same date come back in one round.
  return Math.min(Math.ceil((asked * (1 + 0.2 * luck)) / TICK_MS) * TICK_MS, MAX_RETRY_AFTER_MS);
}
