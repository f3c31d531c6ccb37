// A route is paused for as long as a workflow of its name is open. Starting and ending one needs no worker.
import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import { PAUSE_WORKFLOW } from '../../workflows/operations';
import { asSummary } from '../../workflows/summaries';
import { chainPrefix } from '../core/ids';
import type { CheckedRoute } from '../core/route-check';
import { withDeadline } from '../temporal/calls';
import { operatorName } from './operator';
import { chosenRoutes, type RouteChoice, type Session } from './session';

export interface Pause {
  by: string;
  since: number;
  reason?: string;
}

export interface PauseChange {
  route: string;
  /** False if the route was in that state already. */
  changed: boolean;
}

/** The prefix is what keeps a long name within Temporal's limit. */
const idOf = (group: string, route: CheckedRoute): string =>
  chainPrefix(group, route.name, 0).replace(/0\/$/, 'paused');

export async function pauseOf(client: Client, group: string, route: CheckedRoute): Promise<Pause | undefined> {
  try {
    const { status, memo } = await withDeadline(client, () => client.workflow.getHandle(idOf(group, route)).describe());
    return status.name === 'RUNNING' ? (memo as unknown as Pause) : undefined;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

function changeEach(
  { config, client }: Session,
  choice: RouteChoice,
  change: (workflowId: string, route: CheckedRoute) => Promise<unknown>,
): Promise<PauseChange[]> {
  return Promise.all(
    chosenRoutes(config, choice).map(async (route) => {
      try {
        await withDeadline(client, () => change(idOf(config.group, route), route));
        return { route: route.name, changed: true };
      } catch (error) {
        if (!(error instanceof WorkflowExecutionAlreadyStartedError || error instanceof WorkflowNotFoundError))
          throw error;
        return { route: route.name, changed: false };
      }
    }),
  );
}

export function pauseRoutes(
  session: Session,
  options: RouteChoice & { by?: string; reason?: string } = {},
): Promise<PauseChange[]> {
  const { by = operatorName(), reason } = options;
  return changeEach(session, options, (workflowId, { name }) =>
    session.client.workflow.start(PAUSE_WORKFLOW, {
      workflowId,
      taskQueue: session.config.group,
      memo: { by, since: Date.now(), ...(reason && { reason }) } satisfies Pause,
      staticSummary: asSummary(`${name} is paused by ${by}`),
    }),
  );
}

export function resumeRoutes(session: Session, options: RouteChoice & { by?: string } = {}): Promise<PauseChange[]> {
  const reason = `resumed by ${options.by ?? operatorName()}`;
  return changeEach(session, options, (workflowId) => session.client.workflow.getHandle(workflowId).terminate(reason));
}
