import type * as Rhea from 'rhea';
import { namedError, PermanentError } from '../core/errors';
import { REJECTED, type Brokers } from '../core/queues';
import type { Message } from '../core/record';
import { fromRecord } from './from-record';
import { brokerError, Line } from './line';

/** A broker that gives neither credit nor an answer for this long has failed the sends that wait. */
const STALL_MS = 30_000;
/** For this long after a line has failed, sends fail without a new one being tried. */
const REST_MS = 250;
const STANDARD_FORMAT = 0;

interface Sending {
  bytes: Buffer;
  resolve: () => void;
  reject: (error: Error) => void;
}

class Sender {
  diedAt = Infinity;
  private link?: Rhea.Sender;
  private readonly waiting: Sending[] = [];
  private readonly unsettled = new Map<Rhea.Delivery, Sending>();
  private readonly stall = setTimeout(() => this.giveUp(), STALL_MS).unref();

  constructor(readonly line: Line) {
    line.sender().then(
      (link) => this.begin(link),
      () => undefined, // the line has ended with the same error
    );
    void line.ended.then((failure) => {
      this.diedAt = performance.now();
      clearTimeout(this.stall);
      for (const { reject } of [...this.unsettled.values(), ...this.waiting.splice(0)]) reject(failure);
    });
  }

  send(bytes: Buffer): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.line.failure) return reject(this.line.failure);
      if (this.isIdle) this.stall.refresh();
      this.waiting.push({ bytes, resolve, reject });
      this.pump();
    });
  }

  private get isIdle(): boolean {
    return this.waiting.length + this.unsettled.size === 0;
  }

  private giveUp(): void {
    if (!this.isIdle) this.line.fail(new Error(`it has taken nothing for ${STALL_MS / 1000} s; is it full?`));
  }

  private begin(link: Rhea.Sender): void {
    this.link = link;
    link.on('sendable', () => this.pump());
    // An outcome comes before `settled`, which therefore finds only the deliveries that had none.
    for (const outcome of ['accepted', 'rejected', 'released', 'settled'])
      link.on(outcome, ({ delivery }: Rhea.EventContext) => this.settle(delivery!, outcome));
    this.pump();
  }

  private pump(): void {
    const { link, waiting, line } = this;
    while (waiting.length > 0 && link?.sendable()) {
      const sending = waiting.shift()!;
      const { length } = sending.bytes;
      if (link.max_message_size > 0 && length > link.max_message_size) {
        sending.reject(new PermanentError(`Queue ${line.url} takes ${link.max_message_size} bytes, not ${length}.`));
        continue;
      }
      line.gatherWrites();
      this.unsettled.set(link.send(sending.bytes, undefined, STANDARD_FORMAT), sending);
    }
  }

  private settle(delivery: Rhea.Delivery, outcome: string): void {
    const sending = this.unsettled.get(delivery);
    if (!sending) return;
    this.unsettled.delete(delivery);
    this.stall.refresh();
    if (outcome === 'accepted') return sending.resolve();
    const cause: unknown = delivery.remote_state?.error ?? new Error(`it was ${outcome}`);
    const error = brokerError(`Queue ${this.line.url} did not accept the message`, cause);
    const isOwnFault = outcome === 'rejected' && !error.isMisconfigured && !/resource-limit/.test(error.code ?? '');
    sending.reject(isOwnFault ? Object.assign(namedError(REJECTED, error.message), { code: error.code }) : error);
  }
}

/** Sends to any queue, in the order given. A line is opened at the first send, and again after it has failed. */
export class Senders {
  private readonly senders = new Map<string, Sender>();
  private isClosed = false;

  constructor(private readonly brokers: Brokers) {}

  /** Resolves once the broker has accepted the message as a persistent one. After a rejection it may have it too. */
  async send(url: string, message: Message): Promise<void> {
    if (this.isClosed) throw brokerError(`Cannot use queue ${url}`, new Error('this process is stopping'));
    let sender = this.senders.get(url);
    if (!sender || performance.now() - sender.diedAt > REST_MS)
      this.senders.set(url, (sender = new Sender(new Line(this.brokers, url))));
    return sender.send(fromRecord(message));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.senders.values()].map(({ line }) => line.close()));
  }
}
