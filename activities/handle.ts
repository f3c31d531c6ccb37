// The `handle` stage: decode a record and run its current step.
import { isPromise } from 'node:util/types';
import { describeError } from '../src/core/error-info';
import { isRetryLater, namedError, withCauses } from '../src/core/errors';
import type { HandlerContext } from '../src/core/handlers';
import { REJECTED } from '../src/core/queues';
import type { UserFunction } from '../src/core/route-check';
import type { Outcome } from '../workflows/protocol';
import type { Attempt } from './attempt';
import { contextOf } from './context';
import { decode, isThenable } from './decode';
import { sendToQueue, wasSending } from './forward';
import type { Notes } from './notes';
import { publishResult } from './output';
import { again, classify, condemn, interrupt, mayHaveRun, postpone, retry, stop, success } from './policy';
import type { Step } from './runner';

const MAX_RESULTS_BYTES = 256 * 1024;

/** The filter is not asked twice: a changed answer would drop a record that is half handled. */
interface FilterNotes extends Notes {
  passedFilter?: true;
}

const stepOf = ({ setting, task }: Attempt): Step =>
  setting.runner.stepNamed(task.progress?.step) ?? setting.runner.steps[0];

/** Steps already passed must still be the route's first ones, or the later steps' `results` would be wrong. */
function fitsRoute({ setting, task, notes }: Attempt): boolean {
  const passed = [...(notes.done ?? []), task.progress?.step];
  return passed.every((name, at) => name === undefined || setting.runner.steps[at]?.name === name);
}

/** The outcome of a record whose handler must not be called at all. */
export function preempt(attempt: Attempt): Outcome | undefined {
  const { task, setting } = attempt;
  const isCancelled = task.cancelled ?? attempt.abortReason === 'cancelled';
  if (isCancelled || attempt.deadlineMs <= 0) {
    const reason = (attempt.abortReason = isCancelled ? 'cancelled' : 'deadline');
    const { notes } = attempt;
    return condemn(attempt, 'processing', reason, attempt.abortError, {
      ...notes,
      called: notes.called ?? setting.request.afterLoss,
    });
  }
  if (attempt.hasCrashedTooOften) {
    return condemn(attempt, 'processing', 'crashed', attempt.crashError, { ...attempt.notes, called: true });
  }
  if (task.progress && !fitsRoute(attempt)) {
    const why = `the route's steps up to "${task.progress.step}" have changed. Restore them, or cancel the record`;
    return postpone(attempt, namedError('StepsChanged', why));
  }
  return undefined;
}

export const turnAway = (attempt: Attempt, error?: unknown): Outcome => {
  const waitMs = attempt.setting.breakerWaitMs(stepOf(attempt));
  return again(attempt, 'breakerOpen', waitMs, error, { waits: 1, ...(error !== undefined && { called: true }) });
};

type End = (outcome: Outcome) => void;
type Decide = (attempt: Attempt, given: unknown) => Outcome | Promise<Outcome>;

const TURNED_DOWN = Symbol('the filter turned the record down');

/**
 * Calls `end` once, and never before returning. It is written with callbacks because Temporal's SDK turns on Node's
 * promise hooks, under which an async function here costs a tenth of the throughput.
 */
export function handle(attempt: Attempt, end: End): void {
  const step = stepOf(attempt);
  attempt.limit(step.timeout, step.graceMs, abandon);
  const value = orRejection(decoded, attempt, undefined);
  if (!isPromise(value)) return call(attempt, value, end);
  value.then(
    (settled) => call(attempt, settled, end),
    (error: unknown) => conclude(attempt, undecodable, error, end),
  );
}

/** Even looking for `then` can throw, in a value that user code made. */
function decoded(attempt: Attempt): unknown {
  const value = decode(attempt);
  return isThenable(value) ? Promise.resolve(value) : value;
}

function call(attempt: Attempt, value: unknown, end: End): void {
  Promise.resolve(orRejection(run, attempt, value)).then(
    (result) => conclude(attempt, returned, result, end),
    (error: unknown) => conclude(attempt, threw, error, end),
  );
}

function conclude(attempt: Attempt, decide: Decide, given: unknown, end: End): void {
  const outcome = orRejection(decide, attempt, given);
  if ('result' in outcome) end(outcome);
  else outcome.then(end, (fault: unknown) => end(postpone(attempt, fault)));
}

function orRejection<T>(
  work: (attempt: Attempt, given: unknown) => T,
  attempt: Attempt,
  given: unknown,
): T | Promise<never> {
  try {
    return work(attempt, given);
  } catch (error) {
    // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- user code can throw anything
    return Promise.reject(error);
  }
}

function run(attempt: Attempt, value: unknown): unknown {
  attempt.throwIfAborted();
  const { route, steps } = attempt.setting.runner;
  const step = stepOf(attempt);
  const context = contextOf(attempt, step.name);
  const filter = step === steps[0] ? route.filter : undefined;
  return filter || step.sendsToQueue
    ? runWithExtras(attempt, value, context, filter)
    : step.run(value, context, attempt);
}

async function runWithExtras(
  attempt: Attempt,
  value: unknown,
  context: HandlerContext,
  filter?: UserFunction,
): Promise<unknown> {
  const step = stepOf(attempt);
  attempt.passedFilter = filter !== undefined && (hasPassedFilter(attempt) || Boolean(await filter(value, context)));
  if (filter && !attempt.passedFilter) return TURNED_DOWN;
  attempt.throwIfAborted();
  const result = await step.run(value, context, attempt);
  return step.sendsToQueue ? sendToQueue(attempt, result) : result;
}

function returned(attempt: Attempt, result: unknown): Outcome | Promise<Outcome> {
  if (result === TURNED_DOWN) return filtered(attempt);
  if (attempt.wasCutShort) return threw(attempt, attempt.abortError);
  const step = stepOf(attempt);
  step.breaker?.succeeded(isFirstCall(attempt), attempt.isProbe);
  if (step.next || attempt.setting.runner.route.output) return keepResult(attempt, step, result);
  return success(attempt, step);
}

const FILTERED: Outcome = { result: 'filtered', attempt: 1 };

function filtered(attempt: Attempt): Outcome {
  // A filter that was aborted has not turned the record down.
  if (attempt.wasCutShort) return abandon(attempt);
  attempt.setting.runner.gates.handle.refund(attempt.startedAt);
  return attempt.number === 1 ? FILTERED : { ...FILTERED, attempt: attempt.number };
}

const hasPassedFilter = ({ task }: Attempt): boolean =>
  (task.progress?.notes as FilterNotes | undefined)?.passedFilter ?? false;

function threw(attempt: Attempt, error: unknown): Outcome {
  const { passedFilter } = attempt;
  const outcome = failed(attempt, error);
  const { next } = outcome;
  if (!passedFilter || next?.stage !== 'handle') return outcome;
  return { ...outcome, next: { ...next, notes: { ...next.notes, passedFilter } satisfies FilterNotes } };
}

const abandon = (attempt: Attempt): Outcome => threw(attempt, attempt.abortError);

const isFirstCall = ({ task, number, notes }: Attempt): boolean => !task.progress || (number === 1 && !notes.waits);

function failed(attempt: Attempt, thrown: unknown): Outcome {
  const { setting, abortReason } = attempt;
  if (abortReason && abortReason !== 'timeout') return interrupt(attempt);
  const { retry: usual, breaker } = stepOf(attempt);
  const { errors } = setting.runner.route;
  const error = abortReason ? attempt.abortError : thrown;
  const policy = classify(error, errors, usual);
  if (breaker && policy && !isRetryLater(policy)) {
    const now = setting.now();
    if (!breaker.isOpen(now) && isFirstCall(attempt)) breaker.failed(setting.ledger.batch.keys[attempt.index], now);
    if (breaker.mayBeOpen) return turnAway(attempt, error ?? String(error));
    // Too few messages to open the breaker are no more to blame for a broker's outage than many are.
    if (wasSending(attempt) && (error as Error | null)?.name !== REJECTED)
      return postpone(attempt, error, undefined, { called: true });
  }
  const stage = wasSending(attempt) ? 'producing' : 'processing';
  return (
    retry(attempt, error, usual, errors) ??
    condemn(attempt, stage, policy ? 'exhausted' : 'permanent', error, { ...attempt.notes, called: true })
  );
}

async function undecodable(attempt: Attempt, error: unknown): Promise<Outcome> {
  attempt.setting.runner.gates.handle.refund(attempt.startedAt);
  const later = withCauses(error).find(isRetryLater);
  if (later) return postpone(attempt, error, later.after);
  const { undecodable: strategy } = attempt.setting.runner.route;
  let action;
  try {
    action = typeof strategy === 'function' ? await strategy({ record: attempt.copyOfRecord(), error }) : strategy;
  } catch {
    // A strategy that fails has not chosen to lose the record.
    action = 'deadLetter';
  }
  const { notes } = attempt;
  if (action === 'stop') return stop(attempt, error, mayHaveRun(attempt, notes));
  // Once a step has run there are effects to undo and to report.
  if (action === 'discard' && !notes.done && !(stepOf(attempt).undo && mayHaveRun(attempt, notes)))
    return { result: 'discarded', attempt: attempt.number, error: describeError(error) };
  return condemn(attempt, 'decoding', 'invalid', error, notes);
}

function keepResult(attempt: Attempt, step: Step, result: unknown): Outcome | Promise<Outcome> {
  if (step.next || step.undo) {
    try {
      const json = JSON.stringify({ ...attempt.results, [step.name!]: result });
      if (Buffer.byteLength(json) > MAX_RESULTS_BYTES)
        throw new RangeError("the steps' results are over 256 KB as JSON");
      attempt.newResults = json;
      step.heaviestResult = Math.max(step.heaviestResult * 0.99, json.length);
    } catch (cause) {
      const error = Object.assign(namedError('ResultError', `the result of "${step.name}" cannot be stored`), {
        cause,
      });
      return condemn(attempt, 'processing', 'permanent', error, step.notesAfter);
    }
  }
  return step.next ? success(attempt, step) : publishResult(attempt, step, result, step.notesAfter);
}
