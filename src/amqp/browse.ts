// Looking through a queue, and taking chosen messages from it. Each ends with a drain: the broker says that it has no more.
import type * as Rhea from 'rhea';
import { Bell } from '../core/pause';
import type { Brokers } from '../core/queues';
import type { Message } from '../core/record';
import { Line, loadRhea } from './line';
import { toRecord } from './to-record';

const SILENCE_MS = 15_000;
const MAX_UNREAD_BYTES = 4 * 1024 * 1024;
const CREDIT = 2 ** 20;
/** Artemis also ends a drain when its socket is full, so only drains that bring nothing show the end. */
const EMPTY_DRAINS = 2;
/** Artemis ignores a drain that comes just as it ends the last one. */
const ASK_AGAIN_MS = 250;

interface Arrival {
  bytes: Buffer;
  delivery: Rhea.Delivery;
}

async function* drain(line: Line, source: { distribution_mode?: string }): AsyncGenerator<Arrival[]> {
  const news = new Bell();
  const arrivals: Arrival[] = [];
  let [emptyDrains, unreadBytes] = [0, 0];
  const link = await line.receiver((bytes, delivery) => {
    arrivals.push({ bytes, delivery });
    emptyDrains = -1;
    if ((unreadBytes += bytes.length) > MAX_UNREAD_BYTES) line.setReading(false);
    news.ring();
  }, source);
  // Such a broker would remove what it shows.
  if (source.distribution_mode && link.source.distribution_mode !== source.distribution_mode)
    line.fail(new Error('the broker does not let it be browsed'));
  if (line.failure) throw line.failure;
  const isOver = (): boolean => emptyDrains >= EMPTY_DRAINS;
  const ask = (): void => {
    link.add_credit(CREDIT);
    link.drain_credit();
  };
  link.on('receiver_drained', () => {
    if (++emptyDrains < EMPTY_DRAINS) ask();
    news.ring();
  });
  void line.ended.then(news.ring);
  ask();
  for (let silentMs = 0; !isOver() || arrivals.length > 0;) {
    const since = performance.now();
    unreadBytes = 0;
    line.setReading(true);
    if (arrivals.length === 0) await news.wait(ASK_AGAIN_MS);
    const waitedMs = performance.now() - since;
    silentMs = arrivals.length > 0 ? 0 : silentMs + waitedMs;
    if (arrivals.length > 0) yield arrivals.splice(0);
    else if (silentMs > SILENCE_MS) line.fail(new Error('the broker has gone silent'));
    else if (waitedMs > ASK_AGAIN_MS / 2 && !isOver() && link.has_credit()) link.drain_credit();
    if (!isOver() && line.failure) throw await line.ended;
  }
}

/** The messages that wait in a queue, a few at a time. They stay there. Those that a consumer holds are not shown. */
export async function* browse(brokers: Brokers, url: string): AsyncGenerator<Message[]> {
  const line = new Line(brokers, url);
  try {
    for await (const arrivals of drain(line, { distribution_mode: 'copy' })) {
      for (const { delivery } of arrivals) delivery.accept();
      yield arrivals.map(({ bytes }) => toRecord(bytes));
    }
  } finally {
    await line.close();
  }
}

export interface Taken {
  messages: Message[];
  /** Removes them from the queue, or puts them back. */
  settle(isRemoved: boolean): Promise<void>;
}

/** Holds the messages that a JMS selector matches, so that nobody else gets them. */
export async function take(brokers: Brokers, url: string, selector: string): Promise<Taken> {
  const line = new Line(brokers, url);
  const held: Arrival[] = [];
  const source = { filter: loadRhea().filter.selector(selector), distribution_mode: undefined };
  for await (const arrivals of drain(line, source)) held.push(...arrivals);
  return {
    messages: held.map(({ bytes }) => toRecord(bytes)),
    async settle(isRemoved) {
      for (const { delivery } of held) delivery[isRemoved ? 'accept' : 'release']();
      await line.close();
    },
  };
}
