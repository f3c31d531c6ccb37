import { Client, Connection } from '@temporalio/client';

const MAX_HISTORIES = 200;
const BILLED = [
  'workflowExecutionStartedEventAttributes',
  'activityTaskScheduledEventAttributes',
  'markerRecordedEventAttributes',
  'timerStartedEventAttributes',
  'workflowExecutionSignaledEventAttributes',
] as const;

/** Starts, activities, local activities, timers and signals. Past 200 workflows, it is scaled from the newest 200. */
export async function countActions(address: string): Promise<number> {
  const connection = await Connection.connect({ address, channelArgs: { 'grpc.max_receive_message_length': -1 } });
  const client = new Client({ connection });
  let [workflows, actions] = [0, 0];
  for await (const { workflowId, runId } of client.workflow.list()) {
    if (++workflows > MAX_HISTORIES) continue;
    const { events } = await client.workflow.getHandle(workflowId, runId).fetchHistory();
    actions += events!.filter((event) => BILLED.some((kind) => event[kind])).length;
  }
  await connection.close();
  return Math.round(actions * Math.max(workflows / MAX_HISTORIES, 1));
}
