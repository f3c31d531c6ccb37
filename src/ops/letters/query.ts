import { ErrorGroups, type ErrorGroup } from '../error-groups';
import type { KafkaSession } from '../session';
import { matcher, type LetterFilter } from './filter';
import type { DeadLetter } from './letter';
import { RedriveLog } from './redrive-log';
import { readLetters, shelvesOf, type LetterSource } from './source';

export interface LetterQuery extends LetterSource, LetterFilter {
  /** Include letters that have been redriven. */
  resolved?: boolean;
}

export type ListedLetter = DeadLetter & { resolved: boolean };

export interface LetterStats {
  unresolved: number;
  resolved: number;
  /** The rest describe the unresolved letters, or all of them if the query has `resolved`. */
  oldest?: number;
  newest?: number;
  byTopic: Record<string, number>;
  byReason: Record<string, number>;
  byError: ErrorGroup[];
}

async function* matching(session: KafkaSession, query: LetterQuery): AsyncGenerator<ListedLetter[]> {
  const [shelves, log] = await Promise.all([shelvesOf(session, query), RedriveLog.read(session)]);
  const matches = matcher(query);
  for await (const letters of readLetters(session, query, shelves)) {
    yield letters.filter(matches).map((letter) => Object.assign(letter, { resolved: log.isResolved(letter) }));
  }
}

/** In the order stored, one partition after another. */
export async function* listLetters(session: KafkaSession, query: LetterQuery = {}): AsyncGenerator<ListedLetter> {
  for await (const letters of matching(session, query)) {
    yield* letters.filter(({ resolved }) => query.resolved || !resolved);
  }
}

export async function letterStats(session: KafkaSession, query: LetterQuery = {}): Promise<LetterStats> {
  const counts: Pick<LetterStats, 'unresolved' | 'resolved' | 'oldest' | 'newest'> = { unresolved: 0, resolved: 0 };
  const [topics, reasons, errors] = [new Map<string, number>(), new Map<string, number>(), new ErrorGroups()];
  const count = (tally: Map<string, number>, name = 'unknown'): unknown => tally.set(name, (tally.get(name) ?? 0) + 1);
  for await (const letters of matching(session, query)) {
    for (const { resolved, time, origin, details, error } of letters) {
      counts[resolved ? 'resolved' : 'unresolved']++;
      if (resolved && !query.resolved) continue;
      counts.oldest = Math.min(counts.oldest ?? time, time);
      counts.newest = Math.max(counts.newest ?? time, time);
      count(topics, origin?.topic);
      count(reasons, details.reason);
      errors.add(error);
    }
  }
  return { ...counts, byTopic: Object.fromEntries(topics), byReason: Object.fromEntries(reasons), byError: errors.all };
}
