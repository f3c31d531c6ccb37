// How a route's open workflows are found: from each partition's commit, along its chain. It needs no listing and no worker.
import pLimit from 'p-limit';
import { decodeMetadata } from '../core/commit-metadata';
import { scopeOf } from '../core/ids';
import { isQueue } from '../core/queues';
import type { CheckedRoute } from '../core/route-check';
import { Chain, type LocalWorker } from '../runtime/chain';
import { QueuePosition } from '../runtime/queue-position';
import { LinkWatcher } from '../temporal/link-watcher';
import type { LinkState } from '../temporal/links';
import { lengthOf } from './queues';
import { partitionsOf, topicsOfRoute, type Place, type Session } from './session';

const PARTITIONS_AT_ONCE = 8;

export interface OpenWorkflow extends LinkState, Place {
  workflowId: string;
}

export interface PartitionSurvey extends Place {
  /** The next offset that the group will take. */
  offset: number;
  lag: number;
  open: OpenWorkflow[];
}

/** Up to date. There is none until the group has read the partition, or after its offset was reset. */
export async function chainOf(
  { config, kafka, client }: Session,
  { topic, partition }: Place,
  local?: { links: LinkWatcher; worker: LocalWorker },
): Promise<{ chain?: Chain; committed?: number }> {
  const commit = isQueue(topic) ? undefined : await kafka.committed(config.group, topic, partition);
  const position = isQueue(topic)
    ? (await new QueuePosition({ group: config.group, client }, topic).read())?.position
    : commit && decodeMetadata(scopeOf(kafka.clusterId, config.temporal.namespace), commit);
  if (!position) return { committed: commit?.offset };
  const chain = new Chain(
    { group: config.group, client, links: new LinkWatcher(client), ...local },
    topic,
    partition,
    position,
  );
  await chain.catchUp();
  return { chain, committed: commit?.offset };
}

export function unfinishedOf({ open, topic, partition }: Chain): OpenWorkflow[] {
  return [...open.values()].flatMap(({ workflowId, state }) =>
    state && state.status !== 'finished' ? [{ ...state, workflowId, topic, partition }] : [],
  );
}

export async function surveyPartition(session: Session, place: Place): Promise<PartitionSurvey> {
  const { chain, committed } = await chainOf(session, place);
  const open = chain ? unfinishedOf(chain) : [];
  if (isQueue(place.topic))
    return { ...place, offset: chain?.offset ?? 0, lag: await lengthOf(session.config.amqp, place.topic), open };
  const { earliest, latest } = await session.kafka.bounds(place.topic, place.partition);
  const offset = Math.max(chain?.offset ?? committed ?? 0, earliest);
  return { ...place, offset, lag: Math.max(latest - offset, 0), open };
}

export async function surveyRoute(session: Session, route: CheckedRoute): Promise<PartitionSurvey[]> {
  const inTurn = pLimit(PARTITIONS_AT_ONCE);
  const places = await partitionsOf(session.kafka, await topicsOfRoute(session, route));
  return Promise.all(places.map((place) => inTurn(() => surveyPartition(session, place))));
}
