import { Bell } from '../src/core/pause';
import type { Running } from './ledger';

/** A record that kills its worker does so soon, and an innocent one may run for hours. */
const MAX_SOLITUDE_MS = 60_000;

interface Occupant {
  /** Starts nothing more, and reports when its handlers are done or its time is up. */
  windDown(): void;
  resume(): void;
}

/** What is running in this process, across all routes. */
export class Floor<Round extends Occupant = Occupant> {
  readonly rounds = new Set<Round>();
  /** The attempts that outlived their round. */
  readonly stragglers = new Set<Running>();
  isDraining = false;
  private running = 0;
  private quiet?: Bell;
  private solitary?: { owner: object; until: number };

  began(): void {
    this.running++;
  }

  ended(attempt: Running): void {
    if (this.stragglers.size > 0) this.stragglers.delete(attempt);
    if (--this.running > 0) return;
    this.quiet?.ring();
  }

  admits(round: object, now: number): boolean {
    const { solitary } = this;
    return !solitary || solitary.owner === round || now > solitary.until;
  }

  /** Keeps other rounds from starting anything, and says whether the process went quiet in time. */
  async clearFor(owner: object, patienceMs: number): Promise<'quiet' | 'noisy' | 'taken'> {
    const now = performance.now();
    if (!this.admits(owner, now)) return 'taken';
    this.solitary = { owner, until: now + patienceMs + MAX_SOLITUDE_MS };
    if (this.running > 0) await (this.quiet = new Bell()).wait(patienceMs);
    return this.running > 0 ? 'noisy' : 'quiet';
  }

  leave(owner: object): void {
    if (this.solitary?.owner !== owner) return;
    this.solitary = undefined;
    for (const round of this.rounds) round.resume();
  }

  get isIdle(): boolean {
    return this.running === 0 && this.rounds.size === 0;
  }

  drain(): void {
    this.isDraining = true;
    for (const round of this.rounds) round.windDown();
  }
}
