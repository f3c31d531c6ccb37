import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { crc32c } from '@node-rs/crc32';
import { varint } from '../core/wire';
import { AT, CODEC, MAGIC } from './batch-format';

/** The most that a record's length, attributes, timestamp and offset add to its body here. */
export const RECORD_OVERHEAD_BYTES = 12;

const NO_ATTRIBUTES_OR_DELAY = Buffer.of(0, 0);

/**
 * A batch of record bodies, stamped with the present, since brokers refuse times far from their own.
 * It names no producer: with sequence numbers, a broker can take a new batch for a repeat, and acknowledge and drop it.
 */
export async function encodeBatch(bodies: Buffer[], codec: 'none' | 'gzip'): Promise<Buffer> {
  const plain = Buffer.concat(
    bodies.flatMap((body, index) => {
      const offsetDelta = varint(index);
      const length = NO_ATTRIBUTES_OR_DELAY.length + offsetDelta.length + body.length;
      return [varint(length), NO_ATTRIBUTES_OR_DELAY, offsetDelta, body];
    }),
  );
  const batch = Buffer.concat([
    Buffer.alloc(AT.records),
    codec === 'gzip' ? await promisify(gzip)(plain, { level: 9 }) : plain,
  ]);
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
