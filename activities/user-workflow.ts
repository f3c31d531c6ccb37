import {
  ApplicationFailure,
  CancelledFailure,
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
  type Client,
} from '@temporalio/client';
import { PermanentError, RetryLaterError, withCauses } from '../src/core/errors';
import type { HandlerContext, WorkflowSource } from '../src/core/handlers';
import { chainPrefix } from '../src/core/ids';
import type { UserFunction } from '../src/core/route-check';
import { outcomeOf, statusOf, withDeadline } from '../src/temporal/calls';
import type { Services } from './services';

const INVALID_ARGUMENT = 3;

/**
 * A handler that runs the user's workflow. The checkpoint numbers its runs and moves only past one that failed,
 * so an attempt that follows a deploy or a crash finds the run that is under way.
 */
export function workflowHandler({ client, group }: Services, type: string, taskQueue: string): UserFunction {
  return async (value, context) => {
    const { record, attempt, idempotencyKey, checkpoint } = context;
    const { topic, partition, offset, timestamp } = record;
    const source: WorkflowSource = { topic, partition, offset, timestamp, attempt, idempotencyKey };
    for (let run = Number(context.resumeFrom ?? 1); ; run++) {
      // Not under the chain's prefix, which is for ackflow's own workflows.
      const workflowId = `run/${chainPrefix(group, topic, partition)}${offset}/${idempotencyKey.slice(0, 16)}/${run}`;
      const isNew = await start(client, type, { workflowId, taskQueue, args: [value, source] });
      try {
        return await resultOf(client, workflowId, context);
      } catch (error) {
        if (!(error instanceof WorkflowFailedError))
          throw new RetryLaterError('Temporal did not answer', { cause: error });
        checkpoint(run + 1);
        const { cause } = error;
        // An earlier attempt timed out and cancelled this run, and has paid for that.
        if (!isNew && cause instanceof CancelledFailure && !context.signal.aborted) continue;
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
    const status = statusOf(cause);
    if (status === undefined || status === INVALID_ARGUMENT)
      throw new PermanentError(`cannot start workflow ${type}`, { cause });
    throw new RetryLaterError('Temporal did not answer', { cause });
  }
}

/** A stopping worker leaves the workflow running. Any other abort cancels it, and waits for its clean-up. */
async function resultOf(client: Client, workflowId: string, { signal }: HandlerContext): Promise<unknown> {
  const leave = new AbortController();
  const onAbort = (): void => {
    if ((signal.reason as Error).name === 'AbortError') leave.abort(signal.reason);
    else
      withDeadline(client, () => client.workflow.getHandle(workflowId).cancel()).catch((error: unknown) =>
        leave.abort(error),
      );
  };
  if (signal.aborted) onAbort();
  else signal.addEventListener('abort', onAbort);
  return outcomeOf(client, workflowId, leave.signal);
}
