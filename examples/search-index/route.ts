import { PermanentError, RetryLaterError, route, type BatchItem } from 'ackflow';
import { z } from 'zod';

/** Null is a tombstone: the product was deleted. */
const Product = z.object({ name: z.string(), cents: z.int() }).nullable();

type Action = 'index' | 'delete';
type BulkReply = { items: Partial<Record<Action, { status: number }>>[] };

function linesOf({ value, record }: BatchItem<z.infer<typeof Product>>): object[] {
  // With the offset as the version, the index refuses a late write, such as a redriven dead letter's.
  const target = { _id: `${record.key}`, version: Number(record.offset), version_type: 'external' };
  return value ? [{ index: target }, value] : [{ delete: target }];
}

function errorOf(action: Action, status = 0): Error | undefined {
  // 409: the index has this version or a newer one.
  if (status === 200 || status === 201 || status === 409 || (action === 'delete' && status === 404)) return undefined;
  const message = `The index answered ${status}`;
  if (status === 429) return new RetryLaterError(message);
  return status === 400 ? new PermanentError(message) : new Error(message);
}

/** Writes a change stream to an index that has Elasticsearch's bulk API. */
export function indexer(indexUrl: string) {
  return route({
    topic: 'products',
    schema: Product,
    filter: (_, { record }) => record.key !== null,
    concurrency: 4,
    timeout: '1m',
  }).handleBatch(
    // A call has at most one record for each key, and a key's next one waits until this one has ended.
    async (items, { signal }) => {
      const lines = items.flatMap(linesOf).map((line) => `${JSON.stringify(line)}\n`);
      const headers = { 'content-type': 'application/x-ndjson' };
      const response = await fetch(`${indexUrl}/_bulk`, { method: 'POST', headers, body: lines.join(''), signal });
      const text = await response.text();
      if (response.status === 429)
        throw new RetryLaterError('The index is busy', { after: response.headers.get('retry-after') });
      if (!response.ok) throw new Error(`The index answered ${response.status}`);
      const reply: BulkReply = JSON.parse(text);
      return items.map(({ value }, at) => {
        const action = value ? 'index' : 'delete';
        return errorOf(action, reply.items[at]?.[action]?.status);
      });
    },
    { size: 200 },
  );
}
