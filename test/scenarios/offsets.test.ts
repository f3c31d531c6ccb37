// De-duplication must swallow nothing but redeliveries.
import { deleteTopic, withAdmin } from '../support/kafka';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';
import { unique } from '../support/servers';

const orders = (count: number, key = 'k') => range(count).map((n) => ({ key: `${key}${n}` }));

scenario('a topic that is recreated under a running consumer is processed from its start', {}, async (rig) => {
  rig.run();
  await rig.send(orders(10, 'old'));
  await rig.settled();
  await deleteTopic(rig.topic);
  await rig.createTopic();
  await rig.send(orders(15, 'new'));
  await rig.seen('done', {}, 25);
  await rig.settled();

  const calls = rig.ledger.of('begin');
  const keys = [...orders(10, 'old'), ...orders(15, 'new')].map(({ key }) => key);
  expect(calls.map(({ key }) => key).sort()).toEqual(keys.sort());
  expect(new Set(calls.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(25);
});

scenario(
  'an offset reset runs the records again, behind those that are still open',
  { route: { retry: { attempts: 1e9, delay: '500ms', factor: 1 } } },
  async (rig) => {
    const first = rig.run();
    await rig.send([{ key: 'a' }, { key: 'a', failUntil: 'mended' }, { key: 'b' }]);
    await rig.seen('done', { offset: 2 });
    await rig.seen('failed', { offset: 1 });
    await first.stop();
    const partitions = [{ partition: 0, offset: '0' }];
    await withAdmin((admin) => admin.setOffsets({ groupId: rig.group, topic: rig.topic, partitions }));
    rig.run();
    await rig.seen('done', { offset: 2 }, 2);
    rig.set('mended');
    await rig.settled();

    expect(rig.ledger.offsets('done').filter((offset) => offset < 2)).toEqual([0, 1, 0, 1]);
    expect(new Set(rig.ledger.of('begin').map(({ idempotencyKey }) => idempotencyKey)).size).toBe(3);
  },
);

scenario('records that Kafka deleted unread are reported with their range, and the rest run', {}, async (rig) => {
  const first = rig.run();
  await rig.send(orders(10));
  await rig.settled();
  await first.stop();
  await rig.send(orders(90));
  const partitions = [{ partition: 0, offset: '50' }];
  await withAdmin(async (admin) => {
    await admin.fetchTopicOffsets(rig.topic); // loads the metadata that the next call takes for granted
    await admin.deleteTopicRecords({ topic: rig.topic, partitions });
  });
  const second = rig.run();
  await rig.settled();

  expect(second.logs(/deleted from Kafka/)).toMatchObject([{ level: 'error', firstOffset: '10', lastOffset: '49' }]);
  expect(ascending(rig.ledger.offsets('done'))).toEqual([...range(10), ...range(50, 50)]);
});

scenario('two groups in one namespace each handle every record', {}, async (rig) => {
  const groups = [rig.run(), rig.run({ group: unique('email') })];
  await rig.send(orders(10));
  await rig.seen('done', {}, 20);
  for (const { name } of groups) expect(ascending(rig.ledger.offsets('done', { by: name }))).toEqual(range(10));
  expect(new Set(rig.ledger.of('begin').map(({ idempotencyKey }) => idempotencyKey)).size).toBe(20);
});
