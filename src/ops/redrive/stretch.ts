// The next letters of a redrive, in the order of their records' offsets, which is not always the order of the letters.
import type { RecordPlace } from '../../../workflows/operations';
import { isQueue } from '../../core/queues';
import { encodeBody } from '../../core/wire';
import { matcher } from '../letters/filter';
import { seriesOf, type DeadLetter } from '../letters/letter';
import type { RedriveLog } from '../letters/redrive-log';
import type { Place } from '../session';
import { comparePlaces, type Catalogue } from './catalogue';
import type { RedriveOrder } from './order';

/** What a stretch may take in memory. */
const STRETCH_BYTES = 48 * 1024 * 1024;
const CANDIDATE_BYTES = 300;
const NO_QUEUES: readonly string[] = [];

export interface Candidate extends RecordPlace {
  timestamp: number;
  logAppendTime: boolean;
  /** Key, value and headers, as the record had them. */
  body: Buffer;
  /** The key in Latin-1, one character for each byte. */
  key?: string;
  /** Each letter that this record has. */
  series: readonly string[];
  /** The queues that hold any of them. */
  queues: readonly string[];
  /** Its letter could not be taken from its queue. */
  isGone?: boolean;
  /** When its letter was written. */
  letterTime: number;
  /** An older letter is about another record at this offset. */
  hidesAnother?: boolean;
  generation: number;
  hasFailedUndo: boolean;
}

export interface Stretch {
  partitions: (Place & { candidates: Candidate[] })[];
  /** Letters that do not say where they came from, by their own place. */
  orphans: { count: number; first?: RecordPlace };
  isLast: boolean;
}

function candidateOf(letter: DeadLetter, previous?: Candidate): Candidate {
  const series = seriesOf(letter);
  const { origin, record, details } = letter;
  const { topic, partition, offset, timestamp, logAppendTime } = origin!;
  const hasFailedUndo = details['failed-undos'] !== undefined;
  return {
    topic,
    partition,
    offset,
    timestamp,
    logAppendTime,
    body: encodeBody(record),
    key: record.key?.toString('latin1'),
    // Shared, which spares memory, and hashing the same text again.
    series: previous?.series.length === 1 && previous.series[0] === series ? previous.series : [series],
    queues: isQueue(letter.at.topic) ? [letter.at.topic] : NO_QUEUES,
    // Whoever saw the old keys has since been told to undo, by us or by hand, and would take the same keys for a repeat.
    generation: (Number(details.generation) || 0) + Number(hasFailedUndo || details['undone-steps'] !== undefined),
    hasFailedUndo,
    letterTime: letter.time,
  };
}

/** Sorts, and makes one candidate of a record's several letters. */
function merged(candidates: Candidate[]): Candidate[] {
  const distinct: Candidate[] = [];
  for (const candidate of candidates.sort((a, b) => comparePlaces(a, b) || b.letterTime - a.letterTime)) {
    const twin = distinct.at(-1);
    if (!twin || comparePlaces(twin, candidate) !== 0) distinct.push(candidate);
    else if (twin.timestamp === candidate.timestamp && twin.body.equals(candidate.body)) {
      twin.series = [...new Set([...twin.series, ...candidate.series])];
      twin.queues = [...twin.queues, ...candidate.queues];
      twin.generation = Math.max(twin.generation, candidate.generation);
      twin.hasFailedUndo ||= candidate.hasFailedUndo;
      twin.hidesAnother ||= candidate.hidesAnother;
    } else twin.hidesAnother = true;
  }
  return distinct;
}

export async function nextStretch(
  catalogue: Catalogue,
  order: RedriveOrder,
  log: RedriveLog,
  after?: RecordPlace,
): Promise<Stretch> {
  const matches = matcher(order);
  const orphans: Stretch['orphans'] = { count: 0 };
  let candidates: Candidate[] = [];
  let bytes = 0;
  let last: RecordPlace | undefined;
  const trim = (): void => {
    candidates = merged(candidates);
    bytes = 0;
    const beyond = candidates.findIndex(({ body }) => (bytes += body.length + CANDIDATE_BYTES) > STRETCH_BYTES);
    if (beyond < 0) return;
    candidates.length = beyond + 1;
    last = candidates[beyond];
  };
  for await (const letters of catalogue.letters(after, () => last)) {
    for (const letter of letters) {
      const { origin } = letter;
      if (!origin && matches(letter))
        Object.assign(orphans, { count: orphans.count + 1, first: orphans.first ?? letter.at });
      if (!origin || (after && comparePlaces(origin, after) <= 0) || log.isResolved(letter)) continue;
      if ((last && comparePlaces(origin, last) > 0) || !matches(letter)) continue;
      bytes += candidates[candidates.push(candidateOf(letter, candidates.at(-1))) - 1].body.length + CANDIDATE_BYTES;
    }
    if (bytes > 1.25 * STRETCH_BYTES) trim();
  }
  const partitions: Stretch['partitions'] = [];
  for (const candidate of merged(candidates.filter((each) => !last || comparePlaces(each, last) <= 0))) {
    const { topic, partition } = candidate;
    const current = partitions.at(-1);
    if (current?.topic === topic && current.partition === partition) current.candidates.push(candidate);
    else partitions.push({ topic, partition, candidates: [candidate] });
  }
  return { partitions, orphans, isLast: !last };
}
