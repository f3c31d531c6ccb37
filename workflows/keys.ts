// Keys as the workflow knows them: 32-bit hashes. Two keys that collide merely take turns.
import type { Ordering, Task } from './protocol';

/** The hash of no key, and the lane of records that wait for nobody. */
export const UNORDERED = 0;

/** Records in one lane run in offset order, one at a time. */
export function laneOf(key: number, ordering: Ordering, task?: Task): number {
  if (task?.progress?.aside) return UNORDERED;
  if (ordering === 'key') return key;
  return ordering === 'partition' ? 1 : UNORDERED;
}

/** A packed batch opens with its record count and their key hashes, so the workflow need not unpack it. */
export function keysOfBatch(batch: Uint8Array): Int32Array {
  const view = new DataView(batch.buffer, batch.byteOffset, batch.byteLength);
  const keys = new Int32Array(view.getUint32(0));
  for (let record = 0; record < keys.length; record++) keys[record] = view.getInt32(4 + 4 * record);
  return keys;
}

export function encodeKeys(keys: Iterable<number>): string {
  let binary = '';
  for (const key of new Set(keys)) {
    if (key !== UNORDERED) binary += String.fromCharCode(key >>> 24, (key >>> 16) & 255, (key >>> 8) & 255, key & 255);
  }
  return btoa(binary);
}

export function decodeKeys(text: string): Set<number> {
  const binary = atob(text);
  const byte = (at: number): number => binary.charCodeAt(at);
  const keys = new Set<number>();
  for (let at = 0; at < binary.length; at += 4) {
    keys.add((byte(at) << 24) | (byte(at + 1) << 16) | (byte(at + 2) << 8) | byte(at + 3));
  }
  return keys;
}
