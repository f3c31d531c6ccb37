import { isQueue } from '../src/core/queues';
import type { RetryPolicy } from '../src/core/retry';
import { recordsAtOnce, type CheckedRoute, type CheckedStep, type UserFunction } from '../src/core/route-check';
import { recoveryOf } from '../src/core/topics';
import type { Outcome, Stage } from '../workflows/protocol';
import { Breaker } from './breaker';
import type { StepFunction } from './call';
import { Collector } from './collector';
import { Gate } from './gate';
import { ABORT_GRACE_MS } from './ledger';
import type { Notes } from './notes';
import type { Services } from './services';
import { WORKFLOW_CLEAN_UP_MS, workflowHandler } from './user-workflow';

const WRITES_AT_ONCE = 2000;

export interface Step {
  /** Undefined for a route's only handler. */
  readonly name?: string;
  readonly run: StepFunction;
  readonly undo?: UserFunction;
  readonly retry: RetryPolicy;
  readonly undoRetry: RetryPolicy;
  readonly timeout: number;
  readonly graceMs: number;
  readonly breaker?: Breaker;
  /** The outcome of a first attempt that succeeds. It is shared, so that the usual case makes no object. */
  readonly success: Outcome;
  /** A record's notes once this step has finished. */
  readonly notesAfter: Notes;
  next?: Step;
  /** It is the last, and its result goes to a queue. */
  sendsToQueue?: boolean;
  /** The size of the largest recent result, by which a round keeps its report small. */
  heaviestResult: number;
}

/** A route as it runs in one process: its steps, and what limits them. */
export class Runner {
  readonly steps: Step[];
  readonly gates: Record<Stage, Gate>;

  constructor(
    readonly route: CheckedRoute,
    readonly services: Services,
  ) {
    const calls = new Gate(recordsAtOnce(route), route.rateLimit);
    const hooks = new Gate(route.concurrency);
    const writes = new Gate(WRITES_AT_ONCE);
    const deadLetter = recoveryOf(route) === 'recover' ? hooks : writes;
    this.gates = {
      handle: calls,
      undo: calls,
      cancelWorkflow: hooks,
      publishOutput: writes,
      deadLetter,
      onDeadLetter: hooks,
      release: writes,
    };
    this.steps = route.steps.map((step, at) => this.prepare(step, at));
    this.steps.forEach((step, at) => (step.next = this.steps[at + 1]));
    this.steps.at(-1)!.sendsToQueue = isQueue(route.output);
  }

  get isPaused(): boolean {
    return this.services.isPaused?.(this.route) ?? false;
  }

  get runsWorkflows(): boolean {
    return this.route.steps[0].kind === 'workflow';
  }

  stepNamed(name: string | undefined): Step | undefined {
    return name === undefined ? this.steps[0] : this.steps.find((step) => step.name === name);
  }

  private prepare(step: CheckedStep, at: number): Step {
    const { route } = this;
    const own: Partial<Extract<CheckedStep, { kind: 'step' }>> = step.kind === 'step' ? step : {};
    const { name, undo, retry = route.retry, undoRetry = retry, timeout = route.timeout } = own;
    const names = route.steps.flatMap((each) => (each.kind === 'step' ? [each.name] : []));
    const notes: Notes = name === undefined ? {} : { done: names.slice(0, at + 1) };
    const next =
      at + 1 < names.length ? ({ stage: 'handle', step: names[at + 1], attempt: 1, notes } as const) : undefined;
    return {
      name,
      run: this.handlerOf(step),
      undo,
      retry,
      undoRetry,
      timeout,
      graceMs: step.kind === 'workflow' ? WORKFLOW_CLEAN_UP_MS : ABORT_GRACE_MS,
      breaker: route.breaker
        ? new Breaker(route.breaker.maxOpen, (isOpen) => this.breakerChanged(name, isOpen))
        : undefined,
      success: { result: next ? 'succeeded' : 'handled', step: name, attempt: 1, next },
      notesAfter: notes,
      heaviestResult: 0,
    };
  }

  private handlerOf(step: CheckedStep): StepFunction {
    const { route, services } = this;
    if (step.kind === 'workflow') return workflowHandler(services.client, step.type, step.taskQueue);
    if (step.kind !== 'batch') return (value, context) => step.run.call(undefined, value, context);
    return new Collector(step.run, step.size, route.concurrency, services.logger.child({ route: route.name })).run;
  }

  private breakerChanged(step: string | undefined, isOpen: boolean): void {
    const fields = { route: this.route.name, step };
    if (isOpen)
      return this.services.logger.warn(fields, 'Nearly every record is failing, so the breaker has paused the route');
    this.services.logger.info(fields, 'The breaker has closed');
    this.gates.handle.rampUp();
  }
}
