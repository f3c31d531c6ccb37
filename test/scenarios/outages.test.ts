// Promise 7: trouble with the infrastructure is said aloud, is waited out, and spends no attempt.
import { freePort } from '../../src/dev/ports';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';
import { unique } from '../support/servers';
import { createTopic } from '../support/kafka';

const once = { route: { retry: { attempts: 1 } } };
const orders = (count: number) => range(count).map((n) => ({ key: `k${n}` }));

scenario('a silent Temporal, for longer than the session, causes no rebalance and no commit', once, async (rig) => {
  const temporal = await rig.proxy(rig.temporalAddress);
  const subject = rig.run({ temporalAddress: temporal.address, telemetryPort: await freePort() });
  await rig.allCommitted();
  temporal.stall();
  await rig.send(orders(20));
  const { time } = await subject.logged(/Temporal is failing/);
  await rig.until(() => Date.now() > Date.parse(time as string) + 12_000, 'the outage to outlast the session');
  expect(await rig.committed()).toEqual([0]);
  expect(await subject.get('/readyz')).toEqual({ status: 503, text: expect.stringContaining('Temporal') });
  temporal.heal();
  await rig.settled();

  await subject.logged(/Recovered/);
  expect(subject.logs(/Joined the group/)).toHaveLength(1);
  expect(ascending(rig.ledger.offsets('begin'))).toEqual(range(20));
  expect(await rig.verdicts()).toEqual([]);
});

scenario('with Kafka away, the consumer warns and recovers, and a dead letter waits for it', once, async (rig) => {
  const kafka = await rig.proxy(rig.brokers[0]);
  const subject = rig.run({ kafkaProxies: { [rig.brokers[0]]: kafka.address } });
  await rig.send([{ waitFor: 'go', permanent: true }]);
  await rig.seen('begin');
  await rig.allCommitted();
  kafka.cut();
  rig.set('go');
  await rig.send(orders(20));
  await subject.logged(/Cannot reach or join/);
  await subject.logged(/deadLetter failed/, 2);
  await rig.statusSays(/cannot write a dead letter/);
  kafka.heal();
  await rig.settled();

  expect(ascending(rig.ledger.offsets('begin'))).toEqual(range(21));
  expect(await rig.verdicts()).toEqual(['0 permanent']);
});

scenario(
  'without a worker, or with one that lacks the route, records wait and the queue is named',
  once,
  async (rig) => {
    const consumer = rig.run({ only: 'consumer' });
    await rig.send(orders(10));
    expect((await consumer.logged(/No worker has taken/)).msg).toContain(`"${rig.group}"`);

    const topic = unique('other');
    await createTopic(topic);
    const stranger = rig.run({ only: 'worker', topic });
    expect(await stranger.logged(/has no route/, 2)).toMatchObject({ taskQueue: rig.group, topic: rig.topic });
    await stranger.stop();

    rig.run({ only: 'worker' });
    await rig.settled();
    expect(ascending(rig.ledger.offsets('done', { attempt: 1 }))).toEqual(range(10));
    await consumer.logged(/Recovered/);
  },
);

scenario('a worker that is cut off from Temporal aborts its job before another takes it', once, async (rig) => {
  const temporal = await rig.proxy(rig.temporalAddress);
  const cutOff = rig.run({ temporalAddress: temporal.address });
  await rig.send([{ child: true, waitFor: 'never' }]);
  await rig.until(async () => (await rig.workflows())[0]?.memo?.begun, 'the first report');
  const other = await rig.run({ script: {} }).started();
  temporal.stall();
  await rig.settled();

  expect(rig.ledger.all.filter(({ event }) => event !== 'childEnded')).toMatchObject([
    { event: 'begin', by: cutOff.name },
    { event: 'aborted', reason: 'the worker lost touch with Temporal' },
    { event: 'begin', by: other.name, attempt: 1 },
    { event: 'done' },
  ]);
  await rig.seen('childEnded');
});

scenario('an outage of Temporal that a lone worker survives repeats nothing', once, async (rig) => {
  const temporal = await rig.proxy(rig.temporalAddress);
  await rig.send(range(3000).map((n) => ({ key: `k${n % 20}`, ms: 20 })));
  const subject = rig.run({ temporalAddress: temporal.address, route: { batch: 500 } });
  await rig.seen('done', {}, 100);
  temporal.cut();
  const cutAt = Date.now();
  await rig.until(() => Date.now() > cutAt + 14_000, 'the rounds to time out');
  temporal.heal();
  await rig.settled();

  expect(subject.ending).toBeUndefined();
  expect(ascending(rig.ledger.offsets('begin'))).toEqual(range(3000));
});

scenario('nor does it repeat long calls that ended during the outage', { route: { batch: 2 } }, async (rig) => {
  const temporal = await rig.proxy(rig.temporalAddress);
  // The first fails once, so that the two are awaited by different activities.
  await rig.send([{ byAttempt: [{ failures: 1 }, { waitFor: 'cut' }] }, { waitFor: 'cut' }]);
  rig.run({ temporalAddress: temporal.address });
  const { workflowId } = await rig.until(async () => (await rig.workflows())[0]);
  await rig.until(async () => {
    const { raw } = await rig.client.workflow.getHandle(workflowId).describe();
    return (
      raw.pendingActivities!.filter((each) => each.activityType!.name === 'awaitHandlers' && each.lastHeartbeatTime)
        .length === 2
    );
  });
  temporal.cut();
  rig.set('cut');
  const cutAt = Date.now();
  await rig.until(() => Date.now() > cutAt + 15_000, 'both activities to time out');
  temporal.heal();
  await rig.settled();
  expect(ascending(rig.ledger.offsets('done'))).toEqual([0, 1]);
});
