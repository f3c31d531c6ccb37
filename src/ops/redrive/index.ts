import { createHash, randomBytes } from 'node:crypto';
import { WorkflowNotFoundError } from '@temporalio/client';
import { REDRIVE_WORKFLOW, type RedriveProgress } from '../../../workflows/operations';
import { asSummary } from '../../../workflows/summaries';
import { ConfigError } from '../../core/errors';
import { pause } from '../../core/pause';
import { outcomeOf, withDeadline } from '../../temporal/calls';
import { instantOf } from '../letters/filter';
import { RedriveLog } from '../letters/redrive-log';
import { shelvesOf } from '../letters/source';
import { operatorName } from '../operator';
import type { Session } from '../session';
import { rehearse } from './feed';
import type { RedriveOptions, RedriveOrder } from './order';

const POLL_MS = 250;
const FIELDS = [
  'route',
  'from',
  'anyGroup',
  'since',
  'until',
  'error',
  'key',
  'topic',
  'partition',
  'offsets',
  'limit',
  'rate',
  'superseded',
  'failedUndos',
] as const;

export type RedriveResult = Pick<RedriveProgress, 'redriven' | 'left' | 'examples'>;

export interface RedriveProgressReport {
  redriven: number;
  /** Why the worker's last try failed. It tries again by itself. */
  trouble?: string;
}

export interface RunningRedrive {
  workflowId: string;
  by: string;
  /** The same redrive was running already, so this is that one. */
  joined: boolean;
  /** Resolves when every record is in a workflow. The redrive goes on whether or not anybody waits. */
  result(onProgress?: (progress: RedriveProgressReport) => void): Promise<RedriveResult>;
}

const resultOf = ({ redriven, left, examples }: RedriveProgress): RedriveResult => ({ redriven, left, examples });
const wishesOf = (options: RedriveOptions): RedriveOptions =>
  Object.fromEntries(FIELDS.map((name) => [name, options[name]]));

async function orderOf(session: Session, options: RedriveOptions): Promise<RedriveOrder> {
  const { limit = 1, rate = 1, by = operatorName() } = options;
  if (!Number.isSafeInteger(limit) || limit < 1) throw new ConfigError(['limit must be a whole number from 1.']);
  if (!(rate > 0 && rate < Infinity)) throw new ConfigError(['rate must be a number above 0.']);
  const shelves = await shelvesOf(session, options);
  const [since, until] = [options.since, options.until].map((time) => instantOf(time, options.now));
  return { ...wishesOf(options), since, until, format: 1, id: randomBytes(5).toString('hex'), by, shelves };
}

/** What a redrive would do now. It changes nothing, and needs no worker. */
export async function planRedrive(session: Session, options: RedriveOptions = {}): Promise<RedriveResult> {
  return resultOf(await rehearse(session, await orderOf(session, options)));
}

export async function startRedrive(session: Session, options: RedriveOptions = {}): Promise<RunningRedrive> {
  const { client, config } = session;
  const order = await orderOf(session, options);
  // Here, so that a missing permission is an error on the operator's screen and not a retry in a worker.
  await new RedriveLog(session).create();
  const wishes = createHash('sha256')
    .update(JSON.stringify(wishesOf(options)))
    .digest('hex');
  const workflowId = `${config.group}/redrive-${wishes.slice(0, 12)}`;
  const handle = await withDeadline(client, () =>
    client.workflow.start(REDRIVE_WORKFLOW, {
      workflowId,
      taskQueue: config.group,
      args: [order],
      workflowIdConflictPolicy: 'USE_EXISTING',
      memo: { id: order.id, by: order.by },
      staticSummary: asSummary(`Redrive by ${order.by}`),
    }),
  );
  const { id, by } = (await withDeadline(client, () => handle.describe())).memo as { id: string; by: string };
  return {
    workflowId,
    by,
    joined: id !== order.id,
    result: (onProgress) => follow(session, workflowId, id, onProgress),
  };
}

async function follow(
  session: Session,
  workflowId: string,
  id: string,
  onProgress?: (progress: RedriveProgressReport) => void,
): Promise<RedriveResult> {
  const { client } = session;
  const ended = new AbortController();
  let redriven = 0;
  const log = new RedriveLog(session, ({ claim, records }) => (redriven += claim.startsWith(`${id}.`) ? records : 0));
  const report = async (): Promise<void> => {
    while (onProgress && !ended.signal.aborted) {
      try {
        const [{ raw }] = await Promise.all([
          withDeadline(client, () => client.workflow.getHandle(workflowId).describe()),
          log.catchUp(),
        ]);
        const [activity] = raw.pendingActivities ?? [];
        if (!ended.signal.aborted) onProgress({ redriven, trouble: activity?.lastFailure?.message ?? undefined });
      } catch {
        // The wait for the result is what reports an outage.
      }
      await pause(POLL_MS, ended.signal);
    }
  };
  void report().finally(() => log.close());
  try {
    return resultOf((await outcomeOf(client, workflowId, ended.signal)) as RedriveProgress);
  } catch (error) {
    if ((error as Error).name !== 'WorkflowFailedError') throw error;
    throw new Error(`Redrive ${workflowId} was stopped. What it had not reached is still unresolved.`);
  } finally {
    ended.abort();
  }
}

/** Cancels the group's running redrives, and returns their ids. Records that are already in workflows go on. */
export async function stopRedrives({ client, config }: Session): Promise<string[]> {
  const query = `TaskQueue = '${config.group}' AND WorkflowType = '${REDRIVE_WORKFLOW}' AND ExecutionStatus = 'Running'`;
  const stopped: string[] = [];
  await withDeadline(client, async () => {
    for await (const { workflowId } of client.workflow.list({ query })) {
      try {
        await client.workflow.getHandle(workflowId).cancel();
        stopped.push(workflowId);
      } catch (error) {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      }
    }
  });
  return stopped;
}
