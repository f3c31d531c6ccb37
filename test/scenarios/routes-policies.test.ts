import { connect } from 'node:net';
import { PermanentError, route, type Config, type FetchFailure, type RouteOptions } from 'ackflow';
import { committedOffsets, createTopic, produce, readAll } from '../support/kafka';
import { fail, headersOf, untilAborted } from '../support/kit';
import { scenario, type Rig } from '../support/kit-rig';
import { until } from '../support/wait';

const committed = ({ group, topic }: Rig) => committedOffsets(group, topic);

scenario('the breaker leaves a backlog in Kafka during an outage, which ends with 1 dead letter', async (rig) => {
  const effects = new Set<unknown>();
  let isUp = false;
  await rig.send(...Array.from({ length: 3000 }, (_, at) => `k${at}:${at}`));
  await rig.start(
    route({ topic: rig.topic, retry: { delays: ['3s'] }, batch: 50 }).handle((value) =>
      isUp && value !== 7 ? effects.add(value) : fail(),
    ),
  );
  await until(() => rig.logged('the breaker has paused').length);
  // The oldest workflow has outlived its records' retry budget, with several waits under the breaker.
  const isOld = async ({ workflowId }: { workflowId: string }) => {
    const { events } = await rig.client.workflow.getHandle(workflowId).fetchHistory();
    return events!.filter((event) => event.timerFiredEventAttributes).length >= 5;
  };
  const { fields } = await until(() => rig.logged('it will be retried')[0]);
  await until(() => isOld(fields as { workflowId: string }));
  expect((await committed(rig))[0]).toBeLessThan(1500);
  expect(await readAll(rig.deadLetterTopic)).toEqual([]);
  isUp = true;
  await until(() => effects.size === 2999, { timeoutMs: 120_000 });
  expect((await rig.read(rig.deadLetterTopic, 1)).map(({ value }) => `${value}`)).toEqual(['7']);
});

scenario('a resolver chooses topic and partition; a topic that is missing is made', async (rig) => {
  const [wide, made] = [`${rig.topic}-wide`, `${rig.topic}-made`];
  await Promise.all([createTopic(wide, { partitions: 4 }), rig.send('k:3', 'k:1', 'k:{')]);
  const resolving = route({
    topic: rig.topic,
    deadLetter: {
      resolve: ({ stage, record }) =>
        stage === 'decoding' ? { topic: made, partition: 11 } : { topic: wide, partition: Number(record.value) },
    },
  });
  await rig.start(resolving.handle(() => fail(new PermanentError('no'))));
  const letters = [...(await rig.read(wide, 2)), ...(await rig.read(made, 1))];
  expect(letters.map(({ value, partition }) => `${value} in ${partition}`)).toEqual(['1 in 1', '3 in 3', '{ in 0']);
});

scenario(
  '`deadLetter: false` stops one partition, through a deploy, until a release',
  async (rig) => {
    const { topic } = rig;
    const done: unknown[] = [];
    const strict = (isMended: boolean) =>
      route({ topic, deadLetter: false, retry: { attempts: 1 } }).handle((value) =>
        value === 1 && !isMended ? fail() : done.push(value),
      );
    await produce(topic, [{ partition: 0, key: 'a', value: '1' }]);
    await rig.start(strict(false));
    await until(() => rig.logged('Stopped the partition').length);
    const app = await rig.start(strict(true));
    await produce(topic, [
      { partition: 0, key: 'b', value: '2' },
      { partition: 1, key: 'c', value: '3' },
    ]);
    await until(() => done.length > 0 && app.troubles().some((text) => text.includes('Stopped until')));
    expect([done, (await committed(rig))[0]]).toEqual([[3], 1]);
    expect(await rig.operate((operations) => operations.release({ all: true }))).toBe(1);
    await until(() => done.length === 3);
    expect([done.sort(), await readAll(rig.deadLetterTopic)]).toEqual([[1, 2, 3], []]);
  },
  2,
);

scenario("'hold' keeps a key's records in later workflows until a release, and no other key's", async (rig) => {
  const done: unknown[] = [];
  const holding = route({ topic: rig.topic, exhausted: 'hold', batch: 1 });
  await rig.start(holding.handle((value) => (value === 1 ? fail(new PermanentError('no')) : done.push(value))));
  await rig.send('a:1');
  await rig.read(rig.deadLetterTopic, 1);
  await rig.send('a:2', 'a:3', 'b:4');
  await until(() => done.includes(4));
  await rig.send('b:5');
  await until(() => done.includes(5));
  expect(done).toEqual([4, 5]);
  await until(() => rig.operate((operations) => operations.release({ key: 'a' })));
  await until(() => done.length === 4);
  expect(done).toEqual([4, 5, 2, 3]);
});

describe.each([
  ['cancelled', undefined],
  ['deadline', '20s'],
])('an order that is charged but not shipped', (reason, deadline) => {
  scenario(`is refunded, and leaves a dead letter that says "${reason}"`, async (rig) => {
    const refunds: unknown[] = [];
    let isShipping = false;
    await rig.start(
      route({ topic: rig.topic, deadline })
        .step('charge', () => 'c-1', { undo: (_, { result }) => refunds.push(result) })
        .step('ship', (_, { signal }) => ((isShipping = true), untilAborted(signal))),
    );
    await rig.send('1');
    await until(() => isShipping);
    if (!deadline) {
      // Temporal's own cancellation, as its UI sends it.
      const query = `TaskQueue = '${rig.group}' AND WorkflowType = 'ackflowDelivery'`;
      const first = async () => (await rig.client.workflow.list({ query })[Symbol.asyncIterator]().next()).value;
      await rig.client.workflow.getHandle((await until(first)).workflowId).cancel();
    }
    const [letter] = await rig.read(rig.deadLetterTopic, 1);
    expect(headersOf(letter)).toMatchObject({ 'ackflow-reason': reason, 'ackflow-undone-steps': 'charge' });
    expect(refunds).toEqual(['c-1']);
  });
});

/** Partition 0 has a batch that arrives damaged, between two good ones. Partition 1 is healthy. */
async function damaged(rig: Rig, fetchErrors: RouteOptions['fetchErrors']) {
  for (const values of [['before'], ['fragile', 'neighbour'], ['after']])
    await produce(
      rig.topic,
      values.map((value) => ({ partition: 0, key: 'k', value })),
    );
  await produce(rig.topic, [{ partition: 1, value: 'healthy' }]);
  const link = { isFaulty: true, done: [] as unknown[] };
  const socketFactory: NonNullable<Config['kafka']>['socketFactory'] = ({ host, port, onConnect }) =>
    connect({ host, port }, onConnect).on('data', (chunk: Buffer) => {
      const at = link.isFaulty ? chunk.indexOf('fragile') : -1;
      if (at >= 0) chunk.write('F', at);
    });
  const reading = route({ topic: rig.topic, format: 'text', fetchErrors }).handle((value) => link.done.push(value));
  await rig.start(reading, { kafka: { socketFactory } });
  return link;
}

describe('a batch that cannot be read', () => {
  for (const [strategy, sign] of [
    [undefined, 'the checksum does not match'],
    ['reconnect', 'Reconnecting to Kafka'],
  ] as const) {
    scenario(
      `is never skipped under ${strategy ?? 'the default'}, and holds up no other partition`,
      async (rig) => {
        const link = await damaged(rig, strategy);
        await until(() => rig.logged(sign).length > 0 && link.done.length === 2);
        await until(async () => (await committed(rig)).every((offset) => offset > 0));
        expect(await committed(rig)).toEqual([1, 1]);
        link.isFaulty = false;
        await until(() => link.done.length === 5);
        expect(link.done.filter((value) => value !== 'healthy')).toEqual(['before', 'fragile', 'neighbour', 'after']);
      },
      2,
    );
  }

  scenario(
    'stops the app under stop, with all before it committed',
    async (rig) => {
      await damaged(rig, 'stop');
      await expect(rig.app!.done).rejects.toThrow(/Cannot read offsets 1 to 2 .* as fetchErrors asks/);
      expect((await committed(rig))[0]).toBe(1);
    },
    2,
  );

  scenario(
    'is discarded alone, when a strategy says so',
    async (rig) => {
      const failures: FetchFailure[] = [];
      const link = await damaged(rig, (failure) => (failures.push(failure) < 2 ? fail() : 'discard'));
      await until(() => link.done.length === 3);
      expect(link.done.sort()).toEqual(['after', 'before', 'healthy']);
      const unreadable = { firstOffset: '1', lastOffset: '2' };
      expect(failures).toMatchObject([1, 2].map((times) => ({ partition: 0, times, unreadable })));
      expect(rig.logged('Discarded')).toMatchObject([{ level: 'error', fields: unreadable }]);
    },
    2,
  );
});
