// What operators' tools do around a reset of the group's offsets.
import { PermanentError, route, start } from 'ackflow';
import { withAdmin } from '../support/kafka';
import { fail } from '../support/kit';
import { scenario, type Rig } from '../support/kit-rig';
import { until } from '../support/wait';

async function reset({ app, group: groupId, topic }: Rig, offset: number) {
  await app!.stop();
  await withAdmin((admin) => admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: `${offset}` }] }));
}

const refuse = () => fail(new PermanentError('no'));

scenario('open records can be seen and cancelled before a consumer has run again', async (rig) => {
  await rig.send('1');
  await rig.start(route({ topic: rig.topic, retry: { delays: ['1h'] } }).handle(() => fail()));
  await until(() => rig.logged('it will be retried').length);
  await reset(rig, 1);
  const unfinished = async () => (await rig.operate((operations) => operations.status())).routes[0].unfinished;
  await until(unfinished, { timeoutMs: 30_000 });
  expect(await rig.operate((operations) => operations.cancel({ all: true }))).toBe(1);
});

scenario('a letter from before a replay is superseded by what the replay has handled', async (rig) => {
  const handled: unknown[] = [];
  await rig.send('k:1', 'k:2');
  await rig.start(route({ topic: rig.topic }).handle(refuse));
  await rig.read(rig.deadLetterTopic, 2);
  await reset(rig, 0);
  await rig.start(route({ topic: rig.topic }).handle((value) => handled.push(value)));
  await until(() => handled.length === 2);
  expect(await rig.operate((operations) => operations.planRedrive())).toMatchObject({ left: { superseded: 1 } });
});

scenario('a redrive that is under way stops feeding the chain that a reset has ended', async (rig) => {
  const letters = 60;
  let isMended = false;
  let handled = 0;
  await rig.send(...Array.from({ length: letters }, (_, at) => `${at}`));
  await rig.start(route({ topic: rig.topic }).handle(() => (isMended ? handled++ : refuse())));
  await rig.read(rig.deadLetterTopic, letters);
  isMended = true;
  await rig.app!.stop();
  const worker = await start(rig.config!, { only: 'worker' });
  const result = await rig
    .operate(async (operations) => {
      const running = await operations.redrive({ rate: 2 });
      await until(() => handled);
      await reset(rig, letters);
      return running.result();
    })
    .finally(() => worker.stop());
  expect(result.left.notRunning).toBe(letters - result.redriven);
});
