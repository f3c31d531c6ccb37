// Temporal Cloud refuses calls past a namespace's rate, as this server is set to.
import { Connection } from '@temporalio/client';
import { startTemporal } from '../../src/dev';
import { range } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

const RESOURCE_EXHAUSTED = 8;

let temporal;
beforeAll(async () => {
  temporal = await startTemporal({ dynamicConfig: { 'frontend.namespaceRPS': 20 } });
});
afterAll(() => temporal.stop());

scenario(
  'under a rate limit of twenty calls a second, each record runs once, in order, and spends no attempt',
  () => ({ partitions: 12, temporalAddress: temporal.address, route: { retry: { attempts: 1 } } }),
  async (rig) => {
    await rig.send(range(6000).map((n) => ({ key: `k${n % 120}`, partition: n % 12 })));
    rig.run();
    await rig.seen('done', {}, 6000);
    await rig.allCommitted();

    expect(rig.ledger.of('begin')).toHaveLength(6000);
    for (const key of range(120)) {
      const offsets = rig.ledger.of('begin', { key: `k${key}` }).map(({ offset }) => offset);
      expect(offsets).toEqual(range(50).map((n) => 10 * n + Math.floor(key / 12)));
    }
    expect(await rig.verdicts()).toEqual([]);

    const connection = Connection.lazy({ address: temporal.address, interceptors: [] });
    const request = { namespace: 'default', taskQueue: { name: rig.group } };
    const codes = await Promise.all(
      range(120).map(() => connection.workflowService.describeTaskQueue(request).catch(({ code }) => code)),
    );
    await connection.close();
    expect(codes).toContain(RESOURCE_EXHAUSTED);
  },
);
