// A process that is paused past its timeouts wakes up with work that has long gone to others.
import { range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

scenario('a thawed worker does not run the local rounds that it was given while frozen', {}, async (rig) => {
  const retry = { delays: ['1h'] } as const;
  const frozen = rig.run({ route: { batch: 2, retry } });
  await rig.send(range(8).map((n) => ({ key: `k${n >> 1}`, failures: n % 2 ? 0 : 1 })));
  await rig.until(async () => (await rig.workflows()).filter(({ memo }) => memo!.retrying).length === 4);
  frozen.freeze();
  for (const { workflowId } of await rig.workflows()) await rig.client.workflow.getHandle(workflowId).signal('retry');
  rig.run();
  await rig.settled();
  const calls = rig.ledger.of('begin').length;
  frozen.thaw();
  await frozen.logged(/Joined the group/, 2);
  await frozen.stop();

  expect(rig.ledger.of('begin').slice(calls)).toEqual([]);
});

scenario('a thawed worker does not run ordinary rounds that have timed out', { route: { batch: 2 } }, async (rig) => {
  const frozen = await rig.run({ only: 'worker' }).started();
  rig.run({ only: 'consumer' });
  await rig.send([{}]);
  await rig.settled();
  frozen.freeze();
  rig.run({ only: 'worker' });
  await rig.send(range(8).map((n) => ({ key: `k${n >> 1}` })));
  await rig.settled();
  frozen.thaw();
  await frozen.logged(/not found|NotFound/i);
  await frozen.stop();

  expect(rig.ledger.offsets('begin', { by: frozen.name })).toEqual([0]);
});

scenario('a job that was frozen in its first second is aborted when it thaws', {}, async (rig) => {
  const frozen = rig.run();
  await rig.send([{ waitFor: 'go' }]);
  await rig.seen('begin');
  frozen.freeze();
  const other = rig.run();
  await rig.seen('begin', { by: other.name });
  frozen.thaw();

  // A lease lasts 8 seconds. This one must not be renewed on the strength of the other worker's run.
  await rig.until(() => rig.ledger.of('aborted', { by: frozen.name })[0], 'the abort', 40_000);
  rig.set('go');
  await rig.settled();
  expect(rig.ledger.of('done')).toMatchObject([{ by: other.name }]);
});
