import { defaultPayloadConverter } from '@temporalio/common';
import { PermanentError, RetryLaterError, route, type RetryOptions } from 'ackflow';
import { z } from 'zod';
import type { Report } from '../../workflows/protocol';
import {
  DAY,
  fail,
  headersOf,
  HOUR,
  MINUTE,
  numbered,
  one,
  SECOND,
  untilAborted,
  useKit,
  waitsOf,
} from '../support/kit';

const kit = useKit();
const failing = (retry?: RetryOptions) => route({ topic: 't', retry }).handle(() => fail());

describe('retry shapes', () => {
  test.each<[string, RetryOptions, number[]]>([
    ['growing, up to the default cap', { attempts: 12, jitter: 0 }, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]],
    ['fixed', { attempts: 4, delay: '30s', factor: 1, jitter: 0 }, [30, 30, 30]],
    ['capped', { attempts: 5, delay: '2s', factor: 3, maxDelay: '20s', jitter: 0 }, [2, 6, 18, 20]],
    ['longer than the default cap', { attempts: 3, delay: '1h', jitter: 0 }, [3600, 3600]],
    ['listed', { delays: ['1m', '5s', '1h'] }, [60, 5, 3600]],
    ['listed, repeating the last', { delays: ['1s', '1m'], attempts: 5 }, [1, 60, 60, 60]],
    ['immediate', { attempts: 3, delay: '0s' }, [0, 0]],
    ['none', { attempts: 1 }, []],
  ])('%s', async (_, retry, seconds) => {
    const delivery = await kit.deliver(failing(retry), one);
    const { attempts, deadLetters } = delivery;
    expect(waitsOf(delivery)).toEqual(seconds.map((each) => each * SECOND));
    expect(attempts.map(({ attempt }) => attempt)).toEqual([...attempts.keys()].map((at) => at + 1));
    expect(deadLetters).toMatchObject([{ reason: 'exhausted', attempts: seconds.length + 1 }]);
  });

  test('the defaults make 10 attempts, each wait within 20% of its due and none over 5 minutes', async () => {
    const waits = waitsOf(await kit.deliver(failing(), one));
    const shares = waits.map((wait, at) => wait / (2 ** at * SECOND));
    expect(shares).toHaveLength(9);
    expect(shares.filter((share) => share < 0.8 || share > 1.2)).toEqual([]);
    expect(new Set(shares).size).toBeGreaterThan(5);
    expect(Math.max(...waits)).toBeLessThanOrEqual(5 * MINUTE);
  });

  test('jitter spreads listed delays both ways, and never passes maxDelay', async () => {
    const listed = waitsOf(await kit.deliver(failing({ delays: ['1h'], attempts: 31, jitter: 0.5 }), one));
    expect(listed.filter((wait) => wait < HOUR / 2 || wait > 1.5 * HOUR)).toEqual([]);
    expect([listed.some((wait) => wait < HOUR), listed.some((wait) => wait > HOUR)]).toEqual([true, true]);
    const capped = waitsOf(await kit.deliver(failing({ delay: '1h', maxDelay: '1h', attempts: 16, jitter: 1 }), one));
    expect(Math.max(...capped)).toBeLessThanOrEqual(HOUR);
  });
});

async function historyOf(workflowId: string, runId?: string) {
  return (await kit.client.workflow.getHandle(workflowId, runId).fetchHistory()).events!;
}

/** From Temporal's own events, not from the kit's record. */
function storedReports(events: Awaited<ReturnType<typeof historyOf>>): Report[] {
  return events.flatMap((event) => {
    const marker = event.markerRecordedEventAttributes;
    const failure = marker?.failure ?? event.activityTaskFailedEventAttributes?.failure;
    const payloads =
      failure?.applicationFailureInfo?.details ??
      marker?.details?.result ??
      event.activityTaskCompletedEventAttributes?.result;
    return payloads?.payloads?.map((payload) => defaultPayloadConverter.fromPayload<Report>(payload)) ?? [];
  });
}

test("every attempt is in Temporal's history, with its time, error and next wait", async () => {
  const mixed = route({ topic: 't', timeout: '20ms', retry: { delays: ['1m', '1h'] } });
  const script = [
    () => fail(Object.assign(new Error('HTTP 500'), { code: 500 })),
    untilAborted,
    () => fail(new RetryLaterError('HTTP 429', { after: '10s' })),
    () => undefined,
  ];
  const { workflowId } = await kit.deliver(
    mixed.handle((_, { signal }) => script.shift()!(signal)),
    one,
  );
  const reports = storedReports(await historyOf(workflowId));
  expect(reports.flatMap(({ attempts }) => attempts)).toMatchObject([
    { attempt: 1, result: 'failed', error: { message: 'HTTP 500', code: '500' }, waitMs: MINUTE },
    { attempt: 2, result: 'failed', error: { name: 'TimeoutError' }, waitMs: HOUR, tookMs: [expect.any(Number)] },
    { attempt: 3, result: 'postponed', error: { message: 'HTTP 429' } },
    { attempt: 3, result: 'handled' },
  ]);
  expect(reports.filter(({ startedAt }) => !Date.parse(startedAt))).toEqual([]);
});

test('a record keeps its count, key, checkpoint and place in line when its workflow continues as new', async () => {
  const calls: [number, number, unknown][] = [];
  const keys = new Set<string>();
  const long = route({ topic: 't', schema: z.number(), retry: { delays: ['1h'], attempts: 200 } }).handle(
    (value, { attempt, resumeFrom, checkpoint, idempotencyKey }) => {
      calls.push([value, attempt, resumeFrom]);
      keys.add(idempotencyKey);
      checkpoint(attempt);
      if (value === 0) fail();
    },
  );
  const delivery = await kit.deliver(
    long,
    numbered(2, () => 'same'),
  );
  expect(calls).toEqual([...Array.from({ length: 200 }, (_, at) => [0, at + 1, at || undefined]), [1, 1, undefined]]);
  expect([keys.size, delivery.endings]).toEqual([2, ['deadLettered', 'handled']]);
  const last = await historyOf(delivery.workflowId);
  const first = await historyOf(
    delivery.workflowId,
    last[0].workflowExecutionStartedEventAttributes!.continuedExecutionRunId!,
  );
  expect(first.at(-1)!.workflowExecutionContinuedAsNewEventAttributes).toBeTruthy();
  const stored = storedReports([...first, ...last]).flatMap(({ attempts }) => attempts);
  expect(stored.filter(({ result }) => result === 'failed')).toHaveLength(200);
});

test("a key's later records wait out its backoff, and other keys do not", async () => {
  const done: string[] = [];
  const ordered = route({ topic: 't', format: 'text', retry: { delays: ['1h', '1h'] } }).handle((value, { attempt }) =>
    value === 'A1' && attempt < 3 ? fail() : done.push(value!),
  );
  await kit.deliver(
    ordered,
    ['A1', 'A2', 'A3', 'B1'].map((value) => ({ key: value[0], value })),
  );
  expect(done).toEqual(['B1', 'A1', 'A2', 'A3']);
});

describe('error rules', () => {
  class HttpError extends Error {
    constructor(readonly status: number) {
      super(`HTTP ${status}`);
    }
  }
  const wrapped = (cause: unknown) => new Error('outer', { cause: new Error('middle', { cause }) });
  const errors = [
    { when: (error: { response: { gone: boolean } }) => error.response.gone, retry: false },
    { type: HttpError, when: ({ status }: HttpError) => status < 500, retry: false },
    { type: [HttpError, RangeError], retry: { delays: ['1h', '2h'] } },
  ] as const;

  test.each<[string, unknown, number[], string]>([
    ['a class and a predicate', new HttpError(404), [], 'permanent'],
    ['the next rule, if the predicate fails', new HttpError(503), [HOUR, 2 * HOUR], 'exhausted'],
    ['a cause of a cause', wrapped(new RangeError('deep')), [HOUR, 2 * HOUR], 'exhausted'],
    ['a predicate alone', { response: { gone: true } }, [], 'permanent'],
    ["the route's policy, though a predicate throws", new TypeError('other'), [MINUTE], 'exhausted'],
    ['a PermanentError, before any rule', new HttpError(503), [], 'permanent'],
  ])('match %s', async (title, error, waits, reason) => {
    const thrown = title.includes('PermanentError') ? wrapped(new PermanentError('no', { cause: error })) : error;
    const ruled = route({ topic: 't', errors, retry: { delays: ['1m'] } }).handle(() => fail(thrown));
    const delivery = await kit.deliver(ruled, one);
    expect([waitsOf(delivery), delivery.deadLetters[0].reason]).toEqual([waits, reason]);
  });
});

describe('RetryLaterError', () => {
  test.each<[string, () => string | Date | null, number, number]>([
    ['seconds', () => '120', 2 * MINUTE, 2.4 * MINUTE],
    ['an HTTP date', () => new Date(Date.now() + HOUR).toUTCString(), HOUR - MINUTE, 1.2 * HOUR],
    ['a Date', () => new Date(Date.now() + HOUR), HOUR - MINUTE, 1.2 * HOUR],
    ['a duration', () => '10h', 10 * HOUR, 12 * HOUR],
    ['a year', () => '365d', DAY, DAY],
    ['0', () => '0', 800, 1200],
    ['garbage', () => 'soon 2', 800, 1200],
    ['no header', () => null, 800, 1200],
  ])('after %s waits within its bounds and spends no attempt', async (_, after, least, most) => {
    let calls = 0;
    const throttled = route({ topic: 't', retry: { attempts: 1 } }).handle(
      () => calls++ || fail(new RetryLaterError('429', { after: after() })),
    );
    const [first, second] = (await kit.deliver(throttled, one)).attempts;
    expect(first.waitMs).toBeGreaterThanOrEqual(least);
    expect(first.waitMs).toBeLessThanOrEqual(most);
    expect(second.atMs - first.atMs).toBeGreaterThan(first.waitMs! - 5 * SECOND);
    expect(second).toMatchObject({ attempt: 1, result: 'handled' });
  });

  test('200 throttled records all get through one slot, with no dead letter and no open breaker', async () => {
    let allowed = 10;
    const api = route({ topic: 't', concurrency: 1, retry: { attempts: 1 } }).handle(() =>
      allowed-- > 0 ? undefined : fail(new RetryLaterError('429', { after: '1h' })),
    );
    const delivery = await kit.deliver(api, numbered(200), { until: '30m' });
    expect(delivery.attempts).toHaveLength(200);
    for (allowed = 10; delivery.status === 'running'; allowed = 10) await delivery.resume({ until: '1h' });
    expect(delivery.endings).toEqual(Array(200).fill('handled'));
    expect(new Set(delivery.attempts.map(({ result }) => result))).toEqual(new Set(['handled', 'postponed']));
  });
});

describe('time limits', () => {
  test('a handler that returns because of its signal has still timed out', async () => {
    const quiet = route({ topic: 't', timeout: '20ms', retry: { attempts: 1 } }).handle((_, { signal }) =>
      untilAborted(signal).catch(() => undefined),
    );
    expect((await kit.deliver(quiet, one)).deadLetters).toMatchObject([{ error: { name: 'TimeoutError' } }]);
  });

  test.each([
    ['backoff', new Error('down')],
    ['throttling', new RetryLaterError('429', { after: '50m' })],
  ])('a deadline cuts %s short', async (_, error) => {
    const bounded = route({ topic: 't', deadline: '2h', retry: { delays: ['50m'], attempts: Infinity } });
    const { deadLetters, elapsedMs } = await kit.deliver(
      bounded.handle(() => fail(error)),
      one,
    );
    expect(deadLetters).toMatchObject([{ reason: 'deadline', error: { name: 'DeadlineError' } }]);
    expect(Math.round(elapsedMs / MINUTE)).toBe(120);
  });
});

describe('poison pills', () => {
  test('broken JSON and a schema failure are dead letters at once, with their bytes, and neighbours run', async () => {
    const seen: number[] = [];
    const orders = route({ topic: 't', schema: z.object({ id: z.number() }) }).handle(({ id }) => seen.push(id));
    const values = [{ id: 1 }, '{"id": secret', { id: 'two' }, Buffer.from([0xff]), '', null, { id: 4 }];
    const { deadLetters, attempts, logs } = await kit.deliver(
      orders,
      values.map((value) => ({ key: 'k', value, headers: { own: 'kept' } })),
    );
    expect([seen, attempts.length]).toEqual([[1, 4], 7]);
    const letters = deadLetters.toSorted((a, b) => a.offset - b.offset);
    expect(letters.map(({ error }) => `${error.name}: ${error.message}`)).toEqual([
      expect.stringMatching(/^DecodingError: the value is not valid JSON( at position \d+)?$/),
      expect.stringMatching(/^SchemaError: id: /),
      'DecodingError: the value is not UTF-8 text',
      'DecodingError: the value is empty, which is not valid JSON',
      expect.stringMatching(/^SchemaError: /),
    ]);
    expect(letters.map(({ value }) => value?.toString('latin1'))).toEqual([
      values[1],
      '{"id":"two"}',
      'ÿ',
      '',
      undefined,
    ]);
    expect(headersOf(letters[0])).toMatchObject({
      own: 'kept',
      'ackflow-stage': 'decoding',
      'ackflow-reason': 'invalid',
    });
    expect(JSON.stringify(logs)).not.toContain('secret');
  });

  test('whatever is thrown, by a handler or a filter, becomes a dead letter that describes it', async () => {
    const loop: Error = new Error('loop');
    loop.cause = loop;
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const thrown = ['text', null, undefined, 7n, Symbol('s'), Object.create(null), loop, revoked.proxy];
    const wild = route({
      topic: 't',
      schema: z.number(),
      retry: { attempts: 2 },
      filter: (at) => at < thrown.length || fail(new Error('filter')),
    }).handle((at) => {
      throw thrown[at];
    });
    const { deadLetters } = await kit.deliver(wild, numbered(thrown.length + 1), { until: '1m' });
    expect(deadLetters.toSorted((a, b) => a.offset - b.offset).map(({ error }) => error.message)).toEqual([
      ...['text', 'null', 'undefined', '7', 'Symbol(s)', '{}', 'loop'],
      'something that cannot be described was thrown',
      'filter',
    ]);
  });

  test('a 64-bit integer is exact in a handler and its output, or refused by the schema', async () => {
    const value = '{"id":9007199254740993,"min":-9223372036854775808,"small":7,"text":"9007199254740993"}';
    const seen: unknown[] = [];
    const echo = route({ topic: 't', output: 'out' }).handle((order) => (seen.push(order), order));
    expect(`${(await kit.deliver(echo, [{ value }])).output[0].value}`).toBe(value);
    expect(seen).toEqual([{ id: 9007199254740993n, min: -(2n ** 63n), small: 7, text: '9007199254740993' }]);
    const numeric = route({ topic: 't', schema: z.object({ id: z.number() }) }).handle(() => undefined);
    expect((await kit.deliver(numeric, [{ value }])).deadLetters).toMatchObject([{ reason: 'invalid' }]);
  });
});
