// What a developer waits for: a process to handle its first record, and the test kit.
import { route } from 'ackflow';
import { startTestKit } from 'ackflow/testing';
import { timeSkippingServerPath } from '../src/dev';
import { newTopic, produce } from './load';
import type { Figure } from './ops';
import { runOnce, type Track } from './race';
import { USUAL } from './workloads';

async function timed(name: string, work: () => Promise<unknown>): Promise<Figure> {
  const began = performance.now();
  await work();
  return { name, value: Math.round(performance.now() - began), unit: 'ms' };
}

export async function benchStartUp(track: Track): Promise<Figure[]> {
  const work = { ...USUAL, records: 1, waitMs: 0 };
  const topic = await newTopic(track.kafka, work);
  await produce(track.kafka, topic, work);
  const figures: Figure[] = [];
  for (const name of ['ackflow', 'ackflow-cli']) {
    figures.push({
      name: `${name}, from spawn to the first record handled`,
      value: (await runOnce(track, name, work, topic)).totalMs!,
      unit: 'ms',
    });
  }
  return figures;
}

export async function benchKit(): Promise<Figure[]> {
  const starting = timeSkippingServerPath().then((serverPath) => startTestKit({ serverPath }));
  const figures = [await timed('starting the test kit', () => starting)];
  const kit = await starting;
  const weekOfBackoff = route({ topic: 't', retry: { attempts: 8, delay: '1d', factor: 1 } }).handle(() =>
    Promise.reject(new Error('down')),
  );
  const weeks: Figure[] = [];
  while (weeks.length < 20)
    weeks.push(await timed('a week of backoff, median of 20', () => kit.deliver(weekOfBackoff, [{ value: {} }])));
  const many = Array.from({ length: 10_000 }, (_, id) => ({ key: `${id % 100}`, value: { id } }));
  figures.push(weeks.sort((a, b) => a.value - b.value)[10]);
  figures.push(
    await timed('10,000 records through the kit', () =>
      kit.deliver(
        route({ topic: 't' }).handle(() => undefined),
        many,
      ),
    ),
  );
  await kit.close();
  return figures;
}
