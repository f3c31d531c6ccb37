// The `undo` stage: compensate one step of a record that was given up.
import { describeError } from '../src/core/error-info';
import { PermanentError } from '../src/core/errors';
import type { Outcome } from '../workflows/protocol';
import type { Attempt } from './attempt';
import { contextOf } from './context';
import { decode } from './decode';
import { compensation, retry } from './policy';

export async function undo(attempt: Attempt): Promise<Outcome> {
  const name = attempt.task.progress!.step!;
  const step = attempt.setting.runner.stepNamed(name);
  if (!step?.undo) return giveUp(attempt, new PermanentError(`the route no longer has an undo for "${name}"`));
  if (attempt.hasCrashedTooOften) return giveUp(attempt, attempt.crashError);
  const failed = (error: unknown): Outcome => retry(attempt, error, step.undoRetry) ?? giveUp(attempt, error);
  attempt.limit(step.timeout, step.graceMs, () => failed(attempt.abortError));
  try {
    const value = await decode(attempt);
    attempt.throwIfAborted();
    await step.undo(value, contextOf(attempt, name));
    if (attempt.wasCutShort) throw attempt.abortError;
  } catch (error) {
    return failed(attempt.abortReason ? attempt.abortError : error);
  }
  const verdict = { ...attempt.verdict, undoneSteps: [...(attempt.verdict.undoneSteps ?? []), name] };
  return {
    result: 'succeeded',
    step: name,
    attempt: attempt.number,
    next: compensation(attempt, { ...attempt.notes, verdict }),
  };
}

/** The earlier steps are still undone, and the dead letter names this one. */
function giveUp(attempt: Attempt, thrown: unknown): Outcome {
  const step = attempt.task.progress!.step!;
  const error = describeError(thrown);
  const verdict = { ...attempt.verdict, failedUndos: [...(attempt.verdict.failedUndos ?? []), { step, error }] };
  return {
    result: 'failed',
    step,
    attempt: attempt.number,
    error,
    next: compensation(attempt, { ...attempt.notes, verdict }),
  };
}
