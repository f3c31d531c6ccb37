// Promises 2 and 7 through graceful stops and changes of code.
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DIST, ROOT } from '../support/rig/bundle';
import { ascending, range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

scenario('SIGTERM under steady traffic, and during the start, repeats and loses nothing', {}, async (rig) => {
  let sent = 0;
  let isSending = true;
  const sending = (async () => {
    for (; isSending; sent += 10, await sleep(sent < 1000 ? 200 : 1000))
      await rig.send(range(10, sent).map((n) => ({ key: `k${n % 50}`, ms: n % 97 === 30 ? 2000 : 20 })));
  })();
  try {
    for (const moment of [/Worker state changed/, 1, 40, 150]) {
      const subject = rig.run();
      await (typeof moment === 'number' ? rig.seen('begin', { by: subject.name }, moment) : subject.logged(moment));
      expect(await subject.stop()).toBe(0);
      expect(subject.stderr).not.toMatch(/Did not close|Unhandled|Interrupted/);
    }
  } finally {
    isSending = false;
    await sending;
  }
  rig.run();
  await rig.settled();
  expect(ascending(rig.ledger.offsets('begin'))).toEqual(range(sent));
  expect(ascending(rig.ledger.offsets('done'))).toEqual(range(sent));
});

scenario(
  'a deploy aborts a long job, spends no attempt, and hands on its checkpoint',
  { route: { retry: { attempts: 1 } }, config: { shutdownGrace: '200ms' } },
  async (rig) => {
    await rig.send([{ checkpoint: true, waitFor: 'go' }]);
    for (let deploy = 0; deploy < 2; deploy++) {
      const subject = rig.run();
      await rig.seen('begin', { by: subject.name });
      expect(await subject.stop()).toBe(0);
    }
    rig.set('go');
    rig.run();
    await rig.settled();

    expect(rig.ledger.of('aborted').map(({ reason }) => reason)).toEqual(Array(2).fill('the worker is stopping'));
    expect(rig.ledger.of('begin').map(({ attempt, resumeFrom }) => [attempt, resumeFrom])).toEqual([
      [1, undefined],
      [1, 'p1'],
      [1, 'p2'],
    ]);
    expect(rig.ledger.of('done')).toHaveLength(1);
  },
);

scenario('records in backoff follow a changed retry policy', { route: { breaker: false } }, async (rig) => {
  const first = rig.run({ route: { retry: { attempts: 1e9, delay: '3s', factor: 1 } } });
  await rig.send(range(20).map((n) => (n < 19 ? { failUntil: 'mended' } : { failures: 1e9 })));
  await rig.until(() => new Set(rig.ledger.offsets('failed')).size === 20);
  await first.stop();
  rig.set('mended');
  rig.run({ route: { retry: { attempts: 2 }, ordering: 'partition', batch: 1 } });
  await rig.settled();

  expect(ascending(rig.ledger.offsets('done'))).toEqual(range(19));
  expect(await rig.verdicts()).toEqual(['19 exhausted']);
});

scenario(
  'a record waits while its finished steps are missing from the route, and goes on when they are back',
  { route: { retry: { attempts: 1e9, delay: '500ms', factor: 1 } } },
  async (rig) => {
    const first = rig.run({ steps: ['charge', 'ship'] });
    await rig.send([{ failUntil: 'mended' }]);
    await rig.seen('failed', { step: 'ship' });
    await first.stop();
    rig.set('mended');
    const changed = rig.run({ steps: ['reserve', 'ship'] });
    await changed.logged(/StepsChanged/);
    await changed.stop();
    rig.run({ steps: ['charge', 'ship', 'notify'] });
    await rig.settled();

    expect(rig.ledger.of('begin', { by: changed.name })).toEqual([]);
    expect(rig.ledger.of('done').map(({ step }) => step)).toEqual(['charge', 'ship', 'notify']);
  },
);

scenario(
  "a bug in the user's workflow keeps its record open until a fix is deployed",
  { route: { retry: { attempts: 1 } }, config: { shutdownGrace: '200ms' } },
  async (rig) => {
    symlinkSync(join(ROOT, 'node_modules'), join(rig.dir, 'node_modules'));
    const deploy = (body: string) => {
      const workflowsPath = join(rig.dir, `workflows-${rig.subjects.length}.js`);
      const ours = JSON.stringify(join(DIST, 'workflows/index.js'));
      writeFileSync(workflowsPath, `export * from ${ours};\nexport async function userWorkflow(order) { ${body} }`);
      return rig.run({ workflowsPath });
    };
    const buggy = deploy('return order.missing.field;');
    await rig.send([{}]);
    await buggy.logged(/"workflowId".*TypeError/);
    await buggy.stop();
    await rig.until(async () => (await rig.workflows('Running')).length === 1);

    deploy('');
    await rig.settled();
    await rig.until(async () => (await rig.workflows('Completed')).length === 1);
    expect(await rig.verdicts()).toEqual([]);
  },
);

scenario(
  "a workflow's last round is not local while a timer is set, whose firing would cost it its report",
  { route: { batch: 2, retry: { delays: ['1h'] } } },
  async (rig) => {
    await rig.send(['a', 'b'].map((key) => ({ key, failUntil: 'mended' })));
    rig.run();
    await rig.seen('failed', {}, 2);
    rig.set('mended');
    const { workflowId } = await rig.until(async () => (await rig.workflows())[0]);
    const workflow = rig.client.workflow.getHandle(workflowId);
    const events = async () => (await workflow.fetchHistory()).events!;
    await rig.until(async () => (await workflow.describe()).memo!.retrying === 2);
    const before = (await events()).length;
    await workflow.signal('retry');
    await rig.settled();
    const last = (await events()).slice(before);
    expect(rig.ledger.of('done')).toHaveLength(2);
    expect(last.filter((event) => event.markerRecordedEventAttributes)).toEqual([]);
  },
);
