import {
  Batch,
  keyAt,
  MAX_BATCH_RECORDS,
  MAX_PACKED_BYTES,
  MAX_PACKED_RECORD_BYTES,
  MAX_RECORD_BYTES,
  type Span,
} from '../core/batch';
import type { Logger } from '../core/logger';
import type { Slab } from '../core/record';
import { WireReader } from '../core/wire';
import { reasonOf } from '../temporal/calls';

export const MAX_BATCH_BYTES = 4 * 1024 * 1024;
/** Each partition has a few batches in memory at once, so with many partitions they are smaller. */
const BYTES_FOR_ALL_PARTITIONS = 32 * 1024 * 1024;
const MIN_BATCH_BYTES = 128 * 1024;
/** What a record takes beside its body: a key hash and three short numbers. */
const RECORD_OVERHEAD = 8;
const SMALLEST_PACKED_SHARE = 1 / 64;

export interface Limits {
  /** Lowered if the server refuses a batch of the usual size. */
  packedShare: number;
  /** How many partitions the process is reading. */
  partitions?: number;
}

export interface Cut {
  batch: Batch;
  /** Undefined for a single record that is too large for Temporal. */
  packed?: Uint8Array;
  /** Where the next cut begins. */
  nextOffset: number;
}

const usualLimitOf = ({ count }: Batch): number => (count > 1 ? MAX_PACKED_BYTES : MAX_PACKED_RECORD_BYTES);

/** Records that have been fetched and not yet handed over, and the cutting of them into batches that Temporal takes. */
export class Backlog {
  count = 0;
  /** It may cut a full batch, however many partitions share the memory. */
  hasTurn = false;
  private readonly spans: Span[] = [];
  /** Packed size over plain size, as last measured. */
  private ratio = 0.25;
  private hashed?: Set<number>;

  constructor(
    /** The offset after the last one fetched. */
    public end: number,
    private readonly limits: Limits,
  ) {}

  add({ slabs, nextOffset }: { slabs: Slab[]; nextOffset: number }): void {
    const wasEmpty = this.count === 0;
    for (const slab of slabs) {
      this.spans.push({ slab, from: 0, to: slab.offsets.length });
      this.count += slab.offsets.length;
      this.hashed = undefined;
    }
    // An adopted workflow can hold records that had not been fetched yet.
    if (wasEmpty) this.dropBelow(this.end);
    this.end = Math.max(this.end, nextOffset);
  }

  /** Whether more records would make no difference to a cut of this many. */
  fills(records = MAX_BATCH_RECORDS): boolean {
    return this.count >= records || this.bytes >= this.budget;
  }

  /** Whether this many records like those it has would pass its share of the memory. */
  wouldOutgrow(records: number): boolean {
    return (records * this.bytes) / this.count > this.share;
  }

  /** Its share of the memory makes for batches so small that a wait for a turn pays. */
  get isCramped(): boolean {
    return this.share < MAX_BATCH_BYTES / 4;
  }

  /** The key hashes of the largest cut. */
  get keys(): ReadonlySet<number> {
    if (this.hashed) return this.hashed;
    const keys = new Set<number>();
    for (const { slab, from, to } of this.first(MAX_BATCH_RECORDS)) {
      const reader = new WireReader(slab.data);
      for (let row = from; row < to; row++) keys.add(keyAt(reader, slab.starts[row]));
    }
    return (this.hashed = keys);
  }

  dropBelow(offset: number): void {
    this.hashed = undefined;
    for (let span; (span = this.spans[0]); this.spans.shift()) {
      for (; span.from < span.to && span.slab.offsets[span.from] < offset; span.from++) this.count--;
      if (span.from < span.to) break;
    }
    this.end = Math.max(this.end, offset);
  }

  /** Forgets every record, so that they can be fetched again from this offset. */
  restartAt(offset: number): void {
    this.dropBelow(Infinity);
    this.end = offset;
  }

  /** Packs the first records, and leaves them in the backlog. */
  async cut(most: number): Promise<Cut> {
    for (;;) {
      const batch = Batch.of(this.first(most));
      const nextOffset = batch.count === this.count ? this.end : batch.offsets[batch.count - 1] + 1;
      if (batch.bytes > MAX_RECORD_BYTES) return { batch, nextOffset };
      const packed = await batch.pack();
      const limit = usualLimitOf(batch) * this.limits.packedShare;
      // A small batch compresses badly, and says little about a large one.
      if (packed.length > limit / 8) this.ratio = packed.length / batch.bytes;
      if (packed.length <= limit) return { batch, packed, nextOffset };
      if (batch.count === 1) return { batch, nextOffset };
      most = batch.count - 1;
    }
  }

  private get bytes(): number {
    return this.spans.reduce((sum, { slab, from, to }) => sum + slab.ends[to - 1] - slab.starts[from], 0);
  }

  private get budget(): number {
    const packable = (0.95 * MAX_PACKED_BYTES * this.limits.packedShare) / this.ratio;
    return Math.min(packable, this.hasTurn ? Infinity : this.share, MAX_BATCH_BYTES);
  }

  private get share(): number {
    return Math.max(BYTES_FOR_ALL_PARTITIONS / (this.limits.partitions ?? 1), MIN_BATCH_BYTES);
  }

  private first(most: number): Span[] {
    const chosen: Span[] = [];
    let [count, room] = [0, this.budget];
    for (const { slab, from, to } of this.spans) {
      if (slab.logAppendTime !== this.spans[0].slab.logAppendTime) break;
      let row = from;
      for (; row < to && count < most; row++, count++) {
        room -= slab.ends[row] - slab.starts[row] + RECORD_OVERHEAD;
        if (room < 0 && count > 0) break;
      }
      if (row > from) chosen.push({ slab, from, to: row });
      if (row < to) break;
    }
    return chosen;
  }
}

/** For a start that failed. If the batch was too large for this server, later cuts are smaller. */
export function shrinkOrThrow(
  error: unknown,
  batch: Batch,
  packed: Uint8Array,
  { limits, logger }: { limits: Limits; logger: Logger },
): void {
  // From the refused size, so that partitions refused together shrink it once.
  const share = (0.75 * packed.length) / usualLimitOf(batch);
  if (!/blob data size exceeds/i.test(reasonOf(error)) || share < SMALLEST_PACKED_SHARE) throw error;
  limits.packedShare = Math.min(limits.packedShare, share);
  logger.warn({}, "Temporal's limit on a payload is below its default of 2 MiB, so batches will be smaller");
}
