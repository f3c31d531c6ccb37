/** Handlers that never wait would otherwise keep the event loop from Kafka's and Temporal's heartbeats. */
const YIELD_AFTER_MS = 20;
const RAMP_STEP_MS = 250;

/** A round, as the gate sees it. */
export interface Taker {
  queued: boolean;
  /** How many records it has. */
  readonly size: number;
  readonly beganAt: number;
  wantsSlot(now: number): boolean;
  /** Must lead to one call of `release`. */
  takeSlot(now: number): void;
}

export interface RateLimit {
  calls: number;
  per: number;
}

/**
 * Shares a route's concurrency and rate limit among its rounds. Small rounds take turns. Large ones go one after
 * another, so that they end at different times, and some run while Temporal stores the reports of others.
 */
export class Gate {
  private readonly small: Taker[] = [];
  private readonly large: Taker[] = [];
  private servedLarge = false;
  /** When each call within the rate limit's window began. */
  private readonly starts: number[] = [];
  private limit: number;
  private busy = 0;
  private yieldedAt = 0;
  private paused = false;
  private ramp?: NodeJS.Timeout;

  constructor(
    private readonly slots: number,
    private readonly rate?: RateLimit,
  ) {
    this.limit = slots;
  }

  request(taker: Taker): void {
    const { large } = this;
    if (!taker.queued && taker.size <= this.slots) this.small.push(taker);
    else if (!taker.queued) large.splice(large.findLastIndex(({ beganAt }) => beganAt <= taker.beganAt) + 1, 0, taker);
    taker.queued = true;
    this.fill();
  }

  release(): void {
    this.busy--;
    this.fill();
  }

  /** The slot taken at `startedAt` led to no call, so it does not count against the rate. */
  refund(startedAt: number): void {
    const at = this.starts.lastIndexOf(startedAt);
    if (at >= 0) this.starts.splice(at, 1);
  }

  /** Goes down to one more call than are running, and doubles from there. */
  rampUp(): void {
    clearInterval(this.ramp);
    this.limit = Math.min(this.busy + 1, this.slots);
    this.ramp = setInterval(() => {
      this.limit = Math.min(2 * this.limit, this.slots);
      if (this.limit === this.slots) clearInterval(this.ramp);
      this.fill();
    }, RAMP_STEP_MS).unref();
  }

  private fill(): void {
    const { small, large, rate } = this;
    while (!this.paused && this.busy < this.limit && small.length + large.length > 0) {
      const now = performance.now();
      if (now - this.yieldedAt > YIELD_AFTER_MS) return this.pause(0);
      const waitMs = rate ? this.waitForRate(rate, now) : 0;
      if (waitMs > 0) return this.pause(waitMs);
      const isLarge = (this.servedLarge = small.length === 0 || (large.length > 0 && !this.servedLarge));
      const taker = isLarge ? large[0] : small.shift()!;
      taker.queued = taker.wantsSlot(now);
      if (isLarge && !taker.queued) large.shift();
      if (!taker.queued) continue;
      if (!isLarge) small.push(taker);
      this.busy++;
      if (rate) this.starts.push(now);
      taker.takeSlot(now);
    }
  }

  private waitForRate({ calls, per }: RateLimit, now: number): number {
    const { starts } = this;
    while (starts.length > 0 && starts[0] + per <= now) starts.shift();
    // A refund can free the window early, so look again at least this often.
    return starts.length < calls ? 0 : Math.min(starts[0] + per - now, 50);
  }

  private pause(ms: number): void {
    this.paused = true;
    const resume = (): void => {
      this.paused = false;
      this.yieldedAt = performance.now();
      this.fill();
    };
    if (ms > 0) setTimeout(resume, ms).unref();
    else setImmediate(resume);
  }
}
