import { PermanentError, RetryLaterError, route, type HandlerContext, type RouteOptions } from 'ackflow';
import { z } from 'zod';
import { fail, headersOf, HOUR, MINUTE, numbered, one, untilAborted, useKit, waitsOf } from '../support/kit';
import { until } from '../support/wait';

const kit = useKit();

/** Three steps that log their calls. `script` decides what each call, such as `ship` or `undo charge`, does. */
function saga(script: Record<string, (context: HandlerContext) => unknown> = {}, options: Partial<RouteOptions> = {}) {
  const calls: string[] = [];
  const contexts: Record<string, object> = {};
  const call = (name: string) => async (_: unknown, context: HandlerContext) => {
    calls.push(name);
    contexts[name] = { ...context };
    await script[name]?.(context);
    return `${name}-id`;
  };
  const steps = route({ topic: 't', retry: { delays: ['1h', '1h'] }, ...options })
    .step('reserve', call('reserve'), { undo: call('undo reserve') })
    .step('charge', call('charge'), { undo: call('undo charge'), undoRetry: { delays: ['1m'] } })
    .step('ship', call('ship'), { undo: call('undo ship') });
  return { steps, calls, contexts: contexts as Record<string, Record<string, unknown>> };
}

describe('steps', () => {
  test('a retry resumes at the failed step, with the earlier results and a key of its own', async () => {
    const { steps, calls, contexts } = saga({ ship: ({ attempt }) => attempt < 3 && fail() });
    expect((await kit.deliver(steps, one)).endings).toEqual(['handled']);
    expect(calls).toEqual(['reserve', 'charge', 'ship', 'ship', 'ship']);
    expect(contexts.ship.results).toEqual({ reserve: 'reserve-id', charge: 'charge-id' });
    expect(new Set(Object.values(contexts).map(({ idempotencyKey }) => idempotencyKey)).size).toBe(3);
  });

  test("exhaustion undoes in reverse, the failed step's included, and the dead letter says so", async () => {
    const { steps, calls, contexts } = saga({ ship: () => fail() });
    const { deadLetters } = await kit.deliver(steps, one);
    expect(calls.slice(4)).toEqual(['ship', 'undo ship', 'undo charge', 'undo reserve']);
    expect(contexts['undo ship'].result).toBeUndefined();
    expect(contexts['undo charge']).toMatchObject({ result: 'charge-id', stepKey: contexts.charge.idempotencyKey });
    expect(contexts['undo charge'].idempotencyKey).not.toBe(contexts.charge.idempotencyKey);
    expect(headersOf(deadLetters[0])).toMatchObject({
      'ackflow-step': 'ship',
      'ackflow-attempts': '3',
      'ackflow-finished-steps': 'reserve,charge',
      'ackflow-undone-steps': 'ship,charge,reserve',
    });
  });

  test('an undo has retries of its own; one that fails is reported, and earlier steps are still undone', async () => {
    const { steps } = saga({ charge: () => fail(new PermanentError('declined')), 'undo charge': () => fail() });
    const { undos, deadLetters, logs } = await kit.deliver(steps, one);
    expect(undos).toMatchObject([
      { step: 'charge', attempt: 1, result: 'failed', waitMs: MINUTE },
      { step: 'charge', attempt: 2, result: 'failed' },
      { step: 'reserve', attempt: 1, result: 'succeeded' },
    ]);
    expect(deadLetters).toMatchObject([{ reason: 'permanent', undoneSteps: ['reserve'] }]);
    expect(headersOf(deadLetters[0])['ackflow-failed-undos']).toBe('[{"step":"charge","error":"Error: down"}]');
    expect(logs).toContainEqual(expect.objectContaining({ level: 'error', msg: 'undo failed', step: 'charge' }));
  });

  test("a key's next record waits for the undos of the one before", async () => {
    const { steps, calls } = saga({ reserve: ({ record }) => record.offset === '0' && fail(new PermanentError('no')) });
    await kit.deliver(steps, [...one, ...one]);
    expect(calls).toEqual(['reserve', 'undo reserve', 'reserve', 'charge', 'ship']);
  });

  test("a step's retry and timeout replace the route's", async () => {
    const own = route({ topic: 't', retry: { attempts: 1 } }).step('slow', (_, { signal }) => untilAborted(signal), {
      timeout: '20ms',
      retry: { delays: ['1h'] },
    });
    const delivery = await kit.deliver(own, one);
    expect([waitsOf(delivery), delivery.deadLetters[0].error.name]).toEqual([[HOUR], 'TimeoutError']);
  });

  test.each([
    ['a BigInt', 1n],
    ['over 256 KB', 'x'.repeat(300_000)],
  ])('a result that is %s is refused, and its step runs once and is undone', async (_, result) => {
    const undo = jest.fn();
    const steps = route({ topic: 't' })
      .step('first', () => result as unknown, { undo })
      .step('second', () => undefined);
    const { attempts, deadLetters } = await kit.deliver(steps, one);
    expect([attempts.length, undo.mock.calls.length]).toEqual([1, 1]);
    expect(deadLetters).toMatchObject([{ error: { name: 'ResultError' }, undoneSteps: ['first'] }]);
  });

  test('a deadline undoes what was done, and does not bind the undos', async () => {
    const throttled = () => fail(new RetryLaterError('429', { after: '1d' }));
    const { steps } = saga(
      { charge: throttled, 'undo charge': ({ attempt }) => attempt < 2 && fail() },
      { deadline: '1h' },
    );
    expect((await kit.deliver(steps, one)).deadLetters).toMatchObject([
      { reason: 'deadline', finishedSteps: ['reserve'], undoneSteps: ['charge', 'reserve'] },
    ]);
  });

  test('cancelling one record in backoff undoes it at once, and leaves the other', async () => {
    const { steps } = saga({ ship: ({ attempt }) => attempt < 2 && fail() });
    const delivery = await kit.deliver(steps, numbered(2), { until: '1m' });
    await delivery.cancel({ offsets: [1], until: '1m' });
    expect(delivery.deadLetters).toMatchObject([
      { offset: 1, reason: 'cancelled', attempts: 1, undoneSteps: ['ship', 'charge', 'reserve'] },
    ]);
    await delivery.resume();
    expect(delivery.endings).toEqual(['handled', 'deadLettered']);
  });

  test('cancelling aborts a running step and undoes it; a record that never ran has nothing to undo', async () => {
    const { steps, calls, contexts } = saga({ charge: ({ signal }) => untilAborted(signal) });
    const delivery = await kit.deliver(steps, [...one, ...one], { until: () => calls.includes('charge') });
    await delivery.cancel();
    expect((contexts.charge.signal as AbortSignal).reason.name).toBe('CancelledError');
    expect(calls).toEqual(['reserve', 'charge', 'undo charge', 'undo reserve']);
    expect(delivery.deadLetters.map(({ reason }) => reason)).toEqual(['cancelled', 'cancelled']);
  });

  test('a deploy that changes finished steps makes the record wait until they are restored', async () => {
    const delivery = await kit.deliver(saga({ ship: () => fail() }).steps, one, { until: '1m' });
    const wrong = jest.fn();
    await delivery.deploy(route({ topic: 't' }).step('charge', wrong).step('ship', wrong), { until: '61m' });
    expect(delivery.attempts.at(-1)).toMatchObject({ result: 'postponed', error: { name: 'StepsChanged' } });
    const restored = saga();
    await delivery.deploy(restored.steps);
    expect([wrong.mock.calls, restored.calls, delivery.endings]).toEqual([[], ['ship'], ['handled']]);
  });

  test('an undo is never given a value that no longer passes the schema, and is reported as failed', async () => {
    const delivery = await kit.deliver(saga({ charge: () => fail() }).steps, one, { until: '1m' });
    const stricter = saga({}, { schema: z.string() as never, undecodable: 'discard' });
    await delivery.deploy(stricter.steps);
    expect(stricter.calls).toEqual([]);
    expect(delivery.deadLetters).toMatchObject([{ failedUndos: [{ step: 'charge' }, { step: 'reserve' }] }]);
  });

  test('a first step that has been tried is not discarded in silence when the schema changes', async () => {
    const delivery = await kit.deliver(saga({ reserve: () => fail() }).steps, one, { until: '1m' });
    await delivery.deploy(saga({}, { schema: z.string() as never, undecodable: 'discard' }).steps);
    expect(delivery.deadLetters).toMatchObject([{ failedUndos: [{ step: 'reserve' }] }]);
  });
});

describe('filter', () => {
  test('a record that it turns down is done without being handled', async () => {
    const seen: number[] = [];
    const even = route({ topic: 't', schema: z.number(), filter: async (value) => value % 2 === 0 });
    const { endings } = await kit.deliver(
      even.handle((value) => seen.push(value)),
      numbered(3),
    );
    expect([seen, endings]).toEqual([
      [0, 2],
      ['handled', 'filtered', 'handled'],
    ]);
  });

  test('it cannot drop a record whose first step may have had an effect', async () => {
    const { steps } = saga({ reserve: () => fail() }, { filter: (_, { attempt }) => attempt === 1 });
    expect((await kit.deliver(steps, one)).deadLetters).toMatchObject([{ undoneSteps: ['reserve'] }]);
  });

  test('one that throws is asked again', async () => {
    const { steps, calls } = saga({}, { filter: (_, { attempt }) => attempt === 1 && fail() });
    const { attempts } = await kit.deliver(steps, one);
    expect([calls, attempts.at(-1)]).toMatchObject([[], { result: 'filtered', attempt: 2 }]);
  });
});

describe('output', () => {
  test('text, bytes, JSON and null are published under the source key, and undefined is not', async () => {
    const results = ['text', Buffer.from([0xff]), { a: 1 }, null, undefined];
    const mapped = route({ topic: 't', schema: z.number(), output: 'out' }).handle((at) => results[at]);
    const { output, endings } = await kit.deliver(mapped, numbered(5));
    expect(output.map(({ topic, key, value }) => [topic, `${key}`, value?.toString('latin1')])).toEqual(
      ['text', 'ÿ', '{"a":1}', undefined].map((value, at) => ['out', `key-${at}`, value]),
    );
    expect(endings).toEqual(Array(5).fill('handled'));
  });

  test('a failed publish outlasts the retry budget, reruns no handler and keeps key order', async () => {
    const handler = jest.fn((value) => value);
    let refusals = 8;
    const { output } = await kit.deliver(
      route({ topic: 't', output: 'out', retry: { attempts: 1 } }).handle(handler),
      numbered(2, () => 'same'),
      { beforePublish: () => refusals-- > 0 && fail() },
    );
    expect([handler.mock.calls.length, output.map(({ value }) => `${value}`)]).toEqual([2, ['0', '1']]);
  });

  test('an output that will never be accepted undoes every step and is a dead letter of the producing stage', async () => {
    const { steps, contexts } = saga({}, { output: 'out' });
    const { deadLetters } = await kit.deliver(steps, one, {
      beforePublish: ({ topic }) => topic === 'out' && fail(new PermanentError('too large')),
    });
    expect(deadLetters).toMatchObject([{ stage: 'producing', undoneSteps: ['ship', 'charge', 'reserve'] }]);
    expect(contexts['undo ship'].result).toBe('ship-id');
  });
});

describe('handleBatch', () => {
  const bulk = route({ topic: 't', schema: z.number(), retry: { delays: ['1m'] } });

  test('a call has at most `size` records and one for each key, in key order', async () => {
    const calls: number[][] = [];
    const { endings } = await kit.deliver(
      bulk.handleBatch((items) => void calls.push(items.map(({ value }) => value)), { size: 4 }),
      numbered(30, (value) => `key-${value % 6}`),
    );
    expect(Math.max(...calls.map(({ length }) => length))).toBe(4);
    for (const call of calls) expect(new Set(call.map((value) => value % 6)).size).toBe(call.length);
    expect(calls.flat().filter((value) => value % 6 === 1)).toEqual([1, 7, 13, 19, 25]);
    expect(endings).toEqual(Array(30).fill('handled'));
  });

  test('each record has its own outcome, and a throw fails them all', async () => {
    const outcomes = [undefined, new Error('busy'), new PermanentError('bad'), null];
    const mixed = bulk.handleBatch((items) =>
      items.map(({ value, attempt }) => (attempt > 1 ? null : outcomes[value])),
    );
    const first = await kit.deliver(mixed, numbered(4));
    expect(first.endings).toEqual(['handled', 'handled', 'deadLettered', 'handled']);
    expect(first.attempts.filter(({ attempt }) => attempt > 1)).toMatchObject([{ offset: 1 }]);
    const second = await kit.deliver(
      bulk.handleBatch(() => fail()),
      numbered(3),
    );
    expect(second.deadLetters).toMatchObject(Array(3).fill({ attempts: 2 }));
  });

  test('a list of the wrong length is never taken for success', async () => {
    const { deadLetters } = await kit.deliver(
      bulk.handleBatch(() => [null]),
      numbered(2),
    );
    expect(deadLetters).toMatchObject(Array(2).fill({ error: { name: 'ResultError' } }));
  });

  test('a record that timed out while it waited for a call is not written afterwards', async () => {
    const written: number[] = [];
    let finishFirst = () => {};
    const narrow = route({
      topic: 't',
      concurrency: 1,
      timeout: '300ms',
      retry: { attempts: 1 },
      // Record 1 arrives just after the only call has begun.
      format: async ({ value }) => {
        if (`${value}` === '1') await until(() => written.length);
        return Number(value);
      },
    }).handleBatch(async (items, { signal }) => {
      written.push(...items.map(({ value }) => value));
      if (items[0].value === 0) await new Promise<void>((resolve) => (finishFirst = resolve));
      signal.throwIfAborted();
    });
    const delivery = await kit.deliver(narrow, numbered(2));
    finishFirst();
    await delivery.resume();
    expect([written, delivery.endings]).toEqual([[0], ['deadLettered', 'deadLettered']]);
  });
});

test('a checkpoint survives a failure, a postponement and a deploy, and only the failure spends an attempt', async () => {
  const seen: unknown[] = [];
  const job = route({ topic: 't' }).handle(async (_, { attempt, resumeFrom, checkpoint, signal }) => {
    checkpoint({ part: seen.push([attempt, resumeFrom]) });
    if (seen.length === 1) fail();
    if (seen.length === 2) fail(new RetryLaterError('busy'));
    if (seen.length === 3) await untilAborted(signal);
  });
  const delivery = await kit.deliver(job, one, { until: () => seen.length === 3 });
  await delivery.deploy(job);
  expect(seen).toEqual([
    [1, undefined],
    [2, { part: 1 }],
    [2, { part: 2 }],
    [2, { part: 3 }],
  ]);
});
