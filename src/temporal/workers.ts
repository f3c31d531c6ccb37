import { Worker, type WorkerOptions } from '@temporalio/worker';
import { ConfigError } from '../core/errors';
import { bundleWorkflows } from './bundle';

/** Rounds mostly wait, and each route has its own limit on handlers, so slots must never be the limit. */
const ACTIVITY_SLOTS = 10_000;
/** Each holds up to a megabyte of records. One that is evicted is replayed when it next has work. */
const CACHED_WORKFLOWS = 200;

export interface WorkerSetup extends Pick<WorkerOptions, 'connection' | 'namespace' | 'dataConverter'> {
  taskQueue: string;
  privateQueue: string;
  activities: { shared: object; own: object };
  /** The user's own workflows, activities and interceptors. */
  extra?: Partial<WorkerOptions>;
}

export interface Workers {
  /** Rejects if a worker fails; resolves after stop(). */
  done: Promise<unknown>;
  stop(): Promise<void>;
}

/** One worker for the group's task queue, and one for this process's own, on which its slow handlers are awaited. */
export async function startWorkers({
  taskQueue,
  privateQueue,
  activities,
  extra = {},
  ...common
}: WorkerSetup): Promise<Workers> {
  const taken = Object.keys(extra.activities ?? {}).filter((name) => Object.hasOwn(activities.shared, name));
  if (taken.length > 0)
    throw new ConfigError(taken.map((name) => `temporal.worker.activities has "${name}", as ackflow does. Rename it.`));
  const options = { ...common, maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS, shutdownForceTime: '10s' } as const;
  const { payloadConverterPath, failureConverterPath } = common.dataConverter ?? {};
  const { workflowsPath, interceptors } = extra;
  const workflowInterceptorModules = interceptors?.workflowModules;
  const workflowBundle =
    extra.workflowBundle ??
    (await bundleWorkflows({ workflowsPath, workflowInterceptorModules, payloadConverterPath, failureConverterPath }));
  const workers = [
    await Worker.create({
      ...extra,
      workflowsPath: undefined,
      workflowBundle,
      ...options,
      taskQueue,
      activities: { ...extra.activities, ...activities.shared },
      maxConcurrentLocalActivityExecutions: ACTIVITY_SLOTS,
      // A workflow task lasts as long as its local round.
      maxConcurrentWorkflowTaskExecutions: CACHED_WORKFLOWS,
      maxCachedWorkflows: CACHED_WORKFLOWS,
      // How long a dead worker's workflows wait for it.
      stickyQueueScheduleToStartTimeout: '2s',
      // A redrive hears that it has been stopped only in the answer to a heartbeat.
      maxHeartbeatThrottleInterval: '1s',
    }),
    await Worker.create({
      ...options,
      taskQueue: privateQueue,
      activities: activities.own,
      maxConcurrentActivityTaskPolls: 4,
    }),
  ];
  const runs = workers.map((worker) => worker.run());
  const done = Promise.all(runs);
  done.catch(() => undefined); // the caller may look only later
  return {
    done,
    async stop() {
      for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
      await Promise.allSettled(runs);
    },
  };
}
