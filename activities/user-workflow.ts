// Routes whose handler is the user's own workflow.
import {
  ApplicationFailure,
  CancelledFailure,
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
  type Client,
} from '@temporalio/client';
import { PermanentError, RetryLaterError, withCauses } from '../src/core/errors';
import type { WorkflowSource } from '../src/core/handlers';
import { outcomeOf, statusOf, withDeadline } from '../src/temporal/calls';
import type { Call, StepFunction } from './call';

export const WORKFLOW_CLEAN_UP_MS = 600_000;
const INVALID_ARGUMENT = 3;

/**
 * The checkpoint numbers a record's runs and moves only past one that failed,
 * so an attempt that follows a deploy or a crash finds the run that is under way.
 */
export const firstRunOf = ({ task }: Call): number => Number(task.checkpoint ?? 1);

/** It names the link, so that a redrive or an offset reset gets runs of its own. The prefix keeps it off the chain. */
export const idOfRun = ({ linkId, origin }: Call, run: number): string => `run/${linkId}/${origin.offset}/${run}`;

export function workflowHandler(client: Client, type: string, taskQueue: string): StepFunction {
  return async (value, { attempt, idempotencyKey, checkpoint, signal }, call) => {
    const { topic, partition, offset, timestamp } = call.origin;
    const source: WorkflowSource = {
      topic,
      partition,
      offset: `${offset}`,
      timestamp,
      attempt,
      idempotencyKey,
    };
    for (let run = firstRunOf(call); ; run++) {
      const workflowId = idOfRun(call, run);
      const isNew = await start(client, type, { workflowId, taskQueue, args: [value, source] });
      try {
        return await resultOf(client, workflowId, call);
      } catch (error) {
        if (!(error instanceof WorkflowFailedError))
          throw new RetryLaterError('Temporal did not answer', { cause: error });
        checkpoint(run + 1);
        const { cause } = error;
        // An earlier attempt timed out and cancelled this run, and has paid for that.
        if (!isNew && cause instanceof CancelledFailure && !signal.aborted) continue;
        const isFinal = withCauses(cause).some((each) => each instanceof ApplicationFailure && each.nonRetryable);
        throw isFinal ? new PermanentError(`workflow ${type} failed`, { cause }) : (cause ?? error);
      }
    }
  };
}

async function start(
  client: Client,
  type: string,
  options: { workflowId: string; taskQueue: string; args: unknown[] },
): Promise<boolean> {
  try {
    await withDeadline(client, () =>
      client.workflow.start(type, { ...options, workflowIdReusePolicy: 'REJECT_DUPLICATE' }),
    );
    return true;
  } catch (cause) {
    if (cause instanceof WorkflowExecutionAlreadyStartedError) return false;
    if (statusOf(cause) === INVALID_ARGUMENT || !canCarry(client, options.args[0]))
      throw new PermanentError(`cannot start workflow ${type}`, { cause });
    throw new RetryLaterError('Temporal did not answer', { cause });
  }
}

/** A codec's failure, unlike the converter's, may pass: its key service can be down. */
function canCarry(client: Client, value: unknown): boolean {
  try {
    client.options.loadedDataConverter.payloadConverter.toPayload(value);
    return true;
  } catch {
    return false;
  }
}

export const cancel = (client: Client, workflowId: string): Promise<unknown> =>
  withDeadline(client, () => client.workflow.getHandle(workflowId).cancel());

/** A timeout cancels the workflow and waits for its clean-up. Other aborts leave it to a later attempt, or to `cancelWorkflow`. */
async function resultOf(client: Client, workflowId: string, call: Call): Promise<unknown> {
  const { signal } = call;
  const leave = new AbortController();
  const onAbort = (): void => {
    if (call.abortReason === 'timeout') cancel(client, workflowId).catch((error: unknown) => leave.abort(error));
    else leave.abort(signal.reason);
  };
  if (signal.aborted) onAbort();
  else signal.addEventListener('abort', onAbort);
  return outcomeOf(client, workflowId, leave.signal);
}
