// The last stages of a record that was given up: `deadLetter`, `onDeadLetter` and `release`.
import { describeError } from '../src/core/error-info';
import { namedError } from '../src/core/errors';
import type { Destination, Failure } from '../src/core/handlers';
import { queueUrl } from '../src/core/queues';
import { DEFAULT_RETRY, delayAfter, PATIENT_RETRY } from '../src/core/retry';
import { TOPIC_NAME } from '../src/core/route-check';
import { deadLetterTopic, recoveryOf, routeOf } from '../src/core/topics';
import { laneOf, UNORDERED } from '../workflows/keys';
import type { Outcome } from '../workflows/protocol';
import type { Attempt } from './attempt';
import { contextOf } from './context';
import { ABORT_GRACE_MS } from './ledger';
import type { Notes } from './notes';
import { again, retry } from './policy';

const failureOf = (attempt: Attempt): Failure => ({
  ...attempt.verdict,
  record: attempt.copyOfRecord(),
  id: attempt.id,
});

/** It is decided when writing, so that a corrected config heals open workflows. */
async function destinationOf(attempt: Attempt): Promise<Destination> {
  const { route, services } = attempt.setting.runner;
  const { topic } = attempt.setting.ledger.link;
  const resolved = route.deadLetter && (await route.deadLetter.resolve?.(failureOf(attempt)));
  if (!resolved) return { topic: deadLetterTopic(route, services.group, topic) };
  const chosen = 'queue' in resolved ? { topic: queueUrl(resolved.queue)! } : resolved;
  if (typeof chosen.topic !== 'string' || (chosen === resolved && !TOPIC_NAME.test(chosen.topic))) {
    throw namedError(
      'ResolverError',
      'deadLetter.resolve must return { topic }, with a valid topic name, or { queue }, with a URL',
    );
  }
  if (routeOf(services.routes, services.group, chosen.topic) === route) {
    throw namedError('ResolverError', `deadLetter.resolve chose "${chosen.topic}", which this route reads`);
  }
  return chosen;
}

/** A record of a route that holds keys stays in its workflow until an operator releases it. */
function holding({ setting, index }: Attempt): Pick<Outcome, 'next' | 'hold'> {
  const { runner, ledger } = setting;
  if (runner.route.exhausted !== 'hold' || laneOf(ledger.batch.keys[index], ledger.link.ordering) === UNORDERED)
    return {};
  return { next: { stage: 'release', attempt: 1 }, hold: 'key' };
}

/** Never gives up: until this succeeds, the workflow is the record's only copy. */
export async function deadLetter(attempt: Attempt): Promise<Outcome> {
  const { setting, verdict, number } = attempt;
  const { runner, ledger } = setting;
  const { route } = runner;
  const failed = (error: unknown): Outcome =>
    again(attempt, 'failed', delayAfter(PATIENT_RETRY, number, setting.luck), error);
  attempt.limit(route.timeout, ABORT_GRACE_MS, () => failed(attempt.abortError));
  const ending = { attempt: number, error: { ...verdict.error, stack: undefined } };
  try {
    if (recoveryOf(route) === 'recover') {
      await route.recover!(failureOf(attempt), contextOf(attempt, 'recover'));
      if (attempt.wasCutShort) throw attempt.abortError;
      return { result: 'recovered', ...ending, ...holding(attempt) };
    }
    const destination = await destinationOf(attempt);
    const { batch, workflowId } = ledger;
    const facts = {
      ...attempt.origin,
      id: attempt.id,
      logAppendTime: batch.logAppendTime,
      verdict,
      workflowId,
      redrive: ledger.link.redrive,
    };
    await runner.services.outbox.deadLetter(destination, batch.message(attempt.index), facts);
    if (!route.onDeadLetter) return { result: 'deadLettered', ...ending, ...holding(attempt) };
    const notes: Notes = { verdict, deadLetterTopic: destination.topic };
    return {
      result: 'deadLettered',
      ...ending,
      next: { ...attempt.task.progress, stage: 'onDeadLetter', attempt: 1, notes },
    };
  } catch (error) {
    return failed(error);
  }
}

/** The dead letter is safe by now, so a hook that keeps failing is given up. */
export async function onDeadLetter(attempt: Attempt): Promise<Outcome> {
  const { runner, ledger } = attempt.setting;
  const giveUp = (error: unknown): Outcome => ({
    result: 'failed',
    attempt: attempt.number,
    error: describeError(error),
    ...holding(attempt),
  });
  if (attempt.hasCrashedTooOften) return giveUp(attempt.crashError);
  const failed = (error: unknown): Outcome => retry(attempt, error, DEFAULT_RETRY) ?? giveUp(error);
  attempt.limit(runner.route.timeout, ABORT_GRACE_MS, () => failed(attempt.abortError));
  try {
    const letter = {
      ...failureOf(attempt),
      deadLetterTopic: attempt.notes.deadLetterTopic!,
      workflowId: ledger.workflowId,
    };
    await runner.route.onDeadLetter?.(letter, contextOf(attempt, 'onDeadLetter'));
    if (attempt.wasCutShort) throw attempt.abortError;
    return { result: 'succeeded', attempt: attempt.number, ...holding(attempt) };
  } catch (error) {
    return failed(error);
  }
}

export const release = (): Promise<Outcome> => Promise.resolve({ result: 'released', attempt: 1 });
