// Queues beside topics: one app on one broker, with a login and TLS on a second.
import { Client, Connection } from '@temporalio/client';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import rhea from 'rhea';
import { doctor, operate, PermanentError, route, start, type KafkaRecord } from '../../src';
import { Receiver } from '../../src/amqp/receiver';
import { checkConfig } from '../../src/core/config';
import { startArtemis, type LocalArtemis } from '../../src/dev';
import { QueueConsumer } from '../../src/runtime/queue-consumer';
import { QueuePosition } from '../../src/runtime/queue-position';
import { Troubles } from '../../src/runtime/troubles';
import { LinkWatcher } from '../../src/temporal/link-watcher';
import { listUnfinishedLinks } from '../../src/temporal/links';
import { numberedMessages, peek, put } from '../support/amqp';
import { createTopic, produce, readAll, silent } from '../support/kafka';
import { Group, upTo } from '../support/ops';
import { temporalAddress, unique } from '../support/servers';
import { until } from '../support/wait';

const login = { username: 'bridge', password: 'hunter2' };
const [fromKafka, toKafka, letters, failing] = ['from', 'to', 'letters', 'failing'].map(unique);
const calls = new Map<string, { record: KafkaRecord; idempotencyKey: string }[]>();
const callsOf = (name: string) => calls.get(name) ?? calls.set(name, []).get(name)!;
const mended = new Set<string>();
let broker: LocalArtemis;
let secure: LocalArtemis;
let ca: string;
let group: Group;
const queue = (name: string) => `${broker.url}/${name}`;
const arrivalOf = (url: string, count: number, options?: object) =>
  until(async () => {
    const found = await peek(url, options);
    return found.length >= count && found;
  });

async function startSecure(dir: string) {
  const [key, certificate, path] = ['key.pem', 'certificate.pem', 'store.p12'].map((name) => join(dir, name));
  const openssl = (words: string, ...more: string[]) => promisify(execFile)('openssl', [...words.split(' '), ...more]);
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=artemis -addext subjectAltName=IP:127.0.0.1';
  await openssl(request, '-keyout', key, '-out', certificate);
  await openssl('pkcs12 -export -passout pass:store', '-inkey', key, '-in', certificate, '-out', path);
  ca = readFileSync(certificate, 'utf8');
  secure = await startArtemis({ login, keyStore: { path, password: 'store' } });
}

beforeAll(async () => {
  const scratch = new Group([]);
  await Promise.all([
    startArtemis().then((started) => (broker = started)),
    startSecure(scratch.folder),
    ...[fromKafka, toKafka, failing].map((topic) => createTopic(topic)),
  ]);
  await scratch.close();
  const noting = (name: string, options: object = {}, fails = false) =>
    route({ name, queue: queue(name), format: 'bytes', ...options }).handle((value, { record, idempotencyKey }) => {
      if (fails && !mended.has(name)) throw new PermanentError('not yet');
      callsOf(name).push({ record, idempotencyKey });
      return value;
    });
  const ordered = route({ name: 'ordered', queue: queue('ordered'), retry: { delay: '300ms' } });
  const routes = [
    noting('whole', { output: { queue: queue('whole.out') } }),
    noting('toKafka', { output: toKafka }),
    noting('fromKafka', { queue: undefined, topic: fromKafka, format: 'json', output: { queue: queue('from.out') } }),
    noting('json', { format: 'json' }),
    noting('ids'),
    noting('lettersInKafka', { deadLetter: { topic: letters } }, true),
    noting('lettersOnQueue', { queue: undefined, topic: failing, deadLetter: { queue: queue('kafka.dlq') } }, true),
    noting('capped', { maxUnfinished: { records: 20 }, deadLetter: false }, true),
    noting('secure', { output: { queue: `${secure.url}/safe` } }),
    ordered.handle((value, { record, attempt, idempotencyKey }) => {
      if (Number(value) % 97 === 0 && attempt === 1) throw new Error('once');
      callsOf('ordered').push({ record, idempotencyKey });
    }),
  ];
  group = new Group(routes, { amqp: { [secure.url]: { ...login, tls: { ca } } } });
  [group.ops] = await Promise.all([operate(group.config), group.start()]);
});

afterAll(async () => {
  await group?.close();
  await Promise.all([broker?.stop(), secure?.stop()]);
});

const rich = {
  message_id: 'ID:rich',
  correlation_id: 'order-7',
  priority: 7,
  group_id: 'customer-1',
  application_properties: { count: -5, rate: 0.25, urgent: true, note: 'é' },
};

test.concurrent('bodies, properties, correlation id, priority and group cross from queue to queue', async () => {
  const large = Buffer.alloc(700_000, 0xfe);
  const bodies = ['text', rhea.message.data_section(Buffer.of(0, 0xff)), { a: 1 }, rhea.message.data_section(large)];
  await put(
    queue('whole'),
    bodies.map((body) => ({ ...rich, body })),
  );
  const [text, bytes, map, last] = await arrivalOf(queue('whole.out'), 4);
  for (const message of [text, bytes, map, last]) expect(message).toMatchObject({ ...rich, durable: true });
  expect([text.body, bytes.body.content, map.body]).toEqual(['text', Buffer.of(0, 0xff), { a: 1 }]);
  expect(large.equals(last.body.content)).toBe(true);
});

test.concurrent('a message keeps all of that through a Kafka topic and back to a queue', async () => {
  await put(queue('toKafka'), [{ ...rich, body: '{"a":1}' }]);
  const { key, value, headers } = await until(async () => (await readAll(toKafka))[0]);
  expect([`${key}`, `${value}`]).toEqual(['customer-1', '{"a":1}']);
  await produce(fromKafka, [{ key, value, headers: Object.fromEntries(headers) as never }, { value: '2' }]);
  const crossed = await arrivalOf(queue('from.out'), 2);
  expect(crossed.find(({ group_id }) => group_id)).toMatchObject({ ...rich, body: '{"a":1}' });
  const { idempotencyKey } = callsOf('fromKafka').find(({ record }) => !record.key)!;
  expect(crossed.find(({ group_id }) => !group_id)).toMatchObject({ body: '2', message_id: idempotencyKey });
});

test.concurrent('an unreadable message is dead-lettered whole, with its reason, and the next is handled', async () => {
  const cutOff = rhea.message.encode({ durable: true, body: 'cut off' }).subarray(0, -3);
  await put(queue('json'), [{ body: '{oops', message_id: 'ID:bad' }, cutOff, { body: '1' }]);
  const found = await arrivalOf(queue(`json.${group.name}.dlq`), 2);
  const withError = (text: string) =>
    found.find((each) => each.application_properties!.ackflow_error_message.includes(text));
  expect(withError('not valid JSON')).toMatchObject({
    body: '{oops',
    application_properties: { ackflow_reason: 'invalid' },
  });
  expect(withError('not valid AMQP')!.body.content).toEqual(cutOff);
  await until(() => callsOf('json').length === 1);
});

test.concurrent('idempotencyKey follows the message id, and twins without one have a key each', async () => {
  const twin = { body: 'same', creation_time: new Date(1000), group_id: 'g' };
  await put(queue('ids'), [{ ...twin, message_id: 'a' }, { ...twin, message_id: 'a' }, twin, twin]);
  await until(() => callsOf('ids').length === 4);
  const keys = callsOf('ids').map(({ idempotencyKey }) => idempotencyKey);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3]);
});

test.concurrent('with two consumers, every message runs once and each group in order, through retries', async () => {
  const other = await start({ ...group.config, routes: group.config.routes.slice(-1) }, { only: 'consumer' });
  const sending = put(queue('ordered'), numberedMessages(3000, 50));
  // It stops while it holds messages, which then go to the first.
  await until(() => callsOf('ordered').length >= 300).finally(() => other.stop());
  await sending;
  await until(async () => callsOf('ordered').length >= 3000 && (await group.isSettled('ordered')));
  const ran = callsOf('ordered').map(({ record }) => Number(record.value));
  expect(ran.toSorted((a, b) => (a % 50) - (b % 50))).toEqual(upTo(3000).sort((a, b) => (a % 50) - (b % 50)));
  expect(new Set(callsOf('ordered').map(({ record }) => record.offset)).size).toBe(3000);
});

test.concurrent('a route that cannot go on leaves the rest of its messages with the broker', async () => {
  await put(queue('capped'), numberedMessages(200));
  await until(async () => (await group.statusOf('capped')).held > 0);
  const { lag, unfinished } = await group.statusOf('capped');
  expect(unfinished).toBeLessThanOrEqual(20);
  expect(lag).toBeGreaterThanOrEqual(160);
});

test.concurrent("a queue's dead letters in Kafka are redriven once, with the key that they had", async () => {
  await put(queue('lettersInKafka'), numberedMessages(5, 2));
  await until(() => group.isSettled('lettersInKafka', 5));
  const ids = (await readAll(letters)).map(({ headers }) => `${Object.fromEntries(headers)['ackflow-id']}`);
  mended.add('lettersInKafka');
  expect(await (await group.ops.redrive({ route: 'lettersInKafka' })).result()).toMatchObject({ redriven: 5 });
  await until(() => group.isSettled('lettersInKafka'));
  expect(
    callsOf('lettersInKafka')
      .map(({ idempotencyKey }) => idempotencyKey)
      .sort(),
  ).toEqual(ids.sort());
});

test.concurrent("a topic's dead letters on a queue are redriven by choice, and the others stay", async () => {
  const key = Buffer.of(0xff, 1);
  await produce(failing, [
    { key, value: 'a', headers: { twice: ['1', '2'] } },
    { key: 'b', value: 'b' },
  ]);
  await put(queue('kafka.dlq'), [{ body: "somebody else's" }]);
  await until(() => group.isSettled('lettersOnQueue', 3));
  mended.add('lettersOnQueue');
  const running = await group.ops.redrive({ route: 'lettersOnQueue', offsets: { first: 0, last: 0 } });
  expect(await running.result()).toMatchObject({ redriven: 1 });
  const { record } = await until(() => callsOf('lettersOnQueue')[0]);
  expect(record).toMatchObject({ key, headers: ['1', '2'].map((text) => ['twice', Buffer.from(text)]) });
  const left = (await peek(queue('kafka.dlq'))).map(({ body }) => `${body.content ?? body}`);
  expect(left.sort()).toEqual(['b', "somebody else's"]);
});

test.concurrent('a long dead-letter queue is read to its end', async () => {
  await put(
    queue('long.dlq'),
    numberedMessages(2500).map((message) => ({ ...message, body: 'x'.repeat(3000) })),
  );
  expect(await group.ops.deadLetterStats({ from: queue('long.dlq') })).toMatchObject({ unresolved: 2500 });
});

test.concurrent('a login and TLS are used, and a wrong password or certificate stops the start', async () => {
  await put(queue('secure'), [{ body: 'secret' }]);
  const options = { ...login, transport: 'tls', ca, servername: '' };
  expect(await arrivalOf(`${secure.url}/safe`, 1, options)).toMatchObject([{ body: 'secret' }]);
  const routes = [route({ queue: `${secure.url}/in` }).handle(() => undefined)];
  const having = (settings: object) => ({ ...group.config, routes, amqp: { [secure.url]: settings } });
  const wrong = having({ ...login, password: 'hunter3', tls: { ca } });
  await expect(start(wrong)).rejects.toThrow(/^(?!.*hunter).*authenticate/s);
  await expect(start(having(login))).rejects.toThrow(/certificate/);
  expect(await doctor(wrong)).toContainEqual(
    expect.objectContaining({ level: 'problem', subject: `source ${secure.url}/in` }),
  );
});

describe('with no worker', () => {
  let connection: Connection;
  beforeAll(async () => void (connection = await Connection.connect({ address: temporalAddress })));
  afterAll(() => connection.close());

  /** A consumer whose starts of delivery workflows go through `around`. */
  function consume(name: string, around: (begin: () => Promise<unknown>) => Promise<unknown>, retentionMs?: number) {
    const config = checkConfig({ group: name, routes: [route({ queue: queue(name), batch: 1 }).handle(() => 1)] });
    const client = new Client({ connection });
    const begin = client.workflow.start.bind(client.workflow);
    client.workflow.start = ((type: string, options: never) =>
      type === 'ackflowDelivery' ? around(() => begin(type, options)) : begin(type, options)) as never;
    const given = {
      group: name,
      client,
      logger: silent,
      links: new LinkWatcher(client),
      troubles: new Troubles(silent),
    };
    const services = { ...given, retentionMs, outbox: undefined as never, limits: { packedShare: 1 } };
    const counts = async () => {
      const ops = await operate({
        ...group.config,
        group: name,
        routes: [route({ queue: queue(name) }).handle(() => 1)],
      });
      return (await ops.status().finally(() => ops.close())).routes[0];
    };
    const consumer = new QueueConsumer(config, services, config.routes[0], queue(name));
    return {
      stop: () => consumer.stop(),
      counts,
      troubles: given.troubles,
      position: new QueuePosition(given, queue(name)),
    };
  }
  const unavailable = () => Object.assign(new Error('unavailable'), { code: 14 });

  test('nothing is acknowledged while Temporal fails, and a stop gives it back as never delivered', async () => {
    const name = unique('unstored');
    await put(queue(name), numberedMessages(3));
    const { stop, troubles } = consume(name, () => Promise.reject(unavailable()));
    await until(() => troubles.all.some((text) => text.includes('Temporal is failing'))).finally(stop);
    expect((await peek(queue(name))).map(({ delivery_count = 0 }) => delivery_count)).toEqual([0, 0, 0]);
  });

  test('a start whose answer is lost is not repeated', async () => {
    const name = unique('unanswered');
    await put(queue(name), numberedMessages(3));
    let starts = 0;
    const { stop, counts } = consume(name, async (begin) => {
      await begin().finally(() => starts++);
      throw unavailable();
    });
    await until(() => starts >= 3);
    await until(async () => (await counts()).unfinished >= 3).finally(stop);
    expect([await counts(), await peek(queue(name))]).toMatchObject([{ unfinished: 3 }, []]);
  });

  test("after a stop for longer than Temporal's retention, open workflows are found and no number is reused", async () => {
    const name = unique('late');
    await put(queue(name), numberedMessages(1));
    const first = consume(name, (begin) => begin());
    const client = new Client({ connection });
    await until(async () => (await listUnfinishedLinks(client, name)).length === 1).finally(first.stop);
    const second = consume(name, (begin) => begin(), 1);
    await until(async () => (await second.position.read())!.position.offset > 1).finally(second.stop);
    expect(await second.counts()).toMatchObject({ unfinished: 1 });
  });
});

test.concurrent('large messages cannot use up the credit that small ones earned, and still all arrive', async () => {
  const url = queue('growing');
  const receiver = new Receiver({}, url, () => receiver.allow(Infinity));
  await receiver.open();
  try {
    receiver.allow(Infinity);
    await put(url, numberedMessages(10));
    await until(() => receiver.held.length === 10);
    await put(
      url,
      upTo(70).map(() => ({ body: 'x'.repeat(1_000_000) })),
    );
    await until(() => receiver.isFull);
    await sleep(2000);
    expect(receiver.held.length).toBeLessThan(65);
    const count = receiver.held.length;
    receiver.acknowledge(count);
    await until(() => receiver.held.length === 80 - count);
    expect(receiver.line.failure).toBeUndefined();
  } finally {
    await receiver.close();
  }
});

test.concurrent(
  'a message that a working broker rejects becomes a dead letter, and status outlives that broker',
  async () => {
    const picky = rhea.create_container({ autoaccept: false });
    picky.on('receiver_open', ({ receiver }) => receiver.set_target(receiver.target));
    picky.on('message', ({ delivery }) => delivery.reject({ condition: 'amqp:invalid-field' }));
    picky.on('disconnected', () => undefined);
    const server = picky.listen({ host: '127.0.0.1', port: 0 });
    await once(server, 'listening');
    const far = `amqp://127.0.0.1:${(server.address() as AddressInfo).port}/far`;
    const bridge = route({ queue: queue('rejected'), output: { queue: far }, retry: { delays: ['1ms'] } });
    const own = new Group([bridge.handle((value) => value)]);
    try {
      await own.start();
      await put(queue('rejected'), [{ body: '1' }]);
      const [letter] = await arrivalOf(queue(`rejected.${own.name}.dlq`), 1);
      expect(letter.application_properties).toMatchObject({ ackflow_error: 'MessageRejected', ackflow_attempts: '2' });

      // Moved back, as a broker's console would, it makes a letter that does not hold the first.
      await put(queue('rejected'), [{ body: '1', application_properties: letter.application_properties }]);
      const [, second] = await arrivalOf(queue(`rejected.${own.name}.dlq`), 2);
      expect(`${Buffer.from(second.application_properties!.ackflow_record, 'base64')}`).not.toContain('ackflow_record');
    } finally {
      await own.close();
      server.close();
    }
    const operations = await operate({ ...own.config, routes: [route({ queue: far }).handle(() => undefined)] });
    const { routes } = await operations.status().finally(() => operations.close());
    expect(routes).toMatchObject([{ lag: undefined, deadLetters: undefined, unfinished: 0 }]);
    expect(routes[0].troubles[0]).toContain(far);
  },
);
