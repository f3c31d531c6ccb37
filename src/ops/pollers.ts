import type { Client } from '@temporalio/client';
import { optionalTsToMs } from '@temporalio/common';
import { withDeadline } from '../temporal/calls';

/** An idle worker renews its poll every minute. Temporal goes on listing a dead one for five. */
const SEEN_WITHIN_MS = 75_000;
const WORKFLOW_TASKS = 1;

/** The workers that have asked the group's task queue for work lately. */
export async function liveWorkers(client: Client, group: string, deadlineMs?: number): Promise<string[]> {
  const request = { namespace: client.options.namespace, taskQueue: { name: group }, taskQueueType: WORKFLOW_TASKS };
  const { pollers } = await withDeadline(client, () => client.workflowService.describeTaskQueue(request), deadlineMs);
  const recent = pollers.filter(
    ({ lastAccessTime }) => Date.now() - (optionalTsToMs(lastAccessTime) ?? 0) < SEEN_WITHIN_MS,
  );
  return [...new Set(recent.map(({ identity }) => identity ?? ''))];
}
