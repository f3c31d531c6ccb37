// The time-skipping server and the workers, which all of a kit's deliveries share.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Client } from '@temporalio/client';
import type { TestWorkflowEnvironment } from '@temporalio/testing';
import pino from 'pino';
import type { Activities } from '../../activities';
import { ABORT_ACTIVITY, STAGES, WATCH_ACTIVITY } from '../../workflows/protocol';
import { ConfigError } from '../core/errors';
import { bundleWorkflows } from '../temporal/bundle';
import { installRuntime } from '../temporal/connection';
import { startWorkers } from '../temporal/workers';
import type { Sighting } from './sighting';

export const TASK_QUEUE = 'ackflow-kit';
export const PRIVATE_QUEUE = 'ackflow-kit/private';

/** A dead letter fails its workflow, about which the SDK would warn. */
const sdkLog = pino({ level: 'error' }, process.stderr);

/** The delivery that has the workers. */
export interface Occupant {
  readonly workflowId: string;
  readonly activities: Activities;
  sight(sighting: Sighting): void;
}

export interface Stage {
  readonly client: Client;
  occupant?: Occupant;
  now(): Promise<number>;
  skip(ms: number): Promise<void>;
  close(): Promise<void>;
}

function startServer(path: string | undefined): Promise<TestWorkflowEnvironment> {
  if (path !== undefined && !existsSync(path))
    throw new ConfigError([`There is no time-skipping server at ${JSON.stringify(path)}.`]);
  try {
    require.resolve('@temporalio/testing');
  } catch {
    throw new ConfigError(['ackflow/testing needs another package. Run: npm install --save-dev @temporalio/testing']);
  }
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an optional peer, and import() needs a flag under jest
  const testing = require('@temporalio/testing') as { TestWorkflowEnvironment: typeof TestWorkflowEnvironment };
  installRuntime(sdkLog);
  const executable = path === undefined ? undefined : ({ type: 'existing-path', path: resolve(path) } as const);
  return testing.TestWorkflowEnvironment.createTimeSkipping({
    server: { ...(executable && { executable }), startupTimeout: '60s' },
  });
}

export async function openStage(serverPath: string | undefined): Promise<Stage> {
  const starting = startServer(serverPath);
  const bundling = bundleWorkflows({ workflowInterceptorModules: [require.resolve('./probe')] });
  const [server, workflowBundle] = await Promise.all([starting, bundling]).catch(async (error: unknown) => {
    await (await starting).teardown();
    throw error;
  });
  const forward = (queue: 'shared' | 'own', names: readonly string[]): object =>
    Object.fromEntries(
      names.map((name) => [
        name,
        (request: unknown) =>
          (stage.occupant!.activities[queue] as Record<string, (_: unknown) => unknown>)[name](request),
      ]),
    );
  const sight = ({ workflowId }: { workflowId: string }, sighting: Sighting): void => {
    if (workflowId === stage.occupant?.workflowId) stage.occupant.sight(sighting);
  };
  const workers = await startWorkers({
    connection: server.nativeConnection,
    taskQueue: TASK_QUEUE,
    privateQueue: PRIVATE_QUEUE,
    activities: { shared: forward('shared', STAGES), own: forward('own', [WATCH_ACTIVITY, ABORT_ACTIVITY]) },
    extra: {
      workflowBundle,
      sinks: { kit: { sight: { fn: sight } } },
    },
  }).catch(async (error: unknown) => {
    await server.teardown();
    throw error;
  });
  const stage: Stage = {
    // Not the server's own client, which lets the clock run on, past a hold, to the workflow's ten-year timeout.
    client: new Client({ connection: server.connection }),
    now: () => server.currentTimeMs(),
    skip: (ms) => server.sleep(ms),
    async close() {
      await workers.stop();
      await server.teardown();
    },
  };
  return stage;
}
