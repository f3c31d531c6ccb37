import type { LinkMemo } from '../../workflows/protocol';
import { MAX_BATCH_RECORDS } from '../core/batch';
import { recordsAtOnce, type CheckedRoute } from '../core/route-check';

const MAX_UNFINISHED_BYTES = 64 * 1024 * 1024;
const SLOW_MS = 1000;
/** A slow handler's records share workflows only when about this many workflows would otherwise be needed. */
const SLOW_BACKLOG = 100;
const MAX_AWAITED_LINKS = 16;
/** A round reports within three seconds, if there is a worker and it keeps up. */
const FIRST_REPORT_MS = 3500;
const GROWTH_IN_SILENCE = 16;
const BUSY_LINKS = 2;
/** A freed key costs a round in every link that waits for it, so a long queue of small links may never drain. */
export const SHORT_QUEUE = 2;
const WAIT_PER_QUEUED_LINK_MS = 250;
const MAX_WAIT_OF_FREE_KEYS_MS = 2000;
const BREAKER_BATCH = 256;
const BREAKER_WAIT_MS = 30_000;

/** A link as the pacer sees it. */
export interface Paced {
  state?: { status: string; memo: LinkMemo };
}

export type Hold = 'stopped' | 'full' | 'breaker' | 'busy' | 'pace' | 'queue';

/** The open links that hold keys of the waiting records. */
export interface Queue {
  depth: number;
  /** None of the records could run yet. */
  holdsAll(): boolean;
}

const unfinishedMemos = (links: Paced[]): LinkMemo[] =>
  links.flatMap(({ state }) => (state?.status === 'open' ? [state.memo] : []));

/** Decides when a partition's next workflow starts, and how many records it gets. */
export class Pacer {
  private ownPaceMs?: number;
  /** Links in a row that have reported while calls were slow. The first call is often slow on its own. */
  private slowReports = 0;
  /** Links that have not reported yet, and when each started. */
  private readonly awaited = new Map<Paced, number>();
  private readonly measured = new WeakSet<Paced>();
  private startedAt = -Infinity;
  private startsUnderBreaker = 0;
  private closedSince = 0;

  constructor(
    private readonly route: CheckedRoute,
    /** The latest measure from any of the route's partitions, which serves until this one has its own. */
    private readonly typical: { paceMs?: number } = {},
  ) {}

  started(link: Paced, now: number): void {
    this.awaited.set(link, now);
    this.startedAt = now;
    this.startsUnderBreaker++;
  }

  /** Call whenever a link may have changed. */
  observe(link: Paced): void {
    const { status, memo } = link.state ?? {};
    if (!memo || (status === 'open' && !memo.begun)) return;
    if (status === 'finished') this.closedSince = Math.max(this.closedSince, memo.since);
    if (!this.measured.has(link) && (memo.paceMs || status === 'finished')) {
      this.measured.add(link);
      this.ownPaceMs = this.typical.paceMs = memo.paceMs || this.estimate(memo);
    }
    this.ownPaceMs ??= Infinity;
    this.typical.paceMs ??= Infinity;
    if (this.awaited.delete(link)) this.slowReports = this.isSlow ? this.slowReports + 1 : 0;
  }

  /** Why no workflow may start now, if none may. */
  hold(open: Paced[], backlog: number, now: number): Hold | undefined {
    const memos = unfinishedMemos(open);
    const bytes = memos.reduce((sum, { bytes, unfinished, records }) => sum + (bytes * unfinished) / records, 0);
    if (memos.some(({ halt }) => halt === 'stopped')) return 'stopped';
    if (open.length >= this.route.maxUnfinished.workflows || this.room(memos) <= 0 || bytes >= MAX_UNFINISHED_BYTES)
      return 'full';
    // A trickle goes on under an open breaker, or hopeless records would hide the good ones behind them.
    if (!this.breakerIsOpen(memos)) this.startsUnderBreaker = 0;
    else if (now - this.startedAt < Math.min(1000 * 2 ** this.startsUnderBreaker, BREAKER_WAIT_MS)) return 'breaker';
    if (memos.filter(({ halt }) => halt === 'busy').length >= BUSY_LINKS) return 'busy';
    const overdue = this.overdue(now);
    return this.awaited.size - overdue >= this.window(backlog, overdue) ? 'pace' : undefined;
  }

  /** Whether to gather records for a fuller workflow, which happens only behind a long queue. */
  gathers(queue: Queue, now: number): boolean {
    const waitedMs = now - this.startedAt;
    if (waitedMs >= (queue.depth - SHORT_QUEUE) * WAIT_PER_QUEUED_LINK_MS) return false;
    return waitedMs < MAX_WAIT_OF_FREE_KEYS_MS || queue.holdsAll();
  }

  /** The most records that the next workflow may hold. */
  limit(open: Paced[], backlog: number, now = performance.now(), depth = 0): number {
    const memos = unfinishedMemos(open);
    const { batch } = this.route;
    const underBreaker = this.breakerIsOpen(memos)
      ? Math.min(4 ** (this.startsUnderBreaker + 1), BREAKER_BATCH)
      : Infinity;
    // With a long queue, no worker, or one that has fallen behind, the answer is fewer and fuller workflows.
    const least = depth > SHORT_QUEUE ? MAX_BATCH_RECORDS : GROWTH_IN_SILENCE ** this.overdue(now);
    const size = batch === 'auto' ? Math.max(this.autoSize(backlog), least) : batch;
    return Math.max(Math.min(size, MAX_BATCH_RECORDS, underBreaker, this.room(memos)), 1);
  }

  /** How long a handler call takes: undefined before any report, and Infinity while the first call goes on. */
  private get paceMs(): number | undefined {
    return this.ownPaceMs ?? this.typical.paceMs;
  }

  get knowsPace(): boolean {
    return this.paceMs !== undefined;
  }

  private get isSlow(): boolean {
    return (this.paceMs ?? 0) >= SLOW_MS;
  }

  private overdue(now: number): number {
    return [...this.awaited.values()].filter((at) => now - at >= FIRST_REPORT_MS).length;
  }

  /** A link that finishes within a round does not stop to say how long its calls took, but they took less than it did. */
  private estimate({ since, records }: LinkMemo): number {
    const perCall = (Date.now() - since) / Math.ceil(records / recordsAtOnce(this.route));
    return Math.max(Math.min(perCall, this.paceMs ?? Infinity, SLOW_MS / 2), 1);
  }

  private autoSize(backlog: number): number {
    const { rateLimit } = this.route;
    // Two seconds of work for one process, or ten under a rate limit, which makes rounds cheap.
    const bySlots = (recordsAtOnce(this.route) * 2000) / (this.paceMs ?? Infinity);
    const byRate = rateLimit ? (rateLimit.calls * 10_000) / rateLimit.per : Infinity;
    return Math.floor(Math.min(this.isSlow ? backlog / SLOW_BACKLOG : Infinity, bySlots, byRate));
  }

  /** How many links may be waiting for their first report. Dense batches cannot overlap, but small ones should. */
  private window(backlog: number, overdue: number): number {
    const { batch } = this.route;
    if (batch !== 'auto') return Math.min(Math.ceil(recordsAtOnce(this.route) / batch), MAX_AWAITED_LINKS);
    if (backlog <= 1) return MAX_AWAITED_LINKS;
    return this.isSlow && overdue === 0 ? Math.min(1 + 2 * this.slowReports, MAX_AWAITED_LINKS) : 1;
  }

  private room(memos: LinkMemo[]): number {
    return memos.reduce((left, { unfinished }) => left - unfinished, this.route.maxUnfinished.records);
  }

  /** Links learn that a breaker has closed only when they next wake, but a later link that finished proves it. */
  private breakerIsOpen(memos: LinkMemo[]): boolean {
    return memos.some(({ halt, since }) => halt === 'breaker' && since >= this.closedSince);
  }
}
