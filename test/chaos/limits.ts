// The limits that take too long for CI, or are matters of speed. Memory and CPU are read from /proc, so this needs Linux.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { CompressionTypes } from 'kafkajs';
import { startKafka, startTemporal } from '../../src/dev';
import { withProducer } from '../support/kafka';
import { readRun } from '../support/rig/histories';
import { range, Rig, type RigOptions } from '../support/rig/rig';
import type { Subject } from '../support/rig/subject';

const HEAP_MB = 256;
const MAX_RESIDENT_MB = 1024;
/** A record of 200 MiB is copied several times on its way to the dead letter. */
const MAX_RESIDENT_MB_FOR_SIZES = 2048;
const LONG_MS = 3_600_000;
const MIB = 1 << 20;

const peakMb = ({ pid }: Subject): number =>
  Math.round(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024);

function cpuMs({ pid }: Subject): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return 10 * (Number(user) + Number(system));
}

type Trial = [options: RigOptions, run: (rig: Rig) => Promise<string | void>];

const backlog = (records: number): Trial => [
  { partitions: 6 },
  async (rig) => {
    for (let sent = 0; sent < records; sent += 50_000)
      await rig.send(range(50_000).map((n) => ({ key: `k${n % 1000}`, padding: randomBytes(100).toString('hex') })));
    rig.run();
    await rig.settled(LONG_MS);
    assert.equal(rig.ledger.of('done').length, records);
  },
];

const TRIALS: Record<string, Trial> = {
  idle: [
    { partitions: 6 },
    async (rig) => {
      const subject = rig.run();
      await rig.send(range(100).map(() => ({})));
      await rig.settled();
      await sleep(20_000);
      const before = cpuMs(subject);
      await sleep(60_000);
      const percent = (cpuMs(subject) - before) / 600;
      assert.ok(percent < 2, `an idle process uses ${percent}% of a core`);
      return `${percent.toFixed(1)}% of a core`;
    },
  ],
  resume: [
    { partitions: 6 },
    async (rig) => {
      await rig.send(range(60_000).map((n) => ({ key: `k${n % 1000}`, ms: 20 })));
      let subject = rig.run();
      const times = [];
      for (let kills = 0; kills < 3; kills++) {
        await rig.seen('done', { by: subject.name }, 3000);
        await subject.kill();
        const from = Date.now();
        subject = rig.run({ bundlesItself: true, env: { ACKFLOW_LOG_LEVEL: 'debug' } });
        const joinedAt = Date.parse((await subject.logged(/"partitions":6.*Joined/)).time as string);
        times.push([(await rig.seen('done', { by: subject.name })).at - from, joinedAt - from]);
      }
      const report = `handling again after ${times.map(([ms]) => ms)} ms, consuming after ${times.map(([, ms]) => ms)} ms`;
      assert.ok(Math.max(...times.flat()) < 15_000, report);
      return report;
    },
  ],
  takeover: [
    {},
    async (rig) => {
      const first = rig.run();
      await rig.send([{ waitFor: 'go' }]);
      await rig.seen('begin');
      const second = await rig.run({ env: { ACKFLOW_LOG_LEVEL: 'info' } }).started();
      await sleep(5000);
      await first.kill();
      const from = Date.now();
      const ms = (await rig.seen('begin', { by: second.name })).at - from;
      assert.ok(ms < 30_000, `a dead worker was noticed after ${ms} ms`);
      return `a dead worker's job ran again after ${ms} ms`;
    },
  ],
  sizes: [
    { route: { format: 'bytes' }, script: {} },
    async (rig) => {
      const sizes = [31 * MIB, 33 * MIB, 200 * MIB, 10];
      await withProducer(async (producer) => {
        for (const size of sizes) {
          const messages = [{ value: Buffer.alloc(size) }];
          await producer.send({ topic: rig.topic, compression: CompressionTypes.GZIP, messages });
        }
      }, rig.brokers);
      rig.run();
      await rig.settled();
      assert.deepEqual(rig.ledger.offsets('done').sort(), [0, 3]);
      assert.deepEqual(
        (await rig.deadLetters()).map(({ value }) => value!.length),
        sizes.slice(1, 3),
      );
    },
  ],
  'one-key': [
    { route: { retry: { attempts: 1e9, delay: '1s', factor: 1 } } },
    async (rig) => {
      await rig.send([{ key: 'a', failUntil: 'mended' }, ...range(50_000).map(() => ({ key: 'a' })), { key: 'b' }]);
      rig.run();
      await rig.seen('done', { offset: 50_001 });
      await rig.seen('failed', {}, 60);
      rig.set('mended');
      await rig.settled(LONG_MS);
      assert.deepEqual(rig.ledger.offsets('done'), [50_001, ...range(50_001)]);
    },
  ],
  'backlog-100k': backlog(100_000),
  'backlog-1m': backlog(1_000_000),
  attempts: [
    { route: { retry: { attempts: 10_000, delay: '0s' } } },
    async (rig) => {
      rig.run();
      await rig.send([{ failures: 1e9 }]);
      await rig.settled(LONG_MS);
      assert.equal(rig.ledger.of('failed').length, 10_000);
      assert.equal((await rig.deadLetters())[0].header('ackflow-attempts'), '10000');
    },
  ],
};

export async function tryLimits(names: string[]): Promise<void> {
  const unknown = names.find((name) => !Object.hasOwn(TRIALS, name));
  if (unknown) throw new Error(`There is no trial "${unknown}". Choose from ${Object.keys(TRIALS).join(', ')}.`);
  const [kafka, temporal] = await Promise.all([startKafka(), startTemporal()]);
  const env = { NODE_OPTIONS: `--max-old-space-size=${HEAP_MB}`, ACKFLOW_LOG_LEVEL: 'error' };
  for (const name of names.length > 0 ? names : Object.keys(TRIALS)) {
    const [options, run] = TRIALS[name];
    const rig = new Rig({ ...options, env, brokers: kafka.brokers, temporalAddress: temporal.address });
    const began = Date.now();
    try {
      await rig.createTopic();
      const remark = (await run(rig)) ?? 'passed';
      const peak = peakMb(rig.subjects.at(-1)!);
      let longest = 0;
      for (const workflow of await rig.workflows()) {
        assert.notEqual(workflow.status.name, 'TERMINATED');
        longest = Math.max(longest, (await readRun(rig.client, workflow)).events);
      }
      const seconds = Math.round((Date.now() - began) / 1000);
      console.log(`${name}: ${remark}; ${seconds} s, peak ${peak} MB, longest history ${longest} events`);
      const allowed = name === 'sizes' ? MAX_RESIDENT_MB_FOR_SIZES : MAX_RESIDENT_MB;
      assert.ok(peak < allowed, `over ${allowed} MB`);
    } catch (error) {
      console.log(`${name}: FAILED: ${(error as Error).message.slice(0, 500)}\n${rig.lastWords}`);
      process.exitCode = 1;
    } finally {
      await rig.close();
    }
  }
  await Promise.all([kafka.stop(), temporal.stop()]);
}
