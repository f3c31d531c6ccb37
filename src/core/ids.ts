// Stored in Temporal, commits and dead letters: what these functions return must never change.
import { createHash, randomBytes } from 'node:crypto';
import { UNORDERED } from '../../workflows/keys';
import { AMQP, headerOf, isQueue } from './queues';
import { WireReader } from './wire';

/** Temporal's SQL schemas allow ids of 255 characters. The rest is for partition, epoch and cursor. */
const MAX_NAMES = 180;

const digest = (text: string, length: number): string =>
  createHash('sha256').update(text).digest('hex').slice(0, length);

/** What every workflow id of one partition starts with. The rest is a link's name, `epoch/cursor`. */
export function chainPrefix(group: string, topic: string, partition: number): string {
  const names = `${group}/${topic}`;
  const fitting = names.length <= MAX_NAMES ? names : `${names.slice(0, MAX_NAMES - 17)}~${digest(names, 16)}`;
  return `${fitting}/${partition}/`;
}

/** Stands for one Kafka cluster feeding one Temporal namespace. */
export const scopeOf = (clusterId: string, namespace: string): string => digest(`${clusterId}/${namespace}`, 8);

export const mintEpoch = (scope: string): string => `${scope}-${randomBytes(5).toString('hex')}`;

/** A cursor is an offset, followed by `.n` after n links there that consumed none. */
export const offsetOfCursor = (cursor: string): number => parseInt(cursor, 10);

export interface Origin {
  group: string;
  topic: string;
  partition: number;
  offset: number;
  timestamp: number;
}

/**
 * The same however often the record is read, and different for another record at a reused offset.
 * A queue's message gets a new offset each time it is delivered, so its id counts instead, if it has one.
 */
export function recordId({ group, topic, partition, offset, timestamp }: Origin, body: Buffer): string {
  const messageId = isQueue(topic) && headerOf(new WireReader(body).message(), AMQP.messageId);
  if (messageId && messageId.length > 0) return digest(JSON.stringify([group, topic, messageId.toString('hex')]), 32);
  const origin = JSON.stringify([group, topic, partition, offset, timestamp]);
  return createHash('sha256').update(origin).update(body).digest('hex').slice(0, 32);
}

/** FNV-1a, moved off the value that means "no key". */
export function hashKey(data: Uint8Array, start: number, end: number): number {
  let hash = 0x811c9dc5 | 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ data[at], 0x01000193);
  return hash === UNORDERED ? 1 : hash;
}
