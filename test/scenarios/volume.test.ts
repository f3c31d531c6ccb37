// Many records through crashes and rebalances, with the chaos run's checker as the judge of all seven promises.
import { judge } from '../chaos/checker';
import { gather, type Fault } from '../chaos/evidence';
import { ATTEMPTS, orders, PARTITIONS, ROUTE, seeded } from '../chaos/workload';
import { range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

const options = { partitions: PARTITIONS, route: ROUTE };

scenario('100,000 records survive two kills, in order', options, async (rig) => {
  const all = orders(100_000, seeded(1));
  await rig.send(all.slice(0, 90_000));
  const faults: Fault[] = [];
  for (const lines of [50_000, 120_000]) {
    const subject = rig.run();
    await rig.until(() => rig.ledger.all.length > lines);
    await subject.kill();
    faults.push({ kind: 'kill', from: Date.now(), to: Date.now(), silenced: subject.name });
  }
  await rig.send(all.slice(90_000));
  rig.run();
  await rig.settled(200_000);

  const { broken, figures } = judge(await gather(rig, faults));
  const exhausted = all.filter(({ failures }) => failures === ATTEMPTS).length;
  expect(broken).toEqual({});
  expect(figures).toMatchObject({ records: 100_000, handled: 100_000 - exhausted, exhausted });
});

scenario('members that come and go repeat nothing, and a thawed owner harms nothing', options, async (rig) => {
  const commits: number[][] = [];
  let sent = 0;
  async function feedUntil(done: Promise<unknown>) {
    let isDone = false;
    for (void done.finally(() => (isDone = true)).catch(() => undefined); !isDone; sent += 20) {
      await rig.send(range(20, sent).map((n) => ({ key: `k${n % 60}`, ms: 5, failures: n % 100 ? 0 : ATTEMPTS })));
      commits.push(await rig.committed());
      await new Promise((resolve) => setTimeout(resolve, 400));
    }
    await done;
  }
  const [first, second] = [await rig.run().joined(), rig.run()];
  await feedUntil(second.joined());
  const third = rig.run();
  await feedUntil(third.joined());
  await feedUntil(first.stop());
  await rig.settled();
  expect(judge(await gather(rig, [], commits)).broken).toEqual({});

  await feedUntil(rig.seen('begin', {}, rig.ledger.of('begin').length + 30));
  const [from, joins] = [Date.now(), second.logs(/Joined the group/).length];
  second.freeze();
  await feedUntil(third.logged(/"partitions":6.*Joined/, third.logs(/"partitions":6.*Joined/).length + 1));
  await rig.allCommitted();
  second.thaw();
  const faults = [{ kind: 'freeze', from, to: Date.now(), silenced: second.name }];
  await feedUntil(second.logged(/Joined the group/, joins + 1));
  await rig.settled();

  const { broken, figures } = judge(await gather(rig, faults, commits));
  expect(broken).toEqual({});
  expect(figures).toMatchObject({ records: sent, exhausted: Math.ceil(sent / 100) });
});
