import { crc32c } from '@node-rs/crc32';
import fc from 'fast-check';
import type { Message, Slab } from '../../src/core/record';
import { encodeBody, MAX_VARINT_BYTES, varintSize, WireReader, writeVarint } from '../../src/core/wire';
import { BatchDecoder } from '../../src/kafka/batch-decoder';
import { encodeBatch, RECORD_OVERHEAD_BYTES } from '../../src/kafka/batch-encoder';
import { AT, ATTRIBUTE } from '../../src/kafka/batch-format';
import { Reader } from '../../src/kafka/reader';
import type { AbortedTransaction } from '../../src/kafka/requests';

fc.configureGlobal({ seed: 1, numRuns: 100 });

const field = fc.option(fc.uint8Array({ maxLength: 100, size: 'max' }).map((bytes) => Buffer.from(bytes)));
const headerName = fc.oneof(fc.string({ unit: 'grapheme' }), fc.constantFrom('__proto__', 'constructor', '1'));
const message: fc.Arbitrary<Message> = fc.record(
  { key: field, value: field, headers: fc.array(fc.tuple(headerName, field), { maxLength: 3 }) },
  { noNullPrototype: true },
);
const batchSpec = fc.record({
  messages: fc.array(message, { minLength: 1, maxLength: 4 }),
  codec: fc.constantFrom('none' as const, 'gzip' as const),
  gap: fc.nat(3),
});
const EMPTY = encodeBody({ key: null, value: null, headers: [] });

function seal(batch: Buffer, baseOffset: number): Buffer {
  batch.writeBigInt64BE(BigInt(baseOffset), AT.baseOffset);
  batch.writeUInt32BE(crc32c(batch.subarray(AT.attributes)), AT.checksum);
  return batch;
}

/** Batches as a broker would store them, and the records that they hold. */
async function logOf(specs: { messages: Message[]; codec: 'none' | 'gzip'; gap: number }[], offset = 0) {
  const batches: Buffer[] = [];
  const records: (Message & { offset: number })[][] = [];
  for (const { messages, codec, gap } of specs) {
    batches.push(seal(await encodeBatch(messages.map(encodeBody), codec), (offset += gap)));
    records.push(messages.map((each) => ({ offset: offset++, ...each })));
  }
  return { batches, records, end: offset };
}

const recordsOf = (slabs: Slab[]) =>
  slabs.flatMap(({ data, offsets, starts, ends }) =>
    offsets.map((offset, i) => ({ offset, ...new WireReader(data.subarray(starts[i], ends[i])).message() })),
  );

function decode(batches: Buffer, from = 0, aborted: AbortedTransaction[] = []) {
  const decoder = new BatchDecoder({ topic: 't', partition: 0, aborted, batches }, from);
  const slabs: Slab[] = [];
  let error: unknown;
  try {
    while (!decoder.done) decoder.decodeInto(slabs);
  } catch (thrown) {
    error = thrown;
  }
  return { records: recordsOf(slabs), nextOffset: decoder.nextOffset, error };
}

test('a varint is the zigzag encoding of any safe integer, and reads back', () => {
  const nearPowerOfTwo = fc
    .tuple(fc.nat(52), fc.integer({ min: -1, max: 1 }), fc.constantFrom(1, -1))
    .map(([bits, step, sign]) => sign * 2 ** bits + step);
  fc.assert(
    fc.property(fc.oneof(fc.maxSafeInteger(), nearPowerOfTwo), (value) => {
      const expected: number[] = [];
      let rest = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n);
      for (; rest > 0x7fn; rest >>= 7n) expected.push(Number(rest & 0x7fn) | 0x80);
      const target = Buffer.alloc(MAX_VARINT_BYTES);
      const bytes = target.subarray(0, writeVarint(target, 0, value));
      expect([...bytes]).toEqual([...expected, Number(rest)]);
      expect(varintSize(value)).toBe(bytes.length);
      expect(new WireReader(bytes).varint()).toBe(value);
    }),
    { numRuns: 2_000 },
  );
});

test('encoded records decode to the same bytes and offsets, from any starting offset', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(batchSpec),
      fc.constantFrom(0, 2 ** 32 - 2, 2 ** 52),
      fc.nat(10),
      async (specs, base, skip) => {
        const { batches, records, end } = await logOf(specs, base);
        expect(decode(Buffer.concat(batches), base + skip)).toEqual({
          records: records.flat().filter(({ offset }) => offset >= base + skip),
          nextOffset: Math.max(end, base + skip),
        });
      },
    ),
  ));

test("kafkajs's decoder agrees with our encoder, and the size estimate is never low", () =>
  fc.assert(
    fc.asyncProperty(batchSpec, async ({ messages, codec }) => {
      const bodies = messages.map(encodeBody);
      const batch = await encodeBatch(bodies, codec);
      const Decoder = jest.requireActual('kafkajs/src/protocol/decoder');
      const theirs = await jest.requireActual('kafkajs/src/protocol/recordBatch/v0/decoder')(new Decoder(batch));
      expect(theirs).toMatchObject({ producerId: '-1', firstSequence: -1 });
      expect(theirs.records).toMatchObject(messages.map(({ key, value }, i) => ({ key, value, offset: `${i}` })));
      const estimate = bodies.reduce((sum: number, body) => sum + body.length + RECORD_OVERHEAD_BYTES, AT.records);
      if (codec === 'none') expect(batch.length).toBeLessThanOrEqual(estimate);
    }),
  ));

test('a fetch that is cut anywhere yields exactly its whole batches', () =>
  fc.assert(
    fc.asyncProperty(fc.array(batchSpec, { minLength: 1, maxLength: 4 }), fc.nat(), async (specs, place) => {
      const { batches, records } = await logOf(specs);
      const cut = place % batches.at(-1)!.length;
      const whole = records.slice(0, -1).flat();
      expect(decode(Buffer.concat([...batches.slice(0, -1), batches.at(-1)!.subarray(0, cut)]))).toEqual({
        records: whole,
        nextOffset: (whole.at(-1)?.offset ?? -1) + 1,
      });
    }),
  ));

test('any flipped bit under the checksum stops the reader at that batch, and blames no other', () =>
  fc.assert(
    fc.asyncProperty(
      fc.tuple(batchSpec, batchSpec, batchSpec),
      fc.oneof(fc.nat(12), fc.nat()),
      fc.nat(7),
      async (specs, place, bit) => {
        const { batches, records } = await logOf(specs);
        batches[1][AT.checksum + (place % (batches[1].length - AT.checksum))] ^= 1 << bit;
        const { error, ...rest } = decode(Buffer.concat(batches));
        expect(rest).toEqual({ records: records[0], nextOffset: records[0].at(-1)!.offset + 1 });
        expect(error).toMatchObject({ name: 'UnreadableBatchError', firstOffset: records[1][0].offset });
        expect((error as { lastOffset: number }).lastOffset).toBeLessThan(records[2][0].offset);
      },
    ),
    { numRuns: 300 },
  ));

test('a malformed batch with a good checksum is refused whole, or gives all its records in readable form', () =>
  fc.assert(
    fc.asyncProperty(batchSpec, fc.oneof(fc.nat(12), fc.nat()), fc.nat(255), async ({ messages }, place, byte) => {
      const batch = await encodeBatch(messages.map(encodeBody), 'none');
      batch[AT.count + (place % (batch.length - AT.count))] = byte;
      const { error, records, nextOffset } = decode(seal(batch, 0));
      if (error)
        expect({ error, records, nextOffset }).toMatchObject({
          error: { name: 'UnreadableBatchError' },
          records: [],
          nextOffset: 0,
        });
      else expect(records).toHaveLength(messages.length);
    }),
    { numRuns: 1_000 },
  ));

test('a batch in the format before Kafka 0.11 is refused by name', async () => {
  const batch = await encodeBatch([EMPTY], 'none');
  batch[AT.magic] = 1;
  expect(String(decode(batch).error)).toContain('message format 1 is not supported');
});

test('a fetch of nothing but emptied batches still advances', async () => {
  const emptied = (await encodeBatch([EMPTY, EMPTY, EMPTY], 'none')).subarray(0, AT.records);
  emptied.writeInt32BE(AT.records - AT.leaderEpoch, AT.length);
  emptied.writeInt32BE(0, AT.count);
  expect(decode(seal(emptied, 10), 4)).toEqual({ records: [], nextOffset: 13 });
});

test('however transactions interleave, exactly the committed records are seen', () => {
  const step = fc.tuple(fc.nat(3), fc.constantFrom('write', 'write', 'commit', 'abort', 'plain'));
  return fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), fc.nat(20), async (steps, from) => {
      const batches: Buffer[] = [];
      const visible: number[] = [];
      const aborted: AbortedTransaction[] = [];
      const open: number[][] = [[], [], [], []];
      for (const [producer, action] of [...steps, ...open.map((_, producer) => [producer, 'abort'] as const)]) {
        const offset = batches.length;
        const ends = action === 'commit' || action === 'abort';
        // Every ordinary key looks like an abort marker.
        const key = Buffer.of(0, 0, 0, action === 'commit' ? 1 : 0);
        const batch = await encodeBatch([encodeBody({ key, value: null, headers: [] })], 'none');
        if (action !== 'plain')
          batch.writeInt16BE(ATTRIBUTE.transactional | (ends ? ATTRIBUTE.control : 0), AT.attributes);
        batch.writeBigInt64BE(BigInt(producer), AT.producerId);
        batches.push(seal(batch, offset));

        if (action === 'plain') visible.push(offset);
        if (action === 'write') open[producer].push(offset);
        const written = ends ? open[producer].splice(0) : [];
        if (action === 'commit') visible.push(...written);
        else if (written.length > 0 && offset >= from)
          aborted.push({ producerId: BigInt(producer), firstOffset: written[0] });
      }
      const { records, error } = decode(Buffer.concat(batches.slice(from)), from, aborted);
      expect(error).toBeUndefined();
      expect(records.map(({ offset }) => offset)).toEqual(
        visible.filter((offset) => offset >= from).sort((a, b) => a - b),
      );
    }),
    { numRuns: 300 },
  );
});

test('a reader hands over each record once, whatever its room', () =>
  fc.assert(
    fc.asyncProperty(fc.array(batchSpec), fc.integer({ min: 1, max: 5_000 }), async (specs, room) => {
      const { batches, records, end } = await logOf(specs);
      const reader = new Reader('t', 0, 0, () => undefined);
      reader.accept({
        topic: 't',
        partition: 0,
        errorCode: 0,
        endOffset: 0,
        aborted: [],
        batches: Buffer.concat(batches),
      });
      const slabs: Slab[] = [];
      while (!reader.needsFetch && !reader.ended) {
        reader.fill(room);
        slabs.push(...reader.take().slabs);
      }
      expect(recordsOf(slabs)).toEqual(records.flat());
      expect(reader.take()).toEqual({ slabs: [], nextOffset: end });
    }),
  ));
