// Promise 3.
import { setTimeout as sleep } from 'node:timers/promises';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

const retry = { attempts: 1e9, delay: '500ms', factor: 1 } as const;
const inTurn = (...offsets: number[]) => offsets.flatMap((offset) => [`begin ${offset}`, `done ${offset}`]);

scenario(
  'a key keeps its order across workflows, retries and a rebalance, while other keys go on',
  { route: { batch: 1, retry } },
  async (rig) => {
    const first = rig.run();
    await rig.send([{ key: 'a', failUntil: 'mended' }, { key: 'a', ms: 50 }, { key: 'a' }, { key: 'b' }]);
    await rig.seen('done', { offset: 3 });
    await rig.seen('failed', {}, 2);
    const second = await rig.run().joined();
    await first.stop();
    await rig.send([{ key: 'a' }, { key: 'b' }]);
    await rig.seen('done', { offset: 5 });
    await rig.seen('failed', { by: second.name });
    rig.set('mended');
    await rig.settled();

    const failures = rig.ledger.of('failed').flatMap(() => ['begin 0', 'failed 0']);
    expect(rig.ledger.story(0, 1, 2, 4)).toEqual([...failures, ...inTurn(0, 1, 2, 4)]);
    expect(rig.ledger.of('begin', { offset: 0 }).map(({ attempt }) => attempt)).toEqual(
      range(failures.length / 2 + 1, 1),
    );
  },
);

scenario(
  "ordering: 'partition' runs one record at a time, whatever its key, and other partitions go on",
  { partitions: 2, route: { ordering: 'partition', batch: 3, retry } },
  async (rig) => {
    rig.run();
    const keys = (n: number) => (n % 2 ? { key: `k${n}` } : {});
    await rig.send(range(9).map((n) => ({ partition: 0, ...keys(n), ms: 10, failUntil: n === 1 ? 'mended' : '' })));
    await rig.seen('failed', {}, 2);
    await rig.send([{ partition: 1 }]);
    await rig.seen('done', { partition: 1 });
    rig.set('mended');
    await rig.settled();

    const story = rig.ledger.all.flatMap(({ event, partition, offset }) => (partition ? [] : `${event} ${offset}`));
    const failures = rig.ledger.of('failed').flatMap(() => ['begin 1', 'failed 1']);
    expect(story).toEqual([...inTurn(0), ...failures, ...inTurn(...range(8, 1))]);
  },
);

scenario("ordering: 'none' lets a key's later records pass a failing one", { route: { retry } }, async (rig) => {
  rig.run({ route: { ordering: 'none' } });
  await rig.send([{ key: 'a', failUntil: 'mended' }, ...range(5).map(() => ({ key: 'a' }))]);
  await rig.seen('done', {}, 5);
  rig.set('mended');
  await rig.settled();
  expect(ascending(rig.ledger.offsets('done'))).toEqual(range(6));
});

scenario(
  'a slow record delays no other key and no keyless record, in its workflow or in later ones',
  { route: { batch: 10 } },
  async (rig) => {
    const others = range(46).map((n) => (n % 2 ? { key: `k${n % 5}` } : {}));
    await rig.send([{ key: 'slow', waitFor: 'go' }, { waitFor: 'go' }, { key: 'slow' }, ...others, { key: 'slow' }]);
    rig.run();
    await rig.seen('done', {}, 46);
    await rig.until(async () => (await rig.workflows('Completed')).length === 3 || sleep(300));
    expect(rig.ledger.story(0, 2, 49)).toEqual(['begin 0']);
    rig.set('go');
    await rig.settled();
    expect(rig.ledger.story(0, 2, 49)).toEqual(inTurn(0, 2, 49));
  },
);
