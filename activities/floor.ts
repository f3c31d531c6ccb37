import type { Running } from './ledger';

/** Handlers that run for hours would otherwise keep a suspect waiting for ever. */
const MAX_WAIT_FOR_QUIET_MS = 5000;
/** A record that kills its worker does so soon, and an innocent one may run for hours. */
const MAX_SOLITUDE_MS = 60_000;

interface Occupant {
  readonly request: { alone: boolean };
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
  private solitary?: { owner: Round; since: number };

  began(): void {
    this.running++;
  }

  ended(attempt: Running): void {
    if (this.stragglers.size > 0) this.stragglers.delete(attempt);
    const { solitary } = this;
    if (--this.running === 0 && solitary) setImmediate(() => solitary.owner.resume());
  }

  /** Ask only with a record that can start: a suspect that took the floor sooner would keep out the key it waits for. */
  admits(round: Round, now: number): boolean {
    if (this.solitary && now - this.solitary.since > MAX_SOLITUDE_MS) this.solitary = undefined;
    if (!this.solitary && round.request.alone) {
      this.solitary = { owner: round, since: now };
      setTimeout(() => round.resume(), MAX_WAIT_FOR_QUIET_MS + 10).unref();
    }
    const { solitary } = this;
    if (!solitary) return true;
    return solitary.owner === round && (this.running === 0 || now - solitary.since > MAX_WAIT_FOR_QUIET_MS);
  }

  leave(owner: Round): void {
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
