import type { Verdict } from '../src/core/dead-letter';
import { namedError } from '../src/core/errors';
import { recordId, type Origin } from '../src/core/ids';
import { after } from '../src/core/pause';
import type { KafkaRecord } from '../src/core/record';
import {
  SLICE_MS,
  STRAGGLER_MS,
  type Outcome,
  type Results,
  type RoundRequest,
  type Task,
} from '../workflows/protocol';
import { duration, plural } from '../workflows/summaries';
import type { Call, SharedCall } from './call';
import { ABORT_GRACE_MS, type AbortReason, type Ledger, type Running } from './ledger';
import type { Load } from './load';
import { notesOf, type Notes } from './notes';
import type { Runner, Step } from './runner';

/** What the attempts of one round have in common. */
export interface Setting {
  readonly runner: Runner;
  readonly ledger: Ledger;
  readonly request: RoundRequest;
  readonly results: ReadonlyMap<number, Results>;
  readonly load: Load;
  /** One draw for the whole round, so that its failures come back together. */
  readonly luck: number;
  /** On the workflow's clock. */
  now(): number;
  breakerWaitMs(step: Step): number;
}

/** Turns an abort into an outcome, for a call that will not stop. */
type Abandon = (attempt: Attempt) => Outcome;

/** One call of user code, or one write, for one record. It makes nothing that the call does not ask for. */
export class Attempt implements Running, Call {
  checkpoint: unknown;
  abortReason?: AbortReason;
  onFinish!: (record: number, outcome: Outcome) => void;
  /** It runs although the breaker is open. */
  isProbe = false;
  passedFilter = false;
  /** The record's results with this step's, as JSON. */
  newResults?: string;
  shared?: SharedCall;
  private controller?: AbortController;
  private timeoutMs = Infinity;
  private abandon?: Abandon;
  private graceMs = 0;
  private cancelTimer?: () => void;
  private isPastHandler = false;
  private hasEnded = false;

  constructor(
    readonly setting: Setting,
    readonly index: number,
    readonly task: Task,
    readonly startedAt: number,
    private readonly end: (attempt: Attempt, outcome: Outcome) => void,
  ) {
    this.checkpoint = task.checkpoint;
  }

  get linkId(): string {
    return this.setting.ledger.workflowId;
  }

  get turn(): number {
    return this.task.turn;
  }

  get number(): number {
    return this.task.progress?.attempt ?? 1;
  }

  get notes(): Notes {
    return notesOf(this.task);
  }

  get results(): Results | undefined {
    return this.setting.results.get(this.index);
  }

  get verdict(): Verdict {
    return this.notes.verdict!;
  }

  get origin(): Origin {
    const { ledger, runner } = this.setting;
    const { topic, partition } = ledger.link;
    const { offsets, timestamps } = ledger.batch;
    return {
      group: runner.services.group,
      topic,
      partition,
      offset: offsets[this.index],
      timestamp: timestamps[this.index],
    };
  }

  get id(): string {
    return recordId(this.origin, this.setting.ledger.batch.body(this.index));
  }

  copyOfRecord(): KafkaRecord {
    const { topic, partition, offset, timestamp } = this.origin;
    return { topic, partition, offset: `${offset}`, timestamp, ...this.setting.ledger.batch.copyOfMessage(this.index) };
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.abortReason) this.controller.abort(this.abortError);
    return this.controller.signal;
  }

  /** Its return counts for nothing: the record has gone on without it, or it saw its signal and may have left early. */
  get wasCutShort(): boolean {
    return this.abortReason !== undefined && (this.hasEnded || this.controller !== undefined);
  }

  /** Before each call of user code: what came before it may have taken any time. */
  throwIfAborted(): void {
    if (this.abortReason) throw this.abortError;
  }

  get abortError(): Error {
    const { deadline } = this.setting.runner.route;
    if (this.abortReason === 'timeout')
      return namedError('TimeoutError', `the attempt took longer than ${duration(this.timeoutMs)}`);
    if (this.abortReason === 'deadline')
      return namedError('DeadlineError', `the deadline of ${duration(deadline!)} passed`);
    if (this.abortReason === 'cancelled') return namedError('CancelledError', 'an operator cancelled the record');
    return namedError(
      'AbortError',
      this.abortReason === 'shutdown' ? 'the worker is stopping' : 'the worker lost touch with Temporal',
    );
  }

  get goesOnElsewhere(): boolean {
    const stage = this.task.progress?.stage ?? 'handle';
    return (
      stage === 'cancelWorkflow' || (this.setting.runner.runsWorkflows && stage === 'handle' && !this.isPastHandler)
    );
  }

  get hasCrashedTooOften(): boolean {
    return (this.task.crashes ?? 0) >= this.setting.runner.route.crashLimit;
  }

  get crashError(): Error {
    return namedError('WorkerCrashed', `${plural(this.task.crashes!, 'worker')} died while running this record alone`);
  }

  /** Time left before the record's deadline, which binds only its handlers. */
  get deadlineMs(): number {
    const { runner, request } = this.setting;
    const { deadline } = runner.route;
    if (deadline === undefined || (this.task.progress?.stage ?? 'handle') !== 'handle') return Infinity;
    return request.since + deadline - this.setting.now();
  }

  limit(timeoutMs: number, graceMs: number, abandon: Abandon): void {
    this.timeoutMs = timeoutMs;
    this.graceMs = graceMs;
    this.abandon = abandon;
    // A suspect's round can end before its call begins, which leaves a timer without the timeout.
    if (this.cancelTimer && !this.abortReason) {
      this.cancelTimer();
      this.cancelTimer = undefined;
      this.outliveRound();
    }
    // Most attempts end within their round, and need no timer.
    if (Math.min(timeoutMs, this.deadlineMs) <= SLICE_MS + STRAGGLER_MS) this.outliveRound();
  }

  /** The handler has returned. What follows is ackflow's own work, which neither timeout nor deadline cuts short. */
  unlimit(graceMs: number, abandon: Abandon): void {
    this.cancelTimer?.();
    this.cancelTimer = () => undefined;
    this.isPastHandler = true;
    this.graceMs = graceMs;
    this.abandon = abandon;
    if (this.abortReason === 'shutdown' || this.abortReason === 'cancelled') this.startGrace();
    else this.abortReason = undefined;
  }

  outliveRound(): void {
    if (this.cancelTimer) return;
    const { deadlineMs } = this;
    const timeoutMs = this.startedAt + this.timeoutMs - performance.now();
    this.cancelTimer = after(Math.min(timeoutMs, deadlineMs), () =>
      this.abort(deadlineMs < timeoutMs ? 'deadline' : 'timeout'),
    );
  }

  abort(reason: AbortReason): void {
    if (this.hasEnded || (this.abortReason && this.abortReason !== 'cutOff')) return;
    this.abortReason = reason;
    this.controller?.abort(this.abortError);
    // A call that ignores a mere loss of contact may still finish, and its outcome still count.
    if (reason === 'cutOff') return;
    this.cancelTimer?.();
    const { shared } = this;
    if (!shared) this.startGrace();
    else if (++shared.stopped === shared.members.length) for (const member of shared.members) member.startGrace();
  }

  startGrace(): void {
    const { abandon } = this;
    const graceMs = this.abortReason === 'shutdown' ? Math.min(this.graceMs, ABORT_GRACE_MS) : this.graceMs;
    if (abandon) this.cancelTimer = after(graceMs, () => this.finish(abandon(this)));
  }

  finish(outcome: Outcome): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.cancelTimer?.();
    this.end(this, outcome);
  }
}
