// The `handle` stage: decode a record and run its current step.
import { describeError } from '../src/core/error-info';
import { isRetryLater, namedError, withCauses } from '../src/core/errors';
import type { Outcome } from '../workflows/protocol';
import type { Attempt } from './attempt';
import { contextOf } from './context';
import { decode, isThenable } from './decode';
import { sendToQueue, wasSending } from './forward';
import type { Notes } from './notes';
import { publishResult } from './output';
import { again, classify, condemn, interrupt, mayHaveRun, postpone, retry, stop } from './policy';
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
  if (task.cancelled || attempt.deadlineMs <= 0) {
    const reason = (attempt.abortReason = task.cancelled ? 'cancelled' : 'deadline');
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

export async function handle(attempt: Attempt): Promise<Outcome> {
  const { runner } = attempt.setting;
  const step = stepOf(attempt);
  attempt.limit(step.timeout, step.graceMs, abandon);
  let value: unknown;
  try {
    value = decode(attempt);
    if (isThenable(value)) value = await value;
  } catch (error) {
    runner.gates.handle.refund(attempt.startedAt);
    return undecodable(attempt, error);
  }
  let result: unknown;
  let passedFilter = false;
  try {
    const context = contextOf(attempt, step.name);
    const { filter } = runner.route;
    if (filter && step === runner.steps[0]) {
      passedFilter = hasPassedFilter(attempt) || Boolean(await filter(value, context));
      if (!passedFilter) return filtered(attempt);
    }
    result = await step.run(value, context);
    if (step.sendsToQueue) result = await sendToQueue(attempt, result);
  } catch (error) {
    return notingFilter(failed(attempt, error), passedFilter);
  }
  if (attempt.wasCutShort) return notingFilter(abandon(attempt), passedFilter);
  step.breaker?.succeeded(isFirstCall(attempt), attempt.isProbe);
  if (step.next || runner.route.output) return keepResult(attempt, step, result);
  return attempt.number === 1 ? step.handledAtOnce : { ...step.handledAtOnce, attempt: attempt.number };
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

function notingFilter(outcome: Outcome, passedFilter: boolean): Outcome {
  const { next } = outcome;
  if (!passedFilter || next?.stage !== 'handle') return outcome;
  return { ...outcome, next: { ...next, notes: { ...next.notes, passedFilter } satisfies FilterNotes } };
}

const abandon = (attempt: Attempt): Outcome => failed(attempt, attempt.abortError);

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
    if (wasSending(attempt)) return postpone(attempt, error, undefined, { called: true });
  }
  const stage = wasSending(attempt) ? 'producing' : 'processing';
  return (
    retry(attempt, error, usual, errors) ??
    condemn(attempt, stage, policy ? 'exhausted' : 'permanent', error, { ...attempt.notes, called: true })
  );
}

async function undecodable(attempt: Attempt, error: unknown): Promise<Outcome> {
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
  if (action === 'stop') return stop(attempt, error);
  // Once a step has run there are effects to undo and to report.
  const { notes } = attempt;
  if (action === 'discard' && !notes.done && !(stepOf(attempt).undo && mayHaveRun(attempt, notes)))
    return { result: 'discarded', attempt: attempt.number, error: describeError(error) };
  return condemn(attempt, 'decoding', 'invalid', error, notes);
}

function keepResult(attempt: Attempt, step: Step, result: unknown): Outcome | Promise<Outcome> {
  const { done = [], results } = attempt.notes;
  const notes: Notes = step.name === undefined ? {} : { done: [...done, step.name], results };
  if (step.next || step.undo) {
    try {
      const json = JSON.stringify({ ...results, [step.name!]: result });
      if (Buffer.byteLength(json) > MAX_RESULTS_BYTES)
        throw new RangeError("the steps' results are over 256 KB as JSON");
      notes.results = JSON.parse(json) as Notes['results'];
      step.heaviestResult = Math.max(step.heaviestResult * 0.99, json.length);
    } catch (cause) {
      const error = Object.assign(namedError('ResultError', `the result of "${step.name}" cannot be stored`), {
        cause,
      });
      return condemn(attempt, 'processing', 'permanent', error, notes);
    }
  }
  if (!step.next) return publishResult(attempt, step, result, notes);
  return {
    result: 'succeeded',
    step: step.name,
    attempt: attempt.number,
    next: { stage: 'handle', step: step.next.name, attempt: 1, notes },
  };
}
