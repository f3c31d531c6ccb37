// `npm run bench`. docs/performance.md has the method. It reads memory from /proc, so it needs Linux.
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import { Argument, Command } from 'commander';
import { startKafka, startTemporal } from '../src/dev';
import { connectKafka } from '../src/kafka/client';
import { defaultLogger } from '../src/telemetry/logger';
import { benchAmqp } from './amqp';
import { chartOf, type Row } from './chart';
import { newTopic, produce, startRegistry } from './load';
import { benchOps, type Figure } from './ops';
import { CONTESTANTS } from './peers';
import { median, runOnce, type Score, type Track } from './race';
import { benchKit, benchStartUp } from './start-up';
import { FEATURE_SIZES, FEATURES, RACES, USUAL, type Workload } from './workloads';

async function withTemporal<T>(use: (address: string) => Promise<T>): Promise<T> {
  const temporal = await startTemporal();
  return use(temporal.address).finally(() => temporal.stop());
}

/** Cases with figures of their own. */
const TOOLS: Record<string, (track: Track) => Promise<Figure[]>> = {
  'start-up': benchStartUp,
  kit: benchKit,
  amqp: benchAmqp,
  ops: ({ brokers }) => withTemporal((temporalAddress) => benchOps({ brokers, temporalAddress })),
};
const ALONE = [...FEATURES, ...Object.keys(TOOLS)];

const program = new Command('npm run bench --')
  .description(
    'Prints a JSON line for each result. With no case, it times ackflow alone on io and on each feature and tool.',
  )
  .addArgument(new Argument('[cases...]').choices([...Object.keys(RACES), ...ALONE]).default(['io', ...ALONE]))
  .option('--only <names>', `all, or some of: ${Object.keys(CONTESTANTS).join(', ')}`, 'ackflow,ackflow-cli')
  .option('--runs <count>', 'report the median of this many, taken in turn', Number, 1)
  .option('--chart <file>', 'draw the results as SVG');
for (const field of Object.keys(USUAL)) program.option(`--${field} <number>`, 'override it in every workload', Number);
const { only, runs, chart, ...overrides } = program.parse().opts<{ only: string; runs: number; chart?: string }>();
const names = only === 'all' ? Object.keys(CONTESTANTS) : only.split(',').map((name) => name.trim());
for (const name of names) if (!CONTESTANTS[name]) program.error(`There is no contestant "${name}".`);

const rows: Row[] = [];

async function race(track: Track, workload: string, work: Workload, contestants: string[]): Promise<void> {
  const backlog = work.rate ? undefined : await newTopic(track.kafka, work);
  if (backlog) await produce(track.kafka, backlog, work);
  const scores = contestants.map((): Score[] => []);
  for (let run = 0; run < runs; run++) {
    for (const [at, name] of contestants.entries()) scores[at].push(await runOnce(track, name, work, backlog));
  }
  for (const [at, name] of contestants.entries()) {
    rows.push({ workload, name, ...median(scores[at]) });
    console.log(JSON.stringify(rows.at(-1)));
  }
}

async function main(): Promise<void> {
  const registry = startRegistry();
  await once(registry, 'listening');
  const { brokers } = await startKafka();
  const kafka = await connectKafka({ brokers }, defaultLogger());
  const track = { kafka, brokers, registry: `http://127.0.0.1:${(registry.address() as AddressInfo).port}` };
  for (const name of program.processedArgs[0] as string[]) {
    if (name in RACES) await race(track, name, { ...USUAL, ...RACES[name], ...overrides }, names);
    else if (name in TOOLS) for (const figure of await TOOLS[name](track)) console.log(JSON.stringify(figure));
    else {
      for (const records of 'records' in overrides ? [overrides.records as number] : FEATURE_SIZES) {
        await race(track, name, { ...USUAL, waitMs: 0, ...overrides, records, feature: name }, names.slice(0, 1));
      }
    }
  }
  if (chart) await writeFile(chart, chartOf(rows));
}

// The servers end with this process.
main().then(
  () => process.exit(rows.some(({ error }) => error) ? 1 : 0),
  (error: unknown) => {
    console.error(error);
    process.exit(1);
  },
);
