// A megabyte on the wire can claim gigabytes, so each codec's output is bounded before it is allocated.
import { gunzipSync } from 'node:zlib';
import { decompress as unzstdFrames } from 'fzstd';
import { decompressFrameSync } from 'lz4-napi';
import { uncompressSync } from 'snappy';
import { CODEC } from './batch-format';
import { FieldReader } from './fields';

export const MAX_DECOMPRESSED_BYTES = 256 << 20;

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const LZ4_MAGIC = 0x184d2204;
const LZ4_MAX_RATIO = 255;
const ZSTD_MAGIC = 0xfd2fb528;
const ZSTD_MAX_BLOCK_BYTES = 128 << 10;
/** fzstd may misread references that reach further back. Only the "ultra" levels make them. */
const ZSTD_MAX_WINDOW_BYTES = 32 << 20;

export function decompress(codec: number, data: Buffer): Buffer {
  switch (codec) {
    case CODEC.gzip:
      return gunzip(data);
    case CODEC.snappy:
      return unsnappy(data);
    case CODEC.lz4:
      return unlz4(data);
    case CODEC.zstd:
      return unzstd(data);
    default:
      throw new Error(`compression codec ${codec} is unknown`);
  }
}

function checkSize(bytes: number): void {
  if (bytes > MAX_DECOMPRESSED_BYTES) throw new Error(`it decompresses to over ${MAX_DECOMPRESSED_BYTES >> 20} MiB`);
}

function gunzip(data: Buffer): Buffer {
  try {
    const output = gunzipSync(data, { maxOutputLength: MAX_DECOMPRESSED_BYTES });
    // A small output is a slice of a 16 KB chunk, which the reader's memory budget would not see.
    return output.length * 2 < output.buffer.byteLength ? Buffer.from(output) : output;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') checkSize(Infinity);
    throw error;
  }
}

/** Java writes a header and length-prefixed blocks; librdkafka writes one bare block. */
function unsnappy(data: Buffer): Buffer {
  const blocks: Buffer[] = [];
  if (data.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) {
    for (let at = 16; at < data.length;) {
      const end = at + 4 + data.readUInt32BE(at);
      blocks.push(data.subarray(at + 4, end));
      at = end;
    }
  } else {
    blocks.push(data);
  }
  checkSize(blocks.reduce((sum, block) => sum + new FieldReader(block).unsignedVarint(), 0));
  const parts = blocks.map((block) => uncompressSync(block, { asBuffer: true }) as Buffer);
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
}

function unlz4(data: Buffer): Buffer {
  if (data.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
  const flags = data[4];
  const maxBlockBytes = 1 << (8 + 2 * ((data[5] >> 4) & 7));
  let at = 7 + (flags & 0x08 ? 8 : 0) + (flags & 0x01 ? 4 : 0); // past the content size and dictionary id
  let bound = 0;
  for (let header = data.readUInt32LE(at); header !== 0; header = data.readUInt32LE(at)) {
    const size = header & 0x7fffffff;
    bound += header >>> 31 ? size : Math.min(size * LZ4_MAX_RATIO, maxBlockBytes);
    at += 4 + size + (flags & 0x10 ? 4 : 0);
  }
  checkSize(bound);
  return decompressFrameSync(data.subarray(0, at + 4 + (flags & 0x04 ? 4 : 0)));
}

function unzstd(compressed: Buffer): Buffer {
  const data = Buffer.from(compressed); // window sizes are rewritten below
  let total = 0;
  for (let at = 0; at < data.length;) {
    if (data.readUInt32LE(at) !== ZSTD_MAGIC) throw new Error('it is not a Zstandard frame');
    const flags = data[at + 4];
    const windowAt = flags & 0x20 ? undefined : at + 5;
    const sizeBytes = [windowAt ? 0 : 1, 2, 4, 8][flags >> 6];
    at += (windowAt ? 6 : 5) + [0, 1, 2, 4][flags & 3] + sizeBytes;
    let declared = 0;
    for (let back = 1; back <= sizeBytes; back++) declared = declared * 256 + data[at - back];

    let bound = 0;
    for (let last = 0; !last;) {
      const header = data.readUIntLE(at, 3);
      const kind = ['raw', 'run', 'compressed'][(header >> 1) & 3];
      last = header & 1;
      bound += kind === 'compressed' ? ZSTD_MAX_BLOCK_BYTES : header >> 3;
      at += 3 + (kind === 'run' ? 1 : header >> 3);
    }
    if (flags & 0x04) at += 4; // checksum
    checkSize((total += Math.max(bound, declared)));
    // fzstd allocates the whole window and shifts it after each block. Java declares 2 MB for the smallest batch.
    if (windowAt) data[windowAt] = Math.min(data[windowAt], Math.max(Math.ceil(Math.log2(bound)) - 10, 0) << 3);
    const window = windowAt ? 2 ** (10 + (data[windowAt] >> 3)) * (1 + (data[windowAt] & 7) / 8) : declared;
    if (window > ZSTD_MAX_WINDOW_BYTES)
      throw new Error(`its Zstandard window is over ${ZSTD_MAX_WINDOW_BYTES >> 20} MiB`);
  }
  const output = unzstdFrames(data);
  return Buffer.from(output.buffer, output.byteOffset, output.length);
}
