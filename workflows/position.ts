import { condition } from '@temporalio/workflow';

/** Its memo says where a queue's chain stood. It stays open, since Temporal deletes only workflows that have closed. */
export async function ackflowPosition(): Promise<void> {
  await condition(() => false);
}
