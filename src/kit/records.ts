import { isUint8Array } from 'node:util/types';
import { Batch, MAX_BATCH_RECORDS } from '../core/batch';
import { bytesOf } from '../core/formats';
import type { Header } from '../core/record';
import { slabOf } from '../core/slab';
import { encodeBody } from '../core/wire';
import type { TestRecord } from './types';

function bodyOf(record: TestRecord, offset: number): Buffer {
  if (typeof record !== 'object' || record === null || isUint8Array(record) || record.value === undefined)
    throw new TypeError(`Record ${offset} has no value. Write it as { key, value }, with null for a tombstone.`);
  const { key = null, value, headers = {} } = record;
  const pairs = Array.isArray(headers) ? headers : Object.entries(headers);
  return encodeBody({
    key: bytesOf(key),
    value: bytesOf(value),
    headers: pairs.map(([name, bytes]): Header => [name, bytesOf(bytes)]),
  });
}

/** The records as the consumer would have read them, from offset 0 on. */
export function batchOf(records: readonly TestRecord[], now: number): Batch {
  if (!(records.length >= 1 && records.length <= MAX_BATCH_RECORDS))
    throw new RangeError(`A delivery takes a list of 1 to ${MAX_BATCH_RECORDS} records.`);
  const slab = slabOf(
    records.map((record, offset) => ({ body: bodyOf(record, offset), offset, timestamp: record.timestamp ?? now })),
  );
  return Batch.of([{ slab, from: 0, to: records.length }]);
}
