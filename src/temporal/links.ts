// Starting delivery workflows, and finding out how they stand. None of it needs a worker.
import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import { encodeKeys } from '../../workflows/keys';
import { DELIVERY_WORKFLOW, type Link, type LinkMemo } from '../../workflows/protocol';
import { asSummary } from '../../workflows/summaries';
import type { Batch } from '../core/batch';
import { withDeadline } from './calls';

export interface LinkState {
  /** An abandoned link closed with records unfinished, as when somebody terminates it. */
  status: 'open' | 'finished' | 'abandoned';
  memo: LinkMemo;
  runId?: string;
  /** How many of the run's events the memo reflects. */
  historyLength?: number;
  closedAt?: number;
}

export function firstMemo({ count, bytes, keys }: Batch, next: string, since = Date.now()): LinkMemo {
  const unfinishedRecords = count > 1 ? `0-${count - 1}` : '0';
  const progress = { begun: false, paceMs: 0, retrying: 0, held: 0, halt: '' } as const;
  return {
    next,
    records: count,
    bytes,
    since,
    unfinished: count,
    unfinishedRecords,
    keys: encodeKeys(keys),
    ...progress,
  };
}

export interface NewLink {
  workflowId: string;
  taskQueue: string;
  link: Link;
  packed: Uint8Array;
  memo: LinkMemo;
  /** Hands the first workflow task straight to a worker that shares the client's connection. */
  eagerStart: boolean;
}

/** A compare-and-swap on the workflow id: gives the run's id, or nothing if the id is taken, even by a closed workflow. */
export async function startLink(
  client: Client,
  { workflowId, taskQueue, link, packed, memo, eagerStart }: NewLink,
): Promise<string | undefined> {
  const { topic, partition, firstOffset, lastOffset } = link;
  const offsets =
    memo.records > 1 ? `${memo.records} records, offsets ${firstOffset} to ${lastOffset}` : `offset ${firstOffset}`;
  try {
    const handle = await withDeadline(client, () =>
      client.workflow.start(DELIVERY_WORKFLOW, {
        workflowId,
        taskQueue,
        args: [link, packed],
        memo: { ...memo },
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        requestEagerStart: eagerStart,
        staticSummary: asSummary(`${topic}, partition ${partition}, ${offsets}`),
      }),
    );
    return handle.firstExecutionRunId;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
    throw error;
  }
}

/** A link that completes does not stop to update its memo. */
export const finished = (memo: LinkMemo): LinkState => ({
  status: 'finished',
  memo: { ...memo, unfinished: 0, unfinishedRecords: '', keys: '', begun: true, retrying: 0, held: 0, halt: '' },
});

/** Undefined if there is no such workflow, or it is past Temporal's retention. */
export async function describeLink(client: Client, workflowId: string): Promise<LinkState | undefined> {
  try {
    const found = await withDeadline(client, () => client.workflow.getHandle(workflowId).describe());
    const { status, runId, historyLength, closeTime } = found;
    const memo = found.memo as unknown as LinkMemo;
    if (['RUNNING', 'CONTINUED_AS_NEW', 'PAUSED'].includes(status.name))
      return { status: 'open', memo, runId, historyLength };
    const closed = { runId, closedAt: closeTime?.getTime() };
    const isAbandoned = status.name !== 'COMPLETED' && memo.unfinished > 0;
    return isAbandoned ? { status: 'abandoned', memo, ...closed } : { ...finished(memo), ...closed };
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

/** The ids of a group's links that may hold unfinished records, oldest first. The list can lag by a few seconds. */
export async function listUnfinishedLinks(
  client: Client,
  group: string,
  statuses = ['Running', 'Terminated'],
): Promise<string[]> {
  const query = `TaskQueue = '${group}' AND WorkflowType = '${DELIVERY_WORKFLOW}' AND ExecutionStatus IN ('${statuses.join("', '")}')`;
  const found: { workflowId: string; since: number }[] = [];
  const pages = client.workflow.list({ query })[Symbol.asyncIterator]();
  for (let next; !(next = await withDeadline(client, () => pages.next())).done;) {
    found.push({ workflowId: next.value.workflowId, since: Number(next.value.memo?.since) });
  }
  return [...new Set(found.sort((a, b) => a.since - b.since).map(({ workflowId }) => workflowId))];
}
