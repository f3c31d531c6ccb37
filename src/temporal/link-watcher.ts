// What this process knows of other workflows, kept fresh by polling only those that somebody follows.
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { decodeKeys } from '../../workflows/keys';
import { MAX_PATIENCE_MS, type LinkMemo } from '../../workflows/protocol';
import { describeLink, type LinkState } from './links';

export type Urgency = 'urgently' | 'lazily';

const LONGEST_WAIT_MS = { urgently: 1000, lazily: 10_000 };
/** About how long Temporal takes to store a report. */
const AFTER_REPORT_MS = 8;
const FIRST_WAIT_MS = 25;
/** A terminated workflow's last round may still be waiting to start a handler, which then has a lease and a grace. */
const ABANDONED_KEYS_HELD_MS = MAX_PATIENCE_MS + 15_000;
const CLOCK_SKEW_MS = 120_000;

const GONE: LinkState = {
  status: 'finished',
  memo: {
    next: '',
    records: 1,
    bytes: 0,
    since: 0,
    unfinished: 0,
    unfinishedRecords: '',
    keys: '',
    begun: true,
    paceMs: 0,
    retrying: 0,
    held: 0,
    halt: '',
  },
};

export class WatchedLink {
  /** Undefined until it has been read. It can be stale, which is safe, since a link's keys only shrink. */
  state?: LinkState;
  private decodedKeys?: Set<number>;
  private freeAt = Infinity;
  private readonly followers = new Map<() => void, Urgency>();
  private roundsHere = 0;
  /** A report has left this process, and its effect has not been seen yet. */
  private isChanging = false;
  private waitMs = FIRST_WAIT_MS;
  private polledAt = -Infinity;
  private timer?: NodeJS.Timeout;
  private polling?: Promise<void>;

  constructor(
    readonly workflowId: string,
    private readonly describe: () => Promise<LinkState | undefined>,
    private readonly setFollowed: (isFollowed: boolean) => void,
  ) {}

  get keys(): ReadonlySet<number> {
    return (this.decodedKeys ??= decodeKeys(this.state?.memo.keys ?? ''));
  }

  get holdsAnything(): boolean {
    return (
      !this.state || (this.state.memo.unfinished > 0 && (this.freeAt === Infinity || performance.now() < this.freeAt))
    );
  }

  holds(key: number): boolean {
    return !this.state || (this.keys.has(key) && this.holdsAnything);
  }

  /** For a link that this process has just started, unless more is known already. */
  seed(memo: LinkMemo): void {
    if (this.state) return;
    this.state = { status: 'open', memo };
    this.polledAt = performance.now();
  }

  /** Calls the listener after each change, until the returned function is called. */
  follow(listener: () => void, urgency: Urgency): () => void {
    const own = (): void => listener();
    if (urgency === 'urgently' && this.urgency === 'lazily') this.waitMs = Math.min(this.waitMs, FIRST_WAIT_MS);
    this.followers.set(own, urgency);
    this.setFollowed(true);
    this.schedule();
    return () => {
      this.followers.delete(own);
      this.setFollowed(this.followers.size > 0);
      this.schedule();
    };
  }

  /** A round of this link runs here, so there is little point in asking until the returned function is called. */
  expectReport(): () => void {
    this.roundsHere++;
    this.schedule();
    return () => {
      this.roundsHere--;
      this.isChanging = true;
      this.waitMs = AFTER_REPORT_MS;
      this.polledAt = performance.now();
      this.schedule();
    };
  }

  async isOpenNow(): Promise<boolean> {
    await this.refresh();
    return this.state!.status === 'open';
  }

  refresh(): Promise<void> {
    return (this.polling ??= this.describe()
      .then((state) => this.accept(state ?? GONE))
      .finally(() => {
        this.polling = undefined;
        this.polledAt = performance.now();
        this.schedule();
      }));
  }

  accept(state: LinkState): void {
    const before = this.state;
    this.state = state;
    if (state.memo.keys !== before?.memo.keys) this.decodedKeys = undefined;
    if (state.status !== 'abandoned') this.freeAt = Infinity;
    else if (before?.status !== 'abandoned') {
      const isLongAgo = Date.now() - (state.closedAt ?? Infinity) > CLOCK_SKEW_MS;
      this.freeAt = performance.now() + (isLongAgo ? 0 : ABANDONED_KEYS_HELD_MS);
    }
    const fields = ['unfinished', 'begun', 'paceMs', 'halt', 'retrying', 'held'] as const;
    // An abandoned link changes by the clock alone.
    const isSame =
      state.status === 'open' &&
      before?.status === 'open' &&
      fields.every((name) => state.memo[name] === before.memo[name]);
    if (isSame) return;
    this.waitMs = this.isChanging ? LONGEST_WAIT_MS.urgently / 2 : Math.min(this.waitMs, 4 * FIRST_WAIT_MS);
    this.isChanging = false;
    for (const listener of [...this.followers.keys()]) listener();
  }

  private get urgency(): Urgency {
    return [...this.followers.values()].includes('urgently') ? 'urgently' : 'lazily';
  }

  private schedule(): void {
    clearTimeout(this.timer);
    if (this.followers.size === 0 || this.polling || this.state?.status === 'finished') return;
    const { urgency } = this;
    const longest = LONGEST_WAIT_MS[urgency];
    const shortest = urgency === 'urgently' ? 0 : LONGEST_WAIT_MS.urgently / 2;
    const waitMs =
      this.state && this.roundsHere > 0 && !this.isChanging
        ? longest
        : Math.min(Math.max(this.waitMs, shortest), longest);
    this.timer = setTimeout(
      () => {
        this.waitMs = 2 * waitMs;
        // Whoever depends on Temporal finds out about an outage by their own calls.
        this.refresh().catch(() => undefined);
      },
      Math.max(this.polledAt + waitMs - performance.now(), 0),
    );
  }
}

export class LinkWatcher {
  private readonly followed = new Map<string, WatchedLink>();
  private readonly recent = new LRUCache<string, WatchedLink>({ max: 2000 });
  private readonly limit = pLimit(16);

  constructor(private readonly client: Client) {}

  link(workflowId: string): WatchedLink {
    const known = this.followed.get(workflowId) ?? this.recent.get(workflowId);
    if (known) return known;
    const link: WatchedLink = new WatchedLink(
      workflowId,
      () => this.limit(() => describeLink(this.client, workflowId)),
      (isFollowed) => (isFollowed ? this.followed.set(workflowId, link) : this.followed.delete(workflowId)),
    );
    this.recent.set(workflowId, link);
    return link;
  }
}
