import { errorText } from '../../../workflows/summaries';
import { parseDuration, type Duration } from '../../core/duration';
import { ConfigError } from '../../core/errors';
import type { DeadLetter } from './letter';

/** A letter must meet every condition that is given. */
export interface LetterFilter {
  /** When it was dead-lettered, in milliseconds since 1970, or as a time ago such as `'2h'`. */
  since?: number | Duration;
  until?: number | Duration;
  /** Text to find, in any case, in `name: message`, the error's code or the reason. */
  error?: string;
  /** The record's key, as UTF-8. */
  key?: string;
  /** The record's own topic, partition and offsets, not the letter's. */
  topic?: string;
  partition?: number;
  offsets?: { first: number; last: number };
}

export function instantOf(time: LetterFilter['since'], now = Date.now()): number | undefined {
  if (typeof time !== 'string') return time;
  const ago = parseDuration(time);
  if (ago === undefined) throw new ConfigError(["since and until must be a number, or a time ago such as '2h'."]);
  return now - ago;
}

export function matcher(filter: LetterFilter): (letter: DeadLetter) => boolean {
  const { topic, partition, offsets } = filter;
  const [since = -Infinity, until = Infinity] = [filter.since, filter.until].map((time) => instantOf(time));
  const key = filter.key === undefined ? undefined : Buffer.from(filter.key);
  const text = filter.error?.toLowerCase();
  return ({ time, origin, record, error, details }) =>
    time >= since &&
    time <= until &&
    (!key || record.key?.equals(key) === true) &&
    (topic === undefined || origin?.topic === topic) &&
    (partition === undefined || origin?.partition === partition) &&
    (!offsets || (origin !== undefined && origin.offset >= offsets.first && origin.offset <= offsets.last)) &&
    (!text ||
      [errorText(error), details['error-code'], details.reason].some((each) => each?.toLowerCase().includes(text)));
}
