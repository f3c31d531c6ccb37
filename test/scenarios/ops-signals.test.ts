// An operator's command reaches a record wherever it is waiting.
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { PermanentError, route } from 'ackflow';
import { createTopic, readAll, deleteTopic } from '../support/kafka';
import { fail, headersOf, untilAborted } from '../support/kit';
import { scenario, type Rig } from '../support/kit-rig';
import { until } from '../support/wait';

const reasonsIn = async (rig: Rig, count: number) =>
  (await rig.read(rig.deadLetterTopic, count)).map((letter) => headersOf(letter)['ackflow-reason']);

async function workflowOf(rig: Rig, offset: number) {
  const inspect = () => rig.operate((operations) => operations.inspect({ topic: rig.topic, partition: 0, offset }));
  return rig.client.workflow.getHandle((await until(async () => (await inspect()).trips[0])).workflowId);
}

/** Until the record's workflow has a round out that will wait for 8 s or more. */
async function waitsLong(rig: Rig, offset: number) {
  const workflow = await workflowOf(rig, offset);
  const patience = async () =>
    Number((await workflow.describe()).raw.pendingActivities?.[0]?.activityOptions?.heartbeatTimeout?.seconds);
  await until(async () => (await patience()) >= 16 || sleep(300));
}

/** Holds back the report of a failed retry until the worker takes no more workflow tasks. */
const reportingLate = () => ({
  inbound: {
    execute: (input, next) =>
      next(input).catch(async (failure) => {
        if (!Context.current().info.isLocal && failure.message.includes('attempt 2 failed'))
          await Context.current().cancelled.catch(() => undefined);
        throw failure;
      }),
  },
});

for (const [signal, options, error] of [
  ['retry', { retry: { delays: ['1ms', '1h'] } }, new Error('down')],
  ['release', { retry: { delays: ['1ms'] }, deadLetter: false }, new PermanentError('down')],
] as const) {
  scenario(`a ${signal} counts although no worker has seen the failure that it follows`, async (rig) => {
    let calls = 0;
    const flaky = route({ topic: rig.topic, ...options }).handle(() => {
      if (++calls < 3) throw calls === 1 ? new Error('down') : error;
    });
    await rig.start(flaky, { temporal: { worker: { interceptors: { activity: [reportingLate] } } } });
    await rig.send('1');
    await until(() => calls === 2);
    await rig.app!.stop();

    expect(await rig.operate((operations) => operations[signal]({ all: true }))).toBe(1);
    await rig.start(flaky);
    await until(() => calls === 3, { timeoutMs: 30_000 });
  });
}

scenario('cancelling a key reaches the record that waits for it in a later workflow', async (rig) => {
  const called: unknown[] = [];
  const options = { topic: rig.topic, batch: 1, retry: { delays: ['1h'] } } as const;
  await rig.start(route(options).handle((value) => (called.push(value), value === 1 && fail())));
  await rig.send('k:1', 'k:2');
  await waitsLong(rig, 1);
  expect(await rig.operate((operations) => operations.cancel({ key: 'k' }))).toBe(2);
  await until(async () => called.length === 2 || (await readAll(rig.deadLetterTopic)).length === 2);
  expect(called).toEqual([1]);
  expect(await reasonsIn(rig, 2)).toEqual(['cancelled', 'cancelled']);
});

scenario('a pause holds back a record whose round was already waiting for its key', async (rig) => {
  const called: unknown[] = [];
  let mayEnd = false;
  await rig.start(route({ topic: rig.topic, batch: 1 }).handle((value) => (called.push(value), until(() => mayEnd))));
  await rig.send('k:1', 'k:2');
  await waitsLong(rig, 1);
  await rig.operate((operations) => operations.pause());
  await until(() => rig.logged('aused').length);
  mayEnd = true;
  await (await workflowOf(rig, 0)).result();
  await sleep(2000);
  expect(called).toEqual([1]);
  await rig.operate((operations) => operations.resume());
  await until(() => called.length === 2);
});

scenario('a held key can be released however often its workflow has continued as new', async (rig) => {
  const called: unknown[] = [];
  const refuseFirst = (value: unknown) => (called.push(value), value === 1 && fail(new PermanentError('no')));
  await rig.send('k:1', 'k:2');
  await rig.start(route({ topic: rig.topic, batch: 2, exhausted: 'hold' }).handle(refuseFirst));
  const workflow = await workflowOf(rig, 0);
  await until(async () => (await workflow.describe()).memo!.held);
  // Signals that mean nothing, but fill the history.
  for (const runs = new Set(); runs.size < 5; runs.add((await workflow.describe()).runId)) {
    await workflow.signal('retry', 'x'.repeat(1_500_000));
    await until(async () => !(await workflow.describe()).raw.pendingWorkflowTask);
  }
  expect(await rig.operate((operations) => operations.release({ key: 'k' }))).toBe(1);
  await until(() => called.includes(2));
});

scenario('a record whose output cannot be published can be cancelled, and is undone', async (rig) => {
  const output = `${rig.topic}-out`;
  const undone: unknown[] = [];
  await createTopic(output);
  await rig.start(
    route({ topic: rig.topic, output }).step('charge', () => 'c-1', { undo: (_, { result }) => undone.push(result) }),
  );
  await deleteTopic(output);
  await rig.send('1');
  await until(() => rig.logged('Cannot publish the output yet').length);
  await until(async () =>
    (await (await workflowOf(rig, 0)).fetchHistory()).events!.some((event) => event.timerStartedEventAttributes),
  );
  expect(await rig.operate((operations) => operations.cancel({ all: true }))).toBe(1);
  expect([await reasonsIn(rig, 1), undone]).toEqual([['cancelled'], ['c-1']]);
});

scenario('cancelling a record that stopped its partition undecoded undoes nothing', async (rig) => {
  await rig.send('{broken');
  await rig.start(
    route({ topic: rig.topic, undecodable: 'stop' }).step('charge', fail, { undo: fail, undoRetry: { attempts: 1 } }),
  );
  await until(() => rig.logged('Stopped the partition').length);
  await until(() => rig.operate((operations) => operations.cancel({ all: true })));
  const headers = headersOf((await rig.read(rig.deadLetterTopic, 1))[0]);
  expect([headers['ackflow-reason'], headers['ackflow-failed-undos']]).toEqual(['cancelled', undefined]);
});

scenario('the letter of a saga that is terminated amid its undos says which had run', async (rig) => {
  const patient = { undo: () => fail(), undoRetry: { delays: ['1h'] } } as const;
  await rig.send('1');
  await rig.start(
    route({ topic: rig.topic })
      .step('reserve', () => 1, patient)
      .step('charge', () => 2, { undo: () => undefined })
      .step('ship', () => fail(new PermanentError('no courier'))),
  );
  const workflow = await workflowOf(rig, 0);
  await until(async () => (await workflow.describe()).memo!.retrying);
  await workflow.terminate();
  expect(headersOf((await rig.read(rig.deadLetterTopic, 1))[0])).toMatchObject({
    'ackflow-reason': 'terminated',
    'ackflow-undone-steps': 'charge',
    'ackflow-failed-undos': expect.stringContaining('reserve'),
  });
});

scenario('a cancellation reaches a round that was sent while no worker ran', async (rig) => {
  const called: unknown[] = [];
  const interrupted = route({ topic: rig.topic }).handle(
    (value, { signal }) => (called.push(value), untilAborted(signal)),
  );
  await rig.start(interrupted, { shutdownGrace: '1ms' });
  await rig.send('1');
  await until(() => called.length);
  await rig.app!.stop();
  // The round that follows the interruption is now waiting for a worker, and grows stale.
  await sleep(4000);
  expect(await rig.operate((operations) => operations.cancel({ all: true }))).toBe(1);
  await rig.start(interrupted);
  expect([await reasonsIn(rig, 1), called]).toEqual([['cancelled'], [1]]);
});
