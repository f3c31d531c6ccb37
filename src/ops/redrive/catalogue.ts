import type { RecordPlace } from '../../../workflows/operations';
import { chainPrefix } from '../../core/ids';
import { isQueue } from '../../core/queues';
import { seriesOf, type DeadLetter } from '../letters/letter';
import type { RedriveLog } from '../letters/redrive-log';
import { readLetters, type Shelf } from '../letters/source';
import type { KafkaSession, Place } from '../session';
import type { RedriveOrder } from './order';

/** Letters that were fetched together, and the offsets of their records, by series. */
interface Page {
  shelf: Shelf;
  origins: Map<string, Place & { offsets: number[] }>;
}

export const comparePlaces = (a: RecordPlace, b: RecordPlace): number =>
  a.topic === b.topic ? a.partition - b.partition || a.offset - b.offset : a.topic < b.topic ? -1 : 1;

function pageOf(letters: DeadLetter[]): Page {
  const { topic, partition, offset: start } = letters[0].at;
  const origins: Page['origins'] = new Map();
  for (const letter of letters) {
    const { origin } = letter;
    if (!origin) continue;
    const series = seriesOf(letter);
    if (!origins.get(series)?.offsets.push(origin.offset))
      origins.set(series, { topic: origin.topic, partition: origin.partition, offsets: [origin.offset] });
  }
  return { shelf: { topic, partition, start, end: letters.at(-1)!.at.offset + 1 }, origins };
}

function firstAfter({ origins }: Page, after?: RecordPlace): RecordPlace | undefined {
  let first: RecordPlace | undefined;
  for (const { topic, partition, offsets } of origins.values()) {
    for (const offset of offsets) {
      const place = { topic, partition, offset };
      if ((!after || comparePlaces(place, after) > 0) && (!first || comparePlaces(place, first) < 0)) first = place;
    }
  }
  return first;
}

/** Where each record's letters are, so that a redrive of many stretches does not read all the letters for each. */
export class Catalogue {
  private pages: Page[] = [];
  private isComplete = false;

  constructor(
    private readonly session: KafkaSession,
    private readonly order: RedriveOrder,
  ) {}

  /** At least the letters of the records that lie past `after`, and up to whatever `last` has come to be. */
  async *letters(
    after: RecordPlace | undefined,
    last: () => RecordPlace | undefined,
  ): AsyncGenerator<DeadLetter[], void> {
    const { session, order } = this;
    if (!this.isComplete) return yield* this.readAll();
    const wanted = this.pages.flatMap((page) => {
      const first = firstAfter(page, after);
      return first ? [{ shelf: page.shelf, first }] : [];
    });
    for (const { shelf, first } of wanted.sort((a, b) => comparePlaces(a.first, b.first))) {
      if (last() && comparePlaces(first, last()!) > 0) return;
      yield* readLetters(session, order, [shelf]);
    }
  }

  /** The offsets of a partition's records that have an unresolved letter, and cannot have run again after a reset. */
  unresolved(place: Place & { epoch: string }, log: RedriveLog): Set<number> {
    const prefix = chainPrefix(this.session.config.group, place.topic, place.partition);
    const isFromBeforeReset = (series: string): boolean =>
      series.startsWith(prefix) && !series.startsWith(prefix + place.epoch);
    const unresolved = new Set<number>();
    for (const [series, { topic, partition, offsets }] of this.pages.flatMap(({ origins }) => [...origins])) {
      if (topic !== place.topic || partition !== place.partition || isFromBeforeReset(series)) continue;
      for (const offset of offsets) if (!log.resolves(series, offset)) unresolved.add(offset);
    }
    return unresolved;
  }

  private async *readAll(): AsyncGenerator<DeadLetter[], void> {
    const { session, order } = this;
    this.pages = [];
    for await (const letters of readLetters(session, order, order.shelves)) {
      if (letters.length > 0) this.pages.push(pageOf(letters));
      yield letters;
    }
    // A queue can only be read from its start.
    this.isComplete = !order.shelves.some(({ topic }) => isQueue(topic));
  }
}
