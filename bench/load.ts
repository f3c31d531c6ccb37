import { randomBytes, randomUUID } from 'node:crypto';
import { createServer, type Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import avsc from 'avsc';
import type { Message } from '../src/core/record';
import type { KafkaClient } from '../src/kafka/client';
import type { Workload } from './workloads';

const fieldsOf = (types: Record<string, unknown>): object[] =>
  Object.entries(types).map(([name, type]) => ({ name, type }));
const ITEM = { type: 'record', name: 'Item', fields: fieldsOf({ sku: 'string', quantity: 'int' }) };
const ORDER = {
  type: 'record',
  name: 'Order',
  fields: fieldsOf({
    id: 'int',
    key: 'string',
    fail: 'boolean',
    sent: 'long',
    ref: 'string',
    currency: 'string',
    items: { type: 'array', items: ITEM },
    note: 'string',
  }),
};
const avro = avsc.Type.forSchema(ORDER as avsc.Schema);
const SCHEMA_ID_1 = Buffer.of(0, 0, 0, 0, 1);

/** Answers every request with the one schema. */
export const startRegistry = (): Server =>
  createServer((_, response) =>
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ schema: JSON.stringify(ORDER) })),
  ).listen(0, '127.0.0.1');

/** Random ids and padding, so that a batch compresses about as badly as real orders do. */
function message(id: number, work: Workload): Message {
  const key = `customer-${id % work.keys}`;
  const items = [{ sku: `SKU-${(id * 7919) % 100_000}`, quantity: 1 + (id % 4) }];
  const bare = {
    id,
    key,
    fail: Math.random() < work.failing,
    sent: Date.now(),
    ref: randomUUID(),
    currency: 'EUR',
    items,
  };
  const padding = Math.max(0, work.bytes - JSON.stringify(bare).length - 10);
  const order = { ...bare, note: randomBytes(padding >> 1).toString('hex') };
  const value =
    work.feature === 'avro' ? Buffer.concat([SCHEMA_ID_1, avro.toBuffer(order)]) : Buffer.from(JSON.stringify(order));
  return { key: Buffer.from(key), value, headers: [] };
}

export async function newTopic(kafka: KafkaClient, { partitions }: Workload): Promise<string> {
  const topic = `orders-${randomUUID().slice(0, 8)}`;
  await kafka.createTopic(topic, { partitions });
  return topic;
}

export async function produce(kafka: KafkaClient, topic: string, work: Workload): Promise<void> {
  const began = performance.now();
  const most = Math.ceil(400_000 / work.bytes);
  for (let id = 0; id < work.records;) {
    const due = work.rate ? Math.floor(((performance.now() - began) * work.rate) / 1000) + 1 : Infinity;
    const length = Math.max(Math.min(due - id, most, work.records - id), 0);
    await kafka.publish(
      topic,
      Array.from({ length }, () => message(id++, work)),
    );
    if (work.rate) await sleep(5);
  }
}
