import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { Link } from '../../workflows/protocol';
import { Batch } from '../core/batch';
import { withDeadline } from './calls';

/** Payloads from a workflow's history, through the client's codecs and converter. */
export async function decodePayloads(client: Client, workflowId: string, payloads: Payload[]): Promise<unknown[]> {
  const { namespace, loadedDataConverter: converter } = client.options;
  const context = { type: 'workflow', namespace, workflowId } as const;
  for (const codec of converter.payloadCodecs.toReversed()) payloads = await codec.decode(payloads, context);
  return payloads.map((payload) => converter.payloadConverter.fromPayload(payload, context));
}

/** A run's records, from the first event of its history, which is the only place where they are stored. */
export async function readLink(
  client: Client,
  workflowId: string,
  runId?: string,
): Promise<{ link: Link; batch: Batch }> {
  const request = { namespace: client.options.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const history = await withDeadline(client, async () =>
    // Only the SDK's own call fetches payloads that are stored elsewhere.
    client.options.loadedDataConverter.externalStorage
      ? client.workflow.getHandle(workflowId, runId).fetchHistory()
      : (await client.workflowService.getWorkflowExecutionHistory(request)).history,
  );
  const payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  const [link, packed] = (await decodePayloads(client, workflowId, payloads.slice(0, 2))) as [Link, Uint8Array];
  if (link.format !== 1)
    throw new Error(`A newer release of ackflow started workflow ${workflowId}. Upgrade this process.`);
  return { link, batch: await Batch.unpack(packed) };
}
