// What follows an attempt.
import type { FailureReason, FailureStage, Verdict } from '../src/core/dead-letter';
import { describeError } from '../src/core/error-info';
import { isPermanent, isRetryLater, withCauses, type RetryLaterError } from '../src/core/errors';
import { delayAfter, postponement, type RetryPolicy } from '../src/core/retry';
import type { CheckedRoute } from '../src/core/route-check';
import { recoveryOf } from '../src/core/topics';
import type { Outcome, Progress } from '../workflows/protocol';
import type { Attempt } from './attempt';
import type { Notes } from './notes';
import type { Step } from './runner';

type Rule = CheckedRoute['errors'][number];

function matches({ type, when }: Rule, error: unknown): boolean {
  try {
    return (!type || type.some((each) => error instanceof each)) && (!when || Boolean(when(error)));
  } catch {
    // A predicate written for one kind of error may well choke on another.
    return false;
  }
}

/** False if the error is permanent. */
export function classify(error: unknown, rules: Rule[], usual: RetryPolicy): RetryPolicy | RetryLaterError | false {
  const chain = withCauses(error);
  const steering = chain.find((each) => isPermanent(each) || isRetryLater(each));
  if (steering) return isRetryLater(steering) && steering;
  return rules.find((rule) => chain.some((each) => matches(rule, each)))?.retry ?? usual;
}

export const success = ({ number: attempt }: Attempt, step: Step): Outcome =>
  attempt === 1 ? step.success : { ...step.success, attempt };

/** The same stage and step once more. */
export function again(
  attempt: Attempt,
  result: 'failed' | 'postponed' | 'interrupted' | 'breakerOpen',
  waitMs: number,
  error?: unknown,
  notes?: Notes,
): Outcome {
  const { number, task, setting, checkpoint } = attempt;
  const progress: Progress = task.progress ?? { stage: 'handle', step: setting.runner.steps[0].name, attempt: 1 };
  const next = {
    ...progress,
    attempt: result === 'failed' ? number + 1 : number,
    notes: notes ? { ...attempt.notes, ...notes } : progress.notes,
  };
  const info = result === 'breakerOpen' && error === undefined ? undefined : describeError(error);
  // Waking at the deadline is what enforces it.
  waitMs = Math.max(Math.min(waitMs, Math.ceil(attempt.deadlineMs / 100) * 100), 0);
  return { result, step: progress.step, attempt: number, error: info, next, waitMs, checkpoint };
}

export function postpone(attempt: Attempt, error: unknown, after?: RetryLaterError['after'], notes?: Notes): Outcome {
  const waits = (attempt.notes.waits ?? 0) + 1;
  return again(attempt, 'postponed', postponement(after, waits, attempt.setting.luck), error, { ...notes, waits });
}

export const interrupt = (attempt: Attempt): Outcome =>
  again(attempt, 'interrupted', 0, attempt.abortError, { called: true });

/** Undefined when the policy gives up. */
export function retry(attempt: Attempt, thrown: unknown, usual: RetryPolicy, rules: Rule[] = []): Outcome | undefined {
  const { abortReason, number, setting } = attempt;
  if (abortReason && abortReason !== 'timeout') return interrupt(attempt);
  const error = abortReason ? attempt.abortError : thrown;
  const policy = classify(error, rules, usual);
  if (isRetryLater(policy)) return postpone(attempt, error, policy.after, { called: true });
  if (!policy || number >= policy.attempts) return undefined;
  return again(attempt, 'failed', delayAfter(policy, number, setting.luck), error);
}

/** The record stays where it is, and its partition stops, until an operator releases or cancels it. */
export function stop(attempt: Attempt, error: unknown, called: boolean): Outcome {
  const outcome = again(attempt, 'failed', 0, error, called ? { called } : undefined);
  return { ...outcome, next: { ...outcome.next!, attempt: 1 }, hold: 'partition' };
}

/** The next undo, or after the last, the dead letter. */
export function compensation(attempt: Attempt, { toUndo = [], verdict }: Notes): Progress {
  const [step, ...later] = toUndo;
  if (step !== undefined) return { stage: 'undo', step, attempt: 1, notes: { verdict, toUndo: later } };
  return {
    stage: 'deadLetter',
    attempt: 1,
    aside: attempt.setting.runner.route.exhausted !== 'hold',
    notes: { verdict },
  };
}

export const mayHaveRun = (attempt: Attempt, { called }: Notes): boolean => Boolean(called) || attempt.number > 1;

/** Gives the record up. `notes` says what has finished, and `called` whether the current step may have had an effect. */
export function condemn(
  attempt: Attempt,
  stage: FailureStage,
  reason: FailureReason,
  error: unknown,
  notes: Notes,
): Outcome {
  const { runner } = attempt.setting;
  const { done = [] } = notes;
  const step = attempt.task.progress?.step ?? runner.steps[0].name;
  // A cancelled or expired record must end, or it would stop its partition again after every release.
  const isOwnFault = reason !== 'cancelled' && reason !== 'deadline';
  if (isOwnFault && recoveryOf(runner.route) === 'stop')
    return stop(attempt, error, stage !== 'decoding' || mayHaveRun(attempt, notes));
  const wasThrown = reason === 'permanent' || reason === 'exhausted';
  const verdict: Verdict = {
    stage,
    reason,
    error: describeError(error, wasThrown),
    attempts: isOwnFault ? attempt.number : attempt.number - 1,
    step,
    finishedSteps: done.length > 0 ? done : undefined,
  };
  const touched = step !== undefined && mayHaveRun(attempt, notes) && !done.includes(step) ? [...done, step] : done;
  // A step that the route no longer has stays on the list, where its undo fails for all to see.
  const toUndo = touched.filter((name) => runner.stepNamed(name)?.undo ?? !runner.stepNamed(name)).reverse();
  const failure = { result: 'failed', step, attempt: attempt.number, error: describeError(error) } as const;
  const sawItEnd = wasThrown && !attempt.abortReason;
  if (!runner.runsWorkflows || sawItEnd || !mayHaveRun(attempt, notes))
    return { ...failure, next: compensation(attempt, { toUndo, verdict }) };
  const next: Progress = { stage: 'cancelWorkflow', attempt: 1, notes: { toUndo, verdict } };
  return { ...failure, next, checkpoint: attempt.checkpoint };
}
