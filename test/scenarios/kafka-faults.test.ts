// A cluster of its own: two brokers, to damage, kill and move partitions between.
import { open, readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import type { Message } from '../../src/core/record';
import { AT } from '../../src/kafka/batch-format';
import { connectKafka, type Claim, type KafkaClient, type PartitionReader } from '../../src/kafka/client';
import { plainKafka, readPartition, recordsOf, silent, withAdmin } from '../support/kafka';
import { startCluster, type KafkaNode } from '../support/kafka-peers/cluster';
import { unique } from '../support/servers';
import { until } from '../support/wait';

const never = new AbortController().signal;
const text = (value: string, partition = 0) => ({ partition, key: null, value: Buffer.from(value), headers: [] });
const valuesOf = (records: Message[]) => records.map(({ value }) => String(value));

let first: KafkaNode;
let second: KafkaNode;
let kafka: KafkaClient;

beforeAll(async () => {
  const settings = {
    'broker.heartbeat.interval.ms': 500,
    'broker.session.timeout.ms': 4_000,
    'log.cleaner.backoff.ms': 100,
    'log.cleaner.dedupe.buffer.size': 2 << 20,
    'auto.create.topics.enable': true, // to show that we never set it off
  };
  [first, second] = await startCluster({ settings }, { settings });
  kafka = await connectKafka({ brokers: first.brokers }, silent);
});

afterAll(async () => {
  await kafka?.close();
  await Promise.all([first?.stop(), second?.stop()]);
});

/** For each partition, the brokers that hold it, leader first. */
async function newTopic(placement: number[][], config: Record<string, string> = {}) {
  const topic = unique('faults');
  const replicaAssignment = placement.map((replicas, partition) => ({ partition, replicas }));
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
  const topics = [{ topic, replicaAssignment, configEntries }];
  await withAdmin((admin) => admin.createTopics({ topics, waitForLeaders: false }), first.brokers);
  await kafka.createTopic(topic, {}); // waits for the leaders
  return topic;
}

const firstSegment = (topic: string) => join(first.data, `${topic}-0`, `${'0'.repeat(20)}.log`);

async function next(reader: PartitionReader, count: number) {
  const values: string[] = [];
  await until(async () => {
    await reader.wait(never, 1_000);
    return values.push(...valuesOf(recordsOf(reader.take().slabs))) >= count;
  });
  return values;
}

test.concurrent('nothing but createTopic creates a topic', async () => {
  const topic = unique('mistyped');
  const member = kafka.join({ group: topic, topics: async () => [topic], own: async () => undefined });
  await Promise.all([
    expect(kafka.publish(topic, [text('a')])).rejects.toThrow(/does not exist/),
    expect(kafka.read(topic, 0, 0).wait(never, 60_000)).rejects.toMatchObject({ name: 'TopicGoneError' }),
    expect(kafka.describeTopic(topic)).resolves.toBeUndefined(),
    until(() => member.state() === 'member'),
  ]);
  await member.leave();
  expect(await withAdmin((admin) => admin.listTopics(), first.brokers)).not.toContain(topic);
});

test.concurrent('a batch damaged on disk is named, never delivered, and stalls only its own partition', async () => {
  const topic = await newTopic([[1], [1]]);
  for (const batch of [['before'], ['secret', 'neighbour'], ['after']]) {
    await kafka.publish(
      topic,
      batch.map((value) => text(value)),
    );
  }
  const file = await open(firstSegment(topic), 'r+');
  await file.write('S', (await readFile(firstSegment(topic))).indexOf('secret'));
  await file.close();

  const [damaged, healthy] = [kafka.read(topic, 0, 0), kafka.read(topic, 1, 0)];
  expect(await next(damaged, 1)).toEqual(['before']);
  await expect(damaged.wait(never, 60_000)).rejects.toMatchObject({
    name: 'UnreadableBatchError',
    message: `Cannot read offsets 1 to 2 of topic "${topic}", partition 0: the checksum does not match.`,
  });
  await kafka.publish(topic, [text('fine', 1)]);
  expect(await next(healthy, 1)).toEqual(['fine']);
  expect(valuesOf(await readPartition(kafka, topic, 0, 3))).toEqual(['after']);
  healthy.close();
});

test.concurrent('a reader moves past the gaps and empty batches that compaction leaves', async () => {
  const topic = await newTopic([[1]], {
    'cleanup.policy': 'compact',
    'min.cleanable.dirty.ratio': '0',
    'segment.ms': '1',
  });
  const keyed = (key: string, value: string) => ({ ...text(value), key: Buffer.from(key) });
  // The cleaner keeps an idempotent producer's last batch, even with no records left.
  const producer = plainKafka(first.brokers).producer({ idempotent: true });
  await producer.connect();
  await producer.send({ topic, messages: [{ key: 'a', value: 'replaced' }] }).finally(() => producer.disconnect());
  await kafka.publish(topic, [keyed('b', 'replaced'), keyed('c', 'kept'), keyed('d', 'replaced')]);
  await kafka.publish(
    topic,
    ['a', 'b', 'd'].map((key) => keyed(key, 'latest')),
  );

  const records = await until(async () => {
    await kafka.publish(topic, [keyed('roll', 'roll')]); // the segment being written is never cleaned
    const all = await readPartition(kafka, topic, 0);
    return !valuesOf(all).includes('replaced') && all;
  });
  expect((await readFile(firstSegment(topic))).readInt32BE(AT.count)).toBe(0);
  expect(records.slice(0, 4).map(({ offset, key }) => `${offset}${key}`)).toEqual(['2c', '4a', '5b', '6d']);
  expect((await readPartition(kafka, topic, 0, 3))[0].offset).toBe('4');
});

test.concurrent('a write whose acknowledgement is lost is repeated, and the next write is not dropped', async () => {
  const topic = await newTopic([[1]]);
  let lost = false;
  const unlucky = await connectKafka(
    {
      brokers: first.brokers,
      socketFactory({ host, port, onConnect }) {
        const socket = connect(port, host, onConnect);
        const write = socket.write.bind(socket);
        socket.write = (request: Buffer) => {
          if (!lost && request.includes('unlucky')) {
            lost = true;
            socket.removeAllListeners('data').once('data', () => socket.destroy(new Error('lost')));
          }
          return write(request);
        };
        return socket;
      },
    },
    silent,
  );
  await unlucky.publish(topic, [text('unlucky')]);
  await unlucky.publish(topic, [text('next')]);
  await unlucky.close();
  expect(valuesOf(await readPartition(kafka, topic, 0))).toEqual(['unlucky', 'unlucky', 'next']);
});

test.concurrent('when a leader moves, every acknowledged record is stored and read in order', async () => {
  const topic = await newTopic([[1], [2]]);
  const reader = kafka.read(topic, 1, 0);
  const sent: string[] = [];
  const publish = async () => {
    sent.push(`${sent.length}`);
    await kafka.publish(topic, [text(sent.at(-1)!, 0), text(sent.at(-1)!, 1)]);
  };
  await publish();
  await withAdmin(async (admin) => {
    await admin.alterPartitionReassignments({
      topics: [{ topic, partitionAssignment: [{ partition: 1, replicas: [1] }] }],
    });
    await until(async () => {
      await publish();
      const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
      return topics[0].partitions.every(({ leader }) => leader === 1);
    });
  }, first.brokers);
  await publish();

  const seen = new Set<string>(); // a write that the move interrupts may be stored twice
  while (seen.size < sent.length) for (const value of await next(reader, 1)) seen.add(value);
  expect([...seen]).toEqual(sent);
  expect(valuesOf(await readPartition(kafka, topic, 0))).toEqual(sent);
  reader.close();
});

describe('with a broker killed', () => {
  // Made beforehand, since kafkajs's admin fails while any partition has no leader.
  let onFirst: string;
  beforeAll(async () => void (onFirst = await newTopic([[1]])));

  test('replicated partitions fail over, and one without a leader holds up no other', async () => {
    const [topic, unreplicated] = await Promise.all([newTopic([[2, 1]]), newTopic([[1], [2]])]);
    const readers = [kafka.read(topic, 0, 0), kafka.read(unreplicated, 1, 0)];
    await kafka.publish(topic, [text('before')]);
    expect(await next(readers[0], 1)).toEqual(['before']);
    await second.kill();

    await expect(kafka.publish(unreplicated, [text('unwritten', 1)])).rejects.toMatchObject({ retriable: true });
    await until(() =>
      kafka.publish(topic, [text('after')]).then(
        () => true,
        () => false,
      ),
    );
    expect(await next(readers[0], 1)).toEqual(['after']);
    await kafka.publish(unreplicated, [text('led')]);
    expect(valuesOf(await readPartition(kafka, unreplicated, 0))).toEqual(['led']);
    await expect(readers[1].wait(never, 0)).resolves.toBeUndefined();
    for (const reader of readers) reader.close();
  });

  test('reading, membership and commits carry on after its restart', async () => {
    const topic = onFirst;
    const claims: Claim[] = [];
    kafka.join({ group: topic, topics: async () => [topic], own: async (claim) => void claims.push(claim) });
    const reader = kafka.read(topic, 0, 0);
    await kafka.publish(topic, [text('before')]);
    expect(await next(reader, 1)).toEqual(['before']);
    await (await until(() => claims[0])).commit(1, 'before');

    await first.kill();
    await expect(claims[0].commit(9, 'unwritten')).rejects.toThrow();
    await first.restart();
    expect(await kafka.committed(topic, topic, 0)).toEqual({ offset: 1, metadata: 'before' });
    await kafka.publish(topic, [text('after')]);
    expect(await next(reader, 1)).toEqual(['after']);
    await until(() =>
      claims
        .at(-1)!
        .commit(2, 'after')
        .then(
          () => true,
          () => false,
        ),
    );
    expect(await kafka.committed(topic, topic, 0)).toEqual({ offset: 2, metadata: 'after' });
  });
});
