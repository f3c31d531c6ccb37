import { crc32c } from '@node-rs/crc32';
import type { Slab } from '../core/record';
import { WireReader } from '../core/wire';
import { AT, ATTRIBUTE, CODEC, MAGIC } from './batch-format';
import { decompress } from './decompress';
import { messageOf, UnreadableBatchError } from './errors';
import { checkOffset } from './fields';
import type { AbortedTransaction, Fetched } from './requests';

/** What a record's four columns, and a slab's own objects, cost in memory. */
const BYTES_PER_RECORD = 32;
const BYTES_PER_SLAB = 512;
const ABORT_MARKER = 0;

const readInt64 = (data: Buffer, at: number): number => data.readInt32BE(at) * 2 ** 32 + data.readUInt32BE(at + 4);

/** Turns one partition's part of a fetch into slabs of committed records, a batch at a time. */
export class BatchDecoder {
  private readonly data: Buffer;
  private at = 0;
  /** Latest first. The broker lists them in the order in which they ended. */
  private readonly upcomingAborts: AbortedTransaction[];
  private readonly abortingProducers = new Set<bigint>();

  constructor(
    private readonly fetched: Omit<Fetched, 'errorCode' | 'endOffset'>,
    /** Every offset below this has been decoded or passed over. */
    public nextOffset: number,
  ) {
    this.data = fetched.batches;
    this.upcomingAborts = fetched.aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  }

  /** True when no whole batch is left. The broker cuts the last one wherever the byte limit falls. */
  get done(): boolean {
    return this.at + AT.magic >= this.data.length || this.batchEnd() > this.data.length;
  }

  /** Adds the next batch to `slabs`, all of it or none, and returns roughly the memory that takes. */
  decodeInto(slabs: Slab[]): number {
    const { data, at } = this;
    const end = this.batchEnd();
    const baseOffset = readInt64(data, at + AT.baseOffset);
    let lastOffset = baseOffset;
    try {
      if (data[at + AT.magic] !== MAGIC) throw new Error(`message format ${data[at + AT.magic]} is not supported`);
      if (end < at + AT.records) throw new Error('the batch is shorter than its header');
      lastOffset += data.readInt32BE(at + AT.lastOffsetDelta);
      if (crc32c(data.subarray(at + AT.attributes, end)) !== data.readUInt32BE(at + AT.checksum)) {
        // The damage may be to the last offset itself, which must not reach into the next batch.
        if (end + AT.length <= data.length) lastOffset = Math.min(lastOffset, readInt64(data, end) - 1);
        throw new Error('the checksum does not match');
      }
      checkOffset(lastOffset + 1);
      const emptied = end === at + AT.records && data.readInt32BE(at + AT.count) === 0;
      const visible = !this.isHidden(lastOffset) && lastOffset >= this.nextOffset && !emptied;
      const bytes = visible ? this.appendRecords(slabs, baseOffset, lastOffset) : 0;
      this.at = end;
      // From the header, since compaction removes a batch's last records, or all of them.
      this.nextOffset = Math.max(this.nextOffset, lastOffset + 1);
      return bytes + end - at;
    } catch (error) {
      const { topic, partition } = this.fetched;
      // In the old format a compressed set carries its last offset, not its first.
      const first = data[at + AT.magic] === MAGIC ? Math.max(baseOffset, this.nextOffset) : this.nextOffset;
      throw new UnreadableBatchError(topic, partition, first, Math.max(first, lastOffset), messageOf(error));
    }
  }

  private batchEnd(): number {
    return this.at + AT.leaderEpoch + this.data.readUInt32BE(this.at + AT.length);
  }

  /** Follows transactions, and so must see every batch. */
  private isHidden(lastOffset: number): boolean {
    const { data, at, upcomingAborts, abortingProducers } = this;
    const attributes = data.readInt16BE(at + AT.attributes);
    if (!(attributes & (ATTRIBUTE.transactional | ATTRIBUTE.control))) return false;
    while ((upcomingAborts.at(-1)?.firstOffset ?? Infinity) <= lastOffset) {
      abortingProducers.add(upcomingAborts.pop()!.producerId);
    }
    const producerId = data.readBigInt64BE(at + AT.producerId);
    if (!(attributes & ATTRIBUTE.control)) return abortingProducers.has(producerId);
    if (data.readInt32BE(at + AT.count) > 0) {
      const marker = new WireReader(data, at + AT.records);
      for (let field = 0; field < 4; field++) marker.varint(); // length, attributes (zero), timestamp, offset
      if (marker.bytes()?.readInt16BE(2) === ABORT_MARKER) abortingProducers.delete(producerId);
    }
    return true;
  }

  /** The hot loop: nothing is allocated for a record but its place in four arrays. */
  private appendRecords(slabs: Slab[], baseOffset: number, lastOffset: number): number {
    const { data: batch, at, nextOffset: from } = this;
    const attributes = batch.readInt16BE(at + AT.attributes);
    const codec = attributes & ATTRIBUTE.codec;
    const logAppendTime = (attributes & ATTRIBUTE.logAppendTime) !== 0;
    const baseTimestamp = readInt64(batch, at + (logAppendTime ? AT.maxTimestamp : AT.baseTimestamp));
    const inPlace = codec === CODEC.none;
    const data = inPlace ? batch : decompress(codec, batch.subarray(at + AT.records, this.batchEnd()));
    const limit = inPlace ? this.batchEnd() : data.length;
    const wire = new WireReader(data, inPlace ? at + AT.records : 0);

    // Uncompressed neighbours share a slab, so a producer that never batches costs no slab for each record.
    const previous = slabs.at(-1);
    const shared = previous?.data === data && previous.logAppendTime === logAppendTime;
    const slab: Slab = shared ? previous : { data, offsets: [], timestamps: [], starts: [], ends: [], logAppendTime };
    const { offsets, timestamps, starts, ends } = slab;
    const before = offsets.length;
    try {
      let earlier = baseOffset - 1;
      for (let left = batch.readInt32BE(at + AT.count); left > 0; left--) {
        const end = wire.varint() + wire.at;
        wire.at++; // attributes
        const timestampDelta = wire.varint();
        const offset = baseOffset + wire.varint();
        if (!(wire.at < end && end <= limit)) throw new Error('a record runs past the end of its batch');
        if (!(earlier < offset && offset <= lastOffset)) throw new Error('its offsets are out of order');
        const start = wire.at;
        // Checked here because a bad body would otherwise be found only after its offset was committed.
        wire.skipBytes();
        wire.skipBytes();
        for (let fields = wire.varint() * 2; fields > 0; fields--) wire.skipBytes();
        if (wire.at !== end) throw new Error("a record's fields do not add up to its length");
        if (offset >= from) {
          offsets.push(offset);
          timestamps.push(logAppendTime ? baseTimestamp : baseTimestamp + timestampDelta);
          starts.push(start);
          ends.push(end);
        }
        earlier = offset;
      }
      if (wire.at !== limit) throw new Error('it holds more than its header counts');
    } catch (error) {
      for (const column of [offsets, timestamps, starts, ends]) column.length = before;
      throw error;
    }
    if (offsets.length === before) return 0;
    if (!shared) slabs.push(slab);
    return (offsets.length - before) * BYTES_PER_RECORD + (shared ? 0 : BYTES_PER_SLAB) + (inPlace ? 0 : data.length);
  }
}
