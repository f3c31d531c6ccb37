import { once } from 'node:events';
import { PermanentError, route } from '../../src';
import { produce, readAll, withAdmin } from '../support/kafka';
import { Group, numbered, upTo } from '../support/ops';
import { unique } from '../support/servers';
import { until } from '../support/wait';

const [waiting, hanging, holding, bulk, nasty, paused] = [
  'waiting',
  'hanging',
  'holding',
  'bulk',
  'nasty',
  'paused',
].map(unique);
const seen: Record<string, unknown[]> = { undone: [], holding: [], paused: [] };
const ESCAPES = '\x1b]0;title\x07\x1b[2J\u009b31m\u202e\r\n';

const group = new Group([
  route({ topic: waiting, retry: { delays: ['1h'] } }).handle((_, { attempt }) => {
    if (attempt === 1) throw new Error('not yet');
  }),
  route({ topic: hanging })
    .step('reserve', () => undefined, { undo: (value) => seen.undone.push(value) })
    .step('wait', async (_, { signal }) => void (await once(signal, 'abort'))),
  route({ topic: holding, exhausted: 'hold' }).handle((value) => {
    if (value === 0) throw new PermanentError('poison');
    seen.holding.push(value);
  }),
  route({ topic: bulk, batch: 150, retry: { delays: ['10ms'] } }).handle((value, { attempt }) => {
    if (value === 999 && attempt === 1) throw new RangeError('once');
  }),
  route({ topic: nasty, format: 'text', retry: { delays: ['1h'] } }).handle((value) => {
    throw value!.startsWith('!') ? new PermanentError(value!) : new Error(value!);
  }),
]);

/** A busy machine adds these to any timeline. */
const withoutStalls = (timeline) => timeline.filter(({ what }) => what !== 'declined' && what !== 'lost');

beforeAll(async () => {
  await group.open();
  await group.start();
});
afterAll(() => group.close());

const stateOf = async (topic: string, offset: number) =>
  (await group.ops.inspect({ topic, partition: 0, offset })).state;

test.concurrent(
  'retry ends the wait of the chosen record alone, and inspect shows the wait and who ended it',
  async () => {
    await produce(waiting, numbered(3));
    await until(async () => (await group.statusOf(waiting)).errors[0]?.count === 3);
    expect(await group.statusOf(waiting)).toMatchObject({
      lag: 0,
      unfinished: 3,
      retrying: 3,
      oldestAgeMs: expect.any(Number),
    });

    expect(await group.says('retry', waiting, '0', '1')).toBe('Retrying 1 record.\n');
    expect(await group.ops.retry({ route: waiting, key: 'k2' })).toBe(1);
    await until(async () => (await group.statusOf(waiting)).unfinished === 1);

    expect(await Promise.all(upTo(4).map((offset) => stateOf(waiting, offset)))).toEqual([
      'unfinished',
      'handled',
      'handled',
      'notWritten',
    ]);
    const [{ timeline, url, workflowId }] = (await group.ops.inspect({ topic: waiting, partition: 0, offset: 1 }))
      .trips;
    expect(withoutStalls(timeline)).toMatchObject([
      { what: 'failed', attempt: 1, error: { message: 'not yet' }, waitMs: 3_600_000 },
      { what: 'signal', note: expect.stringMatching(/^retry, from /) },
      { what: 'handled', attempt: 2 },
    ]);
    expect(url).toBe(`http://ui.example/namespaces/default/workflows/${encodeURIComponent(workflowId)}`);
    expect(await group.cli('retry', waiting, '0', '1')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('No such record'),
    });
  },
);

test.concurrent('cancel aborts the handler, undoes the finished steps and dead-letters the record', async () => {
  await produce(hanging, numbered(1));
  const timeline = async () =>
    (await group.ops.inspect({ topic: hanging, partition: 0, offset: 0 })).trips[0]?.timeline ?? [];
  await until(async () => (await timeline()).some(({ what, step }) => what === 'running' && step === 'wait'));

  expect(await group.says('cancel', '--key', 'k0', '--route', hanging)).toBe('Cancelling 1 record.\n');
  await until(() => group.isSettled(hanging, 1));

  expect(seen.undone).toEqual([0]);
  expect(await timeline()).toContainEqual(
    expect.objectContaining({ stage: 'undo', step: 'reserve', what: 'succeeded' }),
  );
  expect(await group.says('dlq', 'show', hanging, '0', '0')).toMatch(/reason +cancelled[^]*undone-steps +reserve/);
});

test.concurrent('status names a held key, and release lets its later records run', async () => {
  await produce(holding, numbered(4, 2));
  await until(async () => (await group.statusOf(holding)).heldKeys.length === 1 && seen.holding.length === 2);
  expect(await group.says('status', '--route', holding)).toContain(`${holding} 0 0  key k0  PermanentError: poison`);
  expect(await stateOf(holding, 0)).toBe('held');

  expect(await group.ops.release({ route: holding, key: 'k1' })).toBe(0);
  expect(await group.ops.release({ route: holding, key: 'k0' })).toBe(1);
  await until(() => group.isSettled(holding, 1));
  expect(seen.holding).toEqual([1, 3, 2]);
});

test.concurrent('inspect finds any record of closed batches, by offset or by key', async () => {
  await produce(bulk, numbered(1200, 400));
  await until(() => group.isSettled(bulk));
  for (const offset of [0, 9, 10, 149, 150, 999, 1000, 1199]) {
    // Temporal's listing may lag.
    await until(async () => (await stateOf(bulk, offset)) === 'handled', { what: `offset ${offset}` });
  }

  const found = await group.ops.inspectKey({ route: bulk, key: 'k199', limit: 2 });
  expect(found.map(({ offset, trips }) => [offset, withoutStalls(trips[0].timeline).map(({ what }) => what)])).toEqual([
    [599, ['handled']],
    [999, ['failed', 'handled']],
  ]);
  expect(found[1].trips[0].records).toBeGreaterThan(1);
  expect(await group.ops.inspectKey({ route: bulk, key: "' OR WorkflowId != '" })).toEqual([]);
});

test.concurrent("a record's text cannot reach the terminal as escapes, and export keeps its bytes", async () => {
  const binary = Buffer.from([0xff, 0x1b, 0]);
  await group.ops.send(nasty, [
    {
      key: `a${ESCAPES}`,
      value: `!${ESCAPES}`,
      headers: [
        [ESCAPES, ESCAPES],
        ['binary', binary],
        ['none', null],
        ['empty', ''],
      ],
    },
    { key: `b${ESCAPES}`, value: ESCAPES },
  ]);
  await until(async () => {
    const { deadLetters, errors } = await group.statusOf(nasty);
    return deadLetters === 1 && errors.length === 1;
  });

  const verbs = [
    ['status'],
    ['inspect', nasty, '0', '1'],
    ['dlq', 'list'],
    ['dlq', 'show'],
    ['dlq', 'stats'],
    ['dlq', 'export'],
  ];
  let output = '';
  for (const verb of verbs) {
    output = await group.says(...verb, '--route', nasty);
    expect(output).toContain('\\u001b]0;title');
    expect(output.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
  }
  expect(JSON.parse(output).record).toEqual({
    key: `a${ESCAPES}`,
    value: `!${ESCAPES}`,
    headers: [
      [ESCAPES, ESCAPES],
      ['binary', { base64: binary.toString('base64') }],
      ['none', null],
      ['empty', ''],
    ],
  });

  const [{ timestamp }] = await readAll(group.lettersOf(nasty));
  const filters = [
    [
      {
        since: timestamp,
        until: timestamp,
        error: 'TITLE',
        key: `a${ESCAPES}`,
        partition: 0,
        offsets: { first: 0, last: 0 },
      },
      1,
    ],
    ...[
      { since: timestamp + 1 },
      { until: timestamp - 1 },
      { error: 'else' },
      { key: 'a' },
      { partition: 1 },
      { offsets: { first: 1, last: 9 } },
    ].map((filter) => [filter, 0] as const),
  ] as const;
  for (const [filter, unresolved] of filters)
    expect(await group.ops.deadLetterStats({ route: nasty, ...filter })).toMatchObject({ unresolved });
});

test.concurrent(
  'a pause is set with no worker, holds over a restart, and spares other routes; inspect reaches past an offset reset',
  async () => {
    const free = unique('free');
    const own = new Group(
      [paused, free].map((topic) => route({ topic }).handle((_, { record }) => seen.paused.push(record.topic))),
    );
    try {
      await own.open();
      expect(await own.says('pause', '--route', paused, '--reason', 'migration')).toContain('is paused');
      expect(await own.ops.pause({ route: paused })).toEqual([{ route: paused, changed: false }]);
      await produce(paused, numbered(3));
      await produce(free, numbered(3));
      await own.start();
      await until(() => own.isSettled(free));
      await own.app!.stop();

      await withAdmin((admin) =>
        admin.setOffsets({ groupId: own.name, topic: free, partitions: [{ partition: 0, offset: '3' }] }),
      );
      await own.start();
      await produce(free, numbered(1));
      await until(() => own.isSettled(free));
      expect(seen.paused).toEqual([free, free, free, free]);
      expect(await own.statusOf(paused)).toMatchObject({ lag: 3, unfinished: 0, paused: { reason: 'migration' } });
      expect(await own.ops.inspect({ topic: paused, partition: 0, offset: 0 })).toMatchObject({ state: 'inKafka' });
      expect(await own.ops.inspect({ topic: free, partition: 0, offset: 2 })).toMatchObject({ state: 'handled' });

      expect(await own.says('resume')).toBe(`${paused} is resumed.\n${free} was not paused.\n`);
      await until(() => own.isSettled(paused));
      expect(seen.paused).toHaveLength(7);
    } finally {
      await own.close();
    }
  },
);
