// Promises 1 and 2 at the hand-off: start, then commit, with the process dying anywhere in between.
import { setTimeout as sleep } from 'node:timers/promises';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

const hundred = range(100).map((n) => ({ key: `k${n % 10}` }));

for (const [signal, end] of [
  ['SIGKILL', 'kill'],
  ['SIGTERM', 'stop'],
] as const) {
  scenario(`a ${signal} before the start loses nothing`, {}, async (rig) => {
    const temporal = await rig.proxy(rig.temporalAddress);
    const first = rig.run({ temporalAddress: temporal.address });
    await rig.allCommitted();
    temporal.stall();
    await rig.send(hundred);
    await first.logged(/Temporal is failing/);
    expect(await first[end]()).toBe(end === 'stop' ? 0 : signal);
    expect(await rig.committed()).toEqual([0]);
    expect(rig.ledger.all).toEqual([]);

    rig.run();
    await rig.settled();
    expect(ascending(rig.ledger.offsets('begin'))).toEqual(range(100));
  });
}

for (const batch of [7, 100]) {
  const title = `a finished workflow whose commit was lost is not run again, when 60 records come back in batches of ${batch}`;
  scenario(title, {}, async (rig) => {
    const first = rig.run({ route: { batch: 60 } });
    await rig.allCommitted();
    rig.set(`drop-commits-of-${first.name}`);
    await rig.send(hundred);
    await rig.until(async () => (await rig.workflows('Completed')).length > 0 || sleep(300));
    await first.kill();
    expect(await rig.committed()).toEqual([0]);
    expect(ascending(rig.ledger.offsets('done'))).toEqual(range(60));

    rig.run({ route: { batch } });
    await rig.settled();
    expect(ascending(rig.ledger.offsets('begin'))).toEqual(range(100));
  });
}

scenario(
  "a key's records are not run again after their workflow has continued as new and its commit was lost",
  { route: { batch: 3, retry: { attempts: 1e9, delay: '0s' } } },
  async (rig) => {
    const consumer = rig.run({ only: 'consumer' });
    rig.run({ only: 'worker' });
    await rig.allCommitted();
    rig.set(`drop-commits-of-${consumer.name}`);
    await rig.send([{ key: 'a' }, { key: 'a', failUntil: 'mended' }, { key: 'a' }]);
    await rig.seen('failed');
    await consumer.kill();
    await rig.until(async () => (await rig.workflows()).length > 1 || sleep(1000), 'a second run');
    rig.set('mended');
    await rig.seen('done', { offset: 2 });
    expect(await rig.committed()).toEqual([0]);

    rig.run({ only: 'consumer' });
    await rig.settled();
    expect(rig.ledger.offsets('done')).toEqual([0, 1, 2]);
  },
);
