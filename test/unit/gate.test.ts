import { setImmediate as tick } from 'node:timers/promises';
import { Gate } from '../../activities/gate';

/** The order in which rounds get one slot, when all have asked before it is free. */
async function served(...rounds: [name: string, size: number, beganAt: number][]) {
  const gate = new Gate(2);
  const order: string[] = [];
  let total = 0;
  const request = (name, size, beganAt) => {
    let left = size;
    total += size;
    gate.request({
      queued: false,
      size,
      beganAt,
      wantsSlot: () => left > 0,
      takeSlot: () => void (left-- && order.push(name)),
    });
  };
  request('', 2, 0);
  while (order.length < 2) await tick();
  for (const round of rounds) request(...round);
  for (let before; (before = order.length) < total;) {
    gate.release();
    while (order.length === before) await tick();
  }
  return order.join('');
}

test('small rounds take turns', async () => {
  expect(await served(['a', 2, 9], ['b', 2, 1])).toBe('abab');
});

test('large rounds go one after another, in the order in which they began', async () => {
  expect(await served(['c', 3, 3], ['a', 3, 1], ['b', 3, 2])).toBe('aaabbbccc');
});

test('small and large rounds get every other slot, so that neither starves', async () => {
  expect(await served(['L', 5, 1], ['a', 2, 9], ['b', 1, 9])).toContain('LaLbLaL');
});
