// What handlers throw and return, and what other programs send, in the forms that they really take.
import { Batch } from '../../src/core/batch';
import { describeError } from '../../src/core/error-info';
import { bytesOf } from '../../src/core/formats';
import { postponement } from '../../src/core/retry';
import { slabOf } from '../../src/core/slab';
import { encodeBody } from '../../src/core/wire';
import { ErrorGroups } from '../../src/ops/error-groups';

test('an error keeps its words when its cause is circular or holds a bigint', () => {
  const response = { status: 500, request: {} };
  response.request = response;
  for (const cause of [response, { id: 1n }])
    expect(describeError(new TypeError('billing failed', { cause }))).toMatchObject({
      name: 'TypeError',
      message: 'billing failed',
    });
});

test('bytes in any form are published as they are', () => {
  const { buffer } = Uint8Array.of(1, 2, 3);
  expect([buffer, new DataView(buffer, 1), Buffer.from(buffer, 2)].map((each) => [...bytesOf(each)!])).toEqual([
    [1, 2, 3],
    [2, 3],
    [3],
  ]);
});

test.each([new Map([[1, 2]]), new Set([1]), new Blob(['a'])])('%p is not published as {}', (value) => {
  expect(() => bytesOf(value)).toThrow('neither bytes nor JSON');
});

describe('Retry-After', () => {
  beforeAll(() => jest.useFakeTimers({ now: Date.UTC(2027, 0, 4, 12) }));
  afterAll(() => jest.useRealTimers());

  test.each([
    ['120, 120', 120_000],
    ['Mon, 04 Jan 2027 12:01:00 GMT', 60_000],
    ['Monday, 04-Jan-27 12:01:00 GMT', 60_000],
    ['Mon Jan  4 12:01:00 2027', 60_000],
    ['2027-01-04T13:01:00+01:00', 60_000],
    ['-3600', 800],
    ['3600;', 800],
    ['"3600"', 800],
  ])('%j waits %d ms', (after, ms) => expect(postponement(after, 1, 0)).toBe(ms));
});

test("a timestamp in nanoseconds leaves its neighbours' exact, and reads back as it was first seen", async () => {
  const body = encodeBody({ key: null, value: null, headers: [] });
  const times = [1_799_076_000_123, 1.799076000123456e18, 1_799_076_000_125];
  const slab = slabOf(times.map((timestamp, offset) => ({ offset, timestamp, body })));
  const made = Batch.of([{ slab, from: 0, to: 3 }]);
  for (const { timestamps } of [made, await Batch.unpack(await made.pack())])
    expect([...timestamps]).toEqual([times[0], -1, times[2]]);
});

test('errors are grouped apart by an HTTP status, and not by an id that looks like one', () => {
  const groups = new ErrorGroups();
  for (let id = 1; id <= 1000; id++) groups.add({ name: 'Error', message: `order ${id} not found` });
  for (const message of ['HTTP 500', 'HTTP 404', 'status code 502', 'status code 503'])
    groups.add({ name: 'Error', message });
  expect(groups.all.map(({ count }) => count)).toEqual([1000, 1, 1, 1, 1]);
});
