// Calls that go on after their record has gone on without them, and records that change as they wait for a call.
import { setTimeout as sleep } from 'node:timers/promises';
import { route } from 'ackflow';
import { createTopic, readAll } from '../support/kafka';
import { headersOf, valuesOf } from '../support/kit';
import { scenario, type Rig } from '../support/kit-rig';
import { until } from '../support/wait';

function latch() {
  let open!: () => void;
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

const impatient = { timeout: '2s', retry: { attempts: 1 } } as const;
const reasonsIn = async (rig: Rig, count: number) =>
  (await rig.read(rig.deadLetterTopic, count)).map(
    (letter) => `${letter.value} ${headersOf(letter)['ackflow-reason']}`,
  );

scenario('the result of a call that was given up is not published', async (rig) => {
  const output = `${rig.topic}-out`;
  const late = latch();
  await Promise.all([createTopic(output), rig.send('k:1', 'k:2')]);
  const slowAtFirst = async (value: unknown) => (value === 1 && (await late.opened), value);
  await rig.start(route({ topic: rig.topic, output, ...impatient }).handle(slowAtFirst));
  await rig.read(output, 1);
  late.open();
  await rig.send('k:3');
  await rig.read(output, 2);
  expect(valuesOf(await readAll(output))).toEqual(['2', '3']);
});

for (const slow of ['format', 'filter']) {
  scenario(`a ${slow} that returns after its record was given up starts no handler`, async (rig) => {
    const late = latch();
    const handled: string[] = [];
    const options = {
      [slow]: async (given: number & { offset?: string }) => (
        (given.offset === '0' || given === 1) && (await late.opened),
        true
      ),
    };
    await rig.send('k:1');
    await rig.start(
      route({ topic: rig.topic, ...impatient, ...options }).handle((_, { record }) => handled.push(record.offset)),
    );
    expect(await reasonsIn(rig, 1)).toEqual(['1 exhausted']);
    late.open();
    await rig.send('k:2');
    await until(() => handled.includes('1'));
    expect(handled).toEqual(['1']);
  });
}

scenario('the filter is not asked again about a record whose call was given up', async (rig) => {
  let asked = 0;
  const attempts: number[] = [];
  await rig.send('1');
  await rig.start(
    route({ topic: rig.topic, timeout: '2s', retry: { delays: ['1ms'] }, filter: () => ++asked === 1 }).handle(
      (_, { attempt }) => (attempts.push(attempt), attempt === 1 && latch().opened),
    ),
  );
  await until(() => asked === 2 || attempts.length === 2);
  expect([asked, attempts]).toEqual([1, [1, 2]]);
});

scenario("a cancelled record holds its key for as long as its neighbours' bulk call runs", async (rig) => {
  const bulk = latch();
  const calls: unknown[][] = [];
  await rig.send('a:1', 'b:2', 'a:3');
  await rig.start(
    route({ topic: rig.topic, batch: 3 }).handleBatch(async (items) => {
      if (calls.push(items.map(({ value }) => value)) === 1) await bulk.opened;
    }),
  );
  await until(() => calls.length === 1);
  await until(() => rig.operate((operations) => operations.cancel({ topic: rig.topic, partition: 0, offset: 0 })));
  // Longer than the grace that a call of its own would get.
  await sleep(9000);
  expect(calls).toEqual([[1, 2]]);
  bulk.open();
  await until(() => calls.length === 2);
  expect(calls[1]).toEqual([3]);
});

scenario('a record that passes its deadline as it waits for a slot is not called', async (rig) => {
  const called: unknown[] = [];
  await rig.send('1', '2');
  const first = async (value: unknown) => (called.push(value), sleep(800));
  await rig.start(route({ topic: rig.topic, batch: 2, concurrency: 1, deadline: '700ms' }).handle(first));
  await until(
    async () => called.includes(2) || (await readAll(rig.deadLetterTopic)).some(({ value }) => `${value}` === '2'),
  );
  expect(called).not.toContain(2);
});
