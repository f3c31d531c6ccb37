import type { Batch } from '../src/core/batch';
import type { Link, Outcome, Task } from '../workflows/protocol';

/** A handler call that is under way. */
export interface Running {
  readonly turn: number;
  readonly checkpoint: unknown;
  /** It only waits for the user's workflow, which does not need this process. */
  readonly goesOnElsewhere: boolean;
  abort(reason: AbortReason): void;
  /** Called with the outcome. A round that takes over the attempt replaces it. */
  onFinish: (record: number, outcome: Outcome) => void;
  outliveRound(): void;
}

/** How long an aborted call gets to stop, before the record goes on without it. */
export const ABORT_GRACE_MS = 5000;

export type AbortReason = 'timeout' | 'deadline' | 'cancelled' | 'shutdown' | 'cutOff';

/**
 * What this process has done with one batch. Temporal can ask for a round again when only its report was lost,
 * and the ledger is what keeps that from running a handler twice.
 */
export class Ledger {
  readonly running: (Running | undefined)[];
  /** Each record's latest outcome here, and in the columns beside it, the attempt that had it. */
  readonly outcomes: (Outcome | undefined)[];
  /** As JSON, for the records whose latest attempt added to them. */
  readonly results = new Map<number, string>();
  readonly turns: Int32Array;
  /** On the clock of `performance.now()`. */
  readonly startedAt: Float64Array;
  readonly tookMs: Float64Array;
  /** The record ran behind another of its key in the same round. */
  readonly followed: Uint8Array;
  /** Once the link has lost more rounds than this, another worker may have run the record's key since. */
  readonly standsUntil: Int32Array;
  finished = 0;
  private newestRequestAt = 0;

  constructor(
    readonly workflowId: string,
    readonly link: Link,
    readonly batch: Batch,
  ) {
    const { count } = batch;
    this.running = new Array<undefined>(count).fill(undefined);
    this.outcomes = new Array<undefined>(count).fill(undefined);
    this.turns = new Int32Array(count).fill(-1);
    this.startedAt = new Float64Array(count);
    this.tookMs = new Float64Array(count);
    this.followed = new Uint8Array(count);
    this.standsUntil = new Int32Array(count);
  }

  get bytes(): number {
    return this.batch.bytes + 64 * this.batch.count + 2048;
  }

  /** A round that is newer than all before it, and yet behind them, comes from a workflow that somebody has reset. */
  rewindTo(requestedAt: number, tasks: readonly (Task | undefined)[]): void {
    if (requestedAt <= this.newestRequestAt) return;
    this.newestRequestAt = requestedAt;
    tasks.forEach((task, record) => {
      if (task && this.turns[record] > task.turn) this.turns[record] = -1;
    });
  }

  enter(record: number, turn: number, outcome: Outcome, startedAt: number, endedAt: number, results?: string): void {
    if (results && outcome.next) this.results.set(record, results);
    else if (this.results.size > 0) this.results.delete(record);
    if (!outcome.next) this.finished++;
    this.running[record] = undefined;
    this.outcomes[record] = outcome;
    this.turns[record] = turn;
    this.startedAt[record] = startedAt;
    this.tookMs[record] = endedAt - startedAt;
  }
}
