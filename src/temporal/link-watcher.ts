// What this process knows of delivery workflows, kept fresh for those that somebody follows.
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { decodeKeys } from '../../workflows/keys';
import { MAX_PATIENCE_MS, type LinkMemo } from '../../workflows/protocol';
import { Bell } from '../core/pause';
import { LinkTail } from './link-tail';
import { describeLink, finished, type LinkState } from './links';

/** A link followed urgently is tailed. One followed lazily is described, less and less often. */
export type Urgency = 'urgently' | 'lazily';

const SHORTEST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 10_000;
/** Temporal allows a namespace 1,200 long polls of one kind on each frontend. Further links are polled. */
const MAX_TAILS = 200;
/** A terminated workflow's last round may still be waiting to start a handler, which then has a lease and a grace. */
const ABANDONED_KEYS_HELD_MS = MAX_PATIENCE_MS + 15_000;
const FIRST_ROUND_MS = 2000;
const CLOCK_SKEW_MS = 120_000;

const PROGRESS = ['unfinished', 'begun', 'paceMs', 'halt', 'retrying', 'held'] as const;
const GONE = finished({ next: '', records: 1, bytes: 0, since: 0, paceMs: 0 } as LinkMemo);

interface Shared {
  client: Client;
  describe: (workflowId: string) => Promise<LinkState | undefined>;
  followed: Map<string, WatchedLink>;
  tails: number;
}

export class WatchedLink {
  /** Undefined until it has been read. It can be stale, which is safe, since a link's keys only shrink. */
  state?: LinkState;
  /** How many records were unfinished when it was last seen, if Temporal no longer has it. */
  vanishedWith = 0;
  private decodedKeys?: Set<number>;
  private freeAt = Infinity;
  private readonly followers = new Map<() => void, Urgency>();
  private readonly news = new Bell();
  private isWatching = false;
  private tail?: LinkTail;
  private quietUntil = 0;
  private isClosing = false;
  /** What its last round in this process said, which is known sooner than its memo. */
  private wasBusy?: boolean;
  private waitMs = SHORTEST_WAIT_MS;
  private askedAt = -Infinity;

  constructor(
    readonly workflowId: string,
    private readonly shared: Shared,
  ) {}

  get keys(): ReadonlySet<number> {
    return (this.decodedKeys ??= decodeKeys(this.state?.memo.keys ?? ''));
  }

  get holdsAnything(): boolean {
    return (
      !this.state || (this.state.memo.unfinished > 0 && (this.freeAt === Infinity || performance.now() < this.freeAt))
    );
  }

  /** It has records that lack only a free handler. For pacing alone, since it may run ahead of what is stored. */
  get wantsHandlers(): boolean {
    if (this.state?.status !== 'open' || this.wasBusy === false) return false;
    return !this.state.memo.begun || this.state.memo.halt === 'busy';
  }

  holds(key: number): boolean {
    return !this.state || (this.keys.has(key) && this.holdsAnything);
  }

  /** For a link that this process has just started, unless more is known already. */
  seed(state: LinkState): void {
    if (this.state) return;
    this.state = state;
    this.askedAt = performance.now();
  }

  /** Calls the listener after each change, until the returned function is called. */
  follow(listener: () => void, urgency: Urgency): () => void {
    const own = (): void => listener();
    this.followers.set(own, urgency);
    this.news.ring();
    if (!this.isWatching) void this.watch();
    return () => {
      this.followers.delete(own);
      this.news.ring();
    };
  }

  /** Its first round is about to run in this process, and there is nothing to read until that has reported. */
  expectRound(): void {
    this.quietUntil = performance.now() + FIRST_ROUND_MS;
  }

  reported(isLast: boolean, isBusy: boolean): void {
    this.quietUntil = 0;
    this.isClosing = isLast;
    this.wasBusy = isBusy;
    this.tell();
    this.news.ring();
  }

  async isOpenNow(): Promise<boolean> {
    await this.refresh();
    return this.state!.status === 'open';
  }

  async refresh(): Promise<void> {
    this.askedAt = performance.now();
    this.accept((await this.shared.describe(this.workflowId)) ?? GONE);
  }

  accept(state: LinkState): void {
    const before = this.state;
    // Answers can overtake each other.
    const isOlder =
      state.status === 'open' &&
      state.runId === before?.runId &&
      state.historyLength! < (before?.historyLength ?? Infinity);
    if (isOlder) return;
    this.state = state;
    this.vanishedWith = state === GONE ? this.vanishedWith || (before?.memo.unfinished ?? 0) : 0;
    if (state.memo.keys !== before?.memo.keys) this.decodedKeys = undefined;
    if (state.status !== 'abandoned') this.freeAt = Infinity;
    else if (before?.status !== 'abandoned') {
      const isLongAgo = Date.now() - (state.closedAt ?? Infinity) > CLOCK_SKEW_MS;
      this.freeAt = performance.now() + (isLongAgo ? 0 : ABANDONED_KEYS_HELD_MS);
    }
    // An abandoned link changes by the clock alone.
    const isSame =
      state.status === 'open' &&
      before?.status === 'open' &&
      PROGRESS.every((name) => state.memo[name] === before.memo[name]);
    if (!isSame) this.tell();
  }

  private tell(): void {
    for (const listener of [...this.followers.keys()]) listener();
  }

  private async watch(): Promise<void> {
    const { shared } = this;
    this.isWatching = true;
    shared.followed.set(this.workflowId, this);
    for (let hasFailed = false; this.followers.size > 0 && this.state?.status !== 'finished';) {
      const isUrgent = [...this.followers.values()].includes('urgently');
      const mayTail = isUrgent && !hasFailed && this.state?.status === 'open' && shared.tails < MAX_TAILS;
      const waitMs = this.askedAt + (isUrgent ? SHORTEST_WAIT_MS : this.waitMs) - performance.now();
      try {
        if (mayTail && performance.now() < this.quietUntil) await this.news.wait(this.quietUntil - performance.now());
        else if (mayTail) await this.readTail(this.state!);
        else if (waitMs > 0) await this.news.wait(waitMs);
        else {
          this.waitMs = Math.min(2 * this.waitMs, LONGEST_WAIT_MS);
          await this.refresh();
          hasFailed = false;
        }
      } catch {
        // Whoever depends on Temporal finds out about an outage by their own calls.
        hasFailed = true;
      }
    }
    shared.followed.delete(this.workflowId);
    this.isWatching = false;
  }

  private async readTail(state: LinkState): Promise<void> {
    const { shared } = this;
    if (!this.tail || this.tail.runId !== state.runId || this.tail.isClosing) {
      this.tail = new LinkTail(shared.client, this.workflowId, state.runId!, this.isClosing);
    }
    this.isClosing = false;
    shared.tails++;
    const next = await this.tail.after(state).finally(() => shared.tails--);
    this.askedAt = performance.now();
    if (!next) await this.refresh();
    else if (this.state!.runId === state.runId) this.accept(next);
  }
}

export class LinkWatcher {
  private readonly recent = new LRUCache<string, WatchedLink>({ max: 2000 });
  private readonly shared: Shared;

  constructor(client: Client) {
    const limit = pLimit(16);
    this.shared = { client, describe: (id) => limit(() => describeLink(client, id)), followed: new Map(), tails: 0 };
  }

  link(workflowId: string): WatchedLink {
    const link =
      this.shared.followed.get(workflowId) ?? this.recent.get(workflowId) ?? new WatchedLink(workflowId, this.shared);
    this.recent.set(workflowId, link);
    return link;
  }
}
