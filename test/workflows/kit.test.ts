import { route } from 'ackflow';
import { startTestKit } from 'ackflow/testing';
import { DAY, fail, HOUR, MINUTE, numbered, one, untilAborted, useKit, waitsOf } from '../support/kit';

const kit = useKit();

test('a week of backoff, with an attempt that times out, gives the right times 20 times in a row', async () => {
  const delays = ['1m', '1h', '1d', '6d'];
  const week = route({ topic: 'orders', retry: { delays }, timeout: '20ms' }).handle((_, { attempt, signal }) =>
    attempt === 2 ? untilAborted(signal) : fail(),
  );
  for (let run = 0; run < 20; run++) {
    const delivery = await kit.deliver(week, one);
    expect(waitsOf(delivery)).toEqual([MINUTE, HOUR, DAY, 6 * DAY]);
    expect(delivery.attempts.map(({ atMs }) => Math.round(atMs / MINUTE))).toEqual([0, 1, 61, 1501, 10_141]);
    expect(delivery.attempts[1].error?.name).toBe('TimeoutError');
    expect(delivery.deadLetters).toMatchObject([{ topic: 'orders.test.dlq', reason: 'exhausted', attempts: 5 }]);
    expect(Math.round(delivery.elapsedMs / MINUTE)).toBe(10_141);
  }
});

test('keys, values, headers and timestamps reach the handler as given', async () => {
  const seen: unknown[] = [];
  const echo = route({ topic: /^raw-/, format: 'bytes', ordering: 'partition' }).handle((_, { record, log }) => {
    log.info({ note: 1 }, 'Seen');
    seen.push(record);
  });
  const { logs } = await kit.deliver(
    echo,
    [
      { key: Buffer.from([255]), value: 'text', headers: { a: 'b', none: null }, timestamp: 5 },
      { value: { id: 2n ** 63n } },
      { value: null },
    ],
    { topic: 'raw-1' },
  );
  const headers = [
    ['a', Buffer.from('b')],
    ['none', null],
  ];
  expect(seen).toMatchObject([
    { topic: 'raw-1', offset: '0', timestamp: 5, key: Buffer.from([255]), value: Buffer.from('text'), headers },
    { offset: '1', key: null, value: Buffer.from('{"id":9223372036854775808}') },
    { offset: '2', value: null },
  ]);
  expect(logs[0]).toMatchObject({ level: 'info', msg: 'Seen', note: 1, offset: '0' });
});

test('`until` stops after so much virtual time, and the delivery can go on', async () => {
  let isUp = false;
  const hourly = route({ topic: 't', retry: { delays: ['1h'], attempts: Infinity } }).handle(() => isUp || fail());
  const delivery = await kit.deliver(hourly, one, { until: '150m' });
  expect([delivery.status, delivery.attempts.length, delivery.endings]).toEqual(['running', 3, [undefined]]);
  expect(Math.round(delivery.elapsedMs / MINUTE)).toBe(150);
  isUp = true;
  await delivery.resume();
  expect([delivery.status, delivery.attempts.length, delivery.endings]).toEqual(['finished', 4, ['handled']]);
  await expect(delivery.cancel()).rejects.toThrow('nothing to cancel');
});

test('a delivery left retrying, held or running does not disturb the next', async () => {
  const retrying = route({ topic: 't', retry: { delays: ['1m'], attempts: Infinity } }).handle(() => fail());
  const held = route({ topic: 't', deadLetter: false, retry: { attempts: 1 } }).handle(() => fail());
  const running = route({ topic: 't' }).handle((_, { signal }) => untilAborted(signal));
  const week = route({ topic: 't', retry: { delays: ['7d'] } }).handle(() => fail());
  let looks = 0;
  for (const [left, until] of [[retrying, '90s'], [held], [running, () => ++looks > 20]] as const) {
    const earlier = await kit.deliver(left, one, { until });
    expect(waitsOf(await kit.deliver(week, one))).toEqual([7 * DAY]);
    expect(earlier.attempts.length).toBeLessThan(4);
    await expect(earlier.resume()).rejects.toThrow('one at a time');
  }
});

test('mistakes in a test are explained', async () => {
  const plain = route({ topic: 't' }).handle(() => undefined);
  await expect(kit.deliver(plain, [])).rejects.toThrow('1 to 16384 records');
  await expect(kit.deliver(plain, [{ id: 1 } as never])).rejects.toThrow('Record 0 has no value');
  await expect(kit.deliver(plain, one, { topic: 'other' })).rejects.toThrow('Set `topic`');
  await expect(kit.deliver(plain, one, { until: '5' })).rejects.toThrow('until is "5", but must be a duration');
  await expect(kit.deliver(route({ topic: /t/ }).handle(fail), one)).rejects.toThrow('Set `topic`');
  await expect(kit.deliver(route({ topic: 't', timeout: '5' }).handle(fail), one)).rejects.toThrow('timeout is "5"');
  await expect(kit.deliver(route({ topic: 't' }).workflow('w', { taskQueue: 'q' }), one)).rejects.toThrow(
    '.workflow()',
  );
  await expect(startTestKit({ serverPath: './no-such-server' })).rejects.toThrow('no time-skipping server at');
  expect((await kit.deliver(plain, numbered(2))).endings).toEqual(['handled', 'handled']);
});
