import { PermanentError, route, type Failure, type RouteOptions } from 'ackflow';
import type { Delivery } from 'ackflow/testing';
import { z } from 'zod';
import { fail, HOUR, MINUTE, numbered, one, useKit } from '../support/kit';

const kit = useKit();
const doomed = (options: Partial<RouteOptions>) =>
  route({ topic: 't', retry: { attempts: 1 }, ...options }).handle(() => fail());

describe('recovery', () => {
  /** Record 0 fails in decoding, 1 in processing and 2 in producing. */
  const deliverToEachStage = (options: Partial<RouteOptions>) =>
    kit.deliver(
      route({ topic: 't', output: 'out', retry: { attempts: 1 }, ...options }).handle((value) => value === 2 || fail()),
      ['{', 1, 2].map((value) => ({ value })),
      { beforePublish: ({ topic }) => topic === 'out' && fail(new PermanentError('too large')) },
    );
  const places = ({ deadLetters }: Delivery) =>
    deadLetters.toSorted((a, b) => a.offset - b.offset).map(({ topic, partition }) => [topic, partition]);

  test('a resolver comes first, in all three stages, and leaves to the topic what it does not place', async () => {
    const recover = jest.fn();
    const resolve = ({ stage, record }: Failure) =>
      stage === 'producing' ? undefined : { topic: `failed-${stage}`, partition: Number(record.offset) };
    expect(
      places(await deliverToEachStage({ deadLetter: { resolve, topic: '{topic}_{group}_ERROR' }, recover })),
    ).toEqual([
      ['failed-decoding', 0],
      ['failed-processing', 1],
      ['t_test_ERROR', undefined],
    ]);
    expect(recover).not.toHaveBeenCalled();
  });

  test('a named topic comes before `recover`', async () => {
    const delivery = await deliverToEachStage({ deadLetter: { topic: 'failed' }, recover: () => fail() });
    expect(places(delivery)).toEqual(Array(3).fill(['failed', undefined]));
  });

  test.each([{}, false] as const)('with deadLetter: %j, `recover` takes all three stages', async (deadLetter) => {
    const stages: string[] = [];
    const delivery = await deliverToEachStage({ deadLetter, recover: ({ stage }) => stages.push(stage) });
    expect(stages.sort()).toEqual(['decoding', 'processing', 'producing']);
    expect([delivery.endings, delivery.deadLetters]).toEqual([Array(3).fill('recovered'), []]);
  });

  test('`deadLetter: false` keeps a record of any stage, and cancelling it leaves a dead letter', async () => {
    const delivery = await deliverToEachStage({ deadLetter: false });
    expect([delivery.status, delivery.deadLetters, delivery.attempts.length]).toEqual(['held', [], 3]);
    await delivery.cancel();
    expect(delivery.deadLetters).toMatchObject(Array(3).fill({ reason: 'cancelled' }));
  });

  test('a stopped partition runs nothing more until a release, which gives fresh attempts', async () => {
    let isMended = false;
    const options = { deadLetter: false, ordering: 'partition', retry: { attempts: 2 } } as const;
    const strict = route({ topic: 't', ...options }).handle(() => isMended || fail());
    const delivery = await kit.deliver(strict, numbered(2));
    await delivery.release();
    expect([delivery.status, delivery.attempts.map(({ attempt }) => attempt)]).toEqual(['held', [1, 2, 1, 2]]);
    isMended = true;
    await delivery.release();
    expect(delivery.endings).toEqual(['handled', 'handled']);
  });

  test.each<[string, Partial<RouteOptions>]>([
    ['a resolver that throws', { deadLetter: { resolve: () => fail() } }],
    ["a resolver that names the route's own topic", { deadLetter: { resolve: () => ({ topic: 't' }) } }],
    ['a resolver that names no topic', { deadLetter: { resolve: () => ({ topic: 'a b' }) } }],
    ['a `recover` that throws', { recover: () => fail(new PermanentError('no')) }],
  ])('%s keeps the record, and a corrected config heals it', async (_, options) => {
    const delivery = await kit.deliver(doomed(options), one, { until: '1m' });
    expect([delivery.status, delivery.endings]).toEqual(['running', [undefined]]);
    await delivery.deploy(doomed({ deadLetter: { topic: 'mended' } }));
    expect(delivery.deadLetters).toMatchObject([{ topic: 'mended', error: { message: 'down' } }]);
  });

  test('a failed dead-letter write is tried until it works, through a cancellation, and blocks no key', async () => {
    let isUp = false;
    const first = route({ topic: 't' }).handle((value) => value === 0 && fail(new PermanentError('no')));
    const records = numbered(2, () => 'same');
    const delivery = await kit.deliver(first, records, { until: '5m', beforePublish: () => isUp || fail() });
    await delivery.cancel({ until: '1m' });
    expect([delivery.status, delivery.endings]).toEqual(['running', [undefined, 'handled']]);
    isUp = true;
    await delivery.resume();
    expect(delivery.deadLetters).toMatchObject([{ reason: 'permanent' }]);
  });
});

describe('onDeadLetter', () => {
  test('it follows the write and is retried without a second letter', async () => {
    const onDeadLetter = jest.fn((_, { attempt }) => attempt < 3 && fail());
    const { timeline, deadLetters, workflowId } = await kit.deliver(doomed({ onDeadLetter }), one);
    expect(timeline.map(({ stage }) => stage)).toEqual(['handle', 'deadLetter', ...Array(3).fill('onDeadLetter')]);
    expect(deadLetters).toHaveLength(1);
    expect(onDeadLetter.mock.lastCall![0]).toMatchObject({
      deadLetterTopic: 't.test.dlq',
      workflowId,
      reason: 'exhausted',
      record: { offset: '0' },
    });
  });

  test('one that always fails is given up after 10 attempts, and logged', async () => {
    const onDeadLetter = jest.fn(() => fail());
    const { status, endings, logs } = await kit.deliver(doomed({ onDeadLetter }), one);
    expect([status, endings, onDeadLetter.mock.calls.length]).toEqual(['finished', ['deadLettered'], 10]);
    expect(logs.at(-1)).toMatchObject({ level: 'error', msg: 'onDeadLetter failed', attempt: 10 });
  });
});

describe('undecodable', () => {
  const deliverBroken = (undecodable: RouteOptions['undecodable'], values = ['{', '1']) =>
    kit.deliver(
      route({ topic: 't', undecodable }).handle(() => undefined),
      values.map((value) => ({ key: 'same', value })),
    );

  test('discard logs the record and goes on', async () => {
    const { endings, deadLetters, logs } = await deliverBroken('discard');
    expect([endings, deadLetters]).toEqual([['discarded', 'handled'], []]);
    expect(logs).toMatchObject([{ level: 'warn', offset: '0', records: 1, error: 'DecodingError' }]);
  });

  test('stop keeps the record for a deploy that can read it', async () => {
    const delivery = await deliverBroken('stop');
    expect([delivery.status, delivery.endings]).toEqual(['held', [undefined, undefined]]);
    await delivery.deploy(route({ topic: 't', format: 'text' }).handle(() => undefined));
    await delivery.release();
    expect(delivery.endings).toEqual(['handled', 'handled']);
  });

  test('a strategy chooses for each record, and one that throws or answers nonsense loses nothing', async () => {
    const { endings } = await deliverBroken(
      ({ record }) => (`${record.value}` === 'throw' ? fail() : (`${record.value}` as never)),
      ['discard', 'deadLetter', 'throw', 'nonsense'],
    );
    expect(endings).toEqual(['discarded', 'deadLettered', 'deadLettered', 'deadLettered']);
  });
});

test.each<[string, Partial<RouteOptions>, string]>([
  ['a dead letter', {}, 'deadLettered'],
  ['a dead letter and its hook', { onDeadLetter: () => undefined }, 'deadLettered'],
  ['`recover`', { recover: () => undefined }, 'recovered'],
])("after %s, 'hold' keeps the key's later records until a release", async (_, options, ending) => {
  const holding = route({ topic: 't', exhausted: 'hold', ...options }).handle(
    (value) => value === 0 && fail(new PermanentError('no')),
  );
  const delivery = await kit.deliver(
    holding,
    numbered(3, (value) => (value < 2 ? 'A' : 'B')),
  );
  expect([delivery.status, delivery.endings]).toEqual(['held', [ending, undefined, 'handled']]);
  await delivery.release();
  expect([delivery.status, delivery.endings]).toEqual(['finished', [ending, 'handled', 'handled']]);
});

describe('the breaker', () => {
  const base = { topic: 't', schema: z.number(), retry: { delays: ['1m', '4m'] } };
  const opened = ({ logs }: Delivery) => logs.filter(({ msg }) => msg?.includes('breaker has paused')).length;

  test('a 30-minute outage with a 5-minute budget ends in 1,000 effects and 1 dead letter', async () => {
    const effects: number[] = [];
    let [isUp, calls] = [false, 0];
    const sink = route(base).handle((value) => (calls++, isUp && value !== 1000 ? effects.push(value) : fail()));
    const delivery = await kit.deliver(sink, numbered(1001), { until: '30m' });
    expect([opened(delivery), delivery.deadLetters]).toEqual([1, []]);
    // The calls that were under way, and then three probes for each wait.
    expect(calls).toBeLessThan(700);
    isUp = true;
    await delivery.resume();
    expect([effects.length, new Set(effects).size]).toEqual([1000, 1000]);
    expect(delivery.deadLetters).toMatchObject([{ offset: 1000, attempts: 3 }]);
    expect(delivery.elapsedMs).toBeLessThan(40 * MINUTE);
  });

  test('`breaker: false` lets the same outage empty the topic into the dead letters', async () => {
    const { deadLetters } = await kit.deliver(
      route({ ...base, breaker: false }).handle(() => fail()),
      numbered(100),
    );
    expect(deadLetters).toHaveLength(100);
  });

  test.each([
    ['one bad key', numbered(25, () => 'same'), new Error('down')],
    ['invalid records', numbered(100).map(({ key }) => ({ key, value: '{' })), new Error('down')],
    ['permanent errors', numbered(100), new PermanentError('no')],
    ['errors that a rule makes permanent', numbered(100), new RangeError('no')],
  ])('%s never trip it', async (_, records, error) => {
    const strict = route({ ...base, retry: { attempts: 1 }, errors: [{ type: RangeError, retry: false }] });
    const delivery = await kit.deliver(
      strict.handle(() => fail(error)),
      records,
    );
    expect([opened(delivery), delivery.deadLetters.length]).toEqual([0, records.length]);
  });

  test('good records behind a run of hopeless ones close it', async () => {
    const delivery = await kit.deliver(
      route(base).handle((value) => value < 200 && fail()),
      numbered(210),
    );
    expect([opened(delivery), delivery.deadLetters.length]).toEqual([1, 200]);
    expect(delivery.elapsedMs).toBeLessThan(10 * MINUTE);
  });

  test('hopeless records alone keep it open no longer than maxOpen', async () => {
    const hopeless = route({ ...base, breaker: { maxOpen: '10m' } }).handle(() => fail());
    const delivery = await kit.deliver(hopeless, numbered(50));
    expect([opened(delivery), delivery.deadLetters.length]).toEqual([1, 50]);
    expect(delivery.elapsedMs).toBeGreaterThan(10 * MINUTE);
    expect(delivery.elapsedMs).toBeLessThan(HOUR / 3);
  });

  test('an outage of one step spends no attempts, and reruns or undoes no earlier step', async () => {
    let isUp = false;
    const [first, undo] = [jest.fn(), jest.fn()];
    const steps = route(base)
      .step('first', first, { undo })
      .step('second', () => isUp || fail());
    const delivery = await kit.deliver(steps, numbered(50), { until: '10m' });
    isUp = true;
    await delivery.resume();
    expect([first.mock.calls.length, undo.mock.calls.length, delivery.deadLetters]).toEqual([50, 0, []]);
  });
});
