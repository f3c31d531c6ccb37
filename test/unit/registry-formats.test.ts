// The payloads are written out from the formats' specifications, so that the codecs are not their own witness.
import { isRetryLater } from '../../src/core/errors';
import { describeError } from '../../src/core/error-info';
import { schemaRegistry, type SchemaRegistryOptions } from '../../src/registry/format';
import { answer, framed, startRegistry } from '../support/registry';

let registry: Awaited<ReturnType<typeof startRegistry>>;
beforeEach(async () => void (registry = await startRegistry()));
afterEach(() => registry.stop());

function decoder(options: Partial<SchemaRegistryOptions> = {}) {
  const format = schemaRegistry({ url: registry.url, ...options });
  const place = { topic: 't', partition: 0, offset: '0', timestamp: 0, key: null, headers: [] };
  return async (value: Buffer | null) => format({ ...place, value });
}
const decode = (value: Buffer | null) => decoder()(value);

async function refusal(decoding: Promise<unknown>) {
  const error = await decoding.then(
    () => Promise.reject(new Error('It was decoded.')),
    (thrown: unknown) => thrown,
  );
  return { waits: isRetryLater(error), ...describeError(error) };
}

function varint(value: bigint): number[] {
  const rest = BigInt.asUintN(64, value);
  return rest < 128n ? [Number(rest)] : [Number(rest % 128n) + 128, ...varint(rest / 128n)];
}
const zigzag = (value: bigint) => varint((value << 1n) ^ (value >> 63n));
const BIG = 2n ** 53n + 1n;
const avro = (schema: unknown) => ({ schema: JSON.stringify(schema) });

describe('Avro', () => {
  test('longs are exact in fields, logical types, unions, arrays and maps', async () => {
    const fields = [
      { name: 'small', type: 'long', default: 5 },
      { name: 'micros', type: { type: 'long', logicalType: 'timestamp-micros' } },
      { name: 'maybe', type: ['null', 'long'], default: null },
      { name: 'list', type: { type: 'array', items: 'long' }, default: [1] },
      { name: 'map', type: { type: 'map', values: ['long', 'string'] } },
    ];
    const id = registry.add(avro({ type: 'record', name: 'R', fields }));
    const [list, map] = [
      [2, ...zigzag(-(2n ** 63n)), 0],
      [2, 2, 97, 0, ...zigzag(2n ** 63n - 1n), 0],
    ];
    expect(await decode(framed(id, zigzag(-7n), zigzag(BIG), [2], zigzag(-BIG), list, map))).toEqual({
      small: -7,
      micros: BIG,
      maybe: -BIG,
      list: [-(2n ** 63n)],
      map: { a: 2n ** 63n - 1n },
    });
  });

  test('references of references are followed, and a type may hold itself', async () => {
    const refer = (name: string) => ({ name, subject: `shop/${name}`, version: 1 });
    const record = (name: string, fields: object) =>
      avro({ type: 'record', name, fields: Object.entries(fields).map(([name, type]) => ({ name, type })) });
    registry.add(avro({ type: 'enum', name: 'a.Unit', symbols: ['KG', 'L'] }), 'shop/a.Unit');
    const line = record('a.Line', { unit: 'Unit', parts: { type: 'array', items: 'Line' } });
    registry.add({ ...line, references: [refer('a.Unit')] }, 'shop/a.Line');
    const order = record('b.Order', { line: 'a.Line', unit: 'a.Unit' });
    const id = registry.add({ ...order, references: [refer('a.Line'), refer('a.Unit')] });
    expect(await decode(framed(id, [2, 2, 0, 0, 0, 0]))).toEqual({
      line: { unit: 'L', parts: [{ unit: 'KG', parts: [] }] },
      unit: 'KG',
    });
  });

  test('a value may be a bare string or bytes', async () => {
    expect(await decode(framed(registry.add(avro('string')), [4], 'hi'))).toBe('hi');
    expect(await decode(framed(registry.add(avro('bytes')), [9, 9]))).toEqual(Buffer.from([9, 9]));
  });

  test.each([
    ['is cut short', [2]],
    ['has bytes left over', [0, 1]],
    ['claims a billion items', zigzag(10n ** 9n)],
    ['claims 30 million items', zigzag(3n * 10n ** 7n)],
  ])('a value that %s is refused', async (_, bytes) => {
    const id = registry.add(
      avro({ type: 'array', items: { type: 'record', name: 'I', fields: [{ name: 'n', type: 'int' }] } }),
    );
    expect(await refusal(decode(framed(id, bytes)))).toMatchObject({ waits: false, name: 'DecodingError' });
  });
});

describe('Protobuf', () => {
  const proto = (body: string) => ({ schemaType: 'PROTOBUF', schema: `syntax = "proto3"; ${body}` }) as const;

  test('message indexes choose the message, counting neither enums nor imports', async () => {
    registry.add(proto('package shop; message Money { int32 cents = 1; }'), 'money');
    const id = registry.add({
      ...proto(`package shop; import "money.proto"; enum State { NEW = 0; PAID = 1; }
        message First { State state = 1; }
        message Second { Money unit_price = 1; enum E { A = 0; } message X {} message Inner { string note = 1; } }`),
      references: [{ name: 'money.proto', subject: 'money', version: 1 }],
    });
    expect(await decode(framed(id, [0], [8, 1]))).toEqual({ state: 'PAID' });
    expect(await decode(framed(id, [0]))).toEqual({ state: 'NEW' });
    expect(await decode(framed(id, [2, 2], [10, 2, 8, 5]))).toEqual({ unit_price: { cents: 5 } });
    expect(await decode(framed(id, [4, 2, 2], [10, 2], 'hi'))).toEqual({ note: 'hi' });
    for (const indexes of [[2, 4], [1], []])
      expect(await refusal(decode(framed(id, indexes)))).toMatchObject({ waits: false });
  });

  test('64-bit integers are exact, also as map keys and in well-known types', async () => {
    const id = registry.add(
      proto(`import "google/protobuf/timestamp.proto";
        message M { int64 a = 1; uint64 b = 2; repeated sint64 c = 3; map<int64, int64> d = 4;
          google.protobuf.Timestamp at = 5; int64 unset = 6; optional int64 absent = 7; bytes raw = 8; }`),
    );
    const sized = (tag: number, bytes: number[]) => [tag, bytes.length, ...bytes];
    const value = framed(
      id,
      [0, 8, ...varint(-BIG), 16, ...varint(2n ** 64n - 1n)],
      sized(26, [...zigzag(BIG), ...zigzag(-1n)]),
      sized(34, [8, ...varint(BIG), 16, ...varint(BIG)]),
      sized(42, [8, 100]),
      sized(66, [255]),
    );
    expect(await decode(value)).toEqual({
      a: -BIG,
      b: 2n ** 64n - 1n,
      c: [BIG, -1],
      d: { [`${BIG}`]: BIG },
      at: { seconds: 100, nanos: 0 },
      unset: 0,
      raw: Buffer.from([255]),
    });
  });

  test('a string that is cut short is refused', async () => {
    const id = registry.add(proto('message M { string note = 1; }'));
    expect(await refusal(decode(framed(id, [0, 10, 9], 'hi')))).toMatchObject({ waits: false });
  });
});

describe('JSON Schema', () => {
  const json = (schema: object) => ({ schemaType: 'JSON', schema: JSON.stringify(schema) }) as const;

  test('a value is checked, through references by name, and its integers are exact', async () => {
    registry.add(json({ type: 'integer', 'connect.type': 'int64', format: 'int64' }), 'id');
    const id = registry.add({
      ...json({ $schema: 'http://json-schema.org/draft-07/schema#', properties: { id: { $ref: 'id.json' } } }),
      references: [{ name: 'id.json', subject: 'id', version: 1 }],
    });
    expect(await decode(framed(id, `{"id":${BIG}}`))).toEqual({ id: BIG });
    for (const text of ['{"id":"secret"}', '{"id":secret']) {
      const { waits, message } = await refusal(decode(framed(id, text)));
      expect([waits, message]).toEqual([false, expect.not.stringContaining('secret')]);
    }
  });

  test('a value of a later draft is parsed, and not judged by the rules of an earlier one', async () => {
    const $schema = 'https://json-schema.org/draft/2020-12/schema';
    const id = registry.add(json({ $schema, prefixItems: [{ type: 'number' }], items: false }));
    expect(await decode(framed(id, '[1]'))).toEqual([1]);
  });
});

describe('the registry', () => {
  test('it is asked once for a schema, with the credentials, and never about a tombstone', async () => {
    const id = registry.add(avro('int'));
    const read = decoder({ auth: { username: 'key', password: 'secret' }, headers: { 'x-pool': 'p' } });
    expect(await Promise.all([read(framed(id, [2])), read(framed(id, [4])), read(null)])).toEqual([1, 2, null]);
    expect(await read(framed(id, [6]))).toBe(3);
    expect(registry.requests).toMatchObject([
      { headers: { authorization: `Basic ${btoa('key:secret')}`, 'x-pool': 'p' } },
    ]);
  });

  test('a wrong magic byte, an unknown id and an unusable schema are refused for good', async () => {
    const broken = registry.add({ schema: '{"type":"nonsense"}' });
    const values = [Buffer.from('{"a":1}'), Buffer.from([0, 0]), framed(99, [2]), framed(broken, [2])];
    expect(await Promise.all(values.map((value) => refusal(decode(value))))).toMatchObject(
      ['magic byte', 'magic byte', 'no schema 99', 'cannot be used'].map((text) => ({
        waits: false,
        message: expect.stringContaining(text),
      })),
    );
  });

  test.each<[string, typeof registry.fault]>([
    ['a 403', answer(403)],
    ['a 429', answer(429)],
    ["a proxy's 404", { status: 404, type: 'text/html', body: '<h1>Not Found</h1>' }],
    ['a login page', { status: 200, type: 'text/html', body: '<h1>Sign in</h1>' }],
    ['an empty 400', { status: 400, type: 'application/json', body: '' }],
    ['silence', 'hang'],
  ])('%s is waited out', async (_, fault) => {
    registry.fault = fault;
    const timeout = fault === 'hang' ? '100ms' : '10s';
    expect(await refusal(decoder({ timeout })(framed(1, [2])))).toMatchObject({ waits: true });
  });

  test('a missing reference is waited out, since the record is not at fault', async () => {
    const id = registry.add({ ...avro('Gone'), references: [{ name: 'Gone', subject: 'gone', version: 1 }] });
    expect(await refusal(decode(framed(id, [2])))).toMatchObject({ waits: true });
  });

  test('bad options are explained without showing credentials', () => {
    for (const options of [{ url: 'https://key:secret@localhost' }, { auth: 'key:secret' }, { headers: 'secret' }]) {
      expect(() => decoder(options as never)).toThrow(/^schemaRegistry\.\w+ has to be (?!.*secret)/);
    }
    expect(() => decoder({ host: 'x' } as never)).toThrow('schemaRegistry.host is not an option');
  });
});

describe('schemas as other tools write them', () => {
  const proto = (text: string) => registry.add({ schemaType: 'PROTOBUF', schema: `syntax = "proto3"; ${text}` });
  const json = (schema: object) => registry.add({ schemaType: 'JSON', schema: JSON.stringify(schema) });

  test("Kafka Connect's Protobuf, with its options and built-in types", async () => {
    const id =
      proto(`import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
      message Row {
        int32 small = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }];
        confluent.type.Decimal price = 2;
        google.type.Date day = 3;
      }`);
    expect(await decode(framed(id, [0], [8, 7], [18, 5, 10, 1, 99, 24, 2], [26, 2, 16, 12]))).toEqual({
      small: 7,
      price: { value: Buffer.of(99), precision: 0, scale: 2 },
      day: { year: 0, month: 12, day: 0 },
    });
  });

  test.each([12_345_678n, 2n ** 64n - 1n])('the Protobuf map key %d', async (key) => {
    const entry = [8, ...varint(key), 16, 1];
    const id = proto('message M { map<uint64, int32> m = 1; }');
    expect(await decode(framed(id, [0], [10, entry.length], entry))).toEqual({ m: { [`${key}`]: 1 } });
  });

  test('Avro with a loose default and a hyphen in its namespace gives plain objects', async () => {
    const fields = [
      { name: 'note', type: ['string', 'null'], default: null },
      { name: 'next', type: ['null', 'shop-eu.orders.Value'] },
    ];
    const id = registry.add(avro({ type: 'record', name: 'Value', namespace: 'shop-eu.orders', fields }));
    expect(await decode(framed(id, [2, 2, 2, 0]))).toStrictEqual({ note: null, next: { note: null, next: null } });
  });

  test.each([
    [{ multipleOf: 0.01 }, '19.99', 19.99],
    [{ pattern: '^a\\-1$' }, '"a-1"', 'a-1'],
    [{ uniqueItems: true }, `[${BIG - 1n},${BIG}]`, [BIG - 1n, BIG]],
  ])('JSON Schema %j accepts %s', async (schema, text, value) => {
    expect(await decode(framed(json(schema), text))).toEqual(value);
  });

  test.each([
    [{ multipleOf: 0.01 }, '19.995'],
    [{ uniqueItems: true }, '[1,1]'],
  ])('JSON Schema %j refuses %s', async (schema, text) => {
    expect(await refusal(decode(framed(json(schema), text)))).toMatchObject({ waits: false });
  });

  test("Java's list of URLs is refused", () => {
    expect(() => decoder({ url: `${registry.url},${registry.url}` })).toThrow('one http or https URL');
  });
});
