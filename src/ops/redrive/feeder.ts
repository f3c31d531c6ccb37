// Adds dead letters to their partition's chain. Why no letter runs twice, however many redrives run or crash:
// a claim is written before its workflow is started, and a workflow can only be started at the chain's end.
// So whoever finds the end, and then reads the log, has seen the claim of every workflow that could come before theirs.
import { randomBytes } from 'node:crypto';
import type { RedriveProgress } from '../../../workflows/operations';
import { toRecordSet } from '../../../workflows/record-set';
import { chainPrefix, offsetOfCursor } from '../../core/ids';
import { Bell, pause } from '../../core/pause';
import { isQueue } from '../../core/queues';
import type { CheckedRoute } from '../../core/route-check';
import { slabOf } from '../../core/slab';
import { Backlog, MAX_BATCH_BYTES, type Cut } from '../../runtime/backlog';
import type { Chain } from '../../runtime/chain';
import { Pacer } from '../../runtime/pacer';
import { readLink } from '../../temporal/history';
import { describeLink } from '../../temporal/links';
import { positionOf } from '../chains';
import type { Claim, RedriveLog } from '../letters/redrive-log';
import type { Session } from '../session';
import type { Judge } from './judge';
import { leave, type RedriveOrder } from './order';
import type { Candidate } from './stretch';
import { holdingLetters, MAX_TAKEN } from './take';

const LOOK_AGAIN_MS = 500;
/** Under a rate, a workflow gets this much of a second's records. */
const RATE_SLICE = 0.25;

export interface Job {
  order: RedriveOrder;
  progress: RedriveProgress;
  log: RedriveLog;
  signal: AbortSignal;
  /** Claims whose records `progress` counts already. */
  ownClaims: Set<string>;
  /** Somebody else has redriven letters since the candidates were chosen. */
  isStale(): boolean;
  route: CheckedRoute;
  chain: Chain;
  judge: Judge;
  candidates: Candidate[];
}

/** Reads the log to its end, and settles the claims whose writers have not, from what Temporal has. */
export async function settleClaims({ client }: Session, log: RedriveLog): Promise<void> {
  await log.catchUp();
  for (const { claim, workflowId } of [...log.pending.values()]) {
    if (!(await describeLink(client, workflowId))) continue;
    const { link } = await readLink(client, workflowId);
    await log.write({ claim, started: link.redrive?.id === claim });
    await log.catchUp();
  }
}

function lettersOf(candidates: Candidate[]): Claim['letters'] {
  const offsets = new Map<string, number[]>();
  for (const { series, offset } of candidates) {
    for (const name of series) if (!offsets.get(name)?.push(offset)) offsets.set(name, [offset]);
  }
  return Object.fromEntries([...offsets].map(([name, list]) => [name, toRecordSet(list)]));
}

export class Feeder {
  private readonly pacer: Pacer;
  /** The next candidate. */
  private at = 0;
  private wasReset = false;

  constructor(
    private readonly services: Session & { isPaused(route: CheckedRoute): boolean },
    private readonly job: Job,
  ) {
    this.pacer = new Pacer(job.route);
  }

  /** False if it stopped because the candidates have gone stale. */
  async run(): Promise<boolean> {
    const { order, progress, chain, judge, log, candidates } = this.job;
    const { limit = Infinity, rate = Infinity } = order;
    while (this.at < candidates.length && progress.redriven < limit) {
      const most = this.most();
      let chosen = this.choose(most);
      if (chosen.length === 0) continue;
      const { batch, packed } = await this.cut(chosen);
      chosen = chosen.slice(0, batch.count);
      if (!packed) {
        leave(progress, chosen[0], 'oversize');
        this.pass(1);
        continue;
      }
      // Packed while the last workflow runs, but its report may call for another size.
      await this.room();
      if (this.most() < chosen.length || (chosen.length === most && this.most() > 2 * most)) continue;
      const began = performance.now();
      const isStarted = await holdingLetters(this.services.config.amqp, chosen, async () => {
        // All that is slow comes before this, since live records compete for the chain's end.
        await chain.catchUp();
        await Promise.all([judge.readUpTo(chain.offset), settleClaims(this.services, log), this.noticeReset()]);
        if (this.isStale || chosen.some((candidate) => judge.objectionTo(candidate))) return false;
        return this.start(chosen, { batch, packed });
      });
      if (!isStarted && this.isStale) return false;
      if (!isStarted) continue;
      progress.redriven += chosen.length;
      this.pass(chosen.length);
      if (order.rate) await pause(began + (1000 * chosen.length) / rate - performance.now(), this.job.signal);
    }
    return true;
  }

  private get isStale(): boolean {
    return this.wasReset || this.job.isStale();
  }

  /** After an offset reset, nobody else follows this chain. */
  private async noticeReset(): Promise<void> {
    const { chain } = this.job;
    if (!isQueue(chain.topic)) this.wasReset = (await positionOf(this.services, chain)).position?.epoch !== chain.epoch;
  }

  /** How many records the next workflow may get. */
  private most(): number {
    const { order, progress, chain, candidates } = this.job;
    const { limit = Infinity, rate = Infinity } = order;
    const paced = this.pacer.limit([...chain.open.values()], candidates.length - this.at);
    const takeable = order.shelves.some(({ topic }) => isQueue(topic)) ? MAX_TAKEN : Infinity;
    return Math.min(paced, takeable, limit - progress.redriven, Math.ceil(rate * RATE_SLICE));
  }

  /** Waits as the consumer would: for room under the route's caps, for the breaker, and for a pause to end. */
  private async room(): Promise<void> {
    const { chain, route, signal, candidates } = this.job;
    const left = candidates.length - this.at;
    for (;;) {
      signal.throwIfAborted();
      for (const [name, link] of chain.open) {
        this.pacer.observe(link);
        if (!link.holdsAnything) chain.forget(name);
      }
      const open = [...chain.open.values()];
      if (!this.services.isPaused(route) && !this.pacer.hold(open, left, performance.now())) return;
      const news = new Bell();
      const stops = open.map((link) => link.follow(news.ring, link.state?.memo.begun ? 'lazily' : 'urgently'));
      await news.wait(LOOK_AGAIN_MS);
      for (const stop of stops) stop();
    }
  }

  /** The next candidates that may run and can share a workflow. Those before the first that may not are left. */
  private choose(most: number): Candidate[] {
    const { candidates, judge, progress } = this.job;
    const chosen: Candidate[] = [];
    for (let at = this.at, bytes = 0; at < candidates.length && chosen.length < most && bytes < MAX_BATCH_BYTES; at++) {
      const candidate = candidates[at];
      const objection = judge.objectionTo(candidate);
      if (objection && chosen.length === 0) {
        leave(progress, candidate, objection.why, objection.supersededBy);
        this.moveTo(at + 1);
      } else if (!objection) {
        const { generation, logAppendTime } = chosen[0] ?? candidate;
        if (candidate.generation !== generation || candidate.logAppendTime !== logAppendTime) break;
        chosen.push(candidate);
        bytes += candidate.body.length;
      }
    }
    return chosen;
  }

  /** Moves past this many chosen candidates, and leaves those that lay between them. */
  private pass(chosen: number): void {
    const { candidates, judge, progress } = this.job;
    let { at } = this;
    for (; chosen > 0; at++) {
      const objection = judge.objectionTo(candidates[at]);
      if (objection) leave(progress, candidates[at], objection.why, objection.supersededBy);
      else chosen--;
    }
    this.moveTo(at);
  }

  private moveTo(at: number): void {
    const { topic, partition, offset } = this.job.candidates[at - 1];
    this.job.progress.after = { topic, partition, offset };
    this.at = at;
  }

  private cut(chosen: Candidate[]): Promise<Cut> {
    const backlog = new Backlog(0, { packedShare: 1 });
    backlog.add({ slabs: [slabOf(chosen, chosen[0].logAppendTime)], nextOffset: 0 });
    return backlog.cut(chosen.length);
  }

  /** False if another workflow took the place. */
  private async start(chosen: Candidate[], { batch, packed }: Required<Omit<Cut, 'nextOffset'>>): Promise<boolean> {
    const {
      chain,
      log,
      route,
      ownClaims,
      signal,
      order: { id, by },
    } = this.job;
    const { epoch, cursor, topic, partition } = chain;
    const claim = `${id}.${randomBytes(4).toString('hex')}`;
    const workflowId = `${chainPrefix(this.services.config.group, topic, partition)}${epoch}/${cursor}`;
    const next = `${offsetOfCursor(cursor)}.${Number(cursor.split('.')[1] ?? 0) + 1}`;
    signal.throwIfAborted();
    await log.write({ claim, by, workflowId, records: chosen.length, letters: lettersOf(chosen) });
    const redrive = { id: claim, by, generation: chosen[0].generation };
    const link = await chain.append({ batch, packed, ordering: route.ordering, next, redrive });
    // The claim stays pending, and the next turn settles it from what the workflow of that id holds.
    if (!link) return false;
    this.pacer.started(link, performance.now());
    ownClaims.add(claim);
    await log.write({ claim, started: true });
    return true;
  }
}
