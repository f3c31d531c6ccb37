import { UNORDERED } from '../workflows/keys';

const WINDOW = 20;
const FAILURES_TO_OPEN = 18;
const KEYS_TO_OPEN = 3;
const MIN_WAIT_MS = 1000;
const MAX_WAIT_MS = 30_000;

/**
 * Tells an outage from bad records, for one step of one route in one process. Only a record's first call counts:
 * so one failing key cannot open it, and hopeless records that have waited once cannot open it again.
 */
export class Breaker {
  /** The latest first calls: the key of each that failed, and undefined for each that succeeded. */
  private readonly window = new Array<number | undefined>(WINDOW).fill(undefined);
  private at = 0;
  private failures = 0;
  private openedAt?: number;
  private probedAt = 0;

  constructor(
    private readonly maxOpenMs: number,
    private readonly onChange: (isOpen: boolean) => void,
  ) {}

  get mayBeOpen(): boolean {
    return this.openedAt !== undefined;
  }

  isOpen(now: number): boolean {
    if (this.openedAt !== undefined && now - this.openedAt >= this.maxOpenMs) this.close();
    return this.mayBeOpen;
  }

  /** Half the time that it has been open, so that waits grow as the outage goes on. */
  waitMs(now: number, luck: number): number {
    const wait = Math.min(Math.max((now - (this.openedAt ?? now)) / 2, MIN_WAIT_MS), MAX_WAIT_MS);
    return Math.round(wait * (0.75 + luck / 2));
  }

  /** Whether a round may try a few records. Rounds come back at random times, so each gets its chance. */
  mayProbe(now: number): boolean {
    if (now - this.probedAt < this.waitMs(now, 0) / 4) return false;
    this.probedAt = now;
    return true;
  }

  succeeded(isFirstCall: boolean, isProbe: boolean): void {
    if (isProbe && this.mayBeOpen) this.close();
    else if (isFirstCall && this.failures > 0) this.note(undefined);
  }

  failed(key: number, now: number): void {
    this.note(key);
    if (this.failures < FAILURES_TO_OPEN) return;
    const keyless = this.window.filter((each) => each === UNORDERED).length;
    if (keyless + new Set(this.window.filter(Boolean)).size < KEYS_TO_OPEN) return;
    this.openedAt = this.probedAt = now;
    this.onChange(true);
  }

  private note(key: number | undefined): void {
    this.failures += Number(key !== undefined) - Number(this.window[this.at] !== undefined);
    this.window[this.at] = key;
    this.at = (this.at + 1) % WINDOW;
  }

  private close(): void {
    this.openedAt = undefined;
    this.failures = 0;
    this.window.fill(undefined);
    this.onChange(false);
  }
}
