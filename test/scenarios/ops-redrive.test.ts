import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PermanentError, route, type KafkaRecord, type RedriveOptions } from '../../src';
import { connectKafka } from '../../src/kafka/client';
import { createTopic, produce, readAll, silent, withAdmin } from '../support/kafka';
import { Group, numbered, ROOT, spawnCli, upTo } from '../support/ops';
import { brokers, unique } from '../support/servers';
import { until } from '../support/wait';

/** A route that refuses what `refuses` picks, and remembers the rest. */
function subject(name: string) {
  const it = {
    topic: unique(name),
    refuses: (_: unknown): boolean => true,
    handled: [] as unknown[],
    calls: [] as { record: KafkaRecord; idempotencyKey: string }[],
  };
  const handler = route({ topic: it.topic }).handle((value, { record, idempotencyKey }) => {
    it.calls.push({ record, idempotencyKey });
    if (it.refuses(value)) throw new PermanentError('refused');
    it.handled.push(value);
  });
  return Object.assign(it, { handler, mend: () => void (it.refuses = () => false) });
}

const [stale, racing, again, shuffled, foreign, expired, slow, bulky] = [
  'stale',
  'racing',
  'again',
  'shuffled',
  'foreign',
  'expired',
  'slow',
  'bulky',
].map(subject);

const saga = { topic: unique('saga'), isBroken: true, keys: [] as string[] };
const sagaRoute = route({ topic: saga.topic })
  .step('charge', (_, { idempotencyKey }) => void saga.keys.push(idempotencyKey), {
    undo: (value) => {
      if (value === 'stubborn') throw new PermanentError('no refund');
    },
  })
  .step('ship', () => {
    if (saga.isBroken) throw new PermanentError('no courier');
  });

const group = new Group([
  ...[stale, racing, again, shuffled, foreign, expired, slow, bulky].map(({ handler }) => handler),
  sagaRoute,
]);

beforeAll(async () => {
  await group.open({ [racing.topic]: 2 });
  await group.start();
});
afterAll(() => group.close());

const redrive = async (topic: string, options: RedriveOptions = {}) =>
  (await group.ops.redrive({ route: topic, ...options })).result();
const settled = (topic: string, letters = 0) =>
  until(() => group.isSettled(topic, letters), { what: `${letters} letters of ${topic}` });

const deleteBelow = (topic: string, offset: number) =>
  withAdmin(async (admin) => {
    // kafkajs deletes only from a topic that it has looked up.
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: `${offset}` }] });
  });

test.concurrent(
  'a record that a later one of its key has superseded is reported and left, unless asked for',
  async () => {
    const { topic } = stale;
    stale.refuses = (value) => value === 'v2' || value === 'other';
    await produce(topic, [
      ...['"v1"', '"v2"', null, '"v3"'].map((value) => ({ key: 'doc', value })),
      { key: 'another', value: '"other"' },
    ]);
    await settled(topic, 2);
    stale.mend();

    const expected = {
      redriven: 1,
      left: { superseded: 1 },
      examples: [{ topic, partition: 0, offset: 1, why: 'superseded', supersededBy: 3 }],
    };
    expect(await group.ops.planRedrive({ route: topic })).toEqual(expected);
    expect(await redrive(topic)).toEqual(expected);
    await settled(topic, 1);
    expect(stale.handled).toEqual(['v1', null, 'v3', 'other']);

    expect(await redrive(topic, { superseded: true })).toMatchObject({ redriven: 1 });
    await settled(topic);
    expect(stale.handled.at(-1)).toBe('v2');
  },
);

test.concurrent('redrives that race each other and live records run each letter once, in key order', async () => {
  const { topic } = racing;
  const [letters, keys, live] = [600, 20, 30];
  await produce(topic, numbered(letters, keys));
  await settled(topic, letters);
  racing.mend();

  const traffic = async () => {
    for (const number of upTo(live))
      await group.ops.send(topic, [{ key: `live${number}`, value: `${letters + number}` }]);
  };
  const [first, second, third] = await Promise.all([
    redrive(topic, { rate: 200 }),
    redrive(topic, { rate: 201 }),
    redrive(topic, { rate: 202, error: 'refused' }),
    traffic(),
  ]);
  await settled(topic);

  const handled = racing.handled as number[];
  expect(first.redriven + second.redriven + third.redriven).toBe(letters);
  expect(handled.toSorted((a, b) => a - b)).toEqual(upTo(letters + live));
  for (const key of upTo(keys)) {
    const ofKey = (number: number) => number < letters && number % keys === key;
    expect(handled.filter(ofKey)).toEqual(upTo(letters).filter(ofKey));
  }
});

test.concurrent(
  'a record that fails again is not chased, and keeps its bytes, its idempotency key and its count of headers',
  async () => {
    const { topic } = again;
    const headers: [string, Buffer | null][] = [
      ['b', Buffer.from([0xff, 0])],
      ['ackflow-id', Buffer.from('mine')],
      ['b', null],
    ];
    await group.ops.send(topic, [{ key: Buffer.from([0xfe]), value: ' 1.0 ', headers }]);
    for (let trip = 0; trip < 2; trip++) {
      await settled(topic, 1);
      expect(await redrive(topic)).toMatchObject({ redriven: 1 });
    }
    await settled(topic, 1);

    expect(again.calls).toHaveLength(3);
    expect(again.calls[0].record.headers).toEqual(headers);
    expect(again.calls.slice(1)).toEqual([again.calls[0], again.calls[0]]);
    const [, second, third] = await readAll(group.lettersOf(topic));
    expect(third.headers.map(([name]) => name)).toEqual(second.headers.map(([name]) => name));
  },
);

test.concurrent('letters run in the order of their records, and a copy of a letter does not run again', async () => {
  const { topic } = shuffled;
  await produce(topic, numbered(3, 1));
  await settled(topic, 3);
  // The first record fails again, so its letter now comes last.
  await redrive(topic, { limit: 1 });
  await until(async () => (await readAll(group.lettersOf(topic))).length === 4);
  const [, { key, value, headers }] = await readAll(group.lettersOf(topic));
  await group.ops.send(group.lettersOf(topic), [{ key, value, headers }]);
  await settled(topic, 4);
  shuffled.mend();

  expect(await redrive(topic)).toMatchObject({ redriven: 3, left: {} });
  await settled(topic);
  expect(shuffled.handled).toEqual([0, 1, 2]);
});

test.concurrent(
  'letters that do not fit in memory together still run once each, in the order of their records',
  async () => {
    const { topic } = bulky;
    const count = 90;
    for (const number of upTo(count)) await produce(topic, [{ key: 'doc', value: `${number}`.padEnd(900_000) }]);
    await settled(topic, count);
    // The first record fails again, so its letter now comes last.
    await redrive(topic, { limit: 1 });
    await until(() => bulky.calls.length > count);
    await settled(topic, count);
    bulky.mend();

    expect(await redrive(topic)).toMatchObject({ redriven: count, left: {} });
    await settled(topic);
    expect(bulky.handled).toEqual(upTo(count));
  },
  240_000,
);

test.concurrent('a saga that was undone gets new idempotency keys, and one whose undo failed is left', async () => {
  const { topic } = saga;
  await produce(topic, [{ key: 'a', value: '"plain"' }]);
  await settled(topic, 1);
  await redrive(topic);
  await until(() => saga.keys.length === 2);
  await produce(topic, [{ key: 'b', value: '"stubborn"' }]);
  await settled(topic, 2);
  saga.isBroken = false;

  expect(await redrive(topic)).toMatchObject({ redriven: 1, left: { failedUndo: 1 } });
  await settled(topic, 1);
  const [first, second, stubborn, third] = saga.keys;
  expect(new Set([first, second, third]).size).toBe(3);

  // The operator has refunded it by hand, so the charge must not be taken for a repeat.
  await redrive(topic, { failedUndos: true });
  await settled(topic);
  expect(saga.keys.slice(4)).toEqual([expect.not.stringContaining(stubborn)]);
});

test.concurrent(
  "the letters of Spring Kafka, Connect and Streams are read and redriven, and another group's are not",
  async () => {
    const { topic } = foreign;
    foreign.mend();
    await produce(topic, numbered(5));
    await settled(topic);
    const from = unique('old-dlt');
    await createTopic(from);
    const int = (value: number, size: number) => Buffer.from(value.toString(16).padStart(2 * size, '0'), 'hex');
    const spring = (prefix: string, offset: number) => ({
      [`${prefix}original-topic`]: topic,
      [`${prefix}original-partition`]: int(0, 4),
      [`${prefix}original-offset`]: int(offset, 8),
      [`${prefix}original-timestamp`]: int(1_700_000_000_000, 8),
      [`${prefix}exception-fqcn`]: 'org.springframework.kafka.listener.ListenerExecutionFailedException',
      [`${prefix}exception-cause-fqcn`]: 'java.io.IOException',
    });
    const textual = (prefix: string, offset: number) => ({
      [`${prefix}topic`]: topic,
      [`${prefix}partition`]: '0',
      [`${prefix}offset`]: `${offset}`,
    });
    const added = [
      spring('kafka_dlt-', 0),
      { ...spring('kafka_', 1), 'retry_topic-attempts': int(2, 4) },
      { ...textual('__connect.errors.', 2), '__connect.errors.exception.class.name': 'DataException' },
      { ...textual('__streams.errors.', 3), '__streams.errors.exception': 'StreamsException' },
      { ...spring('kafka_dlt-', 4), 'kafka_dlt-original-consumer-group': 'email' },
      {},
    ];
    await produce(
      from,
      numbered(6).map((message, at) => ({ ...message, headers: { own: 'kept', ...added[at] } })),
    );

    const listed = [];
    for await (const { writer, origin, error } of group.ops.deadLetters({ from }))
      listed.push([writer, origin?.offset, error.name]);
    expect(listed).toEqual([
      ['spring', 0, 'java.io.IOException'],
      ['spring', 1, 'java.io.IOException'],
      ['connect', 2, 'DataException'],
      ['streams', 3, 'StreamsException'],
      ['unknown', undefined, 'unknown'],
    ]);
    expect(await redrive(topic, { from })).toMatchObject({ redriven: 4, left: { noOrigin: 1 } });
    await until(() => foreign.calls.length === 9);
    const again = foreign.calls.slice(5).map(({ record }) => [record.offset, record.headers]);
    expect(again.sort()).toEqual(upTo(4).map((offset) => [`${offset}`, [['own', Buffer.from('kept')]]]));
    expect(await group.ops.deadLetterStats({ from })).toMatchObject({ resolved: 4, unresolved: 1 });
  },
);

test.concurrent('a keyed record whose successors Kafka has deleted is left, and a keyless one runs', async () => {
  const { topic } = expired;
  expired.refuses = (value) => value !== 2;
  await produce(topic, [{ key: 'a', value: '0' }, { value: '1' }, { key: 'a', value: '2' }]);
  await settled(topic, 2);
  await deleteBelow(topic, 3);
  expired.mend();

  expect(await redrive(topic)).toMatchObject({ redriven: 1, left: { unchecked: 1 } });
  await settled(topic, 1);
  expect(expired.handled).toEqual([2, 1]);
});

test.concurrent('a second terminal joins the same redrive, and stopping it leaves the rest unresolved', async () => {
  const { topic } = slow;
  const other = new Group([route({ topic }).handle(() => Promise.reject(new PermanentError('refused')))]);
  slow.mend();
  await produce(topic, numbered(500));
  try {
    await other.open();
    await other.start();
    await until(() => other.isSettled(topic, 500));
    const first = await other.ops.redrive({ rate: 1, by: 'first' });
    expect(await other.ops.redrive({ rate: 1, by: 'second' })).toMatchObject({
      joined: true,
      by: 'first',
      workflowId: first.workflowId,
    });
    await until(async () => (await other.ops.deadLetterStats()).resolved > 0);
    await until(async () => (await other.ops.stopRedrives()).length === 1);

    await expect(first.result()).rejects.toThrow('was stopped');
    expect((await other.ops.deadLetterStats()).resolved).toBeLessThan(500);
    expect(slow.handled).toHaveLength(500);
  } finally {
    await other.close();
  }
});

test.concurrent(
  'a redrive outlives its terminal and its worker, and starts each letter once, even if a settlement is lost',
  async () => {
    const topic = unique('killed');
    const letters = 100;
    const own = new Group([route({ topic }).handle(() => undefined)]);
    const { kafka, temporal } = own.config;
    writeFileSync(
      join(own.folder, 'worker.cjs'),
      `const { route, PermanentError } = require(${JSON.stringify(join(ROOT, 'dist/src'))});
     const seen = new Set();
     const handler = (value) => {
       if (process.env.BROKEN && !seen.has(value) && seen.add(value)) throw new PermanentError('refused');
       console.log(value);
     };
     module.exports = { ...${JSON.stringify({ group: own.name, kafka, temporal })}, routes: [route({ topic: '${topic}' }).handle(handler)] };`,
    );
    const run = (env: object, ...args: string[]) =>
      spawnCli(['run', '-c', 'worker.cjs', ...args], { cwd: own.folder, env });
    const running = [];
    const log = await connectKafka({ brokers }, silent);
    try {
      await own.open();
      await produce(topic, numbered(letters));
      running.push(run({ BROKEN: '1' }));
      await until(() => own.isSettled(topic, letters));
      running.push(
        spawnCli(['dlq', 'redrive', '--rate', '4', '--since', '2h', '--by', 'on-call'], { cwd: own.folder }),
      );
      await until(async () => (await own.ops.inspect({ topic, partition: 0, offset: 0 })).state === 'handled');
      for (const { child } of running) child.kill('SIGKILL');
      await Promise.all(running.map(({ ended }) => ended));

      // As if each worker had died between starting a workflow and saying so.
      const logTopic = `${own.name}.ackflow-redrives`;
      const entries = await readAll(logTopic);
      const claims = entries.filter(({ value }) => value!.includes('"letters"'));
      await log.publish(logTopic, claims);
      await deleteBelow(logTopic, entries.length);
      expect(await own.ops.deadLetterStats()).toMatchObject({ resolved: 0 });

      const joined = await own.ops.redrive({ rate: 4, since: '2h' });
      expect(joined).toMatchObject({ joined: true, by: 'on-call' });
      running.push(run({}, '--only', 'worker'));
      expect(await joined.result()).toMatchObject({ redriven: letters });
      await until(() => own.isSettled(topic));
      const printed = () => running.flatMap(({ output }) => output.stdout.split('\n').filter(Boolean).map(Number));
      await until(() => new Set(printed()).size === letters);
      // Only a round that was running at the kill may repeat.
      expect(printed().filter((value) => value === 0)).toEqual([0]);
      expect((await own.ops.inspect({ topic, partition: 0, offset: 0 })).trips.map(({ state }) => state)).toEqual([
        'deadLettered',
        'handled',
      ]);
    } finally {
      for (const { child } of running) child.kill('SIGKILL');
      await Promise.all([own.close(), log.close()]);
    }
  },
);
