import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KafkaClient } from '../src/kafka/client';
import { countActions } from './actions';
import { newTopic, produce } from './load';
import { CONTESTANTS } from './peers';
import type { Workload } from './workloads';

const START_UP_S = 60;
/** A new Temporal server is busy with its own workflows for a moment. */
const SETTLE_MS = 2000;

export interface Track {
  kafka: KafkaClient;
  brokers: string[];
  registry: string;
}

export interface Score {
  perSecond?: number;
  p50Ms?: number;
  p99Ms?: number;
  done?: number;
  repeated?: number;
  reordered?: number;
  peakMb?: number;
  actions?: number;
  /** From spawning the contestant to its result. */
  totalMs?: number;
  error?: string;
}

/** One contestant on one workload. `backlog` is a topic that holds the records, unless they come at a rate. */
export async function runOnce(track: Track, name: string, work: Workload, backlog?: string): Promise<Score> {
  const { kafka, brokers, registry } = track;
  const { commands, env, feature = work.feature, server } = await CONTESTANTS[name]();
  if (server) await sleep(SETTLE_MS);
  const topic = backlog ?? (await newTopic(kafka, work));
  const output = feature === 'output' ? await newTopic(kafka, work) : undefined;
  // Under a steady rate a probe goes first, and the load starts once the contestant has handled it.
  if (!backlog)
    await kafka.publish(topic, [{ key: Buffer.from('probe'), value: Buffer.from('{"id":-1}'), headers: [] }]);
  const group = `${name}-${randomUUID().slice(0, 8)}`;
  const RACE = JSON.stringify({
    ...work,
    feature,
    brokers: brokers[0],
    topic,
    output,
    registry,
    group,
    server: server?.address,
  });
  const stderr = process.env.BENCH_LOGS ? 'inherit' : 'ignore';
  const spawnedAt = performance.now();
  const children = commands.map(([command, ...args]) =>
    spawn(command, args, { env: { ...process.env, ...env, RACE }, stdio: ['ignore', 'pipe', stderr] }),
  );
  const exits = children.map((child) => once(child, 'exit'));
  const killAll = (): void => children.forEach((child) => child.kill('SIGKILL'));
  const giveUp = setTimeout(killAll, (work.seconds + START_UP_S) * 1000);
  process.once('exit', killAll);

  let score: Score = { error: 'no result: set BENCH_LOGS=1 to see why' };
  let load: Promise<void> | undefined;
  for await (const line of createInterface(children[0].stdout)) {
    if (line === 'READY') load ??= sleep(3000).then(() => produce(kafka, topic, work));
    if (!line.startsWith('RESULT ')) continue;
    score = {
      ...(JSON.parse(line.slice('RESULT '.length)) as Score),
      totalMs: Math.round(performance.now() - spawnedAt),
    };
    break;
  }
  clearTimeout(giveUp);
  killAll();
  process.off('exit', killAll);
  await Promise.all([load, ...exits]);
  // Listing decodes memos, for which this process has no key.
  if (name.startsWith('ackflow') && feature !== 'encryption') score.actions = await countActions(server!.address);
  await server?.stop();
  return score;
}

/** The run in the middle by speed, with the worst memory and faults of any. */
export function median(scores: Score[]): Score {
  const failed = scores.find(({ error }) => error);
  if (failed) return failed;
  const sorted = scores.toSorted((a, b) => (a.perSecond ?? a.p50Ms!) - (b.perSecond ?? b.p50Ms!));
  const worst = (field: 'repeated' | 'reordered' | 'peakMb'): number =>
    Math.max(...scores.map((score) => score[field]!));
  return {
    ...sorted[sorted.length >> 1],
    repeated: worst('repeated'),
    reordered: worst('reordered'),
    peakMb: worst('peakMb'),
  };
}
