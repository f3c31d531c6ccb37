import fc from 'fast-check';
import { UNORDERED } from '../../workflows/keys';
import { STATE_BYTES } from '../../workflows/protocol';
import { Schedule } from '../../workflows/schedule';

const handled = (...records) => ({ result: 'handled', attempt: 1, records, startedAfterMs: [], tookMs: [] });
const failed = (record, waitMs, more = {}) => ({
  ...handled(record),
  result: 'failed',
  waitMs,
  next: { stage: 'handle', attempt: 2 },
  ...more,
});

function report(schedule, round, now, ...attempts) {
  schedule.checkIn(round.records);
  for (const each of attempts) schedule.apply(each, now);
}

test("a failed record holds back its key's later records, and no others, until it is due", () => {
  const schedule = new Schedule(Int32Array.of(7, 7, 8, 7), 'key');
  report(schedule, schedule.take(0), 0, failed(0, 1000));
  const others = schedule.take(999);
  expect(others.records).toEqual([2]);
  expect(schedule.nextDue(999).due).toBe(1000);
  expect(schedule.take(1000).records).toEqual([0, 1, 3]);
});

test.each([
  ['key', [1, 2]],
  ['none', [1, 2, 3]],
  ['partition', undefined],
])('with ordering %s, a failed first record lets %j go on', (ordering, free) => {
  const schedule = new Schedule(Int32Array.of(7, UNORDERED, UNORDERED, 7), ordering);
  report(schedule, schedule.take(0), 0, failed(0, 1000));
  expect(schedule.take(1)?.records).toEqual(free);
});

test('a record on its way to the dead letter no longer holds its key', () => {
  const schedule = new Schedule(Int32Array.of(7, 7), 'key');
  report(schedule, schedule.take(0), 0, failed(0, 0, { next: { stage: 'deadLetter', attempt: 1, aside: true } }));
  expect([schedule.take(0), schedule.take(0)]).toMatchObject([
    { stage: 'deadLetter', records: [0] },
    { stage: 'handle', records: [1] },
  ]);
});

test('a stopped partition starts nothing new until it is released', () => {
  const schedule = new Schedule(Int32Array.of(7, 8), 'key');
  report(schedule, schedule.take(0), 0, failed(0, 0, { hold: 'partition' }));
  expect(schedule.take(1e9)).toBeUndefined();
  schedule.obey('release');
  expect(schedule.take(0).records).toEqual([0, 1]);
});

test('a cancellation outlasts an attempt that stops the partition', () => {
  const schedule = new Schedule(Int32Array.of(7), 'key');
  const round = schedule.take(0);
  schedule.obey('cancel');
  report(schedule, round, 0, failed(0, 0, { hold: 'partition' }));
  expect(schedule.take(0).work).toMatchObject([{ task: { cancelled: true } }]);
});

test('cancelling cuts a backoff short, but not that of a dead letter', () => {
  const schedule = new Schedule(Int32Array.of(7, 8), 'key');
  report(
    schedule,
    schedule.take(0),
    0,
    failed(0, 9000),
    failed(1, 9000, { next: { stage: 'deadLetter', attempt: 2 } }),
  );
  schedule.obey('cancel');
  expect(schedule.take(0).work).toMatchObject([{ records: '0', task: { cancelled: true } }]);
  expect(schedule.take(0)).toBeUndefined();
});

test('of 16,384 records, the one that kills every worker is the only one blamed, within ten losses', () => {
  const [count, killer] = [16_384, 11_111];
  const schedule = new Schedule(
    Int32Array.from({ length: count }, (_, at) => at + 1),
    'key',
  );
  let losses = 0;
  for (let round; (round = schedule.take(0)) && !(round.work[0].task.crashes === 2);) {
    schedule.checkIn(round.records);
    if (!round.records.includes(killer)) schedule.apply({ ...handled(), records: round.records }, 0);
    else {
      losses++;
      schedule.lose(round.records, round.alone);
    }
  }
  expect(losses).toBeLessThanOrEqual(10);
  expect(schedule.standings.unfinished.filter((record) => schedule.standings.of(record).task.crashes)).toEqual([
    killer,
  ]);
});

test("no new record starts while the stored state is large, and a round's input stays bounded", () => {
  const schedule = new Schedule(
    Int32Array.from({ length: 200 }, (_, at) => at + 1),
    'key',
  );
  const heavy = (record) => failed(record, 10, { checkpoint: `${record}`.padEnd(10_000) });
  report(schedule, schedule.take(0), 0, ...Array.from({ length: 100 }, (_, record) => heavy(record)));
  expect(schedule.take(0)).toBeUndefined();
  const round = schedule.take(10);
  expect(Math.max(...round.records)).toBeLessThan(100);
  expect(JSON.stringify(round.work).length).toBeLessThan(STATE_BYTES + 11_000);
});

test("each record's results go with it through retries and continuing as new, and count towards the size of a round", () => {
  const records = Array.from({ length: 100 }, (_, at) => at);
  const keys = Int32Array.from(records, (at) => at + 1);
  const results = records.map((at) => ({ charge: `${at}`.padEnd(10_000) }));
  const first = new Schedule(keys, 'key');
  report(first, first.take(0), 0, { ...failed(0, 0), result: 'succeeded', records, results });
  first.apply(failed(1, 0), 0);
  const schedule = new Schedule(keys, 'key', JSON.parse(JSON.stringify(first.standings.save())));

  const { work } = schedule.take(0);
  expect(work.map(({ records }) => records)).toEqual(['0,2-26', '1']);
  expect(work.map((each) => each.results)).toEqual([[results[0], ...results.slice(2, 27)], [results[1]]]);
  schedule.apply(handled(...records.slice(1)), 0);
  schedule.apply(failed(0, 0, { next: { stage: 'deadLetter', attempt: 1 } }), 0);
  expect(schedule.standings.size).toBeLessThan(200);
});

test('whatever fails, is lost or continues as new: each record finishes once, never early, in key order and one at a time', () => {
  const cases = fc.tuple(
    fc.array(fc.integer({ min: 0, max: 5 }), { minLength: 1, maxLength: 40 }),
    fc.constantFrom('key', 'partition', 'none'),
    fc.infiniteStream(fc.noBias(fc.nat(99))),
  );
  const property = fc.property(cases, ([keys, ordering, dice]) => {
    const roll = () => dice.next().value;
    const laneOf = (record) => ({ key: keys[record], partition: 1, none: 0 })[ordering];
    let schedule = new Schedule(Int32Array.from(keys), ordering);
    const [finished, out, due] = [[], [], new Map()];
    for (let now = 0, steps = 0; finished.length < keys.length; steps++) {
      // Luck runs out, so that a schedule that stalls fails the test.
      const isCalm = steps > 200;
      expect(steps).toBeLessThan(1000);
      for (let round; (round = schedule.take(now)); out.push(round)) {
        const elsewhere = out.flatMap(({ records }) => records);
        for (const record of round.records) {
          expect(finished.includes(record) || elsewhere.includes(record)).toBe(false);
          expect(due.get(record) ?? 0).toBeLessThanOrEqual(now);
          const ahead = [...keys.keys()].filter(
            (other) => other < record && laneOf(other) && laneOf(other) === laneOf(record),
          );
          expect(ahead.filter((other) => !finished.includes(other) && !round.records.includes(other))).toEqual([]);
        }
      }
      if (out.length === 0) {
        now = schedule.nextDue(now).due;
        continue;
      }
      const [round] = out.splice(roll() % out.length, 1);
      schedule.checkIn(round.records);
      now += roll();
      if (!isCalm && roll() < 15) schedule.lose(round.records, round.alone);
      else {
        const stuck = new Set();
        for (const record of round.records) {
          if (stuck.has(laneOf(record))) continue;
          const fate = isCalm ? 99 : roll();
          if (fate < 40 && laneOf(record)) stuck.add(laneOf(record));
          if (fate < 15) continue; // the slice ended first
          if (fate < 40) due.set(record, now + 10 * fate);
          else finished.push(record);
          schedule.apply(fate < 40 ? failed(record, 10 * fate) : handled(record), now);
        }
      }
      if (out.length === 0 && roll() < 30) {
        schedule = new Schedule(Int32Array.from(keys), ordering, JSON.parse(JSON.stringify(schedule.standings.save())));
      }
    }
    expect(schedule.standings.unfinished).toEqual([]);
  });
  fc.assert(property, { seed: 3, numRuns: 150 });
});

test('a cancelled record does not wait for its key, and those behind it still do', () => {
  const schedule = new Schedule(Int32Array.of(7, 7, 7), 'key');
  report(schedule, schedule.take(0), 0, failed(0, 1000));
  schedule.obey('cancel', [1]);
  expect(schedule.take(0).records).toEqual([1]);
});

test('a suspect that only waits lets the other suspects run', () => {
  const schedule = new Schedule(Int32Array.of(1, 2, 3), 'key');
  for (let losses = 0; losses < 2; losses++) schedule.lose([0, 1, 2], false);
  schedule.stopSplitting([0]);
  expect([schedule.take(0).records, schedule.take(0).records]).toEqual([[0], [1]]);
});

test('no handler is retried while unwritten dead letters fill the workflow', () => {
  const schedule = new Schedule(Int32Array.of(1, 2), 'key');
  const next = { stage: 'deadLetter', attempt: 1, notes: { verdict: 'x'.repeat(2 * STATE_BYTES) } };
  report(schedule, schedule.take(0), 0, failed(0, 0), failed(1, 1000, { next }));
  expect(schedule.take(999)).toBeUndefined();
  report(schedule, schedule.take(1000), 1000, handled(1));
  expect(schedule.take(1000).records).toEqual([0]);
});
