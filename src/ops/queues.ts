// What Kafka is asked about a topic, for a queue. It keeps no log, so its past is read from Temporal.
import { DELIVERY_WORKFLOW } from '../../workflows/protocol';
import { browse } from '../amqp/browse';
import { chainPrefix, offsetOfCursor } from '../core/ids';
import { AMQP, headerOf, type Brokers } from '../core/queues';
import { Chain } from '../runtime/chain';
import { QueuePosition } from '../runtime/queue-position';
import { withDeadline } from '../temporal/calls';
import { readLink } from '../temporal/history';
import { LinkWatcher } from '../temporal/link-watcher';
import type { Position } from './letters/letter';
import type { Session } from './session';

/** AMQP has no way to ask a queue's length, so its messages are counted, up to this many. */
export const MAX_COUNTED = 1000;
const MAX_LISTED = 5000;
const MAX_SEARCHED = 500;

export async function lengthOf(brokers: Brokers, queue: string): Promise<number> {
  let count = 0;
  for await (const { length } of browse(brokers, queue)) if ((count += length) >= MAX_COUNTED) return MAX_COUNTED;
  return count;
}

/** The queue's latest workflows, newest first. The chain adds those that the listing does not show yet. */
async function latestLinks({ client, config }: Session, queue: string): Promise<{ id: string; next: string }[]> {
  const stored = await new QueuePosition({ group: config.group, client }, queue).read();
  if (!stored) return [];
  const chain = new Chain({ group: config.group, client, links: new LinkWatcher(client) }, queue, 0, stored.position);
  await chain.catchUp();
  const prefix = chainPrefix(config.group, queue, 0);
  const query = `WorkflowType = '${DELIVERY_WORKFLOW}' AND WorkflowId STARTS_WITH '${prefix}'`;
  const memos = new Map<string, { next?: unknown; since?: unknown } | undefined>();
  const pages = client.workflow.list({ query })[Symbol.asyncIterator]();
  for (let page; memos.size < MAX_LISTED && !(page = await withDeadline(client, () => pages.next())).done;)
    memos.set(page.value.workflowId, page.value.memo);
  for (const { workflowId, state } of chain.open.values()) if (state?.runId) memos.set(workflowId, state.memo);
  return [...memos]
    .sort(([, a], [, b]) => Number(b?.since) - Number(a?.since))
    .map(([id, memo]) => ({ id, next: String(memo?.next) }));
}

/** The workflows that may have run this message again, oldest first. A redrive's are known by their cursors. */
export async function redrivesAfter(session: Session, queue: string, offset: number): Promise<string[]> {
  const later = (await latestLinks(session, queue)).filter(
    ({ next }) => next.includes('.') && offsetOfCursor(next) > offset,
  );
  return later.map(({ id }) => id).reverse();
}

/** The latest messages with this group id or message id, oldest first. */
export async function positionsOfId(session: Session, queue: string, id: Buffer, limit: number): Promise<Position[]> {
  const offsets = new Set<number>();
  for (const link of (await latestLinks(session, queue)).slice(0, MAX_SEARCHED)) {
    if (offsets.size >= limit) break;
    const { batch } = await readLink(session.client, link.id);
    for (let record = batch.count - 1; record >= 0 && offsets.size < limit; record--) {
      const message = batch.message(record);
      if (message.key?.equals(id) || headerOf(message, AMQP.messageId)?.equals(id)) offsets.add(batch.offsets[record]);
    }
  }
  return [...offsets].sort((a, b) => a - b).map((offset) => ({ topic: queue, partition: 0, offset }));
}
