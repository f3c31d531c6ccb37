import { randomBytes } from 'node:crypto';
import { CompressionCodecs, CompressionTypes } from 'kafkajs';
import type { Message } from '../../src/core/record';
import { connectKafka, type KafkaClient } from '../../src/kafka/client';
import {
  endOffsets,
  plainKafka,
  produce,
  readAll,
  readPartition,
  recordsOf,
  silent,
  deleteTopic,
  withAdmin,
  withProducer,
} from '../support/kafka';
import { startJavaClient, type JavaClient } from '../support/kafka-peers/java';
import { brokers, unique } from '../support/servers';
import { until } from '../support/wait';

const never = new AbortController().signal;
const bytes = (text: string) => Buffer.from(text);
const text = (value: string, key: Buffer | null = null): Message => ({ key, value: bytes(value), headers: [] });
const valuesOf = (records: Message[]) => records.map(({ value }) => String(value));
/** Jest compares Buffers a byte at a time, which takes seconds for a megabyte. */
const exact = (records: Message[]) =>
  records.map(({ key, value, headers }) =>
    [key, value, ...headers.flat()].map((field) => (Buffer.isBuffer(field) ? field.toString('base64') : field)),
  );

const awkward: Message[] = [
  { key: null, value: null, headers: [] },
  { key: bytes(''), value: bytes(''), headers: [['', bytes('')]] },
  { key: bytes('null'), value: bytes('null'), headers: [['none', null]] },
  { key: randomBytes(40_000), value: Buffer.of(0xff, 0xfe, 0), headers: [['größe', Buffer.of(0x80)]] },
  {
    key: Buffer.alloc(4),
    value: bytes('headers'),
    headers: ['b', '7', 'a', 'b', '__proto__', 'constructor', 'toString'].map((name, i) => [name, bytes(`${i}`)]),
  },
];

let kafka: KafkaClient;
let java: JavaClient;

beforeAll(async () => {
  [kafka, java] = await Promise.all([connectKafka({ brokers }, silent), startJavaClient(brokers)]);
});
afterAll(() => Promise.all([kafka.close(), java.stop()]));

async function newTopic(options: Parameters<KafkaClient['createTopic']>[1] = {}) {
  const topic = unique('records');
  await kafka.createTopic(topic, { partitions: 1, ...options });
  return topic;
}

async function javaProducer(...settings: string[]) {
  const name = unique('producer');
  await java.run('open', name, 'linger.ms=1000', ...settings);
  return name;
}

describe('reading', () => {
  test.concurrent.each(['none', 'gzip', 'snappy', 'lz4', 'zstd'])(
    "what Java's producer wrote with compression %s arrives byte for byte",
    async (codec) => {
      const topic = await newTopic();
      const producer = await javaProducer(`compression.type=${codec}`, 'batch.size=900000');
      // Several of each codec's blocks, with times that go backwards; then the smallest batch.
      const filler = Array.from({ length: 60 }, (_, i) => text(`${i}${randomBytes(50).toString('hex')}`.repeat(60)));
      const messages = [...awkward, ...filler, text('x')].map((each, i) => ({
        ...each,
        timestamp: Date.now() - i * 1e6,
      }));
      await java.send(producer, topic, messages.slice(0, -1));
      await java.send(producer, topic, messages.slice(-1));

      const records = await readPartition(kafka, topic, 0);
      expect(exact(records)).toEqual(exact(messages));
      expect(records.map((each) => [each.offset, each.timestamp])).toEqual(
        messages.map((each, i) => [`${i}`, each.timestamp]),
      );
      expect(exact(await readPartition(kafka, topic, 0, 7))).toEqual(exact(messages.slice(7)));
    },
  );

  test.concurrent('aborted records stay hidden when transactions overlap or a key looks like a marker', async () => {
    const topic = await newTopic();
    const [a, b, c] = await Promise.all([1, 2, 3].map(() => javaProducer(`transactional.id=${unique('tx')}`)));
    const marker = Buffer.alloc(4);
    for (const producer of [a, b, c]) await java.run('begin', producer);
    await java.send(a, topic, [text('aborted', marker)]);
    await java.send(a, topic, [text('aborted')]);
    await java.send(b, topic, [text('aborted')]);
    await java.send(c, topic, [text('first', marker)]);
    await java.run('abort', b); // the one that began later ends first
    await java.run('begin', b);
    await java.send(b, topic, [text('second')]);
    await java.send(a, topic, [text('aborted')]);
    await produce(topic, [{ value: 'third' }]);
    await java.run('abort', a);
    await java.run('commit', b);
    await java.run('commit', c);
    await until(async () => (await kafka.bounds(topic, 0)).latest === 11);

    const all = await readPartition(kafka, topic, 0);
    expect(valuesOf(all)).toEqual(['first', 'second', 'third']);
    for (let from = 1; from < 11; from++) {
      expect(await readPartition(kafka, topic, 0, from)).toEqual(all.filter(({ offset }) => Number(offset) >= from));
    }
  });

  test.concurrent('a reader stops at an open transaction, and moves past it when it is aborted', async () => {
    const topic = await newTopic();
    const producer = await javaProducer(`transactional.id=${unique('tx')}`);
    await produce(topic, [{ value: 'before' }]);
    await java.run('begin', producer);
    await java.send(producer, topic, [text('undecided')]);
    const reader = kafka.read(topic, 0, 0);
    await reader.wait(never, 60_000);
    expect(reader.take().nextOffset).toBe(1);
    expect(await kafka.bounds(topic, 0)).toEqual({ earliest: 0, latest: 1 });

    await java.run('abort', producer);
    await reader.wait(never, 60_000);
    expect(reader.take()).toEqual({ slabs: [], nextOffset: 3 });
    reader.close();
  });

  test.concurrent('a batch of 130,000 tiny records is read whole', async () => {
    const topic = await newTopic({ config: { 'max.message.bytes': '2000000' } });
    const producer = await javaProducer('batch.size=2000000', 'max.request.size=2000000', 'linger.ms=60000');
    await java.run('send-empty', producer, topic, 130_000);
    await java.run('flush', producer);
    const reader = kafka.read(topic, 0, 0);
    await reader.wait(never, 60_000);
    const { slabs, nextOffset } = reader.take();
    expect([slabs.map(({ offsets }) => offsets.length), nextOffset]).toEqual([[130_000], 130_000]);
    reader.close();
  });

  test.concurrent('batches larger than a fetch arrive from every partition', async () => {
    const topic = await newTopic({ partitions: 3, config: { 'max.message.bytes': '7000000' } });
    const messages = [0, 0, 1, 1, 2, 2].map((partition) => ({
      partition,
      key: null,
      value: randomBytes(6e6),
      headers: [],
    }));
    await kafka.publish(topic, messages);
    const records = await readAll(topic);
    expect(records.map(({ value }, i) => value!.equals(messages[i].value))).toEqual(Array(6).fill(true));
  });

  test.concurrent('a reader that nobody takes from holds a bounded amount, and delays no other', async () => {
    const topic = await newTopic({ partitions: 2 });
    const backlog = Array.from({ length: 200 }, () => ({ ...text('x'.repeat(100_000)), partition: 0 }));
    await kafka.publish(topic, backlog);
    const [ignored, busy] = [kafka.read(topic, 0, 0), kafka.read(topic, 1, 0)];
    for (let i = 0; i < 20; i++) {
      await kafka.publish(topic, [{ ...text(`${i}`), partition: 1 }]);
      await busy.wait(never, 60_000);
      expect(valuesOf(recordsOf(busy.take().slabs))).toEqual([`${i}`]);
    }
    await ignored.wait(never, 60_000);
    expect(ignored.take().nextOffset).toBeLessThan(60);
    // A second reader of the same partition has its own position.
    expect(await readPartition(kafka, topic, 1)).toHaveLength(20);
    for (const reader of [ignored, busy]) reader.close();
  });

  test.concurrent("records carry the broker's time where the topic asks for it", async () => {
    const topic = await newTopic({ config: { 'message.timestamp.type': 'LogAppendTime' } });
    const [{ logAppendTime }] = await withProducer((producer) =>
      producer.send({ topic, messages: ['1000', '2000'].map((timestamp) => ({ value: 'x', timestamp })) }),
    );
    expect((await readAll(topic)).map(({ timestamp }) => `${timestamp}`)).toEqual([logAppendTime, logAppendTime]);
  });

  test.concurrent('an offset outside the log is an error, never a silent jump', async () => {
    const topic = await newTopic();
    await kafka.publish(
      topic,
      ['a', 'b', 'c'].map((value) => text(value)),
    );
    await withAdmin(async (admin) => {
      await admin.fetchTopicOffsets(topic); // kafkajs needs the topic's metadata, and does not ask for it
      await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '2' }] });
    });
    expect(await kafka.bounds(topic, 0)).toEqual({ earliest: 2, latest: 3 });
    for (const offset of [1, 4]) {
      await expect(kafka.read(topic, 0, offset).wait(never, 60_000)).rejects.toMatchObject({
        name: 'OffsetOutOfRangeError',
        offset,
      });
    }
    expect(() => kafka.read(topic, 0, 2 ** 53)).toThrow(/whole number/);
  });

  test.concurrent("a recreated topic's records are not taken for the old one's", async () => {
    const topic = await newTopic();
    const { id } = (await kafka.describeTopic(topic))!;
    await kafka.publish(topic, [text('old')]);
    const reader = kafka.read(topic, 0, 0);
    await reader.wait(never, 60_000);
    reader.take();

    await deleteTopic(topic);
    // False until the old one is quite gone.
    await withAdmin((admin) => until(() => admin.createTopics({ topics: [{ topic }], waitForLeaders: false })));
    await kafka.publish(topic, [text('new'), text('newer')]);
    await expect(reader.wait(never, 60_000)).rejects.toMatchObject({ name: 'TopicGoneError' });
    expect((await kafka.describeTopic(topic))!.id).not.toBe(id);
  });
});

describe('publishing', () => {
  test.concurrent("Java's consumer gets every byte and header as published", async () => {
    const topic = await newTopic();
    await kafka.publish(topic, awkward);
    expect(exact(await java.read(topic))).toEqual(exact(awkward));
  });

  test.concurrent("a key goes to the partition that Java's producer picks", async () => {
    const topic = await newTopic({ partitions: 7 });
    const keys = Array.from({ length: 100 }, (_, length) =>
      Buffer.from(Array.from({ length }, (_, i) => i * 37 + length * 101)),
    );
    await java.send(
      await javaProducer(),
      topic,
      keys.map((key) => text('java', key)),
    );
    await kafka.publish(
      topic,
      keys.map((key) => text('ours', key)),
    );
    const records = await readAll(topic);
    const places = (by: string) =>
      records.filter(({ value }) => String(value) === by).map((each) => [each.partition, each.key!.length]);
    expect(places('ours')).toHaveLength(100);
    expect(places('ours')).toEqual(places('java'));
  });

  test.concurrent("a list over the topic's batch limit is split, and keeps its order", async () => {
    const topic = await newTopic({ config: { 'max.message.bytes': '5000' } });
    const messages = Array.from({ length: 100 }, (_, i) => ({ key: null, value: randomBytes(i * 40), headers: [] }));
    await kafka.publish(topic, messages);
    expect(exact(await readAll(topic))).toEqual(exact(messages));
  });

  test.concurrent('a record at the size limit is stored, and one byte more is refused whole', async () => {
    const topic = await newTopic();
    const { maxMessageBytes } = (await kafka.describeTopic(topic))!.config!;
    const framing = 72;
    const ofSize = (size: number) => ({ key: null, value: randomBytes(size - framing), headers: [] });
    const largest = ofSize(maxMessageBytes);
    await kafka.publish(topic, [largest]);
    await expect(kafka.publish(topic, [ofSize(maxMessageBytes + 1)])).rejects.toMatchObject({
      name: 'RecordTooLargeError',
    });
    expect(exact(await readAll(topic))).toEqual(exact([largest]));
  });

  test.concurrent.each([3e6, 110e6])('a record of %d bytes that fits only compressed is stored', async (size) => {
    const topic = await newTopic();
    const value = Buffer.alloc(size, 'ab');
    await kafka.publish(topic, [{ key: null, value, headers: [] }]);
    expect((await readAll(topic)).map((record) => record.value!.equals(value))).toEqual([true]);
  });

  test.concurrent('a compacted topic is reported as such, and its refusal of a keyless record says why', async () => {
    const topic = await newTopic({ config: { 'cleanup.policy': 'compact' } });
    expect((await kafka.describeTopic(topic))!.config).toMatchObject({ compacted: true, retentionMs: Infinity });
    await expect(kafka.publish(topic, [text('keyless')])).rejects.toThrow(/every record needs a key/);
  });

  test.concurrent('a write to one missing partition fails the whole call', async () => {
    const topic = await newTopic();
    await expect(kafka.publish(topic, [text('a'), { ...text('b'), partition: 5 }])).rejects.toThrow(/no partition 5/);
  });
});

describe('topics and groups', () => {
  test.concurrent('creating a topic twice is harmless, and a bad setting is named', async () => {
    const topic = unique('t').padEnd(249, 'x');
    await Promise.all([kafka.createTopic(topic, { partitions: 3 }), kafka.createTopic(topic, { partitions: 3 })]);
    await kafka.createTopic(topic, {});
    expect(await endOffsets(topic)).toEqual([0, 0, 0]);
    expect(await kafka.describeTopic(topic)).toMatchObject({ partitions: 3, id: expect.any(String) });
    expect(await kafka.listTopics()).toContain(topic);
    expect(await kafka.listTopics()).not.toContain('__consumer_offsets');
    await expect(kafka.createTopic(unique('t'), { config: { 'no.such': '1' } })).rejects.toThrow(/no\.such/);
  });

  test.concurrent("a consumer on Kafka 4's group protocol cannot join our group", async () => {
    const [topic, group] = [await newTopic(), unique('group')];
    const member = kafka.join({ group, topics: async () => [topic], own: async () => undefined });
    await until(() => member.state() === 'member');
    const refused = () => java.run('poll', group, topic).then(() => false, String);
    expect(await until(refused, { timeoutMs: 30_000 })).toMatch(/custom assignor/);
    await member.leave();
  });

  test.concurrent("we take no partitions from a group on Kafka 4's protocol", async () => {
    const [topic, group] = [await newTopic({ partitions: 2 }), unique('group')];
    await until(async () => (await java.run('poll', group, topic)) === '2');
    const own = jest.fn();
    await expect(kafka.join({ group, topics: async () => [topic], own }).done).rejects.toThrow(/not ackflow/);
    expect(own).not.toHaveBeenCalled();
  });

  test.concurrent("the application's own kafkajs is left as it was", async () => {
    const topic = await newTopic();
    await kafka.publish(topic, [text('ours')]);
    await withProducer((producer) =>
      producer.send({ topic, messages: [{ value: 'theirs' }], compression: CompressionTypes.GZIP }),
    );
    const consumer = plainKafka().consumer({ groupId: unique('group'), maxWaitTimeInMs: 100 });
    const seen: string[] = [];
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => void seen.push(String(message.value)) });
    await until(() => seen.length === 2).finally(() => consumer.disconnect());
    expect(seen).toEqual(['ours', 'theirs']);

    expect(CompressionCodecs[CompressionTypes.Snappy]).toThrow(/not implemented/);
    const { prototype } = jest.requireActual('kafkajs/src/network/requestQueue');
    expect(String(prototype.scheduleCheckPendingRequests)).toContain('this.throttledUntil - Date.now()');
  });
});
