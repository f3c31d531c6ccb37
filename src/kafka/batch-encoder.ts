import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { crc32c } from '@node-rs/crc32';
import { varintSize, writeVarint } from '../core/wire';
import { AT, CODEC, MAGIC } from './batch-format';

/** The most that a record's length, attributes, timestamp and offset add to its body here. */
export const RECORD_OVERHEAD_BYTES = 12;

/** Leaves room for the batch's header, zeroed. */
function withRecords(bodies: Buffer[]): Buffer {
  const batch = Buffer.allocUnsafe(
    bodies.reduce<number>((sum, body) => sum + body.length + RECORD_OVERHEAD_BYTES, AT.records),
  );
  let at: number = AT.records;
  bodies.forEach((body, index) => {
    at = writeVarint(batch, at, 2 + varintSize(index) + body.length);
    at = writeVarint(batch, batch.writeInt16BE(0, at), index); // no attributes and no delay
    batch.set(body, at);
    at += body.length;
  });
  return batch.fill(0, 0, AT.records).subarray(0, at);
}

/**
 * A batch of record bodies, stamped with the present, since brokers refuse times far from their own.
 * It names no producer: with sequence numbers, a broker can take a new batch for a repeat, and acknowledge and drop it.
 */
export async function encodeBatch(bodies: Buffer[], codec: 'none' | 'gzip'): Promise<Buffer> {
  let batch = withRecords(bodies);
  if (codec === 'gzip') {
    const zipped = await promisify(gzip)(batch.subarray(AT.records), { level: 9 });
    batch = Buffer.concat([batch.subarray(0, AT.records), zipped]);
  }
  const now = BigInt(Date.now());
  batch.writeInt32BE(batch.length - AT.leaderEpoch, AT.length);
  batch.writeInt32BE(-1, AT.leaderEpoch);
  batch[AT.magic] = MAGIC;
  batch.writeInt16BE(CODEC[codec], AT.attributes);
  batch.writeInt32BE(bodies.length - 1, AT.lastOffsetDelta);
  batch.writeBigInt64BE(now, AT.baseTimestamp);
  batch.writeBigInt64BE(now, AT.maxTimestamp);
  batch.fill(0xff, AT.producerId, AT.count); // -1 for the producer's id, epoch and sequence
  batch.writeInt32BE(bodies.length, AT.count);
  batch.writeUInt32BE(crc32c(batch.subarray(AT.attributes)), AT.checksum);
  return batch;
}
