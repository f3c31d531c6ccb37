import { Turns, TurnTaker } from '../../src/runtime/turns';

const MB = 1024 * 1024;

function partitions(count) {
  const turns = new Turns();
  const woken: number[] = [];
  const takers = Array.from({ length: count }, (_, at) => new TurnTaker(turns, () => void woken.push(at)));
  return { takers, woken, answers: takers.map((taker) => taker.ask(true, 0)) };
}

function startLink(taker, bytes) {
  const listeners = new Set<() => void>();
  const link = {
    wantsHandlers: true,
    follow: (listener) => listeners.add(listener) && (() => listeners.delete(listener)),
    report() {
      link.wantsHandlers = false;
      for (const listener of listeners) listener();
    },
  };
  taker.passTo(link, bytes);
  taker.ask(false, 0);
  return link;
}

test('seven partitions go at once, and the rest follow in the order in which they asked', () => {
  const { takers, woken, answers } = partitions(9);
  expect(answers).toEqual([...Array(7).fill('go'), 'wait', 'wait']);
  const link = startLink(takers[0], 4 * MB);
  expect(woken).toEqual([]);
  link.report();
  expect(woken).toEqual([7]);
  expect([8, 7, 8].map((at) => takers[at].ask(true, 1))).toEqual(['wait', 'go', 'wait']);
});

test('batches that turn out small leave room for more, up to sixteen', () => {
  const { takers } = partitions(17);
  for (const taker of takers.slice(0, 7)) startLink(taker, MB);
  for (const taker of takers.slice(7, 16)) {
    expect(taker.ask(true, 0)).toBe('go');
    startLink(taker, MB);
  }
  expect(takers[16].ask(true, 0)).toBe('wait');
});

test('when the handlers are too slow to free a turn, the others go on without one', () => {
  const { takers } = partitions(8);
  expect([2499, 2500].map((now) => takers[7].ask(true, now))).toEqual(['wait', 'skip']);
});

test('a partition that is given up returns its turn and its place in the queue', () => {
  const { takers } = partitions(9);
  startLink(takers[0], 4 * MB);
  takers[0].close();
  takers[7].close();
  expect(takers[8].ask(true, 0)).toBe('go');
});
