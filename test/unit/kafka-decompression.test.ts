import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { compressFrameSync } from 'lz4-napi';
import { compressSync } from 'snappy';
import type { Slab } from '../../src/core/record';
import { WireReader } from '../../src/core/wire';
import { BatchDecoder } from '../../src/kafka/batch-decoder';
import { AT, CODEC } from '../../src/kafka/batch-format';
import { decompress, MAX_DECOMPRESSED_BYTES } from '../../src/kafka/decompress';

// Fetched from a broker after this, with librdkafka 2.13.2:
// printf 'k:abab…ab\ngone:\n' | kcat -P -t TOPIC -z CODEC -K: -Z -H a=1 -H none -H a=2
const FROM_KCAT = {
  gzip: 'AAAAAAAAAAAAAABuAAAAAAK4g2+aAAEAAAABAAABotvpuFQAAAGi2+m4VP//////////////////AAAAAh+LCAAAAAAAAAP7w8/AwMCUfYE/MWkUjsJRONwhG1MikyFHXn5eKiOQZWQAzP0c6SAemgQAi6nCVhkEAAA=',
  snappy:
    'AAAAAAAAAAAAAACXAAAAAAI9GGz+AAIAAAABAAABotvpuwUAAAGi2+m7Bf//////////////////AAAAApkIKPwPAAAAAmvQD2Fi/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIA/gIAlgIAUAYCYQIxCG5vbmUBAmECMjAAAAIIZwEOOAYCYQIxCG5vbmUBAmECMg==',
  lz4: 'AAAAAAAAAAAAAAB0AAAAAAKkJ97nAAMAAAABAAABotvpvY0AAAGi2+m9jf//////////////////AAAAAgQiTRhgQII0AAAAv/wPAAAAAmvQD2FiAgD////W8AYGAmECMQhub25lAQJhAjIwAAACCGcOAAYZAFABAmECMgAAAAA=',
  zstd: 'AAAAAAAAAAAAAABpAAAAAAKqu2f7AAQAAAABAAABotvpv/AAAAGi2+m/8P//////////////////AAAAAii1L/0AWH0BAEQC/A8AAAACa9APYWIGAmECMQhub25lAQJhAjIwAAACCGdvbmUBAgDx7Mb4KjcH',
};
const codecs = Object.keys(FROM_KCAT) as (keyof typeof FROM_KCAT)[];

test.each(codecs)('what librdkafka wrote with %s is read byte for byte', (codec) => {
  const batches = Buffer.from(FROM_KCAT[codec], 'base64');
  expect(batches.readInt16BE(AT.attributes)).toBe(CODEC[codec]);
  const slabs: Slab[] = [];
  new BatchDecoder({ topic: 't', partition: 0, aborted: [], batches }, 0).decodeInto(slabs);
  const headers = [
    ['a', Buffer.from('1')],
    ['none', null],
    ['a', Buffer.from('2')],
  ];
  expect(slabs[0].starts.map((start) => new WireReader(slabs[0].data, start).message())).toEqual([
    { key: Buffer.from('k'), value: Buffer.from('ab'.repeat(500)), headers },
    { key: Buffer.from('gone'), value: null, headers },
  ]);
});

test.each(codecs)('%s that is cut short is an error, never wrong bytes', (codec) => {
  const whole = Buffer.from(FROM_KCAT[codec], 'base64').subarray(AT.records);
  for (let length = 1; length < whole.length; length++) {
    expect(() => decompress(CODEC[codec], whole.subarray(0, length))).toThrow();
  }
});

const compressors = {
  gzip: gzipSync,
  snappy: (data: Buffer) => compressSync(data),
  lz4: (data: Buffer) => compressFrameSync(data),
};

test.each(['gzip', 'snappy', 'lz4'] as const)('any bytes survive %s', (codec) => {
  const repetitive = fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 300 }), fc.integer({ min: 1, max: 300_000 }));
  fc.assert(
    fc.property(repetitive, ([pattern, length]) => {
      const data = Buffer.alloc(length, pattern);
      return decompress(CODEC[codec], compressors[codec](data)).equals(data);
    }),
    { seed: 1, numRuns: 50 },
  );
});

/** A Zstandard frame of blocks that each repeat one byte 128 Ki times. */
function zstdRuns(blocks: number, windowLog: number): Buffer {
  const block = (last: number) => Buffer.of(2 | last, 0x00, 0x10, 0x61);
  const header = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3);
  return Buffer.concat([header, ...Array<Buffer>(blocks - 1).fill(block(0)), block(1)]);
}

describe('a batch that expands past the limit is refused', () => {
  const mebibyte = Buffer.alloc(1 << 20);
  const copies = (part: Buffer) => Array<Buffer>(MAX_DECOMPRESSED_BYTES / mebibyte.length + 1).fill(part);
  const oversized = {
    gzip: () => Buffer.concat(copies(gzipSync(mebibyte))),
    snappy() {
      const block = compressSync(mebibyte);
      const length = Buffer.alloc(4);
      length.writeUInt32BE(block.length);
      const header = Buffer.from('\x82SNAPPY\0\0\0\0\x01\0\0\0\x01', 'latin1');
      return Buffer.concat([header, ...copies(Buffer.concat([length, block]))]);
    },
    lz4: () => compressFrameSync(Buffer.alloc(MAX_DECOMPRESSED_BYTES + 1)),
    zstd: () => zstdRuns(2049, 21),
  };
  test.each(codecs)('with %s', (codec) => {
    expect(() => decompress(CODEC[codec], oversized[codec]())).toThrow('it decompresses to over 256 MiB');
  });
});

test('a huge Zstandard window is accepted only where the content is too small to use it', () => {
  expect(decompress(CODEC.zstd, zstdRuns(2, 31)).equals(Buffer.alloc(256 << 10, 'a'))).toBe(true);
  expect(() => decompress(CODEC.zstd, zstdRuns(257, 27))).toThrow('window is over 32 MiB');
});

test('an unknown codec is named', () => {
  expect(() => decompress(5, Buffer.alloc(1))).toThrow('codec 5 is unknown');
});
