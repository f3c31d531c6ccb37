// Saves a history of every kind of delivery, for test/scenarios/replay.test.ts:
//   npm run build && npx jiti test/histories/record.ts
// Each release gets a folder. Never record a published release again: its workflows may still be open somewhere.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync } from 'node:zlib';
import { temporal } from '@temporalio/proto';
import { version } from '../../package.json';
import { startLocalServers } from '../../src/dev';
import { createTopic } from '../support/kafka';
import { range, Rig, type Order, type RigOptions } from '../support/rig/rig';
import { unique } from '../support/servers';

type Kind = [options: RigOptions, orders: Order[], meanwhile?: (rig: Rig) => Promise<unknown>];

const quick = { delays: ['50ms', '100ms'] } as const;
const patient = { delays: ['1h'] } as const;

/** Acts on the open workflow, once its memo says that the records are retrying or held. */
const once =
  (field: 'begun' | 'retrying' | 'held', action: string) =>
  async (rig: Rig): Promise<void> => {
    const isReady = async () => (await rig.workflows('Running')).find(({ memo }) => memo![field]) ?? sleep(300);
    const { workflowId } = (await rig.until(isReady))!;
    const handle = rig.client.workflow.getHandle(workflowId);
    await (action === 'cancel' || action === 'terminate' ? handle[action]() : handle.signal(action));
  };

const KINDS: Record<string, Kind> = {
  handled: [{}, [{}]],
  batch: [{ route: { batch: 20, retry: quick } }, range(20).map((n) => ({ key: `k${n % 4}`, failures: n % 7 }))],
  invalid: [{ requireField: 'n' }, [{}]],
  'behind-a-key': [{ route: { batch: 1, retry: { delays: ['3s'] } } }, [{ key: 'a', failures: 1 }, { key: 'a' }]],
  saga: [{ steps: ['charge', 'ship'], route: { retry: quick } }, [{ failures: 3 }]],
  output: [{ route: { output: unique('results') } }, [{ resultBytes: 10 }]],
  'timed-out': [{ route: { timeout: '3s', retry: quick } }, [{ byAttempt: [{ checkpoint: true, waitFor: 'never' }] }]],
  deadline: [{ route: { deadline: '8s' } }, [{ throttleUntil: 'never' }]],
  cancelled: [{}, [{ waitFor: 'never' }], once('begun', 'cancel')],
  terminated: [{ route: { retry: patient } }, [{ failures: 1 }], once('retrying', 'terminate')],
  'retried-now': [{ route: { retry: patient } }, [{ failures: 1 }], once('retrying', 'retry')],
  'held-key': [{ route: { exhausted: 'hold' } }, [{ key: 'a', permanent: true }], once('held', 'release')],
  'stopped-partition': [{ route: { deadLetter: false } }, [{ permanent: true }], once('held', 'cancel')],
  breaker: [
    { route: { batch: 40, retry: { delay: '1s' } } },
    range(40).map(() => ({ failUntil: 'mended' })),
    (rig) => rig.subjects[0].logged(/breaker has paused/).then(() => rig.set('mended')),
  ],
  'continued-as-new': [{ route: { retry: { attempts: 1000, delay: '0s' } } }, [{ failures: 550 }]],
  crashed: [
    { only: 'consumer', route: { crashLimit: 1 } },
    [{ crash: true }],
    async (rig) => {
      const isOver = async () => (await rig.workflows('Failed')).length > 0;
      while (!(await isOver())) {
        const worker = rig.run({ only: undefined });
        await rig.until(async () => worker.ending ?? ((await isOver()) || sleep(500)));
      }
    },
  ],
};

async function record(name: string, [, orders, meanwhile]: Kind, rig: Rig, folder: string): Promise<void> {
  await rig.createTopic();
  await rig.send(orders);
  rig.run();
  await meanwhile?.(rig);
  await rig.settled(600_000);
  for (const [at, { workflowId, runId }] of (await rig.workflows()).entries()) {
    const history = await rig.client.workflow.getHandle(workflowId, runId).fetchHistory();
    const bytes = Buffer.from(temporal.api.history.v1.History.encode(history).finish()).toString('latin1');
    const nameless = bytes.replaceAll(`@${hostname()}`, `@${'x'.repeat(hostname().length)}`);
    writeFileSync(join(folder, `${name}-${at + 1}.pb.br`), brotliCompressSync(Buffer.from(nameless, 'latin1')));
  }
  console.log(name);
}

async function main(): Promise<void> {
  const folder = join(__dirname, version);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  const { brokers, temporalAddress, stop } = await startLocalServers();
  // Stack traces would hold this machine's paths.
  const env = { NODE_OPTIONS: '--stack-trace-limit=0' };
  const waiting = Object.entries(KINDS).reverse();
  async function takeTurns(): Promise<void> {
    for (let next; (next = waiting.shift());) {
      const [name, kind] = next;
      if (kind[0].route?.output) await createTopic(kind[0].route.output, {}, brokers);
      const rig = new Rig({ ...kind[0], brokers, temporalAddress, env });
      await record(name, kind, rig, folder).finally(() => rig.close());
    }
  }
  await Promise.all(range(4).map(takeTurns)).finally(stop);
}

main().catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
