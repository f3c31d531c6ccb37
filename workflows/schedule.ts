import { laneOf, UNORDERED } from './keys';
import {
  isCancellable,
  STATE_BYTES,
  type Attempts,
  type Checkpoints,
  type Ordering,
  type RoundRequest,
  type SignalName,
  type Stage,
} from './protocol';
import { toRecordSet } from './record-set';
import { Standings, type SavedStandings, type Standing } from './standings';

/** One lost round is usually an evicted machine. From the second on, look for a record that crashes workers. */
const LOSSES_BEFORE_SPLITTING = 2;
const LOSSES_BEFORE_ALONE = 3;
const SPLIT_WAYS = 8;

export interface Round {
  stage: Stage;
  records: number[];
  work: RoundRequest['work'];
  alone: boolean;
}

const stageOf = (standing: Standing): Stage => standing.task.progress?.stage ?? 'handle';

/** Decides which records run next. It is pure: time and outcomes are given to it. */
export class Schedule {
  readonly standings: Standings;
  /** Marks the records that an activity has. */
  private readonly out: Uint8Array;

  constructor(
    private readonly keys: Int32Array,
    private readonly ordering: Ordering,
    saved?: SavedStandings,
  ) {
    this.standings = new Standings(keys.length, saved);
    this.out = new Uint8Array(keys.length);
  }

  /**
   * Checks out the records of one stage that may run now. With a lane's first record come those behind it,
   * which the round runs in order for as long as each finishes.
   */
  take(now: number): Round | undefined {
    const { standings } = this;
    const admitsUntried = !this.isStopped && standings.size < STATE_BYTES;
    // Outputs and verdicts pile up while they cannot be written, until the run is too large to continue as new.
    const admitsHandlers = this.bytesPastHandlers < 2 * STATE_BYTES;
    const suspectsAreOut = [...standings.group()].some(
      ([{ company }, alike]) => company && alike.some((record) => this.out[record]),
    );
    const closedLanes = new Set<number>();
    const included = new Set<Standing>();
    const records: number[] = [];
    let first: Standing | undefined;
    let bytes = 0;
    for (const record of standings.unfinished) {
      const standing = standings.of(record);
      const lane = laneOf(this.keys[record], this.ordering, standing.task);
      const { progress, cancelled } = standing.task;
      // One that is cancelled untried will call nothing, so it need not wait for its key.
      if (closedLanes.has(lane) && (progress || !cancelled)) continue;
      const isDue = !this.out[record] && !standing.hold && (standing.due ?? 0) <= now;
      const isAdmitted = cancelled || (progress ? admitsHandlers || progress.stage !== 'handle' : admitsUntried);
      const fits = !first || (stageOf(standing) === stageOf(first) && standing.company === first.company);
      if (!isDue || !isAdmitted || !fits || (standing.company && suspectsAreOut)) {
        if (lane !== UNORDERED) closedLanes.add(lane);
        continue;
      }
      first ??= standing;
      records.push(record);
      if (!included.has(standing)) bytes += standings.sizeOf(standing);
      included.add(standing);
      bytes += standings.sizeOfResults(record);
      if (bytes >= STATE_BYTES || records.length === first.company) break;
    }
    if (!first) return undefined;
    this.checkOut(records);
    return {
      stage: stageOf(first),
      records,
      work: [...standings.group(records)].map(([{ task }, alike]) => ({
        records: toRecordSet(alike),
        task,
        results: standings.resultsOf(alike),
      })),
      alone: first.company === 1 && first.losses! >= LOSSES_BEFORE_ALONE,
    };
  }

  checkOut(records: readonly number[]): void {
    for (const record of records) this.out[record] = 1;
  }

  checkIn(records: readonly number[]): void {
    for (const record of records) this.out[record] = 0;
  }

  apply({ records, next, waitMs, hold, checkpoint, results }: Attempts, now: number): void {
    if (!next) return this.standings.finish(records);
    if (next.stage === 'deadLetter') this.standings.setResults(records, undefined);
    else if (results) this.standings.setResults(records, results);
    this.standings.edit(records, ({ task }) => {
      // A cancellation that came during the attempt must not sit out the backoff, or a stop.
      const isCutShort = task.cancelled && isCancellable(next.stage);
      return {
        task: { turn: task.turn + 1, progress: next, checkpoint, cancelled: isCutShort || undefined },
        due: waitMs && !isCutShort ? now + waitMs : undefined,
        hold: isCutShort ? undefined : hold,
      };
    });
  }

  /** A new checkpoint is progress, so it also clears the record of suspicion. */
  keepCheckpoints(checkpoints: Checkpoints = {}): void {
    for (const [record, checkpoint] of Object.entries(checkpoints)) {
      this.standings.edit([Number(record)], (standing) =>
        JSON.stringify(checkpoint) === JSON.stringify(standing.task.checkpoint)
          ? standing
          : { task: { ...standing.task, checkpoint, crashes: undefined } },
      );
    }
  }

  /** The worker that had these records is gone. That spends no attempt, and blames only a record that ran alone. */
  lose(records: readonly number[], ranAlone: boolean): void {
    this.standings.edit(records, (standing) => {
      const losses = (standing.losses ?? 0) + 1;
      const { task } = standing;
      return {
        task: ranAlone ? { ...task, crashes: (task.crashes ?? 0) + 1 } : task,
        losses,
        company: losses >= LOSSES_BEFORE_SPLITTING ? Math.ceil(records.length / SPLIT_WAYS) : undefined,
      };
    });
  }

  /** A suspect that only waits for its key would otherwise be chosen again and again, ahead of the other suspects. */
  stopSplitting(records: readonly number[]): void {
    this.standings.edit(records, (standing) => ({ ...standing, company: undefined }));
  }

  obey(signal: SignalName, records: readonly number[] = this.standings.unfinished): void {
    this.standings.edit(records, (standing) => {
      if (signal === 'retry') return { ...standing, due: undefined };
      if (signal === 'release') return { ...standing, hold: undefined };
      if (!isCancellable(stageOf(standing))) return standing;
      return { ...standing, due: undefined, hold: undefined, task: { ...standing.task, cancelled: true } };
    });
  }

  /** The record that becomes due soonest after `now`. */
  nextDue(now: number): Standing | undefined {
    let soonest: Standing | undefined;
    for (const standing of this.standings.group().keys()) {
      if (standing.due && standing.due > now && standing.due < (soonest?.due ?? Infinity)) soonest = standing;
    }
    return soonest;
  }

  count(test: (standing: Standing) => unknown): number {
    return [...this.standings.group()].reduce((sum, [standing, alike]) => sum + (test(standing) ? alike.length : 0), 0);
  }

  private get bytesPastHandlers(): number {
    const later = [...this.standings.group().keys()].filter((standing) => stageOf(standing) !== 'handle');
    return later.reduce((sum, standing) => sum + this.standings.sizeOf(standing), 0);
  }

  get cancelledWhileOut(): number[] {
    const cancelled = [...this.standings.group()].flatMap(([{ task }, alike]) => (task.cancelled ? alike : []));
    return cancelled.filter((record) => this.out[record]).sort((a, b) => a - b);
  }

  get isStopped(): boolean {
    return this.count(({ hold }) => hold === 'partition') > 0;
  }
}
