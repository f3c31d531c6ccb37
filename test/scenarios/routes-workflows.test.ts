// Routes whose handler is the user's own Temporal workflow.
import { route } from 'ackflow';
import { createTopic } from '../support/kafka';
import { headersOf, valuesOf } from '../support/kit';
import { scenario, type Rig } from '../support/kit-rig';
import { until } from '../support/wait';

const ownWorkflow = ({ topic, group }: Rig, options = {}) =>
  route({ topic, format: 'text', retry: { delays: ['10ms'] }, ...options }).workflow('obey', { taskQueue: group });

scenario("a user's workflows run in key order, are retried, and end as output or dead letters", async (rig) => {
  const output = `${rig.topic}-out`;
  await Promise.all([createTopic(output), rig.send('k:flaky', 'k:refuse', 'k:fine')]);
  await rig.start(ownWorkflow(rig, { output }));
  expect(valuesOf(await rig.read(output, 2))).toEqual(['flaky done', 'fine done']);
  expect(rig.notes).toEqual(['0 flaky 1', '0 flaky 2', '1 refuse 1', '2 fine 1']);
  expect(headersOf((await rig.read(rig.deadLetterTopic, 1))[0])).toMatchObject({
    'ackflow-reason': 'permanent',
    'kafka_dlt-exception-message': 'workflow obey failed: refused',
  });
});

scenario("a deploy neither waits for nor repeats a user's workflow, and a cancellation reaches it", async (rig) => {
  await rig.send('a:wait', 'a:next', 'b:wait');
  // Longer than the test's timeout, so a stop that waited for the workflow would fail it.
  await rig.start(ownWorkflow(rig), { shutdownGrace: '10m' });
  await until(() => rig.notes.length === 2);
  await rig.start(ownWorkflow(rig), { shutdownGrace: '10m' });
  await until(() => rig.operate((operations) => operations.cancel({ key: 'b' })));
  expect(headersOf((await rig.read(rig.deadLetterTopic, 1))[0])['ackflow-reason']).toBe('cancelled');
  expect(rig.notes).toContain('2 cleaned up');
  const query = `TaskQueue = '${rig.group}' AND WorkflowType = 'obey'`;
  const first = await until(async () => {
    for await (const { workflowId } of rig.client.workflow.list({ query }))
      if (workflowId.endsWith('/0/1')) return workflowId;
  });
  await rig.client.workflow.getHandle(first).signal('go');
  await until(() => rig.notes.length === 4);
  expect(rig.notes.sort()).toEqual(['0 wait 1', '1 next 1', '2 cleaned up', '2 wait 1']);
});

/** Leaves the workflow of offset 0 running, with no worker that waits for it. */
async function leaveRunning(rig: Rig) {
  await rig.send('k:wait', 'k:next');
  await rig.start(ownWorkflow(rig));
  await until(() => rig.notes.length === 1);
  await rig.app!.stop();
}

scenario("a cancellation between two workers ends the user's workflow before its key goes on", async (rig) => {
  await leaveRunning(rig);
  await rig.operate(async (operations) => {
    const first = { topic: rig.topic, partition: 0, offset: 0 };
    // The pause keeps the next worker from finding the workflow before the cancellation has come.
    await operations.pause();
    await rig.start(ownWorkflow(rig));
    await until(async () => (await operations.inspect(first)).trips[0].timeline.at(-1)?.note?.includes('paused'));
    expect(await operations.cancel(first)).toBe(1);
    await operations.resume();
  });
  expect(headersOf((await rig.read(rig.deadLetterTopic, 1))[0])['ackflow-reason']).toBe('cancelled');
  await until(() => rig.notes.includes('1 next 1'));
  expect(rig.notes).toEqual(['0 wait 1', '0 cleaned up', '1 next 1']);
});

scenario("a deadline that passes between two workers ends the user's workflow", async (rig) => {
  await leaveRunning(rig);
  await rig.start(ownWorkflow(rig, { deadline: '1ms' }));
  const letters = await rig.read(rig.deadLetterTopic, 2);
  expect(letters.map((letter) => headersOf(letter)['ackflow-reason'])).toEqual(['deadline', 'deadline']);
  expect(rig.notes).toEqual(['0 wait 1', '0 cleaned up']);
});

scenario("a redrive starts the user's workflow anew", async (rig) => {
  await rig.send('k:refuse');
  await rig.start(ownWorkflow(rig));
  await rig.read(rig.deadLetterTopic, 1);
  await until(() => rig.operate(async (operations) => (await (await operations.redrive()).result()).redriven));
  await rig.read(rig.deadLetterTopic, 2);
  expect(rig.notes).toEqual(['0 refuse 1', '0 refuse 1']);
});

scenario("a user's activity is refused, not replaced, if it has the name of one of ackflow's", async (rig) => {
  const worker = { activities: { release: () => Promise.resolve() } };
  await expect(rig.start(ownWorkflow(rig), { temporal: { worker } })).rejects.toThrow('"release", as ackflow does');
});
