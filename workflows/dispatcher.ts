import { sleep } from '@temporalio/workflow';
import { abortHandlers, awaitHandlers, runRound, waitBriefly, type Answer } from './calls';
import {
  BATCH_KEPT_MS,
  MAX_PATIENCE_MS,
  STATE_BYTES,
  type ErrorInfo,
  type Link,
  type Progress,
  type Report,
  type RoundRequest,
  type Stage,
} from './protocol';
import type { Round, Schedule } from './schedule';
import { asSummary, duration, plural, roundSummary, waitSummary } from './summaries';

const MAX_ROUNDS_AT_ONCE = 8;
const BRIEF_WAIT_MS = 800;
const LOCAL_PATIENCE_MS = 500;
/** Large rounds run one after another, so they may have to queue. */
const LARGE_ROUND = { records: 1000, patienceMs: 1500 };

/** Handlers that outlived their round. */
export interface Watch {
  queue: string;
  stage: Stage;
  records: number[];
  alone: boolean;
}

/** An activity, and the link's count of losses when it was sent. */
type Sent = Omit<Watch, 'queue'> & Pick<RoundRequest, 'losses'>;

const doubling = (firstMs: number, times: number, maxMs: number): number => Math.min(firstMs * 2 ** times, maxMs);

/** Turns the schedule's rounds into activities and timers, and their answers back into the schedule. */
export class Dispatcher {
  /** Something has happened since the workflow last looked. */
  hasNews = false;
  roundsOut = 0;
  readonly watches = new Set<Watch>();
  /**
   * A local round is cheap, but its outcome is stored only when the workflow task ends. So each task runs
   * at most one, and whatever follows is an ordinary activity: no round starts before the last is stored.
   */
  private local: 'free' | 'running' | 'unstored';
  private readonly timers = new Set<number>();
  private readonly aborted = new WeakMap<Watch, number>();
  private readonly causes = new WeakMap<Progress, ErrorInfo>();
  private lastTimer = 0;
  private lastRoundAt = Date.now();
  private refusal = { times: 0, until: 0, reason: '' };
  private emptyRounds = 0;
  private justLost = false;

  constructor(
    private readonly link: Link,
    private readonly since: number,
    private readonly schedule: Schedule,
    private readonly onReport: (report: Report) => void,
    public everLost: boolean,
    public losses: number,
  ) {
    this.local = link.eager ? 'free' : 'unstored';
  }

  /** `isOverdue`: the run will continue as new as soon as it can. */
  startRounds(isOverdue: boolean): void {
    while (this.roundsOut < MAX_ROUNDS_AT_ONCE && this.now >= this.refusal.until) {
      const round = this.schedule.take(this.now);
      if (!round) break;
      void this.run(round, !isOverdue && this.mayRunLocally(round));
    }
  }

  startTimer(): void {
    const { now, refusal } = this;
    if (refusal.until > now) {
      return this.wakeAt(refusal.until, asSummary(`wait ${duration(refusal.until - now)}: ${refusal.reason}`));
    }
    const { due, task } = this.schedule.nextDue(now) ?? {};
    if (due) this.wakeAt(due, waitSummary(due - now, task!.progress, this.causes.get(task!.progress!)));
  }

  abortCancelled(): void {
    for (const watch of this.watches) {
      const records = watch.records.filter((record) => this.schedule.standings.of(record).task.cancelled);
      if (records.length === (this.aborted.get(watch) ?? 0)) continue;
      this.aborted.set(watch, records.length);
      void abortHandlers(watch.queue, { batchId: this.link.batchId, records });
    }
  }

  async watch(watch: Watch): Promise<void> {
    const { queue, stage, records, alone } = watch;
    this.schedule.checkOut(records);
    this.watches.add(watch);
    const summary = `${plural(records.length, 'handler')} still running`;
    const { losses } = this;
    const answer = await awaitHandlers(queue, { batchId: this.link.batchId, stage, records, losses }, summary);
    this.watches.delete(watch);
    this.heardFromServer();
    this.settle({ stage, records, alone, losses }, 'declined' in answer ? { lost: {} } : answer);
  }

  /** An event from the server opens a new workflow task, so all that came before it is stored. */
  heardFromServer(): void {
    if (this.local === 'unstored') this.local = 'free';
    this.hasNews = true;
  }

  private get isLone(): boolean {
    return this.link.firstOffset === this.link.lastOffset;
  }

  private get now(): number {
    return Math.max(Date.now(), this.lastTimer);
  }

  private async run(round: Round, local: boolean): Promise<void> {
    const { stage, records, work, alone } = round;
    this.lastRoundAt = this.now;
    const localMs = records.length > LARGE_ROUND.records ? LARGE_ROUND.patienceMs : LOCAL_PATIENCE_MS;
    const patienceMs = local ? localMs : doubling(2000, Math.max(0, this.emptyRounds - 1), MAX_PATIENCE_MS);
    const { link, since, now, everLost: afterLoss, losses } = this;
    const suspect = this.isSuspect(records);
    const summary = roundSummary(round, this.justLost);
    this.justLost = false;
    this.roundsOut++;
    if (local) this.local = 'running';
    const room = 3 * STATE_BYTES - this.schedule.standings.size;
    const hasWaited = this.emptyRounds > 0;
    const request = {
      batchId: link.batchId,
      now,
      since,
      patienceMs,
      hasWaited,
      room,
      suspect,
      alone,
      afterLoss,
      losses,
      local,
      work,
    };
    const answer = await runRound(stage, request, summary);
    this.roundsOut--;
    if (local) this.local = 'unstored';
    else this.heardFromServer();

    if ('report' in answer) {
      this.refusal.times = 0;
      this.emptyRounds = answer.report.attempts.length > 0 || answer.report.running ? 0 : this.emptyRounds + 1;
      if (suspect && this.emptyRounds > 0 && !answer.report.busy) this.schedule.stopSplitting(records);
    } else if ('declined' in answer && local) {
      this.everLost = true;
    } else if ('declined' in answer) {
      const { times } = this.refusal;
      this.refusal = { times: times + 1, until: this.now + doubling(1000, times, 10_000), reason: answer.declined };
    }
    // A round that was still waiting, for a key or a slot, did not kill its worker.
    const isBlameless = suspect && 'lost' in answer && !answer.lost.begun;
    this.settle({ stage, records, alone, losses }, answer, isBlameless);
  }

  private isSuspect(records: number[]): boolean {
    return records.some((record) => this.schedule.standings.of(record).losses);
  }

  private mayRunLocally({ records, work }: Round): boolean {
    if (this.local !== 'free' || this.emptyRounds + this.refusal.times > 0) return false;
    // If a timer fires during a task that ends the run, Temporal fails the task, and drops the local round's report.
    if (this.timers.size > 0 && records.length === this.schedule.standings.unfinished.length) return false;
    // Only an ordinary activity looks failed on the UI's timeline, and a record on its own is the one that people read.
    if (this.isLone && work[0].task.progress) return false;
    // A local round that kills its worker leaves no trace, so a suspect never gets one.
    return !this.isSuspect(records) && this.now - this.lastRoundAt < BATCH_KEPT_MS / 2;
  }

  private settle({ stage, records, alone, losses }: Sent, answer: Answer, isBlameless = false): void {
    const { schedule } = this;
    this.hasNews = true;
    schedule.checkIn(records);
    if ('lost' in answer) {
      this.everLost = this.justLost = true;
      this.losses = Math.max(this.losses, losses + 1);
      if (!isBlameless) schedule.lose(records, alone);
      schedule.keepCheckpoints(answer.lost.checkpoints);
    } else if ('report' in answer) {
      const { attempts, running } = answer.report;
      for (const alike of attempts) {
        schedule.apply(alike, this.now);
        if (alike.next && alike.error) this.causes.set(alike.next, alike.error);
      }
      schedule.keepCheckpoints(running?.checkpoints);
      if (running) void this.watch({ queue: running.queue, stage, records: running.records, alone });
      this.onReport(answer.report);
    }
  }

  /** Timers are left to fire, never cancelled: cancelling one as it fires can wedge the time-skipping server. */
  private wakeAt(due: number, summary: string): void {
    if ([...this.timers].some((pending) => pending <= due)) return;
    this.timers.add(due);
    const ms = due - this.now;
    // A record on its own keeps its timers, which read better in the UI.
    const isBrief = ms < BRIEF_WAIT_MS && !this.isLone && !this.link.skipsTime;
    void (isBrief ? waitBriefly(ms, summary) : sleep(ms, { summary })).then(() => {
      this.timers.delete(due);
      this.lastTimer = Math.max(this.lastTimer, due);
      this.heardFromServer();
    });
  }
}
