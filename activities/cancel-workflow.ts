// The `cancelWorkflow` stage: a record that was given up holds its key until the user's workflow has ended.
import { WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import { describeError } from '../src/core/error-info';
import { outcomeOf } from '../src/temporal/calls';
import type { Outcome } from '../workflows/protocol';
import type { Attempt } from './attempt';
import { compensation, interrupt, postpone } from './policy';
import { cancel, firstRunOf, idOfRun, WORKFLOW_CLEAN_UP_MS } from './user-workflow';

const allow =
  (type: abstract new (...args: never[]) => Error) =>
  (error: unknown): void => {
    if (!(error instanceof type)) throw error;
  };

export async function cancelWorkflow(attempt: Attempt): Promise<Outcome> {
  const { client } = attempt.setting.runner.services;
  const ending = { attempt: attempt.number, next: compensation(attempt, attempt.notes) };
  const cutShort = (): Outcome =>
    attempt.abortReason === 'timeout'
      ? { result: 'failed', error: describeError(attempt.abortError), ...ending }
      : interrupt(attempt);
  attempt.limit(WORKFLOW_CLEAN_UP_MS, 0, cutShort);
  try {
    // A lost worker may have got further than its last checkpoint, so this goes on until a run does not exist.
    for (let run = firstRunOf(attempt); ; run++) {
      const workflowId = idOfRun(attempt, run);
      await cancel(client, workflowId).catch(allow(WorkflowNotFoundError));
      await outcomeOf(client, workflowId, attempt.signal).catch(allow(WorkflowFailedError));
    }
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return { result: 'succeeded', ...ending };
    return attempt.abortReason ? cutShort() : postpone(attempt, error);
  }
}
