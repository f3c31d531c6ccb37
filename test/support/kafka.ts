// Kafka as another client sees it. This is plain kafkajs, so that ackflow is not its own witness.
import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Kafka, logLevel, Partitioners, type Admin, type Message, type Producer } from 'kafkajs';
import type { Logger } from '../../src/core/logger';
import type { Header, Slab } from '../../src/core/record';
import { WireReader } from '../../src/core/wire';
import { connectKafka, type KafkaClient } from '../../src/kafka/client';
import { brokers as sharedBrokers } from './servers';
import { until } from './wait';

export interface StoredRecord {
  partition: number;
  /** A decimal string, as in the record that a handler gets. */
  offset: string;
  timestamp: number;
  key: Buffer | null;
  value: Buffer | null;
  headers: Header[];
}

// kafkajs loads each request's codec on first use, and jest refuses to load anything once one concurrent test has ended.
const codecs = dirname(require.resolve('kafkajs/src/protocol/requests'));
for (const file of readdirSync(codecs, { recursive: true, encoding: 'utf8' })) {
  if (typeof jest !== 'undefined' && /(request|response)\.js$/.test(file)) jest.requireActual(join(codecs, file));
}

const CHUNK_BYTES = 500_000;
const CHUNK_RECORDS = 1_000;

const ignore = () => undefined;
export const silent: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => silent };

export function plainKafka(brokers = sharedBrokers): Kafka {
  const retry = { retries: 15, initialRetryTime: 50, maxRetryTime: 1_000 };
  return new Kafka({ brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000, retry });
}

export async function withAdmin<T>(use: (admin: Admin) => Promise<T>, brokers = sharedBrokers): Promise<T> {
  const admin = plainKafka(brokers).admin();
  try {
    await admin.connect();
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

export async function withProducer<T>(use: (producer: Producer) => Promise<T>, brokers = sharedBrokers): Promise<T> {
  const producer = plainKafka(brokers).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
    allowAutoTopicCreation: false,
  });
  try {
    await producer.connect();
    return await use(producer);
  } finally {
    await producer.disconnect();
  }
}

/** Resolves once every partition can be written. */
export function createTopic(
  topic: string,
  { partitions = 1, config = {} }: { partitions?: number; config?: Record<string, string | number> } = {},
  brokers = sharedBrokers,
): Promise<void> {
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
  return withAdmin(async (admin) => {
    await admin.createTopics({ topics: [{ topic, numPartitions: partitions, configEntries }], waitForLeaders: false });
    // Only a partition's leader lists its offsets.
    const led = async () => (await admin.fetchTopicOffsets(topic).catch(() => [])).length === partitions;
    await until(led, { what: `the leaders of topic ${topic}` });
  }, brokers);
}

/** The controller answers before the broker has dropped the topic. */
export function deleteTopic(topic: string): Promise<void> {
  return withAdmin(async (admin) => {
    await admin.deleteTopics({ topics: [topic] });
    await until(async () => !(await admin.listTopics()).includes(topic), { what: `topic ${topic} to go` });
  });
}

/** Writes in order within a partition. Without `partition`, a key goes where Java's producer would put it. */
export function produce(topic: string, messages: Message[], brokers = sharedBrokers): Promise<void> {
  return withProducer(async (producer) => {
    for (const chunk of chunks(messages)) await producer.send({ topic, messages: chunk });
  }, brokers);
}

/** Every committed record now in the topic, by partition and offset. kafkajs reads only through a group, so this is our reader. */
export async function readAll(topic: string, brokers = sharedBrokers): Promise<StoredRecord[]> {
  const kafka = await connectKafka({ brokers }, silent);
  try {
    const { partitions = 0 } = (await kafka.describeTopic(topic)) ?? {};
    const reads = Array.from({ length: partitions }, (_, partition) => readPartition(kafka, topic, partition));
    return (await Promise.all(reads)).flat();
  } finally {
    await kafka.close();
  }
}

/** From `from`, or else the start of the log, to its present end. */
export async function readPartition(kafka: KafkaClient, topic: string, partition: number, from?: number) {
  const { earliest, latest } = await kafka.bounds(topic, partition);
  const parts: StoredRecord[][] = [];
  const reader = kafka.read(topic, partition, from ?? earliest);
  try {
    for (let at = from ?? earliest; at < latest;) {
      await reader.wait(new AbortController().signal, 60_000);
      const { slabs, nextOffset } = reader.take();
      if (nextOffset === at) throw new Error(`Reading ${topic}, partition ${partition} is stuck at offset ${at}.`);
      parts.push(recordsOf(slabs, partition));
      at = nextOffset;
    }
  } finally {
    reader.close();
  }
  return parts.flat();
}

export function recordsOf(slabs: Slab[], partition = 0): StoredRecord[] {
  return slabs.flatMap(({ data, offsets, timestamps, starts, ends }) =>
    offsets.map((offset, i) => ({
      partition,
      offset: String(offset),
      timestamp: timestamps[i],
      ...new WireReader(data.subarray(starts[i], ends[i])).message(),
    })),
  );
}

/** By partition; -1 where the group has committed nothing. */
export function committedOffsets(group: string, topic: string, brokers = sharedBrokers): Promise<number[]> {
  return withAdmin(async (admin) => {
    const [{ partitions }] = await admin.fetchOffsets({ groupId: group, topics: [topic] });
    return byPartition(partitions);
  }, brokers);
}

/** By partition: the offset that the next record will get. */
export function endOffsets(topic: string, brokers = sharedBrokers): Promise<number[]> {
  return withAdmin(async (admin) => byPartition(await admin.fetchTopicOffsets(topic)), brokers);
}

function byPartition(rows: { partition: number; offset: string }[]): number[] {
  return rows.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
}

/** kafkajs makes one batch of all it is given for a partition, whatever the limit, and in quadratic time. */
function* chunks(messages: Message[]): Generator<Message[]> {
  let chunk: Message[] = [];
  let bytes = 0;
  for (const message of messages) {
    const fields = [message.key, message.value, ...Object.entries(message.headers ?? {}).flat(2)];
    const size = fields.reduce((sum: number, field) => sum + Buffer.byteLength(field ?? '') + 5, 15);
    if (chunk.length === CHUNK_RECORDS || (chunk.length > 0 && bytes + size > CHUNK_BYTES)) {
      yield chunk;
      [chunk, bytes] = [[], 0];
    }
    chunk.push(message);
    bytes += size;
  }
  if (chunk.length > 0) yield chunk;
}
