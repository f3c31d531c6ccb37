import { route } from 'ackflow';
import { routeSchema } from '../../src/core/route-check';
import { Pacer } from '../../src/runtime/pacer';

const pacerOf = (options = {}, typical?) =>
  new Pacer(routeSchema.parse(route({ topic: 't', ...options }).handle(() => undefined)), typical);
const linkOf = (memo = {}, status = 'open') => ({
  state: {
    status,
    memo: { records: 1, unfinished: 1, bytes: 100, since: Date.now(), begun: false, paceMs: 0, halt: '', ...memo },
  },
});

function reported(pacer, memo, status) {
  const link = linkOf({ begun: true, ...memo }, status);
  pacer.started(link, 0);
  pacer.observe(link);
  return link;
}

test('the first workflow holds one record, and the next waits to hear how it went', () => {
  const pacer = pacerOf();
  expect([pacer.hold([], 5000, 0), pacer.limit([], 5000, 0)]).toEqual([undefined, 1]);
  pacer.started(linkOf(), 0);
  expect(pacer.hold([], 5000, 100)).toBe('pace');
  expect(pacer.hold([], 1, 100)).toBeUndefined();
});

test.each([
  [{ paceMs: 20 }, {}, 100_000, 10_000],
  [{ paceMs: 1 }, {}, 100_000, 16_384],
  [{ paceMs: 20 }, { batch: 7 }, 100_000, 7],
  [{ paceMs: 20 }, { rateLimit: { calls: 5, per: '1s' } }, 100_000, 50],
  [{ paceMs: 20 }, { maxUnfinished: { records: 31 } }, 100_000, 30],
  [{ paceMs: 3000 }, {}, 150, 1],
  [{ paceMs: 3000 }, {}, 2000, 20],
  [{ paceMs: 7_200_000 }, {}, 2000, 1],
  [{ paceMs: 0 }, {}, 2000, 1],
])(
  'after a report of %j, with %j and a backlog of %d, a workflow holds up to %d records',
  (memo, options, backlog, limit) => {
    const pacer = pacerOf(options);
    expect(pacer.limit([reported(pacer, memo)], backlog, 0)).toBe(limit);
  },
);

test('a partition begins with the pace that another of its route has measured, and then keeps its own', () => {
  const typical = {};
  const [first, second] = [pacerOf({}, typical), pacerOf({}, typical)];
  reported(first, { paceMs: 20 });
  expect(second.limit([], 100_000, 0)).toBe(10_000);
  reported(second, { paceMs: 200 });
  expect([first, second].map((pacer) => pacer.limit([], 100_000, 0))).toEqual([10_000, 1000]);
});

test('one slow call does not open the gates, and a quick workflow after it brings batches back', () => {
  const pacer = pacerOf();
  reported(pacer, { paceMs: 2000 });
  for (let count = 0; count < 3; count++) pacer.started(linkOf(), 0);
  expect(pacer.hold([], 2000, 0)).toBe('pace');
  reported(pacer, {}, 'finished');
  expect(pacer.limit([], 2000, 0)).toBeGreaterThanOrEqual(400);
});

test('while no worker answers, workflows become fewer and fuller', () => {
  const pacer = pacerOf();
  const limits = [0, 3500, 7000, 10_500].map((now) => {
    expect(pacer.hold([], 9000, now)).toBeUndefined();
    const limit = pacer.limit([], 9000, now);
    pacer.started(linkOf(), now);
    expect(pacer.hold([], 9000, now + 3499)).toBe('pace');
    return limit;
  });
  expect(limits).toEqual([1, 16, 256, 4096]);
});

test.each([
  ['stopped', [{ halt: 'stopped' }]],
  ['busy', [{ halt: 'busy' }, { halt: 'busy' }]],
  ['full', [{ records: 100_000, unfinished: 100_000 }]],
  ['full', [{ bytes: 64 * 1024 * 1024 }]],
  ['full', Array(250).fill({})],
  [undefined, Array(100).fill({ records: 16_384, bytes: 4_000_000 })],
])('intake is held as %s (%#)', (hold, memos) => {
  expect(
    pacerOf().hold(
      memos.map((memo) => linkOf(memo)),
      10,
      0,
    ),
  ).toBe(hold);
});

test('an open breaker slows intake to a trickle, until a later workflow finishes', () => {
  const pacer = pacerOf();
  const open = [reported(pacer, { halt: 'breaker', paceMs: 1, since: 1 })];
  expect(pacer.hold(open, 9000, 1000)).toBe('breaker');
  expect([pacer.hold(open, 9000, 2000), pacer.limit(open, 9000, 2000)]).toEqual([undefined, 16]);
  reported(pacer, { since: 2 }, 'finished');
  expect([pacer.hold(open, 9000, 1), pacer.limit(open, 9000, 1)]).toEqual([undefined, 16_384]);
});

test('behind a long queue records are gathered into full workflows, but a free key waits two seconds at most', () => {
  const pacer = pacerOf();
  const queue = (depth, holdsAll) => ({ depth, holdsAll: () => holdsAll });
  const open = [reported(pacer, { paceMs: 900 })];
  expect([2, 3].map((depth) => pacer.limit(open, 10, 0, depth))).toEqual([222, 16_384]);
  expect(pacer.gathers(queue(2, true), 0)).toBe(false);
  expect([1999, 2000].map((now) => pacer.gathers(queue(42, false), now))).toEqual([true, false]);
  expect([9999, 10_000].map((now) => pacer.gathers(queue(42, true), now))).toEqual([true, false]);
});
