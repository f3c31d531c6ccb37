import type { Outbox } from '../../activities/services';
import type { ChainPosition } from '../core/commit-metadata';
import type { Logger } from '../core/logger';
import { Bell } from '../core/pause';
import type { CheckedRoute } from '../core/route-check';
import type { Claim, PartitionReader } from '../kafka/client';
import { ClaimLostError } from '../kafka/errors';
import { Backlog, shrinkOrThrow, type Cut, type Limits } from './backlog';
import { Chain, type ChainServices } from './chain';
import type { Commits, CommitServices } from './commits';
import { LastResort } from './last-resort';
import { OpenLinks } from './open-links';
import { SHORT_QUEUE, type Hold, type Pacer } from './pacer';
import type { Troubles } from './troubles';
import { TurnTaker, type Turns } from './turns';

const LOOK_AGAIN_MS = 500;
const ADOPT_EVERY_MS = 10_000;

export interface ConsumerServices extends ChainServices, CommitServices {
  outbox: Outbox;
  troubles: Troubles;
  isPaused?(route: CheckedRoute): boolean;
  logger: Logger;
  limits: Limits;
}

/** What lasts as long as a partition is owned. */
export interface Ownership {
  claim: Claim;
  route: CheckedRoute;
  pacer: Pacer;
  turns: Turns;
  logger: Logger;
  /** Says that the partition is in working order, or what is amiss though records are being taken. */
  report(trouble?: string): void;
}

/** Reading the partition failed, as opposed to starting or committing. All before `offset` is committed. */
export class FetchFailed extends Error {
  constructor(
    override readonly cause: Error,
    readonly position: ChainPosition,
  ) {
    super(cause.message);
  }
}

/** Moves one partition's records into Temporal: start, then commit. After any error it is dropped and built anew. */
export class HandOff {
  private readonly chain: Chain;
  private readonly links: OpenLinks;
  private readonly lastResort: LastResort;
  private readonly news = new Bell();
  private readonly turns: TurnTaker;
  private extendedAt = performance.now();
  private ahead?: { limit: number; cut: Cut };

  constructor(
    private readonly services: ConsumerServices,
    private readonly ownership: Ownership,
    private readonly commits: Commits,
    position: ChainPosition,
  ) {
    const { claim, route, pacer, logger } = ownership;
    this.chain = new Chain(services, claim.topic, claim.partition, position);
    this.lastResort = new LastResort(services, route, claim, logger);
    this.links = new OpenLinks(this.chain, pacer, this.lastResort, this.news.ring);
    this.turns = new TurnTaker(ownership.turns, this.news.ring);
  }

  /** Until the claim's signal. */
  async run(): Promise<void> {
    const { chain, commits, links } = this;
    const { signal, topic, partition } = this.ownership.claim;
    const committed = chain.cursor;
    await chain.catchUp();
    if (chain.cursor !== committed) await commits.save(chain.position);
    const { limits, kafka } = this.services;
    let reader = kafka.read(topic, partition, chain.offset);
    const backlog = new Backlog(chain.offset, limits);
    limits.partitions = (limits.partitions ?? 0) + 1;
    signal.addEventListener('abort', this.news.ring);
    try {
      while (!signal.aborted) {
        await this.step(reader, backlog);
        // What a turn fetched and did not use is let go, or every partition would come to hold that much.
        if (reader.isFavoured && (backlog.count > 0 || reader.isBehind)) {
          reader.close();
          reader = kafka.read(topic, partition, chain.offset);
          backlog.restartAt(chain.offset);
        }
        reader.isFavoured = false;
      }
    } finally {
      signal.removeEventListener('abort', this.news.ring);
      limits.partitions--;
      reader.close();
      links.close();
      this.turns.close();
    }
  }

  private async step(reader: PartitionReader, backlog: Backlog): Promise<void> {
    const { chain, commits, links } = this;
    const { claim } = this.ownership;
    links.review();
    const isPaused = this.services.isPaused?.(this.ownership.route);
    const { hold, limit } = this.plan(reader, backlog);
    const mayStart = backlog.count > 0 && !hold && !isPaused;
    const answer = this.turns.ask(mayStart && this.wantsTurn(reader, backlog, limit), performance.now());
    links.follow(hold !== undefined && !isPaused, hold === 'full' || hold === 'queue');
    if (answer === 'go') return this.handOver(await this.cutInFull(reader, backlog, limit), backlog);
    const { ahead } = this;
    const prepared = ahead && ahead.cut.batch.count <= limit && limit <= 2 * ahead.limit ? ahead.cut : undefined;
    if (mayStart && answer === 'skip') return this.handOver(prepared ?? (await backlog.cut(limit)), backlog);

    if (performance.now() - this.extendedAt > ADOPT_EVERY_MS) await this.adopt(backlog);
    if (backlog.count === 0) chain.offset = backlog.end;
    await commits.tidy(chain.position);
    if (backlog.count === 0) {
      await reader.wait(claim.signal, LOOK_AGAIN_MS).catch(async (error: Error) => {
        await commits.save(chain.position);
        throw new FetchFailed(error, chain.position);
      });
    } else if (hold === 'pace' && !prepared && !backlog.isCramped && backlog.fills(limit)) {
      this.ahead = { limit, cut: await backlog.cut(limit) };
    } else {
      await this.news.wait(LOOK_AGAIN_MS);
    }
    if (hold === 'stopped') this.ownership.report('Stopped until an operator releases or cancels a record');
    else this.ownership.report(isPaused ? undefined : links.trouble(this.services.group));
  }

  /** Tops up the backlog, and says how much of it the next workflow may take, and why not yet. */
  private plan(reader: PartitionReader, backlog: Backlog): { limit: number; hold?: Hold } {
    const { pacer, route } = this.ownership;
    const [open, now] = [this.links.all, performance.now()];
    if (!backlog.fills()) backlog.add(reader.take());
    if (backlog.count === 0) return { limit: 0 };
    const queue = open.length > SHORT_QUEUE ? this.chain.queueFor(() => backlog.keys, route.ordering) : undefined;
    const limit = pacer.limit(open, backlog.count, now, queue?.depth);
    const gathers = queue && !backlog.fills(limit) && pacer.gathers(queue, now);
    return { limit, hold: pacer.hold(open, backlog.count, now) ?? (gathers ? 'queue' : undefined) };
  }

  /** Until the pace is known, turns also keep every partition from measuring it with a workflow of one record. */
  private wantsTurn(reader: PartitionReader, backlog: Backlog, limit: number): boolean {
    if (!backlog.isCramped || !(reader.isBehind || backlog.fills())) return false;
    return backlog.wouldOutgrow(limit) || !this.ownership.pacer.knowsPace;
  }

  /** It waits only for records that the broker has already. */
  private async cutInFull(reader: PartitionReader, backlog: Backlog, limit: number): Promise<Cut> {
    backlog.hasTurn = true;
    for (const end = performance.now() + LOOK_AGAIN_MS; reader.isBehind && !backlog.fills(limit);) {
      if (performance.now() >= end || this.ownership.claim.signal.aborted) break;
      reader.isFavoured = true;
      // A failure comes again once the records before it are handed over.
      await reader.wait(this.ownership.claim.signal, end - performance.now()).catch(() => undefined);
      backlog.add(reader.take());
    }
    return backlog.cut(limit).finally(() => (backlog.hasTurn = false));
  }

  /** A redrive adds links too. A busy owner runs into them, and an idle one has to look. */
  private async adopt(backlog: Backlog): Promise<void> {
    await this.chain.catchUp();
    this.extendedAt = performance.now();
    this.ahead = undefined;
    backlog.dropBelow(this.chain.offset);
  }

  private async handOver({ batch, packed, nextOffset }: Cut, backlog: Backlog): Promise<void> {
    const { chain } = this;
    const { claim, route, pacer } = this.ownership;
    this.ahead = undefined;
    if (claim.signal.aborted) return;
    if (!claim.isHeld()) throw new ClaimLostError(claim.topic, claim.partition);
    if (packed) {
      try {
        const link = await chain.append({ batch, packed, ordering: route.ordering, next: `${nextOffset}` });
        if (link) {
          pacer.started(link, performance.now());
          this.turns.passTo(link, batch.bytes);
        }
      } catch (error) {
        return shrinkOrThrow(error, batch, packed, this.services);
      }
    } else {
      await this.lastResort.refuseOversize(batch);
      chain.offset = nextOffset;
    }
    this.extendedAt = performance.now();
    backlog.dropBelow(chain.offset);
    // Only now, with the records stored in Temporal or as a dead letter, may Kafka forget them.
    await this.commits.save(chain.position);
    this.ownership.report(this.links.trouble(this.services.group));
  }
}
