import { laneOf, UNORDERED } from '../workflows/keys';
import {
  ROUND_ALLOWANCE_MS,
  SLICE_MS,
  STRAGGLER_MS,
  type Outcome,
  type Report,
  type Results,
  type RoundRequest,
  type Stage,
  type Task,
} from '../workflows/protocol';
import { fromRecordSet } from '../workflows/record-set';
import { Attempt, type Setting } from './attempt';
import { cancelWorkflow } from './cancel-workflow';
import { Clearance } from './clearance';
import { deadLetter, onDeadLetter, release } from './dead-letter';
import type { Floor } from './floor';
import type { Gate, Taker } from './gate';
import { handle, preempt, turnAway } from './handle';
import type { Ledger } from './ledger';
import { Load } from './load';
import { publishStored } from './output';
import { postpone } from './policy';
import { Predecessors } from './predecessors';
import { reportOn } from './report';
import type { Runner, Step } from './runner';
import { undo } from './undo';

const STAGE_WORK: Record<Stage, (attempt: Attempt) => Promise<Outcome>> = {
  handle: (attempt) => new Promise((resolve) => handle(attempt, resolve)),
  publishOutput: publishStored,
  undo,
  cancelWorkflow,
  deadLetter,
  onDeadLetter,
  release,
};

const NOBODY = -1;
const RANDOM_PROBES = 2;

/** Runs the due records of one batch for one time slice: each key in order, and different keys side by side. */
export class Round implements Setting, Taker {
  readonly luck = Math.random();
  queued = false;
  readonly size: number = 0;
  readonly results = new Map<number, Results>();
  readonly load: Load;
  readonly beganAt = performance.now();
  private readonly tasks: (Task | undefined)[];
  /** The next record in each record's lane. */
  private readonly behind: Int32Array;
  private readonly gate: Gate;
  private readonly predecessors: Predecessors;
  private readonly clearance: Clearance;
  private readonly ready: number[] = [];
  private readonly touched: number[] = [];
  private readonly probes = new Set<number>();
  private readonly breakerWaits = new Map<Step, number>();
  private taken = 0;
  private running = 0;
  /** The end of its patience, and from the first attempt on, of its slice. */
  private stopsAt = 0;
  private timer?: NodeJS.Timeout;
  private resolve?: (report: Report) => void;

  constructor(
    private readonly stage: Stage,
    readonly request: RoundRequest,
    readonly ledger: Ledger,
    readonly runner: Runner,
    private readonly floor: Floor<Round>,
    announce: () => Promise<void>,
  ) {
    this.tasks = new Array<undefined>(ledger.batch.count).fill(undefined);
    this.behind = new Int32Array(ledger.batch.count).fill(NOBODY);
    for (const { records, task, results } of request.work) {
      const alike = fromRecordSet(records);
      for (const record of alike) this.tasks[record] = task;
      results?.forEach((each, at) => this.results.set(alike[at], each));
      this.size += alike.length;
    }
    this.load = new Load(request.room);
    this.gate = runner.gates[stage];
    this.clearance = new Clearance(stage, request, runner.services.links.link(ledger.workflowId), announce);
    this.predecessors = new Predecessors(ledger, runner.services, (records) => this.offerAll(records));
  }

  now(): number {
    return Math.max(this.request.now + Math.round(performance.now() - this.beganAt), Date.now());
  }

  /** One wait for the whole round, so that the records turned away come back together. */
  breakerWaitMs(step: Step): number {
    if (!this.breakerWaits.has(step)) this.breakerWaits.set(step, step.breaker!.waitMs(this.now(), this.luck));
    return this.breakerWaits.get(step)!;
  }

  run(patienceMs: number): Promise<Report> {
    // Temporal has given up on any round that still has these records.
    for (const other of this.floor.rounds) {
      if (other.ledger === this.ledger && other.tasks.some((task, record) => task && this.tasks[record]))
        other.report();
    }
    this.floor.rounds.add(this);
    this.ledger.rewindTo(this.request.now, this.tasks);
    this.stopsAt = performance.now() + patienceMs;
    return new Promise((resolve) => {
      this.resolve = resolve;
      this.timer = setTimeout(() => this.report(), patienceMs);
      this.offerAll(this.formLanes());
    });
  }

  windDown(): void {
    this.stopsAt = 0;
    this.proceed();
  }

  resume(): void {
    this.proceed();
  }

  leaveUnlessRunning(): void {
    if (this.running === 0) this.floor.leave(this);
  }

  wantsSlot(now: number): boolean {
    return this.taken < this.ready.length && this.mayStart(now) && this.floor.admits(this, now);
  }

  takeSlot(now: number): void {
    const record = this.ready[this.taken++];
    const attempt = new Attempt(this, record, this.tasks[record]!, now, this.attemptEnded);
    const step = this.stepOf(record);
    attempt.onFinish = this.advance;
    attempt.isProbe = this.probes.size > 0 && this.probes.has(record);
    this.ledger.running[record] = attempt;
    this.touch(record);
    this.running++;
    this.floor.began();
    if (step) this.load.add(step.heaviestResult);
    // The breaker may have opened while the record waited for its slot.
    const isBarred = !attempt.isProbe && step?.breaker?.mayBeOpen;
    if (isBarred) this.gate.refund(now);
    const end = (outcome: Outcome): void => attempt.finish(outcome);
    const isPlain = step && !isBarred && this.clearance.isGiven && attempt.deadlineMs > 0;
    if (isPlain && !this.runner.services.observer?.attempt) return handle(attempt, end);
    const outcome = isBarred ? Promise.resolve(turnAway(attempt)) : this.begin(attempt);
    outcome.then(end, (fault: unknown) => end(postpone(attempt, fault)));
  }

  private begin(attempt: Attempt): Promise<Outcome> {
    if (this.clearance.isGiven) return this.work(attempt);
    return this.clearance.ask().then((cancelled) => {
      if (cancelled.has(attempt.index)) attempt.abort('cancelled');
      return this.work(attempt);
    });
  }

  private work(attempt: Attempt): Promise<Outcome> {
    // It may have been cancelled, or passed its deadline, as it waited for its slot.
    const outcome = this.stage === 'handle' && preempt(attempt);
    if (outcome) {
      this.gate.refund(attempt.startedAt);
      return Promise.resolve(outcome);
    }
    const { observer } = this.runner.services;
    const work = STAGE_WORK[this.stage];
    return observer?.attempt ? observer.attempt(attempt, () => work(attempt)) : work(attempt);
  }

  /** Returns the first record of each lane. */
  private formLanes(): number[] {
    const { batch, link } = this.ledger;
    const lastInLane = new Map<number, number>();
    const heads: number[] = [];
    this.tasks.forEach((task, record) => {
      if (!task) return;
      const lane = laneOf(batch.keys[record], link.ordering, task);
      const last = lastInLane.get(lane);
      if (last === undefined) heads.push(record);
      else this.behind[last] = record;
      if (lane !== UNORDERED) lastInLane.set(lane, record);
    });
    return heads;
  }

  private stepOf(record: number): Step | undefined {
    return this.stage === 'handle' ? this.runner.stepNamed(this.tasks[record]!.progress?.step) : undefined;
  }

  private offerAll(heads: number[]): void {
    this.chooseProbes(heads);
    for (const head of heads) this.offer(head, false, false);
    this.proceed();
  }

  /** The newest record is the likeliest to be past a run of hopeless ones. */
  private chooseProbes(heads: number[]): void {
    for (const step of this.runner.steps) {
      if (!step.breaker?.isOpen(this.now()) || this.probes.size > 0) continue;
      const barred = heads.filter((record) => this.stepOf(record) === step);
      const isFresh = barred.some((record) => !this.tasks[record]!.progress);
      if (barred.length === 0 || !(isFresh || step.breaker.mayProbe(this.now()))) continue;
      this.probes.add(barred.at(-1)!);
      for (let count = 0; count < RANDOM_PROBES; count++)
        this.probes.add(barred[Math.floor(Math.random() * barred.length)]);
    }
  }

  /** Moves down a lane past the records that need no slot, and queues the first that does. */
  private offer(first: number, follows: boolean, followsNewWork: boolean): void {
    const { ledger, request } = this;
    for (let record = first; record !== NOBODY; follows = true) {
      const task = this.tasks[record]!;
      const running = ledger.running[record];
      if (ledger.turns[record] > task.turn || (running && running.turn !== task.turn)) return;
      if (running) {
        running.onFinish = this.advance;
        this.running++;
        return this.touch(record);
      }
      // An earlier outcome stands only if the records before it have not been run again since.
      const isCurrent = ledger.turns[record] === task.turn && request.losses <= ledger.standsUntil[record];
      const stands = isCurrent && !followsNewWork && (follows || !ledger.followed[record]);
      if (!stands) {
        ledger.followed[record] = Number(follows);
        ledger.standsUntil[record] = request.losses + (request.local ? 0 : 1);
        followsNewWork = true;
        if (!this.settleAtOnce(record, task)) return;
      }
      this.touch(record);
      record = this.successor(record, ledger.outcomes[record]!);
    }
  }

  /** False if the record has been queued instead, for a slot or for its key. */
  private settleAtOnce(record: number, task: Task): boolean {
    const step = this.stepOf(record);
    const isPlain =
      !task.progress && !task.cancelled && !task.crashes && !this.runner.route.deadline && !step?.breaker?.mayBeOpen;
    const attempt =
      this.stage === 'handle' && !isPlain
        ? new Attempt(this, record, task, performance.now(), this.attemptEnded)
        : undefined;
    let outcome = attempt && preempt(attempt);
    // A record that has been tried was free then, and a key once free stays so.
    if (!outcome && !task.progress && this.predecessors.holdBack(record)) return false;
    if (!outcome && step?.breaker?.mayBeOpen && !this.probes.has(record)) outcome = turnAway(attempt!);
    if (outcome) this.ledger.enter(record, task.turn, outcome, attempt!.startedAt, attempt!.startedAt);
    else this.ready.push(record);
    return outcome !== undefined;
  }

  private successor(record: number, { next, hold }: Outcome): number {
    if (hold === 'partition') this.stopsAt = 0;
    return !next || next.aside ? this.behind[record] : NOBODY;
  }

  private touch(record: number): void {
    if (this.touched.push(record) > 1) return;
    if (this.stopsAt > 0) this.stopsAt = performance.now() + SLICE_MS;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.report(), SLICE_MS + STRAGGLER_MS);
  }

  private readonly attemptEnded = (attempt: Attempt, outcome: Outcome): void => {
    this.ledger.enter(attempt.index, attempt.turn, outcome, attempt.startedAt, performance.now(), attempt.newResults);
    if (outcome.result === 'failed') this.load.addFailure(outcome);
    this.floor.ended(attempt);
    attempt.onFinish(attempt.index, outcome);
    this.gate.release();
    if (this.request.alone) this.floor.leave(this);
  };

  private readonly advance = (record: number, outcome: Outcome): void => {
    this.running--;
    if (!this.resolve) return;
    this.offer(this.successor(record, outcome), true, true);
    this.proceed();
  };

  private mayStart(now: number): boolean {
    return now < this.stopsAt && !this.load.isFull && !(this.stage === 'handle' && this.runner.isPaused);
  }

  /** What has been done is reported as soon as nothing runs, even if other records still wait for their keys. */
  private proceed(): void {
    if (!this.resolve) return;
    const hasReady = this.taken < this.ready.length;
    if (this.running > 0 && (this.queued || !hasReady)) return;
    const mayStart = this.mayStart(performance.now());
    if (hasReady && mayStart) this.gate.request(this);
    else if (this.running === 0 && (!mayStart || this.touched.length > 0 || !this.predecessors.areAwaited))
      this.report();
  }

  /** After a freeze this long, Temporal has given the records to another worker. */
  private get isOverdue(): boolean {
    const { local, now, patienceMs } = this.request;
    // A local round has only as long as its workflow task, whatever its patience.
    if (local) return this.now() - now > ROUND_ALLOWANCE_MS;
    return performance.now() - this.beganAt > patienceMs + ROUND_ALLOWANCE_MS;
  }

  private report(): void {
    const { resolve, ledger, floor } = this;
    if (!resolve) return;
    this.resolve = undefined;
    this.stopsAt = 0;
    clearTimeout(this.timer);
    this.predecessors.close();
    floor.rounds.delete(this);
    const report = reportOn(
      ledger,
      Int32Array.from(this.touched).sort(),
      this.beganAt,
      this.runner.services.privateQueue,
    );
    const { isOverdue } = this;
    for (const record of report.running?.records ?? []) {
      const attempt = ledger.running[record];
      attempt?.outliveRound();
      if (isOverdue) attempt?.abort('cutOff');
      if (attempt) floor.stragglers.add(attempt);
    }
    resolve({ ...report, busy: this.taken < this.ready.length || undefined });
  }
}
