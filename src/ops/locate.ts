// From a record's offset to the workflow that holds it, and from a key to its offsets.
import { DELIVERY_WORKFLOW } from '../../workflows/protocol';
import { ConfigError } from '../core/errors';
import { chainPrefix, offsetOfCursor } from '../core/ids';
import { isQueue } from '../core/queues';
import { TOPIC_NAME } from '../core/route-check';
import { routeOf } from '../core/topics';
import { partitionForKey } from '../kafka/partitioner';
import { withDeadline } from '../temporal/calls';
import { describeLink } from '../temporal/links';
import type { Position } from './letters/letter';
import { keyAt, scan } from './scan';
import { partitionsOf, type Place, type Session } from './session';

/** How far below the offset each search looks for a workflow's start. A batch spans more only in a compacted log. */
const REACHES = [64, 20_000, Infinity];
const FIRST_LOOK_BACK = 50_000;

export async function checkPlace({ config, kafka }: Session, { topic, partition, offset }: Position): Promise<void> {
  if (!(TOPIC_NAME.test(topic) || isQueue(topic)) || !routeOf(config.routes, config.group, topic))
    throw new ConfigError([`No route reads a topic named ${JSON.stringify(topic)}.`]);
  if (![partition, offset].every((number) => Number.isSafeInteger(number) && number >= 0))
    throw new ConfigError(['A partition and an offset must be whole numbers from 0.']);
  const { length: partitions } = await partitionsOf(kafka, [topic]);
  if (partitions === 0) throw new ConfigError([`Topic "${topic}" does not exist.`]);
  if (partition >= partitions)
    throw new ConfigError([`Topic "${topic}" has no partition ${partition}. Its last is ${partitions - 1}.`]);
}

/** A group's name and a topic's cannot hold a quote, but a commit can hold anything. */
function quoted(text: string): string {
  if (/['"`\\]/.test(text)) throw new Error(`${JSON.stringify(text)} cannot be part of a workflow id.`);
  return `'${text}'`;
}

const cursorOf = (workflowId: string): string => workflowId.slice(workflowId.lastIndexOf('/') + 1);

/** Of the listed workflows that took records from Kafka, the one that starts closest below the offset. */
async function nearest(
  { client }: Session,
  condition: string,
  least: number,
  offset: number,
): Promise<string | undefined> {
  const query = `WorkflowType = '${DELIVERY_WORKFLOW}' AND ${condition}`;
  const pages = client.workflow.list({ query })[Symbol.asyncIterator]();
  let best: { workflowId: string; start: number } | undefined;
  for (let next; !(next = await withDeadline(client, () => pages.next())).done;) {
    const { workflowId, memo } = next.value;
    const start = offsetOfCursor(cursorOf(workflowId));
    if (start < least || start > offset || String(memo?.next).includes('.')) continue;
    if (offset < offsetOfCursor(String(memo?.next))) return workflowId;
    if (!best || start > best.start) best = { workflowId, start };
  }
  return best?.workflowId;
}

/** Ids are compared as text, so a range of numbers is one range of ids for each count of digits. */
function cursorsBetween(prefix: string, least: number, most: number): string {
  const ranges: string[] = [];
  for (let low = least; low <= most; low = 10 ** `${low}`.length) {
    const high = Math.min(10 ** `${low}`.length - 1, most);
    ranges.push(`WorkflowId BETWEEN ${quoted(`${prefix}${low}`)} AND ${quoted(`${prefix}${high}.z`)}`);
  }
  return `(${ranges.join(' OR ')})`;
}

/** Follows the chain from a workflow, which finds those that the listing does not show yet. */
async function walk({ client }: Session, first: string, offset: number): Promise<string | undefined> {
  const prefix = first.slice(0, -cursorOf(first).length);
  for (let workflowId = first, state; (state = await describeLink(client, workflowId));) {
    if (offset < offsetOfCursor(state.memo.next)) return workflowId;
    workflowId = prefix + state.memo.next;
  }
  return undefined;
}

/** The workflow whose range of offsets covers this one. Its cost does not grow with the number of workflows. */
export async function workflowCovering(
  session: Session,
  position: Position,
  epoch?: string,
): Promise<string | undefined> {
  const { topic, partition, offset } = position;
  const partitionPrefix = chainPrefix(session.config.group, topic, partition);
  const prefix = `${partitionPrefix}${epoch}/`;
  if (epoch) {
    const own = await walk(session, `${prefix}${offset}`, offset);
    if (own) return own;
    for (const reach of REACHES) {
      const least = Math.max(offset - reach, 0);
      const start = await nearest(session, cursorsBetween(prefix, least, offset), least, offset);
      if (start) return walk(session, start, offset);
      if (least === 0) break;
    }
  }
  // It was read before the group's offsets were last reset.
  const earlier = `WorkflowId STARTS_WITH ${quoted(partitionPrefix)} AND WorkflowId NOT BETWEEN ${quoted(prefix)} AND ${quoted(`${prefix}z`)}`;
  const start = await nearest(session, earlier, 0, offset);
  return start && walk(session, start, offset);
}

/** Kafka has no index of keys, so this reads backwards from the end until it has enough. */
async function latestOfKey({ kafka }: Session, place: Place, key: Buffer, limit: number): Promise<Position[]> {
  const { earliest, latest } = await kafka.bounds(place.topic, place.partition);
  let found: number[] = [];
  for (let end = latest, reach = FIRST_LOOK_BACK; end > earliest && found.length < limit; end -= reach, reach *= 4) {
    const more: number[] = [];
    for await (const slab of scan(kafka, place, Math.max(end - reach, earliest), end)) {
      more.push(...slab.offsets.filter((offset, row) => offset < end && keyAt(slab, row)?.equals(key)).slice(-limit));
    }
    found = [...more, ...found].slice(-limit);
  }
  return found.map((offset) => ({ ...place, offset }));
}

/** The latest records of a key: where Java's producer would put them, or failing that, in any other partition. */
export async function positionsOfKey(session: Session, topic: string, key: Buffer, limit: number): Promise<Position[]> {
  const places = await partitionsOf(session.kafka, [topic]);
  const likeliest = places.length > 0 ? places.splice(partitionForKey(key, places.length), 1) : [];
  for (const place of [...likeliest, ...places]) {
    const found = await latestOfKey(session, place, key, limit);
    if (found.length > 0) return found;
  }
  return [];
}
