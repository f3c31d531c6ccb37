import { once } from 'node:events';
import type { Client } from '@temporalio/client';
import { withCauses } from '../core/errors';

const CALL_MS = 10_000;
const LONG_POLL_MS = 30_000;
const DEADLINE_EXCEEDED = 4;
const CANCELLED = 1;

/** Temporal's client sets no deadline of its own. */
export function withDeadline<T>(client: Client, call: () => Promise<T>, ms = CALL_MS): Promise<T> {
  return client.withDeadline(Date.now() + ms, call);
}

const grpcErrorOf = (error: unknown): { code: number; details: string } | undefined =>
  withCauses(error).find(
    (each): each is { code: number; details: string } => typeof (each as { code?: unknown } | null)?.code === 'number',
  );

/** The gRPC status behind an error, or undefined if it did not come from the server or the network. */
export const statusOf = (error: unknown): number | undefined => grpcErrorOf(error)?.code;

/** The SDK's own messages say only which call failed. */
export const reasonOf = (error: unknown): string => grpcErrorOf(error)?.details || (error as Error).message;

/** A workflow's result, however long it takes, unless the signal aborts first. */
export async function outcomeOf(client: Client, workflowId: string, signal: AbortSignal): Promise<unknown> {
  const aborted = once(signal, 'abort');
  for (;;) {
    signal.throwIfAborted();
    try {
      const result = withDeadline<unknown>(client, () => client.workflow.getHandle(workflowId).result(), LONG_POLL_MS);
      return await Promise.race([result, aborted.then(() => signal.throwIfAborted())]);
    } catch (error) {
      if (statusOf(error) !== DEADLINE_EXCEEDED && statusOf(error) !== CANCELLED) throw error;
    }
  }
}
