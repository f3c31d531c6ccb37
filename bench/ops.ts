// How fast the operators' tools are. The CLI is timed as a user meets it, from spawn to exit.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { operate, PermanentError, route, start, type Operations } from 'ackflow';
import { Kafka, logLevel } from 'kafkajs';
import { until } from '../test/support/wait';
import { USUAL } from './workloads';

interface Servers {
  brokers: string[];
  temporalAddress: string;
}

export interface Figure {
  name: string;
  value: number;
  unit: string;
  against?: string;
}

const ROOT = resolve(__dirname, '..');
const CLI = join(ROOT, 'dist/src/cli/main.js');
const LETTERS = 100_000;
const TOPICS = {
  thousand: 1000,
  million: 1_000_000,
  live: LETTERS,
  failing: LETTERS,
  slowLive: LETTERS,
  slowFailing: LETTERS,
  many: 4 * LETTERS,
};
type Name = keyof typeof TOPICS;
/** Sampled, since a child's maxRSS starts at its parent's. */
const PEAK_MEMORY = `data:text/javascript,${encodeURIComponent(`
let peak = 0;
const sample = () => (peak = Math.max(peak, process.memoryUsage.rss()));
setInterval(sample, 20).unref();
process.on('exit', () => console.error(sample()));`)}`;

/** Reads a topic through a consumer group, and prints how long it took, leaving out the wait to join the group. */
const BARE_READ = `
const { Kafka } = require('kafkajs');
const [brokers, topic, count] = process.argv.slice(1);
const consumer = new Kafka({ brokers: brokers.split(','), logLevel: 0 }).consumer({ groupId: 'bare-' + Math.random() });
let [left, joinMs] = [Number(count), 0];
consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => (joinMs = payload.duration));
const eachBatch = async ({ batch }) => {
  if ((left -= batch.messages.length) > 0) return;
  console.log(performance.now() - joinMs);
  process.exit();
};
consumer.connect().then(() => consumer.subscribe({ topic, fromBeginning: true })).then(() => consumer.run({ eachBatch }));`;

const node = (...args: string[]) => promisify(execFile)(process.execPath, args, { cwd: ROOT });
const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
const waitFor = (condition: () => unknown) => until(condition, { timeoutMs: 300_000 });

async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** In turns, so that both meet the same machine. */
async function medians(
  times: number,
  first: () => Promise<number>,
  second: () => Promise<number>,
): Promise<[number, number]> {
  const pairs: number[][] = [];
  while (pairs.length < times) pairs.push([await first(), await second()]);
  return [median(pairs.map(([a]) => a)), median(pairs.map(([, b]) => b))];
}

const ratio = (name: string, [ours, theirs]: [number, number], other: string, unit = 'ms'): Figure => ({
  name,
  value: Math.round(ours),
  unit,
  against: `${(ours / theirs).toFixed(2)} times ${other} (${Math.round(theirs).toLocaleString('en-US')} ${unit})`,
});

async function fill(ops: Operations, topic: string, count: number): Promise<void> {
  for (let from = 0; from < count; from += 20_000) {
    const records = Array.from({ length: Math.min(20_000, count - from) }, (_, at) => {
      const id = from + at;
      return {
        key: `order-${id}`,
        value: JSON.stringify({ id, customer: `customer-${id % 5000}`, amount: id % 997, currency: 'EUR' }),
      };
    });
    await ops.send(topic, records);
  }
}

export async function benchOps({ brokers, temporalAddress: address }: Servers): Promise<Figure[]> {
  const help = await medians(
    9,
    () => timed(() => node(CLI, '--help')),
    () => timed(() => node('-e', '0')),
  );
  const group = `bench-ops-${randomBytes(4).toString('hex')}`;
  const topicOf = (name: string) => `${group}-${name}`;
  const topics = Object.keys(TOPICS).map(topicOf);
  const admin = new Kafka({ brokers, logLevel: logLevel.NOTHING }).admin();
  await admin.createTopics({ topics: topics.map((topic) => ({ topic, numPartitions: 1 })), waitForLeaders: false });
  await waitFor(
    async () => (await admin.listTopics()).filter((topic) => topics.includes(topic)).length === topics.length,
  );
  await admin.disconnect();

  const handled = Object.fromEntries(topics.map((topic) => [topic, 0]));
  const broken = new Set(['failing', 'slowFailing', 'many'].map(topicOf));
  const routes = topics.map((topic) =>
    route({ topic, concurrency: USUAL.concurrency }).handle(() => {
      if (broken.has(topic)) throw new PermanentError('the currency is unknown');
      if (!topic.startsWith(topicOf('slow'))) return void handled[topic]++;
      return sleep(USUAL.waitMs).then(() => void handled[topic]++);
    }),
  );
  const ignore = () => undefined;
  const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => logger };
  const servers = { group, kafka: { brokers }, temporal: { address } };
  const folder = mkdtempSync(join(tmpdir(), 'ackflow-bench-'));
  const file = join(folder, 'ackflow.config.cjs');
  const routesText = `${JSON.stringify(topics)}.map((topic) => require(${JSON.stringify(join(ROOT, 'dist/src'))}).route({ topic }).handle(() => {}))`;
  writeFileSync(file, `module.exports = { ...${JSON.stringify(servers)}, routes: ${routesText} };`);
  const ops = await operate({ ...servers, routes });
  for (const name of ['live', 'slowLive']) await ops.pause({ route: topicOf(name) });
  const app = await start({ ...servers, routes, logger });
  try {
    const isIdle = async (name: string) => {
      const [{ lag, unfinished }] = (await ops.status({ route: topicOf(name) })).routes;
      return lag + unfinished === 0;
    };
    for (const name of ['thousand', 'million'] as const) {
      await fill(ops, topicOf(name), TOPICS[name]);
      await waitFor(async () => handled[topicOf(name)] >= TOPICS[name] && (await isIdle(name)));
    }
    const inspecting = (name: 'thousand' | 'million') => () =>
      timed(() => node(CLI, 'inspect', '-c', file, topicOf(name), '0', `${Math.floor(TOPICS[name] * 0.618)}`));
    const inspect = await medians(5, inspecting('million'), inspecting('thousand'));

    for (const name of ['failing', 'slowFailing', 'many'] as const) {
      await fill(ops, topicOf(name), TOPICS[name]);
      await waitFor(() => isIdle(name));
    }
    const counting = (name: string) =>
      node('--import', PEAK_MEMORY, CLI, 'dlq', 'stats', '-c', file, '--route', topicOf(name));
    const letters = `${topicOf('failing')}.${group}.dlq`;
    const bare = async () => Number((await node('-e', BARE_READ, brokers.join(','), letters, `${LETTERS}`)).stdout);
    const stats = await medians(3, () => timed(() => counting('failing')), bare);
    const peakOf = (name: string) => async () => Number((await counting(name)).stderr) / 2 ** 20;
    const statsMemory = await medians(1, peakOf('many'), peakOf('failing'));

    // The live backlog is timed from its first handler call, and the redrive from the operator's command.
    const drain = async (name: Name, begin?: () => Promise<unknown>) => {
      let peak = 0;
      const ms = await timed(async () => {
        await begin?.();
        await waitFor(
          () => (peak = Math.max(peak, process.memoryUsage.rss())) && handled[topicOf(name)] >= TOPICS[name],
        );
      });
      return { rate: TOPICS[name] / (ms / 1000), peak: peak / 2 ** 20 };
    };
    const flow = async (name: Name) => {
      await fill(ops, topicOf(name), LETTERS);
      await ops.resume({ route: topicOf(name) });
      await waitFor(() => handled[topicOf(name)] > 0);
      return drain(name);
    };
    const redrive = (name: Name) => drain(name, () => ops.redrive({ route: topicOf(name) }));
    broken.clear();
    const [live, redriven] = [await flow('live'), await redrive('failing')];
    const [slowLive, slowRedriven] = [await flow('slowLive'), await redrive('slowFailing')];
    const many = await redrive('many');

    return [
      ratio('ackflow --help', help, '`node -e 0`'),
      ratio('inspect among 1,000,000 records', inspect, 'among 1,000'),
      ratio('dlq stats over 100,000 dead letters', stats, 'a bare kafkajs read'),
      ratio('dlq stats over 400,000, peak memory', statsMemory, 'over 100,000', 'MB'),
      ratio('redrive of 100,000, 10 ms handler', [slowRedriven.rate, slowLive.rate], 'the live rate', 'records/s'),
      ratio('redrive of 100,000, empty handler', [redriven.rate, live.rate], 'the live rate', 'records/s'),
      ratio('redrive of 400,000, empty handler', [many.rate, live.rate], 'the live rate', 'records/s'),
      ratio("redrive of 400,000, the worker's peak memory", [many.peak, redriven.peak], 'for 100,000', 'MB'),
    ];
  } finally {
    await Promise.all([app.stop(), ops.close()]);
    rmSync(folder, { recursive: true });
  }
}
