// The records of one workflow, and the binary argument in which they are stored:
//   count (uint32) | a key hash for each record (int32) | brotli(columns | bodies)
// The columns are zigzag varints: the timestamp type, then offset step, timestamp step and body size of each record.
import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';
import { keysOfBatch, UNORDERED } from '../../workflows/keys';
import { hashKey } from './ids';
import type { Message, Slab } from './record';
import { MAX_VARINT_BYTES, WireReader, writeVarint } from './wire';

export const MAX_BATCH_RECORDS = 16_384;
/** Half of Temporal's 2 MiB, which leaves room for state when the workflow continues as new. */
export const MAX_PACKED_BYTES = 1024 * 1024;
/** A record on its own carries little state, so it may take more. */
export const MAX_PACKED_RECORD_BYTES = 1.5 * 1024 * 1024;
export const MAX_RECORD_BYTES = 32 * 1024 * 1024;

/** A Date's limit. Not far past it, the steps between timestamps would be inexact. */
export const LATEST_TIME = 8.64e15;
const NO_TIME = -1;

/** On JSON this is at least twice as fast as deflate's lowest level, and a little smaller. */
const BROTLI = { [constants.BROTLI_PARAM_QUALITY]: 1, [constants.BROTLI_PARAM_LGWIN]: 18 };

/** Records `from` up to `to` of a slab. */
export interface Span {
  slab: Slab;
  from: number;
  to: number;
}

/** The key hash of the body that begins at `start`. */
export function keyAt(reader: WireReader, start: number): number {
  reader.at = start;
  const length = reader.skipBytes();
  return length < 0 ? UNORDERED : hashKey(reader.data, reader.at - length, reader.at);
}

export class Batch {
  private readonly reader: WireReader;

  private constructor(
    /** Columns, then bodies. */
    private readonly data: Buffer,
    readonly keys: Int32Array,
    readonly offsets: Float64Array,
    readonly timestamps: Float64Array,
    /** Body i lies between entries i and i + 1. */
    private readonly bounds: Int32Array,
    readonly logAppendTime: boolean,
  ) {
    this.reader = new WireReader(data);
  }

  /** The spans must agree on their timestamp type. */
  static of(spans: Span[]): Batch {
    const count = spans.reduce((sum, { from, to }) => sum + to - from, 0);
    const [offsets, timestamps] = [new Float64Array(count), new Float64Array(count)];
    const [keys, bounds] = [new Int32Array(count), new Int32Array(count + 1)];
    const { logAppendTime } = spans[0].slab;
    const columns = Buffer.allocUnsafe(1 + 3 * MAX_VARINT_BYTES * count);
    let at = writeVarint(columns, 0, Number(logAppendTime));
    let [record, offset, timestamp, spanBytes] = [0, 0, 0, 0];
    for (const { slab, from, to } of spans) {
      for (let row = from; row < to; row++, record++) {
        const size = slab.ends[row] - slab.starts[row];
        at = writeVarint(columns, at, slab.offsets[row] - offset);
        const time = slab.timestamps[row] >= 0 && slab.timestamps[row] < LATEST_TIME ? slab.timestamps[row] : NO_TIME;
        at = writeVarint(columns, at, time - timestamp);
        at = writeVarint(columns, at, size);
        offset = offsets[record] = slab.offsets[row];
        timestamp = timestamps[record] = time;
      }
      spanBytes += slab.ends[to - 1] - slab.starts[from];
    }
    const data = Buffer.allocUnsafe(at + spanBytes);
    columns.copy(data, 0, 0, at);
    record = 0;
    for (const { slab, from, to } of spans) {
      const reader = new WireReader(slab.data);
      // One copy, then the gaps are closed in place: a copy between buffers makes an object each time.
      const shift = at - slab.starts[from];
      slab.data.copy(data, at, slab.starts[from], slab.ends[to - 1]);
      for (let row = from; row < to; row++, record++) {
        keys[record] = keyAt(reader, slab.starts[row]);
        bounds[record] = at;
        data.copyWithin(at, slab.starts[row] + shift, slab.ends[row] + shift);
        at += slab.ends[row] - slab.starts[row];
      }
    }
    bounds[count] = at;
    return new Batch(data.subarray(0, at), keys, offsets, timestamps, bounds, logAppendTime);
  }

  static async unpack(packed: Uint8Array): Promise<Batch> {
    const keys = keysOfBatch(packed);
    const count = keys.length;
    const data = await promisify(brotliDecompress)(packed.subarray(4 + 4 * count), {
      maxOutputLength: 2 * MAX_RECORD_BYTES,
      chunkSize: Math.max(4 * packed.length, 1024),
    });
    const [offsets, timestamps, bounds] = [new Float64Array(count), new Float64Array(count), new Int32Array(count + 1)];
    const reader = new WireReader(data);
    const logAppendTime = reader.varint() === 1;
    for (let record = 0, offset = 0, timestamp = 0; record < count; record++) {
      offsets[record] = offset += reader.varint();
      timestamps[record] = timestamp += reader.varint();
      bounds[record + 1] = bounds[record] + reader.varint();
    }
    for (let record = 0; record <= count; record++) bounds[record] += reader.at;
    return new Batch(data, keys, offsets, timestamps, bounds, logAppendTime);
  }

  async pack(): Promise<Uint8Array> {
    // One chunk, or zlib would come back to the busy main thread for every 16 KB.
    const chunkSize = Math.min(this.bytes, MAX_PACKED_BYTES) + 1024;
    const compressed = await promisify(brotliCompress)(this.data, { params: BROTLI, chunkSize });
    const packed = Buffer.allocUnsafe(4 + 4 * this.count + compressed.length);
    let at = packed.writeUInt32BE(this.count);
    for (const key of this.keys) at = packed.writeInt32BE(key, at);
    compressed.copy(packed, at);
    // Under jest a Buffer is no Uint8Array to Temporal's converter, which would then store it as JSON.
    return new Uint8Array(packed.buffer, packed.byteOffset, packed.length);
  }

  get count(): number {
    return this.keys.length;
  }

  get bytes(): number {
    return this.data.length;
  }

  /** Shares the batch's memory, as do `value` and `message`. */
  body(record: number): Buffer {
    return this.data.subarray(this.bounds[record], this.bounds[record + 1]);
  }

  value(record: number): Buffer | null {
    this.reader.at = this.bounds[record];
    this.reader.skipBytes();
    return this.reader.bytes();
  }

  message(record: number): Message {
    return new WireReader(this.body(record)).message();
  }

  /** For user code, which may change or keep what it gets. */
  copyOfMessage(record: number): Message {
    return new WireReader(Buffer.from(this.body(record))).message();
  }
}
