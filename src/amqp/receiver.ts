import { setImmediate as nextTurn } from 'node:timers/promises';
import type * as Rhea from 'rhea';
import { UNORDERED } from '../../workflows/keys';
import { LATEST_TIME } from '../core/batch';
import { hashKey } from '../core/ids';
import { headerOf, LETTER_ORIGIN, type Brokers } from '../core/queues';
import type { Message } from '../core/record';
import { encodeBody } from '../core/wire';
import { CREATION_TIME } from './fields';
import { Line } from './line';
import { toRecord } from './to-record';

const MAX_HELD = 4096;
const MAX_HELD_BYTES = 16 * 1024 * 1024;
/** Credit that small messages earned cannot be taken back when large ones follow, so past this the socket is left unread. */
const FLOOD_BYTES = 3 * MAX_HELD_BYTES;
/** Until messages have shown their size. */
const ASSUMED_BYTES = 256 * 1024;

export interface Received {
  /** Key, value and headers, as a batch stores them. */
  body: Buffer;
  keyHash: number;
  timestamp: number;
  delivery: Rhea.Delivery;
}

/** A letter that somebody has moved back to its queue is a message again, or each new letter would hold the last. */
function withoutEnvelope(message: Message, queue: string): Message {
  if (headerOf(message, LETTER_ORIGIN)?.toString() !== queue) return message;
  return { ...message, headers: message.headers.filter(([name]) => !name.startsWith('ackflow_')) };
}

/** Holds a queue's next messages, unacknowledged. The broker sends only as many as it has been given credit for. */
export class Receiver {
  /** Oldest first. If the line fails they are the broker's again, which delivers them anew. */
  readonly held: Received[] = [];
  readonly line: Line;
  private link?: Rhea.Receiver;
  private credit = 0;
  private heldBytes = 0;
  private usualBytes?: number;

  constructor(
    brokers: Brokers,
    private readonly url: string,
    private readonly onNews: () => void,
  ) {
    this.line = new Line(brokers, url);
    void this.line.ended.then(onNews);
  }

  async open(): Promise<void> {
    this.link = await this.line.receiver((bytes, delivery) => this.hold(bytes, delivery));
  }

  /** The broker may send no more. */
  get isFull(): boolean {
    return this.credit <= 0 || this.isFlooded;
  }

  private get isFlooded(): boolean {
    return this.heldBytes > FLOOD_BYTES;
  }

  /** Lets the broker send until this many are held, or fewer if they are large. */
  allow(most: number): void {
    const fitting = Math.ceil((MAX_HELD_BYTES - this.heldBytes) / (this.usualBytes ?? ASSUMED_BYTES));
    const wanted = Math.min(Math.min(most, MAX_HELD) - this.held.length, fitting);
    if (wanted <= 1.25 * this.credit) return;
    this.link!.add_credit(wanted - this.credit);
    this.credit = wanted;
  }

  /** Tells the broker to forget the oldest. */
  acknowledge(count: number): void {
    for (const { body, delivery } of this.held.splice(0, count)) {
      this.heldBytes -= body.length;
      delivery.accept();
    }
    if (!this.isFlooded) this.line.setReading(true);
  }

  /** Gives back what is held, which the broker then does not count as a failed delivery. */
  async close(): Promise<void> {
    // Within one turn, rhea merges an acceptance and the release after it into an acceptance of both.
    await nextTurn();
    this.link?.close();
    for (const { delivery } of this.held.splice(0)) delivery.release();
    await this.line.close();
  }

  private hold(bytes: Buffer, delivery: Rhea.Delivery): void {
    const record = withoutEnvelope(toRecord(bytes), this.url);
    const body = encodeBody(record);
    const created = Number(headerOf(record, CREATION_TIME)?.toString());
    const isTime = Number.isInteger(created) && created > 0 && created < LATEST_TIME;
    const keyHash = record.key ? hashKey(record.key, 0, record.key.length) : UNORDERED;
    this.held.push({ body, keyHash, timestamp: isTime ? created : Date.now(), delivery });
    this.credit--;
    this.heldBytes += body.length;
    this.usualBytes = Math.max(body.length, 0.99 * (this.usualBytes ?? 0));
    if (this.isFlooded && this.link?.is_open()) this.line.setReading(false);
    this.onNews();
  }
}
