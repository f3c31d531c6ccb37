import { condition } from '@temporalio/workflow';

/** Its route is paused for as long as it is open. */
export async function ackflowPause(): Promise<void> {
  await condition(() => false);
}
