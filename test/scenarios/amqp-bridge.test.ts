// A bridge between two brokers, run by the built CLI on a config without Kafka. The tests take turns with the brokers.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { startArtemis, type LocalArtemis } from '../../src/dev';
import { freePort } from '../../src/dev/ports';
import { numberedMessages, peek, put, takeAll } from '../support/amqp';
import { ROOT, spawnCli, upTo } from '../support/ops';
import { temporalAddress, unique } from '../support/servers';
import { until } from '../support/wait';

const group = unique('bridge');
const cwd = mkdtempSync(join(tmpdir(), 'ackflow-bridge-'));
let near: LocalArtemis;
let far: LocalArtemis;
let bridge: ReturnType<typeof spawnCli>;

async function cli(...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await spawnCli(args, { cwd }).ended;
  if (code !== 0) throw new Error(`ackflow ${args.join(' ')} ended with ${code}: ${stderr}${stdout}`);
  return stdout;
}

const json = async (...args: string[]) => JSON.parse(await cli(...args, '--json'));
const numbersIn = async (url: string) => (await peek(url)).map(({ body }) => Number(body)).sort((a, b) => a - b);

async function restartBridge(): Promise<void> {
  bridge?.child.kill('SIGKILL');
  bridge = spawnCli(['run'], { cwd });
  await until(() => {
    if (bridge.child.exitCode !== null) throw new Error(bridge.output.stderr);
    return bridge.output.stderr.includes('Started');
  });
}

beforeAll(async () => {
  await Promise.all([startArtemis().then((it) => (near = it)), startArtemis().then((it) => (far = it))]);
  await far.kill();
  writeFileSync(
    join(cwd, 'ackflow.config.cjs'),
    `const { route } = require(${JSON.stringify(join(ROOT, 'dist/src'))});
     const bridge = (name, options) => route({
       name,
       queue: '${near.url}/' + name,
       format: 'bytes',
       output: { queue: '${far.url}/' + name },
       retry: { delays: ['5s', '5s', '5s'] },
       deadLetter: { queue: '${near.url}/ActiveMQ.DLQ' },
       ...options,
     }).handle((body) => body);
     module.exports = {
       group: '${group}',
       kafka: { brokers: '127.0.0.1:${await freePort()}' }, // nothing listens there
       temporal: { address: '${temporalAddress}' },
       routes: [
         bridge('strict', { breaker: false }),
         bridge('patient'),
         bridge('terminated', { retry: { delay: '1h' } }),
         bridge('stream', { retry: { attempts: Infinity, delay: '500ms', factor: 1 }, breaker: false, maxUnfinished: { records: 1000 } }),
       ],
     };`,
  );
  await restartBridge();
});

afterAll(async () => {
  bridge?.child.kill('SIGKILL');
  await Promise.all([near?.stop(), far?.stop()]);
  rmSync(cwd, { recursive: true, force: true });
});

describe('while the far broker is down', () => {
  const kept = { correlation_id: 'c', priority: 6, application_properties: { count: 3 } };
  const deadLetters = async (name: string) =>
    (await peek(`${near.url}/ActiveMQ.DLQ`)).filter((each) =>
      each.application_properties!.ackflow_origin.endsWith(name),
    );

  beforeAll(async () => {
    await put(`${near.url}/patient`, numberedMessages(60));
    await put(
      `${near.url}/strict`,
      numberedMessages(30, 30).map((message) => ({ ...message, ...kept })),
    );
    await cli('send', `${near.url}/terminated`, 'hello');
  });

  test('the messages of a terminated workflow become dead letters', async () => {
    const { trips } = await until(async () => {
      const found = await json('inspect', `${near.url}/terminated`, '0', '0').catch(() => undefined);
      return found?.trips[0]?.timeline.length && found;
    });
    const connection = await Connection.connect({ address: temporalAddress });
    await new Client({ connection }).workflow.getHandle(trips[0].workflowId).terminate();
    await connection.close();
    const letter = await until(async () => (await deadLetters('terminated'))[0]);
    expect(letter).toMatchObject({ body: 'hello', application_properties: { ackflow_reason: 'terminated' } });
  });

  test('without the breaker, messages are redelivered 3 times, 5 s apart, and land whole in ActiveMQ.DLQ', async () => {
    await until(async () => (await deadLetters('strict')).length === 30);
    const letter = (await deadLetters('strict')).find(({ body }) => body === '7');
    expect(letter).toMatchObject({ ...kept, message_id: 'ID:7', group_id: 'g7', durable: true });
    expect(letter!.application_properties).toMatchObject({ ackflow_attempts: '4', ackflow_error: 'BrokerError' });
    const [{ trips }] = await json('inspect', '--route', 'strict', '--key', 'ID:7');
    const attempts = trips[0].timeline.filter(({ stage }: { stage: string }) => stage === 'handle');
    expect(attempts.map(({ waitMs }: { waitMs?: number }) => waitMs ?? 0)).toEqual([5000, 5000, 5000, 0]);
  });

  test('with the breaker they wait, and status and doctor say why', async () => {
    const [{ routes }, examined] = await Promise.all([json('status'), spawnCli(['doctor'], { cwd }).ended]);
    expect(routes.slice(0, 2)).toMatchObject([{ deadLetters: 30 }, { breaker: 'open', deadLetters: 0 }]);
    expect(routes[1].errors[0].name).toBe('BrokerError');
    expect(examined.code).toBe(1);
    expect(examined.stdout).toContain(`Cannot use queue ${far.url}/patient`);
  });
});

test('once it is back, a redrive delivers each dead letter, and what waited crosses by itself', async () => {
  await far.restart();
  expect(await json('dlq', 'redrive', '--route', 'strict', '--yes')).toMatchObject({ redriven: 30, left: {} });
  await until(async () => (await peek(`${far.url}/strict`)).length >= 30);
  const inspect = async () => (await json('inspect', '--route', 'strict', '--key', 'g7'))[0];
  await until(async () => (await inspect()).state === 'handled');
  expect((await inspect()).trips).toHaveLength(2);
  await until(async () => (await peek(`${far.url}/patient`)).length >= 60, { timeoutMs: 120_000 });
  expect(await numbersIn(`${far.url}/strict`)).toEqual(upTo(30));
  expect(await numbersIn(`${far.url}/patient`)).toEqual(upTo(60));
  expect(await peek(`${near.url}/ActiveMQ.DLQ`)).toMatchObject([{ body: 'hello' }]);
});

test('of 10,000 messages none is lost when the bridge and each broker are killed mid-stream', async () => {
  const crossed = new Map<number, Set<string>>();
  const haveCrossed = (count: number) =>
    until(async () => {
      for (const { body, application_properties: properties } of await takeAll(`${far.url}/stream`))
        crossed.set(Number(body), (crossed.get(Number(body)) ?? new Set<string>()).add(properties!.ackflow_id));
      return crossed.size >= count;
    });
  const messages = numberedMessages(10_000, 500);
  // A third comes before each kill, so that none can come too late.
  for (const [at, kill] of [restartBridge, far.restart, near.restart].entries()) {
    bridge.child.kill('SIGSTOP');
    await put(`${near.url}/stream`, messages.slice(at * 3334, (at + 1) * 3334));
    bridge.child.kill('SIGCONT');
    await haveCrossed(at * 3334 + 100);
    await kill();
  }
  await haveCrossed(10_000);
  // In the order of their first arrival, each group is in order. A repeat has the id that the first had.
  const byGroup = (numbers: number[]) => numbers.sort((a, b) => (a % 500) - (b % 500));
  expect(byGroup([...crossed.keys()])).toEqual(byGroup(upTo(10_000)));
  expect([...crossed.values()].filter((ids) => ids.size > 1)).toEqual([]);
  bridge.child.kill('SIGTERM');
  expect((await bridge.ended).code).toBe(0);
});
