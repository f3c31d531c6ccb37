// What these tests pin is stored in Kafka and Temporal, and every later release must read it.
import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { Batch, MAX_PACKED_BYTES } from '../../src/core/batch';
import { decodeMetadata, encodeMetadata } from '../../src/core/commit-metadata';
import { chainPrefix, hashKey, recordId } from '../../src/core/ids';
import { encodeBody } from '../../src/core/wire';
import { Backlog } from '../../src/runtime/backlog';
import { decodeKeys, encodeKeys, keysOfBatch } from '../../workflows/keys';
import { fromRecordSet, toRecordSet } from '../../workflows/record-set';
import { readReport, storeReport } from '../../workflows/stored-report';

const seeded = { seed: 11, numRuns: 100 };
const bytes = fc.option(fc.uint8Array({ maxLength: 40 }).map((each) => Buffer.from(each)));
const message = fc.record({
  key: bytes,
  value: bytes,
  headers: fc.array(fc.tuple(fc.string(), bytes), { maxLength: 3 }),
});

/** As the reader gives them: with other bytes between the bodies. */
function slabOf(records, logAppendTime = false) {
  const slab = { offsets: [], timestamps: [], starts: [], ends: [], logAppendTime };
  let at = 0;
  const parts = records.flatMap(({ message, offset, timestamp = 0 }) => {
    const body = encodeBody(message);
    slab.offsets.push(offset);
    slab.timestamps.push(timestamp);
    slab.starts.push((at += 3));
    slab.ends.push((at += body.length));
    return [Buffer.from('gap'), body];
  });
  return { ...slab, data: Buffer.concat(parts) };
}
const whole = (slab) => ({ slab, from: 0, to: slab.offsets.length });
const valued = (values, first = 0) =>
  values.map((value, at) => ({ offset: first + at, message: { key: null, value, headers: [] } }));

test('a packed batch gives back every byte, offset and timestamp', async () => {
  const record = fc.record({ message, offset: fc.maxSafeNat(), timestamp: fc.integer({ min: -1, max: 2 ** 48 }) });
  const slabs = fc.array(fc.array(record, { minLength: 1, maxLength: 8 }), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(slabs, fc.boolean(), async (lists, logAppendTime) => {
    const made = Batch.of(lists.map((list) => whole(slabOf(list, logAppendTime))));
    const packed = await made.pack();
    for (const batch of [made, await Batch.unpack(packed)]) {
      const read = [...batch.offsets].map((offset, at) => ({
        message: batch.message(at),
        offset,
        timestamp: batch.timestamps[at],
      }));
      expect(read).toEqual(lists.flat());
      expect(batch.logAppendTime).toBe(logAppendTime);
    }
    expect([...keysOfBatch(packed)].map((key) => key === 0)).toEqual(
      lists.flat().map(({ message }) => message.key === null),
    );
  });
  await fc.assert(property, seeded);
});

test('a batch stored in format 1 still opens', async () => {
  const batch = await Batch.unpack(Buffer.from('AAAAAeQMKSyDC4AAVICgq/75Yh4CYRB7ImlkIjoxfQICaAED', 'base64'));
  expect({ ...batch.message(0), offset: batch.offsets[0], timestamp: batch.timestamps[0] }).toEqual({
    key: Buffer.from('a'),
    value: Buffer.from('{"id":1}'),
    headers: [['h', null]],
    offset: 42,
    timestamp: 1_700_000_000_000,
  });
});

test('key hashes, record ids and workflow ids do not change', () => {
  // The published FNV-1a value of "a".
  expect(hashKey(Buffer.from('a'), 0, 1) >>> 0).toBe(0xe40c292c);
  expect(recordId({ group: 'g', topic: 't', partition: 1, offset: 2, timestamp: 3 }, Buffer.from('body'))).toBe(
    '82f8e398da688d47d5ba7797a293e4fd',
  );
  expect(chainPrefix('billing', 'orders', 3)).toBe('billing/orders/3/');
});

test('the longest names give workflow ids that fit and still differ', () => {
  const [a, b] = ['a', 'b'].map((last) => chainPrefix('g'.repeat(200), `${'t'.repeat(248)}${last}`, 99_999));
  expect(a).not.toBe(b);
  expect(`${a}01234567-0123456789/${Number.MAX_SAFE_INTEGER}.9999`.length).toBeLessThanOrEqual(255);
});

test('sets of records and of keys survive their text form', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(60)), fc.array(fc.integer().filter(Boolean)), (records, keys) => {
      records.sort((a, b) => a - b);
      expect(fromRecordSet(toRecordSet(records))).toEqual(records);
      expect(decodeKeys(encodeKeys(keys))).toEqual(new Set(keys));
    }),
    seeded,
  );
});

describe('commit metadata', () => {
  const position = { epoch: 'e2', cursor: '90.1', offset: 95, open: ['e1/500', 'e1/536', 'e2/0', 'e2/90'] };
  const metadata =
    '{"ackflow":1,"scope":"s","at":7,"epoch":"e2","cursor":"90.1","offset":95,"open":[["e1","dw,10"],["e2","0,2i"]]}';

  test('is written and read in format 1', () => {
    expect(encodeMetadata('s', position, 7)).toBe(metadata);
    expect(decodeMetadata('s', { offset: 95, metadata })).toEqual({ ...position, at: 7 });
  });

  test("is not believed after a reset, in another cluster or namespace, or if it is another client's", () => {
    expect(decodeMetadata('s', { offset: 10, metadata })).toBeUndefined();
    expect(decodeMetadata('other', { offset: 95, metadata })).toBeUndefined();
    expect(decodeMetadata('s', { offset: 95, metadata: 'AQAAAX' })).toBeUndefined();
  });

  test('of a newer release is refused', () => {
    expect(() => decodeMetadata('s', { offset: 95, metadata: '{"ackflow":2}' })).toThrow('newer release');
  });

  test("fits Kafka's limit with 500 open links a billion offsets apart", () => {
    const open = Array.from({ length: 500 }, (_, at) => `01234567-0123456789/${at * 1e9}${at % 50 ? '' : '.1'}`);
    const stored = encodeMetadata('01234567', { ...position, open }, Date.now());
    expect(stored.length).toBeLessThan(4096);
    expect(decodeMetadata('01234567', { offset: 95, metadata: stored }).open).toEqual(open);
  });
});

describe('cutting a backlog', () => {
  async function cutAll(slabs, nextOffset) {
    const backlog = new Backlog(0, { packedShare: 1 });
    backlog.add({ slabs, nextOffset });
    const cuts = [];
    while (backlog.count > 0) {
      cuts.push(await backlog.cut(16_384));
      backlog.dropBelow(cuts.at(-1).nextOffset);
    }
    return cuts;
  }

  test('records that stop compressing still give batches that fit, with no gap', async () => {
    const values = Array.from({ length: 900 }, (_, at) => (at < 500 ? Buffer.alloc(10_000) : randomBytes(10_000)));
    const cuts = await cutAll([slabOf(valued(values))], 903);
    expect(cuts.flatMap(({ batch }) => [...batch.offsets])).toEqual([...values.keys()]);
    expect(Math.max(...cuts.map(({ packed }) => packed.length))).toBeLessThanOrEqual(MAX_PACKED_BYTES);
    expect(cuts.at(-1).nextOffset).toBe(903);
  });

  test('a record too large for Temporal is cut out alone, and one that compresses is not refused', async () => {
    const values = [
      Buffer.from('a'),
      randomBytes(1_400_000),
      randomBytes(1_600_000),
      Buffer.alloc(20_000_000),
      Buffer.from('b'),
    ];
    const cuts = await cutAll([slabOf(valued(values))], 5);
    expect(cuts.filter(({ packed }) => !packed).map(({ batch }) => [...batch.offsets])).toEqual([[2]]);
  });

  test('a batch has one timestamp type', async () => {
    const cuts = await cutAll([slabOf(valued([null, null])), slabOf(valued([null], 2), true)], 3);
    expect(cuts.map(({ batch }) => [batch.count, batch.logAppendTime])).toEqual([
      [2, false],
      [1, true],
    ]);
  });
});

test("a report's long lists are stored as text, and read back whole", () => {
  const reportOf = (lists) => ({ startedAt: '', attempts: [{ result: 'failed' as const, attempt: 1, ...lists }] });
  const sixteen = (first) => Array.from({ length: 16 }, (_, at) => first + at);
  const lists = {
    records: sixteen(0),
    offsets: sixteen(70),
    startedAfterMs: [-2, ...Array(15).fill(3)],
    tookMs: Array(16).fill(0),
  };
  expect(storeReport(reportOf(lists))).toEqual(
    reportOf({ records: '0-15', offsets: '70-85', startedAfterMs: '-2,3*15', tookMs: '0*16' }),
  );
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.nat(40), fc.integer({ min: -1, max: 2 })), { minLength: 1, maxLength: 60, size: 'max' }),
      (rows) => {
        const [records, times] = [rows.map((row) => row[0]), rows.map((row) => row[1])];
        const report = reportOf({ records, offsets: records, startedAfterMs: times, tookMs: times });
        expect(readReport(JSON.parse(JSON.stringify(storeReport(report))))).toEqual(report);
      },
    ),
    seeded,
  );
});
