// How many records go into a workflow, and how many are taken from Kafka at all.
import { setTimeout as sleep } from 'node:timers/promises';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

scenario('records sent a second apart get a workflow each, and a backlog shares workflows', {}, async (rig) => {
  rig.run();
  await rig.allCommitted();
  for (const n of range(5)) {
    await rig.send([{ key: 'a' }]);
    await Promise.all([rig.seen('done', { offset: n }), sleep(1000)]);
  }
  await rig.settled();
  await rig.until(async () => (await rig.workflows()).length >= 5);
  expect((await rig.workflows()).map(({ memo }) => memo!.records)).toEqual([1, 1, 1, 1, 1]);

  await rig.send(range(5000).map((n) => ({ key: `k${n}` })));
  await rig.settled();
  expect((await rig.workflows()).length).toBeLessThan(100);
});

scenario(
  'the cap on open workflows holds through a restart and a second consumer, and the rest waits in Kafka',
  { route: { batch: 5, maxUnfinished: { workflows: 10 } }, config: { shutdownGrace: '100ms' } },
  async (rig) => {
    await rig.send(range(20_000).map((n) => ({ key: `k${n}`, waitFor: n < 200 ? 'go' : '' })));
    const first = rig.run();
    await rig.seen('begin', {}, 50);
    await first.stop();
    const others = await Promise.all([rig.run().joined(), rig.run().joined()]);
    await rig.seen('begin', {}, 100);

    expect(await rig.committed()).toEqual([50]);
    expect(await rig.workflows()).toHaveLength(10);
    await Promise.all(others.map((subject) => subject.stop()));
    rig.set('go');
    rig.run({ route: { batch: 'auto' } });
    await rig.settled();
    expect(ascending(rig.ledger.offsets('done'))).toEqual(range(20_000));
  },
);

scenario(
  'the cap on unfinished records holds behind a failing key',
  { route: { maxUnfinished: { records: 300 }, retry: { attempts: 1e9, delay: '500ms', factor: 1 } } },
  async (rig) => {
    await rig.send(range(2000).map((n) => ({ key: 'a', failUntil: n === 0 ? 'mended' : '' })));
    rig.run();
    await rig.until(async () => (await rig.committed())[0] >= 300 || sleep(300));
    await rig.seen('failed', {}, rig.ledger.of('failed').length + 3);
    expect(await rig.committed()).toEqual([300]);

    rig.set('mended');
    await rig.settled();
    expect(rig.ledger.offsets('done')).toEqual(range(2000));
  },
);

scenario(
  'with many partitions, a backlog larger than its share of memory still fills a workflow',
  { partitions: 64 },
  async (rig) => {
    // Each is nearly three times the share of one partition among 64.
    for (const partition of range(8)) {
      for (const half of range(2))
        await rig.send(range(70).map((n) => ({ key: `${half}-${n}`.padEnd(10_000), partition })));
    }
    rig.run();
    await rig.settled();

    expect(rig.ledger.of('done')).toHaveLength(8 * 140);
    expect(Math.max(...(await rig.workflows()).map(({ memo }) => memo!.bytes as number))).toBeGreaterThan(1_000_000);
  },
);
