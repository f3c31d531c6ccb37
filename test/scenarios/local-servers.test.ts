import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Client, Connection } from '@temporalio/client';
import { TestWorkflowEnvironment } from '@temporalio/testing';
import { Kafka, logLevel } from 'kafkajs';
import { startKafka, startLocalServers, startTemporal } from '../../src/dev';
import { cached, type Download } from '../../src/dev/cache';
import { startProxy } from '../support/proxy';
import { brokers, temporalAddress } from '../support/servers';
import { timeSkippingOptions } from '../support/temporal-test-server';
import { until } from '../support/wait';

const cleanups: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  jest.restoreAllMocks();
});

function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'local-servers-test-'));
  cleanups.push(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

function setEnv(env: NodeJS.ProcessEnv) {
  jest.replaceProperty(process, 'env', { ...process.env, ...env });
}

async function listens(address: string) {
  const [host, port] = address.split(':');
  const socket = connect(Number(port), host);
  return once(socket, 'connect').then(
    () => Boolean(socket.destroy()),
    () => false,
  );
}

/** Runs a script against the built src/dev, which it knows as `dev`, in a process group of its own. */
function runScript(script: string, env: NodeJS.ProcessEnv) {
  const dev = JSON.stringify(join(__dirname, '../../dist/src/dev'));
  const child = spawn(process.execPath, ['-e', `const dev = require(${dev}); ${script}`], {
    env: { ...process.env, KAFKA_BROKERS: '', TEMPORAL_ADDRESS: '', ...env },
    detached: true,
  });
  cleanups.push(() => child.kill('SIGKILL'));
  return child;
}

describe('Kafka', () => {
  test('serves groups at once, takes settings, and keeps its port and data through a crash', async () => {
    const server = await startKafka({ settings: { 'num.partitions': 3 } });
    cleanups.push(() => server.stop());
    const kafka = new Kafka({ brokers: server.brokers, logLevel: logLevel.NOTHING, retry: { retries: 0 } });
    const before = kafka.admin();
    await before.connect();
    await before.listTopics(); // kafkajs learns of the brokers only from a metadata request.
    expect((await before.describeGroups(['nobody'])).groups).toMatchObject([{ state: 'Dead' }]);
    await before.createTopics({ topics: [{ topic: 'kept' }], waitForLeaders: false });
    await before.disconnect();

    await server.kill();
    expect(await listens(server.brokers[0])).toBe(false);
    await server.restart();

    const after = kafka.admin();
    cleanups.push(() => after.disconnect());
    await after.connect();
    expect((await after.fetchTopicMetadata({ topics: ['kept'] })).topics[0].partitions).toHaveLength(3);
    await expect(after.fetchTopicMetadata({ topics: ['never-created'] })).rejects.toThrow();
    expect(await after.listTopics()).not.toContain('never-created');
  });

  test('a bad setting is reported in the words of the broker', async () => {
    await expect(startKafka({ settings: { 'num.partitions': 'many' } })).rejects.toThrow(/many.*num\.partitions/);
  });
});

describe('Temporal', () => {
  test('serves its UI, takes dynamic config, and keeps its port and data through a crash', async () => {
    const server = await startTemporal({ ui: true, dynamicConfig: { 'limit.maxIDLength': 100 } });
    cleanups.push(() => server.stop());
    expect(await (await fetch(server.uiUrl!)).text()).toMatch(/<html/i);
    const connection = await Connection.connect({ address: server.address });
    cleanups.push(() => connection.close());
    const { workflow } = new Client({ connection });
    const kept = await workflow.start('any', { workflowId: 'kept', taskQueue: 'none' });
    await expect(workflow.start('any', { workflowId: 'x'.repeat(101), taskQueue: 'none' })).rejects.toMatchObject({
      cause: { details: expect.stringMatching(/length exceeds limit/) as string },
    });

    await server.restart();
    expect((await kept.describe()).status.name).toBe('RUNNING');

    await server.stop();
    expect(await listens(server.address)).toBe(false);
    await expect(server.restart()).rejects.toThrow('Temporal was stopped');
  });

  test('a server that dies while starting is reported with its log', async () => {
    await expect(startTemporal({ dynamicConfig: { broken: undefined } })).rejects.toThrow(
      /Temporal ended while starting \(exit code 1\)[^]*broken/,
    );
  });

  test('the time-skipping server skips a week, and ends with its environment', async () => {
    const environment = await TestWorkflowEnvironment.createTimeSkipping(await timeSkippingOptions());
    try {
      await environment.sleep('7 days');
      expect(await environment.currentTimeMs()).toBeGreaterThan(Date.now() + 6 * 86_400_000);
    } finally {
      await environment.teardown();
    }
    await until(async () => !(await listens(environment.address)));
  });
});

test('servers named in the environment are used, and left running', async () => {
  setEnv({ KAFKA_BROKERS: ` ${brokers[0]} , ${brokers[0]},`, TEMPORAL_ADDRESS: temporalAddress });
  const servers = await startLocalServers({ ui: true });
  await servers.stop();
  expect(servers).toMatchObject({ brokers: [brokers[0], brokers[0]], temporalAddress, uiUrl: undefined });
  expect([await listens(brokers[0]), await listens(temporalAddress)]).toEqual([true, true]);
});

test.each(['exit', 'SIGINT', 'SIGKILL'])('neither a server nor its data outlives its owner: %s', async (ending) => {
  const tmp = folder();
  const owner = runScript(
    `dev.startTemporal().then(({ address }) => console.log(address));
     process.stdin.on('data', () => process.exit());`,
    { TMPDIR: tmp },
  );
  const address = String(await once(owner.stdout, 'data')).trim();
  expect(await listens(address)).toBe(true);
  expect(readdirSync(tmp)).toHaveLength(1);

  if (ending === 'exit') owner.stdin.write('\n');
  else process.kill(-owner.pid!, ending); // The whole group, as a terminal does.

  await until(async () => !(await listens(address)) && readdirSync(tmp).length === 0);
});

describe('a missing prerequisite is named, with what to install', () => {
  test.each([
    ['no Java', undefined, /needs Java 17 or later, but none was found.*apt install/],
    ['an old Java', '1.8.0_402', /needs Java 17 or later, but .*java is Java 8\. Install/],
    ['no Maven', '21.0.2', /needs Maven.*apt install maven/],
  ])('%s', async (_, version, message) => {
    const bin = folder();
    if (version)
      writeFileSync(join(bin, 'java'), `#!/bin/sh\necho 'openjdk version "${version}"' >&2`, { mode: 0o755 });
    const child = runScript('dev.startLocalServers().catch((error) => console.log(error.message))', {
      PATH: bin,
      JAVA_HOME: '',
      ACKFLOW_CACHE: folder(),
      TEMPORAL_ADDRESS: temporalAddress,
    });
    expect(await text(child.stdout)).toMatch(message);
  });

  test('no Temporal', async () => {
    const child = runScript(
      `// As in a project without the optional peer.
       const Module = require('node:module'), resolve = Module._resolveFilename;
       Module._resolveFilename = (name, ...rest) => resolve(name.replace('@temporalio/testing', 'absent'), ...rest);
       dev.startTemporal().catch((error) => console.log(error.message));`,
      { PATH: folder(), ACKFLOW_CACHE: folder() },
    );
    expect(await text(child.stdout)).toMatch(/Temporal CLI is not on PATH.*brew install temporal[^]*is not installed/);
  });
});

describe('the cache', () => {
  const download = (script: string): Download => ({
    name: 'thing',
    title: 'a thing',
    fetch: (target, scratch) => scratch.run('Fetching', 'sh', ['-c', `mkdir "$0" && cd "$0" && ${script}`, target]),
  });

  test('keeps nothing of a failed fetch, and one whole copy of concurrent ones', async () => {
    const cache = folder();
    setEnv({ ACKFLOW_CACHE: cache });
    const options = { onProgress: jest.fn() };

    await expect(cached(download('touch half; echo no route; false'), options)).rejects.toThrow(/failed[^]*no route/);
    expect(readdirSync(cache)).toEqual([]);

    const dirs = await Promise.all([1, 2, 3].map(() => cached(download('touch a b'), options)));
    expect(dirs.map((dir) => readdirSync(dir).join())).toEqual(['a,b', 'a,b', 'a,b']);
    expect(readdirSync(cache)).toEqual(['thing']);
    expect(options.onProgress).toHaveBeenCalledWith(expect.stringContaining('Fetching a thing'));

    await expect(cached(download('false'), options)).resolves.toBe(dirs[0]);
  });
});

test('the test proxy stalls, cuts and heals a connection', async () => {
  const proxy = await startProxy(temporalAddress);
  const connection = Connection.lazy({ address: proxy.address, interceptors: [] });
  cleanups.push(
    () => proxy.close(),
    () => connection.close(),
  );
  const call = () =>
    connection
      .withDeadline(Date.now() + 1000, () => connection.workflowService.getSystemInfo({}))
      .then(() => 'answered', String);

  await until(async () => (await call()) === 'answered');
  proxy.stall();
  expect(await call()).toMatch('DEADLINE_EXCEEDED');
  proxy.heal();
  await until(async () => (await call()) === 'answered');
  proxy.cut();
  expect(await call()).toMatch('UNAVAILABLE');
  proxy.heal();
  await until(async () => (await call()) === 'answered');
});
