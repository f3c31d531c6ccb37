// Promises 2, 4 and 7 when a worker dies with a record in its hands.
import { readRun } from '../support/rig/histories';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

scenario('a SIGKILL in mid-attempt repeats that attempt, with its number and idempotency key', {}, async (rig) => {
  const first = rig.run();
  await rig.send([{ key: 'a', waitFor: 'go' }, { key: 'a' }]);
  await rig.seen('begin');
  await first.kill();
  rig.set('go');
  rig.run();
  await rig.settled();

  expect(rig.ledger.story()).toEqual(['begin 0', 'begin 0', 'done 0', 'begin 1', 'done 1']);
  const [lost, repeat, next] = rig.ledger.of('begin');
  expect(repeat).toMatchObject({ attempt: 1, idempotencyKey: lost.idempotencyKey });
  expect(next.idempotencyKey).not.toBe(lost.idempotencyKey);
});

scenario("a dead worker's job goes to a living one, which resumes from its checkpoint", {}, async (rig) => {
  const first = rig.run();
  await rig.send([{ checkpoint: true, waitFor: 'go' }]);
  await rig.seen('begin');
  await rig.until(async () => (await rig.workflows())[0]?.memo?.begun, 'the first report');
  const second = await rig.run().started();
  await first.kill();

  expect(await rig.seen('begin', { by: second.name })).toMatchObject({ attempt: 1, resumeFrom: first.name });
  rig.set('go');
  await rig.settled();
  expect(rig.ledger.of('done')).toHaveLength(1);
});

scenario(
  'a record that kills every worker is dead-lettered without its neighbours',
  { route: { batch: 8, crashLimit: 1, retry: { attempts: 1 } } },
  async (rig) => {
    await rig.send(range(8).map((n) => ({ key: `k${n}`, crash: n === 5 })));
    rig.run({ only: 'consumer' });
    let worker = rig.run({ only: 'worker' });
    const supervise = () => {
      if (worker.ending) worker = rig.run({ only: 'worker' });
      return worker.logs(/Dead-lettered/).length > 0;
    };
    await rig.until(supervise, 'the dead letter', 240_000);
    await rig.settled();

    expect(await rig.verdicts()).toEqual(['5 crashed']);
    expect(ascending([...new Set(rig.ledger.offsets('done'))])).toEqual([0, 1, 2, 3, 4, 6, 7]);
  },
);

scenario(
  'a failure, a timeout, a killed worker, a throttle and a success are all on record',
  { route: { timeout: '15s', retry: { delays: ['200ms', '300ms'] } } },
  async (rig) => {
    const first = rig.run();
    await rig.send([{ byAttempt: [{ failures: 1 }, { waitFor: 'never' }, { waitFor: 'go', throttleUntil: 'calm' }] }]);
    await rig.seen('begin', { attempt: 3 });
    const [{ workflowId }] = await rig.workflows();
    await rig.until(async () => {
      const { raw } = await rig.client.workflow.getHandle(workflowId).describe();
      return raw.pendingActivities?.length;
    });
    await first.kill();
    const failures = [
      { attempt: 1, result: 'failed', error: { message: 'HTTP 500' }, waitMs: 200 },
      { attempt: 2, result: 'failed', error: { name: 'TimeoutError' }, waitMs: 300 },
    ];
    expect(workflowId).toMatch(new RegExp(`^${rig.group}/${rig.topic}/0/[^/]+/0$`));
    expect((await readRun(rig.client, { workflowId })).attempts).toMatchObject(failures);

    rig.set('go');
    const second = rig.run();
    await rig.seen('failed', { by: second.name });
    rig.set('calm');
    await rig.settled();
    const { attempts, lostRounds } = await readRun(rig.client, { workflowId });
    expect([...attempts.slice(0, 3), attempts.at(-1)]).toMatchObject([
      ...failures,
      { attempt: 3, result: 'postponed', error: { message: 'HTTP 429' } },
      { attempt: 3, result: 'handled' },
    ]);
    expect(lostRounds).toBeGreaterThan(0);
    expect(attempts[1].tookMs).toBeGreaterThan(14_900);
    expect(attempts[1].at).toBeGreaterThan(attempts[0].at);
  },
);

scenario(
  'a record that only waited for its key while workers died is not taken for their killer',
  { route: { batch: 1, retry: { attempts: 1e9, delay: '1s', factor: 1 } } },
  async (rig) => {
    await rig.send([{ key: 'a', failUntil: 'mended' }, { key: 'a' }]);
    let worker = rig.run();
    const { workflowId } = await rig.until(async () =>
      (await rig.workflows()).find((each) => each.workflowId.endsWith('/1')),
    );
    const waiting = rig.client.workflow.getHandle(workflowId);
    const rounds = async () =>
      (await waiting.fetchHistory()).events!.flatMap(({ activityTaskScheduledEventAttributes: round }) =>
        round ? [JSON.parse(Buffer.from(round.input!.payloads![0].data!).toString())] : [],
      );
    const isWaitingHere = async () =>
      (await waiting.describe()).raw.pendingActivities!.some(({ lastWorkerIdentity }) =>
        lastWorkerIdentity?.startsWith(`${worker.pid}@`),
      );
    while (((await rounds()).at(-1)?.losses ?? 0) < 3) {
      await rig.until(isWaitingHere);
      const lost = (await rounds()).at(-1).losses;
      await worker.kill();
      worker = rig.run();
      await rig.until(async () => (await rounds()).at(-1).losses > lost || (await isWaitingHere()));
    }
    rig.set('mended');
    await rig.seen('done', { offset: 1 });
    expect((await rounds()).filter(({ alone }) => alone)).toEqual([]);
  },
);
