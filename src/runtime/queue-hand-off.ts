import { randomBytes } from 'node:crypto';
import type { Received, Receiver } from '../amqp/receiver';
import type { ChainPosition } from '../core/commit-metadata';
import type { Bell } from '../core/pause';
import type { CheckedRoute } from '../core/route-check';
import { slabOf } from '../core/slab';
import { readLink } from '../temporal/history';
import { Backlog, MAX_BATCH_BYTES, shrinkOrThrow, type Cut } from './backlog';
import { Chain } from './chain';
import type { ConsumerServices } from './hand-off';
import { LastResort } from './last-resort';
import { OpenLinks } from './open-links';
import { Pacer, SHORT_QUEUE, type Hold } from './pacer';

const LOOK_AGAIN_MS = 500;
const ADOPT_EVERY_MS = 10_000;

export type QueueServices = Omit<ConsumerServices, 'kafka' | 'scope' | 'listUnfinished'>;

/** Starts at one workflow id that Temporal may have stored without saying so. */
interface Doubt {
  workflowId: string;
  receiver: Receiver;
  /** How many messages each had, by batch id. */
  counts: Map<string, number>;
}

/**
 * Moves one queue's messages into Temporal: start, then acknowledge. All consumers of the queue extend one chain,
 * which numbers the messages. A consumer that loses the race for a link numbers its own again, after the winner's.
 */
export class QueueHandOff {
  readonly chain: Chain;
  private readonly links: OpenLinks;
  private readonly pacer: Pacer;
  private readonly lastResort: LastResort;
  private extendedAt = -Infinity;
  private doubt?: Doubt;

  constructor(
    private readonly services: QueueServices,
    private readonly route: CheckedRoute,
    queue: string,
    position: ChainPosition,
    private readonly news: Bell,
  ) {
    this.chain = new Chain(services, queue, 0, position);
    this.pacer = new Pacer(route);
    this.lastResort = new LastResort(services, route, this.chain, services.logger.child({ topic: queue }));
    this.links = new OpenLinks(this.chain, this.pacer, this.lastResort, news.ring);
  }

  /** Hands a batch over, or waits a moment. It says what is amiss, and may be called again after it has thrown. */
  async turn(receiver: Receiver | undefined): Promise<string | undefined> {
    const { links, route } = this;
    if (this.doubt || performance.now() - this.extendedAt > ADOPT_EVERY_MS) await this.adopt();
    links.review();
    const isPaused = this.services.isPaused?.(route);
    if (!isPaused) receiver?.allow(route.maxUnfinished.records);
    const { limit, hold } = receiver?.held.length && !isPaused ? this.plan(receiver) : { limit: 0 };
    links.follow(hold !== undefined, hold === 'full' || hold === 'queue');
    if (limit > 0 && !hold) await this.handOver(receiver!, limit);
    else await this.news.wait(LOOK_AGAIN_MS);
    if (hold === 'stopped') return 'Stopped until an operator releases or cancels a record';
    return isPaused ? undefined : links.trouble(this.services.group);
  }

  /** So that a stop does not give back messages that Temporal has. */
  async settleDoubt(): Promise<void> {
    if (this.doubt) await this.adopt();
  }

  close(): void {
    this.links.close();
  }

  /** How many of the held messages the next workflow may take, and why not yet. */
  private plan({ held, isFull }: Receiver): { limit: number; hold?: Hold } {
    const { pacer, chain, route } = this;
    const [open, now] = [this.links.all, performance.now()];
    const keys = (): Set<number> => new Set(held.map(({ keyHash }) => keyHash));
    const ahead = open.length > SHORT_QUEUE ? chain.queueFor(keys, route.ordering) : undefined;
    const limit = pacer.limit(open, held.length, now, ahead?.depth);
    const gathers = ahead && !isFull && held.length < limit && pacer.gathers(ahead, now);
    return { limit, hold: pacer.hold(open, held.length, now) ?? (gathers ? 'queue' : undefined) };
  }

  /** Takes in the links of other consumers and of redrives, and any of ours that was in doubt. */
  private async adopt(): Promise<void> {
    const { chain, doubt } = this;
    await chain.catchUp();
    this.extendedAt = performance.now();
    if (!doubt || doubt.workflowId === chain.nextId) return;
    const { link } = await readLink(this.services.client, doubt.workflowId);
    doubt.receiver.acknowledge(doubt.counts.get(link.batchId) ?? 0);
    this.doubt = undefined;
  }

  private cut(held: Received[], most: number): Promise<Cut> {
    const { offset } = this.chain;
    let bytes = 0;
    const last = held.findIndex(({ body }, at) => (bytes += body.length) >= MAX_BATCH_BYTES || at + 1 >= most);
    const rows = held.slice(0, last + 1 || undefined).map((message, at) => ({ ...message, offset: offset + at }));
    const backlog = new Backlog(offset, this.services.limits);
    backlog.add({ slabs: [slabOf(rows)], nextOffset: offset + rows.length });
    return backlog.cut(rows.length);
  }

  private async handOver(receiver: Receiver, most: number): Promise<void> {
    const { batch, packed, nextOffset } = await this.cut(receiver.held, most);
    if (receiver.line.failure) return;
    if (packed && !(await this.start(receiver, { batch, packed, nextOffset }))) return;
    if (!packed) {
      await this.lastResort.refuseOversize(batch);
      this.chain.offset = nextOffset;
    }
    // Only now, with the messages stored in Temporal or as a dead letter, may the broker forget them.
    receiver.acknowledge(batch.count);
  }

  private async start(receiver: Receiver, { batch, packed, nextOffset }: Required<Cut>): Promise<boolean> {
    const { chain, services } = this;
    const batchId = randomBytes(9).toString('base64url');
    if (this.doubt?.receiver !== receiver) this.doubt = { workflowId: chain.nextId, receiver, counts: new Map() };
    const { counts } = this.doubt;
    counts.set(batchId, batch.count);
    try {
      const link = await chain.append({ batch, packed, ordering: this.route.ordering, next: `${nextOffset}`, batchId });
      if (link) this.pacer.started(link, performance.now());
      if (link || counts.size === 1) this.doubt = undefined;
      this.extendedAt = performance.now();
      return link !== undefined;
    } catch (error) {
      shrinkOrThrow(error, batch, packed, services);
      return false;
    }
  }
}
