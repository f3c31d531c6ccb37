import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { route } from 'ackflow';
import { createTopic, produce, readAll, deleteTopic, withAdmin } from '../support/kafka';
import { fail, headersOf, valuesOf } from '../support/kit';
import { scenario } from '../support/kit-rig';
import { until } from '../support/wait';

scenario('a pattern takes in new topics, and never dead letters or its own output', async (rig) => {
  const { topic } = rig;
  const [output, later] = [`${topic}-out`, `${topic}-later`];
  await Promise.all([createTopic(output), rig.send('{broken', '1')]);
  const seen: string[] = [];
  const options = { topic: new RegExp(`^${topic}`), output, deadLetter: { topic: '{topic}_{group}_ERROR' } };
  await rig.start(route(options).handle((value, { record }) => (seen.push(record.topic), value)));
  await rig.read(`${topic}_${rig.group}_ERROR`, 1);
  // Once this one has been found, so has every topic made before it.
  await createTopic(later);
  await produce(later, [{ value: '2' }]);
  expect(valuesOf(await rig.read(output, 2))).toEqual(['1', '2']);
  expect(seen).toEqual([topic, later]);
  expect(valuesOf(await readAll(`${topic}_${rig.group}_ERROR`))).toEqual(['{broken']);
  const read = await withAdmin((admin) => admin.fetchOffsets({ groupId: rig.group }));
  expect(read.map((each) => each.topic).sort()).toEqual([topic, later]);
});

scenario('several topics share one rate limit, and each has its own dead letters', async (rig) => {
  const other = `${rig.topic}-other`;
  await createTopic(other);
  const values = ['{', ...Array.from({ length: 10 }, (_, at) => `${at}`)];
  await Promise.all([
    rig.send(...values),
    produce(
      other,
      values.map((value) => ({ value })),
    ),
  ]);
  const starts: number[] = [];
  const limited = route({ topic: [rig.topic, other], rateLimit: { calls: 5, per: '1s' } });
  await rig.start(limited.handle(() => starts.push(performance.now())));
  await until(() => starts.length === 20);
  // A lower bound, so load cannot fail it. A window's slack allows for the moment between a slot and its call.
  expect(starts[19] - starts[0]).toBeGreaterThan(2000);
  for (const topic of [rig.topic, other])
    expect(valuesOf(await rig.read(`${topic}.${rig.group}.dlq`, 1))).toEqual(['{']);
  const elsewhere = route({ topic: other, deadLetter: { topic: other } }).handle(fail);
  await expect(rig.start(elsewhere)).rejects.toThrow('would read its own dead letters');
});

scenario('a failed publish waits, even through a deploy, without rerunning the handler', async (rig) => {
  const output = `${rig.topic}-out`;
  await createTopic(output);
  const calls: string[] = [];
  const mapped = route({ topic: rig.topic, format: 'text', output, retry: { attempts: 1 } }).handle((value) => {
    calls.push(value!);
    return value === 'huge' ? randomBytes(3_000_000) : value!.toUpperCase();
  });
  await rig.start(mapped);
  await deleteTopic(output);
  await until(async () => !(await withAdmin((admin) => admin.listTopics())).includes(output));
  await rig.send('k:first', 'k:huge', 'k:last');
  await until(() => rig.logged('Cannot publish the output yet').length);
  await rig.app!.stop();
  await createTopic(output);
  await rig.start(mapped);
  const published = await rig.read(output, 2);
  expect([valuesOf(published), calls]).toEqual([
    ['FIRST', 'LAST'],
    ['first', 'huge', 'last'],
  ]);
  expect([`${published[0].key}`, headersOf(published[0])]).toEqual(['k', { 'ackflow-id': expect.any(String) }]);
  const [letter] = await rig.read(rig.deadLetterTopic, 1);
  expect([`${letter.value}`, headersOf(letter)['ackflow-stage']]).toEqual(['huge', 'producing']);
});

scenario(
  'a timeout aborts the signal, which kills a child process; it is logged, and the next attempt is 2',
  async (rig) => {
    const ends: unknown[] = [];
    const job = route({ topic: rig.topic, timeout: '2s', retry: { delays: ['0s'] } });
    await rig.start(
      job.handle(async (_, { signal, attempt }) => {
        if (attempt > 1) return ends.push(attempt);
        const child = spawn('sleep', ['600'], { signal }).on('exit', (_, by) => ends.push(by));
        await once(child, 'exit');
      }),
    );
    await rig.send('1');
    await until(() => ends.length === 2);
    expect(ends.sort()).toEqual([2, 'SIGTERM']);
    expect(rig.logged('it will be retried')).toMatchObject([{ fields: { error: 'TimeoutError', attempt: 1 } }]);
  },
);

scenario('a deploy may change the retry policy and add later steps while records are open', async (rig) => {
  const calls: string[] = [];
  const step =
    (name: string, then: () => unknown = () => name) =>
    () => (calls.push(name), then());
  const before = route({ topic: rig.topic, retry: { delays: ['1h'] } });
  await rig.start(before.step('charge', step('charge')).step('ship', step('ship', fail)));
  await rig.send('1');
  await until(() => rig.logged('it will be retried').length);

  const after = route({ topic: rig.topic, retry: { delays: ['10ms'], attempts: 5 } });
  let seen: unknown;
  await rig.start(
    after
      .step('charge', step('charge'))
      .step('ship', (_, { attempt }) => (attempt < 4 ? fail() : attempt))
      .step('notify', (_, { results }) => void (seen = results)),
  );
  await until(() => rig.operate((operations) => operations.retry({ all: true })));
  expect([await until(() => seen), calls]).toEqual([{ charge: 'charge', ship: 4 }, ['charge', 'ship']]);
});

scenario('outputs that cannot be published never outgrow what a workflow can hand to its next run', async (rig) => {
  const output = `${rig.topic}-out`;
  const records = Array.from({ length: 100 }, (_, at) => `${at}`);
  let calls = 0;
  await Promise.all([createTopic(output), rig.send(...records)]);
  let mayEnd = false;
  const large = async () => (calls++, await until(() => mayEnd), randomBytes(20_000));
  await rig.start(route({ topic: rig.topic, output, batch: 100 }).handle(large));
  await until(() => calls === 100);
  await deleteTopic(output);
  mayEnd = true;
  const { fields } = await until(() => rig.logged('Cannot publish the output yet')[0]);
  const workflow = rig.client.workflow.getHandle((fields as { workflowId: string }).workflowId);
  const { runId } = await workflow.describe();
  // Each retry adds the outputs to the history, which soon calls for a new run.
  await until(async () => {
    await workflow.signal('retry');
    await sleep(500);
    return (await workflow.describe()).runId !== runId;
  });
  await createTopic(output);
  await rig.read(output, 100);
  expect(calls).toBe(100);
});

scenario("a batch's short backoff is kept in full, without a timer that the server would stretch", async (rig) => {
  const times: number[] = [];
  await rig.send('1', '2');
  const flaky = (value: unknown) => value === 1 && times.push(performance.now()) === 1 && fail();
  await rig.start(route({ topic: rig.topic, batch: 2, retry: { delays: ['300ms'] } }).handle(flaky));
  await until(() => times.length === 2);
  const { workflowId } = rig.logged('it will be retried')[0].fields as { workflowId: string };
  const { events } = await rig.client.workflow.getHandle(workflowId).fetchHistory();
  expect(events!.map((event) => event.activityTaskScheduledEventAttributes?.activityType?.name)).toContain('briefWait');
  expect(times[1] - times[0]).toBeGreaterThan(295);
});
