// Promises 1 and 6 when a record's life is cut short: by a timeout, a deadline or an operator.
import { setTimeout as sleep } from 'node:timers/promises';
import { range, type Rig } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

const saga = { steps: ['charge', 'ship'], route: { batch: 1, retry: { delays: ['1h'] } } as const };

async function handles(rig: Rig, count: number) {
  await rig.until(async () => (await rig.workflows()).length >= count || sleep(300), `${count} workflows`);
  return (await rig.workflows()).map(({ workflowId }) => rig.client.workflow.getHandle(workflowId));
}

scenario('an attempt that overruns its timeout is aborted with its child process, and logged', {}, async (rig) => {
  const subject = rig.run({ route: { timeout: '2s' } });
  await rig.send([{ byAttempt: [{ child: true, waitFor: 'never' }] }]);
  await rig.settled();

  expect(rig.ledger.of('aborted')).toMatchObject([{ attempt: 1, reason: 'the attempt took longer than 2s' }]);
  expect(rig.ledger.of('childEnded')).toHaveLength(1);
  expect(rig.ledger.of('done')).toMatchObject([{ attempt: 2 }]);
  expect(subject.logs(/TimeoutError/)).toMatchObject([{ offset: '0', attempt: 1 }]);
});

scenario('a cancelled order is undone, and a terminated one is dead-lettered as it stood', saga, async (rig) => {
  rig.run();
  await rig.send(range(2).map(() => ({ failures: 1 })));
  await rig.seen('failed', { step: 'ship' }, 2);
  const [cancelled, terminated] = await handles(rig, 2);
  await Promise.all([cancelled.cancel(), terminated.terminate()]);
  await rig.until(async () => (await rig.verdicts()).length === 2 || sleep(300));

  expect(await rig.verdicts()).toEqual(['0 cancelled', '1 terminated']);
  expect(rig.ledger.of('undo')).toMatchObject(['ship', 'charge'].map((step) => ({ step, offset: 0 })));
  const letter = (await rig.deadLetters()).at(-1)!;
  expect(letter.header('ackflow-workflow-id')).toBe(terminated.workflowId);
  expect(String(letter.value)).toBe('{"failures":1}');
});

scenario('an order that passes its deadline is undone', saga, async (rig) => {
  rig.run({ route: { deadline: '15s' } });
  await rig.allCommitted();
  await rig.send([{ failures: 1 }]);
  await rig.settled();
  expect(await rig.verdicts()).toEqual(['0 deadline']);
  expect(rig.ledger.of('undo').map(({ step }) => step)).toEqual(['ship', 'charge']);
});

scenario(
  'a termination dead-letters only the unfinished records, and frees their key once the handler has stopped',
  { route: { batch: 4 } },
  async (rig) => {
    await rig.send([{ key: 'b' }, { key: 'a', waitFor: 'never' }, { key: 'a' }, { key: 'c' }, { key: 'a' }]);
    rig.run();
    await rig.until(async () => (await rig.workflows())[0]?.memo?.unfinished === 2 || sleep(300));
    await (await handles(rig, 2))[0].terminate();
    await rig.settled();

    expect(await rig.verdicts()).toEqual(['1 terminated', '2 terminated']);
    expect(rig.ledger.story(1, 2, 4)).toEqual(['begin 1', 'aborted 1', 'begin 4', 'done 4']);
  },
);

scenario('workflows ended before any worker saw them, with no consumer running, lose nothing', saga, async (rig) => {
  const consumer = rig.run({ only: 'consumer' });
  await rig.send([{}, {}]);
  await rig.allCommitted();
  await consumer.stop();
  const [cancelled, terminated] = await handles(rig, 2);
  await Promise.all([cancelled.cancel(), terminated.terminate()]);
  rig.run();
  await rig.until(async () => (await rig.verdicts()).length === 2 || sleep(300));
  expect(await rig.verdicts()).toEqual(['0 cancelled', '1 terminated']);
});

scenario('a workflow that is deleted with its record unfinished does not vanish in silence', saga, async (rig) => {
  const subject = rig.run();
  await rig.send([{ failures: 1 }]);
  await rig.seen('failed');
  const [{ workflowId }] = await handles(rig, 1);
  subject.freeze(); // or it could dead-letter the record between the termination and the deletion
  await rig.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution: { workflowId } });
  const isGone = () =>
    rig.client.workflow
      .getHandle(workflowId)
      .describe()
      .then(
        () => false,
        () => true,
      );
  await rig.until(isGone);
  subject.thaw();
  expect(await subject.logged(/was deleted from Temporal/)).toMatchObject({ level: 'error', workflowId, records: 1 });
});
