import type { Ending, Redrive } from '../../workflows/protocol';
import { fromRecordSet } from '../../workflows/record-set';
import { chainPrefix, offsetOfCursor } from '../core/ids';
import { isQueue } from '../core/queues';
import { usesKafka } from '../core/topics';
import { describeLink } from '../temporal/links';
import { readStory } from '../temporal/story';
import { chainOf } from './chains';
import type { Position } from './letters/letter';
import { RedriveLog, type Claim } from './letters/redrive-log';
import { checkPlace, positionsOfKey, workflowCovering } from './locate';
import { positionsOfId, redrivesAfter } from './queues';
import { chosenRoutes, topicsOfRoute, type RouteChoice, type Session } from './session';
import { timelineOf, type TimelineEntry } from './timeline';
import { uiLink } from './ui-link';

const RUNS_READ = 25;

/** A record's time in one workflow: the first, or a redrive's. */
export interface Trip {
  workflowId: string;
  url?: string;
  /** How many records the workflow holds. */
  records: number;
  takenAt: number;
  redrive?: Redrive;
  state: Exclude<Ending, 'released'> | 'unfinished' | 'held' | 'terminated' | 'finished';
  timeline: TimelineEntry[];
  /** The timeline lacks its beginning. */
  isPartial: boolean;
}

export interface Inspection extends Position {
  /** The latest trip's, else `inKafka` (not taken yet), `notWritten` (past the log's end) or `unknown`. */
  state: Trip['state'] | 'inKafka' | 'notWritten' | 'unknown';
  key?: Buffer | null;
  trips: Trip[];
}

async function tripIn(
  session: Session,
  workflowId: string,
  offset: number,
): Promise<{ trip: Trip; key: Buffer | null } | undefined> {
  const { client, config } = session;
  const described = await describeLink(client, workflowId);
  if (!described) return undefined;
  const { link, batch, happenings, isPartial } = await readStory(client, workflowId, RUNS_READ);
  const position = batch.offsets.indexOf(offset);
  if (position < 0) return undefined;
  const { entries, last } = timelineOf(happenings, position);
  const ending = entries.find(({ what }) => /^(handled|filtered|discarded|recovered|deadLettered)$/.test(what));
  const isOpen = fromRecordSet(described.memo.unfinishedRecords).includes(position);
  let state = (ending?.what as Trip['state'] | undefined) ?? (isOpen ? 'unfinished' : 'finished');
  if (isOpen && last?.hold) state = 'held';
  if (!ending && described.status === 'abandoned' && isOpen) state = 'terminated';
  const trip = {
    workflowId,
    url: uiLink(config.temporal, workflowId),
    records: batch.count,
    takenAt: described.memo.since,
  };
  return {
    trip: { ...trip, redrive: link.redrive, state, timeline: entries, isPartial },
    key: batch.message(position).key,
  };
}

export async function inspect(session: Session, { topic, partition, offset }: Position): Promise<Inspection> {
  const position = { topic, partition, offset };
  await checkPlace(session, position);
  const prefix = chainPrefix(session.config.group, topic, partition);
  const redrives: string[] = [];
  const noteRedrive = ({ workflowId, letters }: Claim): void => {
    if (workflowId.startsWith(prefix) && Object.values(letters).some((set) => fromRecordSet(set).includes(offset)))
      redrives.push(workflowId);
  };
  const [{ chain, committed }, bounds] = await Promise.all([
    chainOf(session, position),
    isQueue(topic) ? undefined : session.kafka.bounds(topic, partition),
    RedriveLog.read(session, noteRedrive),
  ]);
  if (!usesKafka(session.config)) redrives.push(...(await redrivesAfter(session, topic, offset)));
  if (offset >= (bounds?.latest ?? chain?.offset ?? 0)) return { ...position, state: 'notWritten', trips: [] };
  if (offset >= (chain?.offset ?? committed ?? 0)) return { ...position, state: 'inKafka', trips: [] };
  const [, open] =
    [...(chain?.open ?? [])].findLast(
      ([name, { state }]) => offsetOfCursor(name.split('/')[1]) <= offset && offset < offsetOfCursor(state!.memo.next),
    ) ?? [];
  const first = open?.workflowId ?? (await workflowCovering(session, position, chain?.epoch));
  const found = await Promise.all([...(first ? [first] : []), ...redrives].map((id) => tripIn(session, id, offset)));
  const trips = found.flatMap((each) => (each ? [each.trip] : []));
  return { ...position, state: trips.at(-1)?.state ?? 'unknown', key: found.find(Boolean)?.key, trips };
}

/** The latest `limit` records of a key in each topic, oldest first. It finds those that Kafka still has. */
export async function inspectKey(
  session: Session,
  { key, limit = 5, ...choice }: RouteChoice & { key: string; limit?: number },
): Promise<Inspection[]> {
  const inspections: Inspection[] = [];
  for (const route of chosenRoutes(session.config, choice)) {
    for (const topic of await topicsOfRoute(session, route)) {
      const search = isQueue(topic) ? positionsOfId : positionsOfKey;
      for (const position of await search(session, topic, Buffer.from(key), limit))
        inspections.push({ ...(await inspect(session, position)), ...(!route.queue && { key: Buffer.from(key) }) });
    }
  }
  return inspections;
}
