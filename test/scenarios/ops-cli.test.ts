import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { doctor, route } from '../../src';
import { timeSkippingServerPath } from '../../src/dev';
import { createTopic, readAll } from '../support/kafka';
import { Group, ROOT, spawnCli } from '../support/ops';
import { startProxy } from '../support/proxy';
import { brokers, temporalAddress, unique } from '../support/servers';
import { until } from '../support/wait';

const [topic, untouched] = [unique('sent'), unique('untouched')];
const group = new Group([topic, untouched].map((name) => route({ topic: name }).handle(() => undefined)));

beforeAll(() => group.open());
afterAll(() => group.close());

test('bad arguments get their cause and exit 2', async () => {
  const cases: [string[], string][] = [
    [['inspect', topic, '0', '1e3'], 'whole number'],
    [['cancel'], 'TOPIC PARTITION OFFSET'],
    [['dlq', 'list', '--since', '2027-01-31T03:00'], 'with its zone'],
    [['dlq', 'redrive', '--error', ''], 'must not be empty'],
    [['dlq', 'stats', '--route', 'x\x1b[2J'], `The routes are: ${topic}`],
    [['inspect', topic, '7', '0'], 'has no partition 7'],
    [['send', unique('missing'), '1'], 'does not exist'],
  ];
  for (const [args, cause] of cases) {
    const { code, stdout, stderr } = await group.cli(...args);
    expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(cause) });
    expect(stderr).not.toContain('\x1b');
  }
});

test.concurrent.each(['Kafka', 'Temporal'])('a %s that does not answer gets one line that names it', async (server) => {
  const proxy = await startProxy(server === 'Kafka' ? brokers[0] : temporalAddress);
  proxy.stall();
  const servers =
    server === 'Kafka' ? { kafka: { brokers: [proxy.address] } } : { temporal: { address: proxy.address } };
  const own = new Group([route({ topic }).handle(() => undefined)], servers);
  try {
    const { code, stderr } = await own.cli('status');
    expect(code).toBe(1);
    expect(stderr).toMatch(new RegExp(`^ackflow: Cannot connect to ${server} at ${proxy.address}.*\n$`));
  } finally {
    await Promise.all([own.close(), proxy.close()]);
  }
});

test.concurrent('send publishes values byte for byte, and nothing of a file with a bad line', async () => {
  const big = '{"id": 9007199254740993, "price": 1.10}';
  writeFileSync(join(group.folder, 'good.jsonl'), `\ufeff${big}\r\n\r\n{"id":"é"}`);
  await group.says('send', topic, '--file', 'good.jsonl', '--key-field', 'id');
  await group.says('send', topic, '--tombstone', '--key', 'gone', '-H', 'a=b=c');
  const bad = await spawnCli(['send', untouched, '--file', '-'], { cwd: group.folder, input: '{}\n{oops}\n' }).ended;

  expect((await readAll(topic)).map(({ key, value, headers }) => [`${key}`, value?.toString(), headers])).toEqual([
    ['9007199254740993', big, []],
    ['é', '{"id":"é"}', []],
    ['gone', undefined, [['a', Buffer.from('b=c')]]],
  ]);
  expect(bad).toMatchObject({ code: 2, stderr: expect.stringContaining('Line 2 of standard input is not JSON') });
  expect(await readAll(untouched)).toEqual([]);
});

test.concurrent(
  'doctor finds missing, compacted, small, short-lived and looping topics, and gives the real delays',
  async () => {
    const [a, b, c, d, compacted, small, missing] = ['a', 'b', 'c', 'd', 'compacted', 'small', 'missing'].map(unique);
    await Promise.all([
      ...[a, b, c, d].map((name) => createTopic(name)),
      createTopic(compacted, { config: { 'cleanup.policy': 'compact' } }),
      createTopic(small, { config: { 'max.message.bytes': 1000, 'retention.ms': 3_600_000 } }),
    ]);
    const letters = { [a]: b, [b]: a, [c]: compacted, [d]: small, [missing]: small };
    const retry = { attempts: 5, delay: '1s', factor: 3, maxDelay: '10s' };
    const own = new Group(
      Object.entries(letters).map(([name, to]) =>
        route({ topic: name, deadLetter: { topic: to }, retry }).handle(() => undefined),
      ),
    );
    try {
      const lines = (await doctor(own.config))
        .map(({ level, subject, text }) => `${level} ${subject}: ${text}`)
        .join('\n');
      expect(lines).toContain(`problem dead letters ${b}: a failing record would go round for ever`);
      expect(lines).toContain(`problem dead letters ${compacted}: is compacted`);
      expect(lines).toContain(`warning dead letters ${small}: takes 1000 bytes`);
      expect(lines).toContain(`warning dead letters ${small}: deletes letters after 1h`);
      expect(lines).toContain(`problem topic ${missing}: does not exist`);
      expect(lines).toContain('warning workers: none polls');
      expect(lines).toContain('5 attempts, waits 1s, 3s, 9s, 10s (±20%), 23s in all');
      expect([(await own.cli('doctor')).code, (await group.cli('doctor')).code]).toEqual([1, 0]);
    } finally {
      await own.close();
    }
  },
);

test.concurrent('what init writes passes its own test, and under dev the other verbs find its servers', async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'ackflow-init-'));
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/ackflow'));
  symlinkSync(join(ROOT, 'node_modules/zod'), join(cwd, 'node_modules/zod'));
  const cli = (...args: string[]) => spawnCli(args, { cwd }).ended;
  let dev;
  try {
    expect([(await cli('init')).code, (await cli('init')).code]).toEqual([0, 2]);
    const env = { ...process.env, ACKFLOW_TEST_SERVER: await timeSkippingServerPath() };
    const { stdout } = await promisify(execFile)(join(ROOT, 'node_modules/.bin/jiti'), ['ackflow.test.ts'], {
      cwd,
      env,
    });
    expect(stdout).toMatch(/pass 1/);

    const name = unique('dev');
    await promisify(execFile)('sed', ['-i.bak', `s/'orders'/'${name}'/; s/'billing'/'${name}'/`, 'ackflow.config.ts'], {
      cwd,
    });
    const halfReal = await spawnCli(['dev'], { cwd, env: { KAFKA_BROKERS: brokers.join(',') } }).ended;
    expect(halfReal).toMatchObject({ code: 2, stderr: expect.stringContaining('Set both, or neither') });
    dev = spawnCli(['dev'], { cwd, env: { KAFKA_BROKERS: brokers.join(','), TEMPORAL_ADDRESS: temporalAddress } });
    const { output } = dev;
    await until(() => output.stderr.includes('In another terminal'));
    expect(await cli('send', name, '{"id":"a1","amount":5}')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('ackflow dev'),
    });
    await until(() => output.stderr.includes('Charged'));
    dev.child.kill('SIGINT');
    expect((await dev.ended).code).toBe(0);
  } finally {
    dev?.child.kill('SIGKILL');
    rmSync(cwd, { recursive: true });
  }
});

test("a reader that closes its pipe does not change a verb's exit code", async () => {
  const { child, ended } = spawnCli(['inspect', untouched, '0', '0'], { cwd: group.folder });
  child.stdout.destroy();
  expect((await ended).code).toBe(1);
});
