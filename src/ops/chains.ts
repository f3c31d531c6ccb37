// How a route's open workflows are found: from each partition's commit, along its chain. It needs no worker.
import pLimit from 'p-limit';
import { decodeMetadata, type ChainPosition } from '../core/commit-metadata';
import { chainPrefix, scopeOf } from '../core/ids';
import { isQueue } from '../core/queues';
import type { CheckedRoute } from '../core/route-check';
import { Chain, type LocalWorker } from '../runtime/chain';
import { QueuePosition } from '../runtime/queue-position';
import { LinkWatcher } from '../temporal/link-watcher';
import { describeLink, listUnfinishedLinks, type LinkState } from '../temporal/links';
import { lengthOf } from './queues';
import { partitionsOf, topicsOfRoute, type Place, type Session } from './session';

const PARTITIONS_AT_ONCE = 8;

export interface OpenWorkflow extends LinkState, Place {
  workflowId: string;
}

export interface PartitionSurvey extends Place {
  /** The next offset that the group will take. */
  offset: number;
  /** Undefined if a queue's broker cannot be asked, and `trouble` then says why. */
  lag?: number;
  trouble?: string;
  open: OpenWorkflow[];
}

/** There is none until the group has read the partition, or after its offset was reset. */
export async function positionOf(
  { config, kafka, client }: Session,
  { topic, partition }: Place,
): Promise<{ position?: ChainPosition; committed?: number }> {
  const commit = isQueue(topic) ? undefined : await kafka.committed(config.group, topic, partition);
  const position = isQueue(topic)
    ? (await new QueuePosition({ group: config.group, client }, topic).read())?.position
    : commit && decodeMetadata(scopeOf(kafka.clusterId, config.temporal.namespace), commit);
  return { position, committed: commit?.offset };
}

/** Up to date. */
export async function chainOf(
  session: Session,
  place: Place,
  local?: { links: LinkWatcher; worker: LocalWorker },
): Promise<{ chain?: Chain; committed?: number }> {
  const { config, client } = session;
  const { position, committed } = await positionOf(session, place);
  if (!position) return { committed };
  const services = { group: config.group, client, links: new LinkWatcher(client), ...local };
  const chain = new Chain(services, place.topic, place.partition, position);
  await chain.catchUp();
  return { chain, committed };
}

/** A reset wipes the commit's list of open workflows, and only the next consumer writes it again. */
async function listedAsOpen(
  { config, client }: Session,
  place: Place,
  listed: Promise<string[]>,
): Promise<OpenWorkflow[]> {
  const prefix = chainPrefix(config.group, place.topic, place.partition);
  const open: OpenWorkflow[] = [];
  for (const workflowId of await listed) {
    const state = workflowId.startsWith(prefix) ? await describeLink(client, workflowId) : undefined;
    if (state?.status === 'open') open.push({ ...state, ...place, workflowId });
  }
  return open;
}

export function unfinishedOf({ open, topic, partition }: Chain): OpenWorkflow[] {
  return [...open.values()].flatMap(({ workflowId, state }) =>
    state && state.status !== 'finished' ? [{ ...state, workflowId, topic, partition }] : [],
  );
}

/** Lists at most once. */
function listerFor({ client, config }: Session): () => Promise<string[]> {
  let listed: Promise<string[]> | undefined;
  return () => (listed ??= listUnfinishedLinks(client, config.group, ['Running']));
}

export async function surveyPartition(
  session: Session,
  place: Place,
  list = listerFor(session),
): Promise<PartitionSurvey> {
  const { chain, committed } = await chainOf(session, place);
  const open = chain ? unfinishedOf(chain) : await listedAsOpen(session, place, list());
  if (isQueue(place.topic)) {
    const length = await lengthOf(session.config.amqp, place.topic).then(
      (lag) => ({ lag }),
      ({ message }: Error) => ({ trouble: message }),
    );
    return { ...place, offset: chain?.offset ?? 0, ...length, open };
  }
  const { earliest, latest } = await session.kafka.bounds(place.topic, place.partition);
  const offset = Math.max(chain?.offset ?? committed ?? 0, earliest);
  return { ...place, offset, lag: Math.max(latest - offset, 0), open };
}

export async function surveyRoute(session: Session, route: CheckedRoute): Promise<PartitionSurvey[]> {
  const inTurn = pLimit(PARTITIONS_AT_ONCE);
  const places = await partitionsOf(session.kafka, await topicsOfRoute(session, route));
  const list = listerFor(session);
  return Promise.all(places.map((place) => inTurn(() => surveyPartition(session, place, list))));
}
