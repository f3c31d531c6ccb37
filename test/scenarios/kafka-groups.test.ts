import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { join as joinPath } from 'node:path';
import { AssignerProtocol } from 'kafkajs';
import {
  connectKafka,
  type Claim,
  type JoinOptions,
  type KafkaClient,
  type KafkaOptions,
} from '../../src/kafka/client';
import { committedOffsets, createTopic, plainKafka, silent, withAdmin } from '../support/kafka';
import { startProxy } from '../support/proxy';
import { brokers, unique } from '../support/servers';
import { until } from '../support/wait';

const clients: KafkaClient[] = [];
const children: ChildProcess[] = [];

afterAll(async () => {
  for (const child of children) child.kill('SIGKILL');
  await Promise.all(clients.map((kafka) => kafka.close()));
});

/** The group is named after its topic. */
async function newTopic(partitions = 1) {
  const topic = unique('group');
  await createTopic(topic, { partitions });
  return topic;
}

async function join(topic: string, options: Partial<JoinOptions> = {}, connection: Partial<KafkaOptions> = {}) {
  const warnings: string[] = [];
  const logger = { ...silent, warn: (fields: object) => warnings.push(JSON.stringify(fields)), child: () => logger };
  const kafka = await connectKafka({ brokers, ...connection }, logger);
  clients.push(kafka);
  const claims: Claim[] = [];
  const membership = kafka.join({
    group: topic,
    topics: async () => [topic],
    ...options,
    async own(claim) {
      claims.push(claim);
      await options.own?.(claim);
    },
  });
  const owned = () => claims.filter(({ signal }) => !signal.aborted).map(({ partition }) => partition);
  return { kafka, membership, claims, owned, warnings };
}

async function forkMember(topic: string) {
  const script = joinPath(__dirname, '../support/kafka-peers/member.ts');
  const child = fork(script, [brokers.join(','), topic, topic], { execArgv: ['--import', 'jiti/register'] });
  children.push(child);
  const messages: unknown[] = [];
  child.on('message', (message) => messages.push(message));
  await until(() => messages.includes('owns'));
  const answer = () => until(() => messages.find((message) => message !== 'owns'));
  return { child, answer };
}

// The three that wait out a session come first, so that the others run meanwhile.

test.concurrent("a killed member's partitions go to its successor when its session ends", async () => {
  const topic = await newTopic(2);
  const { child } = await forkMember(topic);
  child.kill('SIGKILL');
  const successor = await join(topic);
  // The alternative is the rebalance timeout of 30 seconds.
  await until(() => successor.owned().length === 2, { timeoutMs: 25_000 });
});

test.concurrent('a frozen member wakes up knowing that it lost its partition, and cannot commit', async () => {
  const topic = await newTopic();
  const { child, answer } = await forkMember(topic);
  child.kill('SIGSTOP');
  const successor = await join(topic);
  await (await until(() => successor.claims[0])).commit(5, 'successor');
  child.send('commit on the first claim');
  child.kill('SIGCONT');
  expect(await answer()).toEqual({ held: false, refusal: 'ClaimLostError' });
  expect(await committedOffsets(topic, topic)).toEqual([5]);
});

test.concurrent('a member that is cut off lets go before another takes over, and rejoins later', async () => {
  const topic = await newTopic(2);
  const proxy = await startProxy(brokers[0]);
  const port = Number(proxy.address.split(':')[1]);
  const cutOff = await join(topic, {}, { socketFactory: ({ onConnect }) => connect(port, '127.0.0.1', onConnect) });
  await until(() => cutOff.owned().length === 2);
  proxy.stall();
  const heldAtTakeover: boolean[] = [];
  const other = await join(topic, { own: async () => void heldAtTakeover.push(cutOff.claims[0].isHeld()) });
  await expect(cutOff.claims[0].commit(1, '')).rejects.toThrow();
  await until(() => other.owned().length === 2);
  expect(heldAtTakeover).toEqual([false, false]);
  expect(cutOff.owned()).toEqual([]);

  proxy.heal();
  await until(() => cutOff.owned().length === 1 && other.owned().length === 1);
  expect(await committedOffsets(topic, topic)).toEqual([-1, -1]);

  proxy.cut();
  await cutOff.membership.leave();
  expect(cutOff.membership.state()).toBe('left');
  await proxy.close();
});

test.concurrent('only an explicit commit moves an offset, in call order and with its metadata', async () => {
  const topic = await newTopic();
  const { kafka, claims, membership } = await join(topic);
  await kafka.publish(topic, [{ key: null, value: null, headers: [] }]);
  const claim = await until(() => claims[0]);
  await kafka.read(topic, 0, 0).wait(claim.signal, 60_000);
  expect(await kafka.committed(topic, topic, 0)).toBeUndefined();
  expect(await committedOffsets(topic, topic)).toEqual([-1]);

  const last = { offset: Number.MAX_SAFE_INTEGER, metadata: 'm'.repeat(4096) };
  await Promise.all([claim.commit(1, 'a'), claim.commit(2, 'b'), claim.commit(last.offset, last.metadata)]);
  await expect(claim.commit(3, 'm'.repeat(4097))).rejects.toMatchObject({ type: 'OFFSET_METADATA_TOO_LARGE' });
  await membership.leave();
  expect(await kafka.committed(topic, topic, 0)).toEqual(last);
  expect(await committedOffsets(topic, topic)).toEqual([last.offset]);
});

test.concurrent('a rebalance lets the old owner commit first, and refuses its commits afterwards', async () => {
  const topic = await newTopic(4);
  const first = await join(topic, {
    async own(claim) {
      if (first.claims.length > 4) return;
      await once(claim.signal, 'abort');
      await claim.commit(7, 'parting');
    },
  });
  await until(() => first.owned().length === 4);
  const found: unknown[] = [];
  const second = await join(topic, {
    own: async ({ partition }) => void found.push(await first.kafka.committed(topic, topic, partition)),
  });
  await until(() => found.length === 2 && first.owned().length === 2);
  expect(found).toEqual(Array(2).fill({ offset: 7, metadata: 'parting' }));
  expect([...first.owned(), ...second.owned()].sort()).toEqual([0, 1, 2, 3]);
  for (const stale of first.claims.slice(0, 4)) {
    await expect(stale.commit(1, 'stale')).rejects.toMatchObject({ name: 'ClaimLostError' });
  }
  expect(await committedOffsets(topic, topic)).toEqual([7, 7, 7, 7]);
});

test.concurrent('a commit made while leaving is stored, and the group knows at once that the member left', async () => {
  const topic = await newTopic();
  const { membership, claims } = await join(topic, {
    own: (claim) => once(claim.signal, 'abort').then(() => claim.commit(3, '')),
  });
  await until(() => claims[0]);
  const describe = () => withAdmin(async (admin) => (await admin.describeGroups([topic])).groups[0]);
  const [{ memberAssignment }] = (await describe()).members;
  expect(AssignerProtocol.MemberAssignment.decode(memberAssignment)!.assignment).toEqual({ [topic]: [0] });
  await membership.leave();
  await membership.done;
  expect(await committedOffsets(topic, topic)).toEqual([3]);
  expect((await describe()).members).toEqual([]);
});

test.concurrent('an owner that never returns holds up neither heartbeats nor a rebalance', async () => {
  const topic = await newTopic(2);
  const stuck = await join(topic, { own: () => new Promise((resolve) => stuck.claims.length > 2 && resolve()) });
  await until(() => stuck.owned().length === 2);
  const other = await join(topic);
  await until(() => stuck.owned().length === 1 && other.owned().length === 1, { timeoutMs: 25_000 });
});

test.concurrent('new topics and new partitions are picked up while running', async () => {
  const topic = unique('later');
  const { membership, owned } = await join(topic, { refreshMs: 100 });
  await until(() => membership.state() === 'member');
  await createTopic(topic);
  await until(() => owned().length === 1);
  await withAdmin((admin) => admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] }));
  await until(() => owned().length === 3);
});

test.concurrent('an owner that throws ends the membership with its error', async () => {
  const error = new TypeError('from the owner');
  const { membership } = await join(await newTopic(), { own: () => Promise.reject(error) });
  await expect(membership.done).rejects.toBe(error);
  expect(membership.state()).toBe('left');
});

test.concurrent('a group in use by another client is waited for, with a warning', async () => {
  const topic = await newTopic();
  const consumer = plainKafka().consumer({ groupId: topic, maxWaitTimeInMs: 100 });
  await consumer.subscribe({ topic });
  await consumer.run({ eachMessage: async () => undefined });
  const { warnings, owned } = await join(topic);
  expect(await until(() => warnings[0]).finally(() => consumer.disconnect())).toMatch(/not ackflow/);
  await until(() => owned().length === 1);
});

test.concurrent('an idle member does not spin, and its process ends by itself after close()', async () => {
  const { child, answer } = await forkMember(await newTopic());
  child.send('count wake-ups while idle');
  // kafkajs's spin makes about 800 a second on each connection.
  expect(await answer()).toBeLessThan(100);
  child.disconnect();
  await until(() => child.exitCode === 0);
});
