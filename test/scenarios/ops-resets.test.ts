// What ackflow and its tools do after somebody has changed offsets, topics or workflows under them.
import { PermanentError, route, start } from 'ackflow';
import { createTopic, deleteTopic, withAdmin } from '../support/kafka';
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

scenario('a workflow that somebody resets in Temporal runs its record again', async (rig) => {
  const attempts: number[] = [];
  await rig.send('1');
  await rig.start(
    route({ topic: rig.topic, retry: { delays: ['1ms', '1h'] } }).handle(
      (_, { attempt }) => attempts.push(attempt) < 3 && fail(),
    ),
  );
  await until(() => rig.logged('it will be retried').length === 2);
  const { workflowId } = rig.logged('it will be retried')[0].fields as { workflowId: string };
  const { events } = await rig.client.workflow.getHandle(workflowId).fetchHistory();
  await rig.client.workflowService.resetWorkflowExecution({
    namespace: rig.client.options.namespace,
    workflowExecution: { workflowId },
    workflowTaskFinishEventId: events!.find((event) => event.workflowTaskCompletedEventAttributes)!.eventId,
    requestId: rig.group,
  });
  await until(() => attempts.length === 3);
  expect(attempts).toEqual([1, 2, 1]);
});

scenario('status lists open workflows whose topic no route reads any more', async (rig) => {
  await rig.send('1');
  await rig.start(route({ topic: rig.topic, retry: { delays: ['1h'] } }).handle(() => fail()));
  await until(() => rig.logged('it will be retried').length);
  const strays = async () => (await rig.operate((operations) => operations.status())).strays;
  expect(await strays()).toEqual([]);
  await createTopic(`${rig.topic}-new`);
  await rig.start(route({ topic: `${rig.topic}-new` }).handle(() => undefined));
  expect(await until(async () => (await strays())[0])).toContain(`/${rig.topic}/0/`);
});

scenario('of two letters at one offset of a recreated topic, the newer runs and the older is reported', async (rig) => {
  await rig.send('"old"');
  await rig.start(route({ topic: rig.topic }).handle(refuse));
  await rig.read(rig.deadLetterTopic, 1);
  await rig.app!.stop();
  await deleteTopic(rig.topic);
  await createTopic(rig.topic);
  await rig.send('"new"');
  await rig.start(route({ topic: rig.topic }).handle(refuse));
  await rig.read(rig.deadLetterTopic, 2);
  const handled: unknown[] = [];
  await rig.start(route({ topic: rig.topic }).handle((value) => handled.push(value)));
  const result = await rig.operate(async (operations) => (await operations.redrive()).result());
  expect(result).toMatchObject({ redriven: 1, left: { samePlace: 1 } });
  expect(await until(() => handled[0])).toBe('new');
});

scenario('a redrive refuses a log that would forget what it has done', async (rig) => {
  await createTopic(`${rig.group}.ackflow-redrives`);
  await rig.start(route({ topic: rig.topic }).handle(refuse));
  await expect(rig.operate((operations) => operations.redrive())).rejects.toThrow('retention.ms');
});
