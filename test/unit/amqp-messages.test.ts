import fc from 'fast-check';
import rhea, { type Message as AmqpMessage } from 'rhea';
import { fromRecord } from '../../src/amqp/from-record';
import { toRecord } from '../../src/amqp/to-record';
import { checkConfig } from '../../src/core/config';
import { deadLetterOf } from '../../src/core/dead-letter';
import { recordId } from '../../src/core/ids';
import type { Message } from '../../src/core/record';
import { route, type RouteOptions } from '../../src/core/route';
import { deadLetterTopic, usesKafka } from '../../src/core/topics';
import { encodeBody } from '../../src/core/wire';
import { unwrapLetter, wrapLetter } from '../../src/ops/letters/envelope';

fc.configureGlobal({ seed: 1 });

const { types, message: codec } = rhea;
const QUEUE = 'amqp://near.example:5672/orders';
const recordOf = (message: AmqpMessage) => toRecord(codec.encode(message));
const textsOf = ({ headers }: Message) => Object.fromEntries(headers.map(([name, bytes]) => [name, bytes?.toString()]));

describe('a message as a record', () => {
  test('its group is the key, its body the value, and each property text with its type beside it', () => {
    const record = recordOf({
      message_id: 'ID:1',
      correlation_id: 77,
      priority: 9,
      group_id: 'g',
      body: 'héllo',
      application_properties: {
        text: 'a',
        yes: true,
        byte: types.wrap_byte(-3),
        int: types.wrap_int(-70_000),
        long: types.wrap_long(Buffer.from('7fffffffffffffff', 'hex') as never),
        float: types.wrap_float(0.5),
        'amqp.priority': 'mine',
      },
    });
    expect([`${record.key}`, `${record.value}`]).toEqual(['g', 'héllo']);
    const { 'amqp.types': named, ...texts } = textsOf(record);
    expect(texts).toEqual({
      ...{ text: 'a', yes: 'true', byte: '-3', int: '-70000', long: '9223372036854775807', float: '0.5' },
      ...{ 'amqp.message-id': 'ID:1', 'amqp.correlation-id': '77', 'amqp.priority': '9', 'amqp.body': 'text' },
      'amqp.property.amqp.priority': 'mine',
    });
    const expected = { yes: 'boolean', byte: 'byte', int: 'int', long: 'long', float: 'float' };
    expect(JSON.parse(named!)).toEqual({ ...expected, 'amqp.correlation-id': 'ulong' });
    expect(toRecord(fromRecord(record))).toEqual(record);
  });

  test.each([
    ['text', 'x'.repeat(300)],
    ['empty text', ''],
    ['bytes', codec.data_section(Buffer.of(0xff, 0))],
    ['a binary value', Buffer.from('abc')],
    ['a map', { a: 1, b: [true] }],
    ['several sections', codec.data_sections([Buffer.of(1), Buffer.of(2)])],
    ['nothing', null],
  ])('a body of %s is sent on as it came, and persistently', (_, body) => {
    const application_properties = {
      id: types.wrap_uuid(Buffer.alloc(16, 7)),
      at: new Date(5),
      list: [1],
      no: null,
      yes: true,
    };
    const bytes = codec.encode({ body, application_properties, message_id: Buffer.alloc(16, 1), priority: 0 });
    expect({ ...codec.decode(fromRecord(toRecord(bytes))) }).toEqual({ ...codec.decode(bytes), durable: true });
  });

  test('bytes that are not AMQP are kept whole', () => {
    const whole = codec.encode({ body: 'a body that is cut off' });
    expect(textsOf(toRecord(whole.subarray(0, -1)))).toEqual({ 'amqp.unreadable': 'a value runs past the end' });
    fc.assert(
      fc.property(fc.nat(whole.length - 1), fc.uint8Array({ maxLength: 20 }), (at, noise) => {
        const bytes = Buffer.concat([whole.subarray(0, at), noise]);
        const record = toRecord(bytes);
        if (textsOf(record)['amqp.unreadable']) expect(record.value).toEqual(bytes);
      }),
    );
  });

  test('its id follows the message id, and without one its place', () => {
    const idAt = (offset: number, message: AmqpMessage) =>
      recordId({ group: 'g', topic: QUEUE, partition: 0, offset, timestamp: offset }, encodeBody(recordOf(message)));
    expect(idAt(1, { message_id: 'a', body: '' })).toBe(idAt(2, { message_id: 'a', body: '', delivery_count: 1 }));
    expect(idAt(1, { message_id: 'a', body: '' })).not.toBe(idAt(1, { message_id: 'b', body: '' }));
    expect(idAt(1, { body: '' })).not.toBe(idAt(2, { body: '' }));
  });
});

test.each(['5700', 'c0020157', 'e002ff57'])('a header that claims to be AMQP, but is %s, is sent as bytes', (hex) => {
  const bytes = Buffer.from(hex, 'hex');
  const sent = fromRecord({
    key: null,
    value: null,
    headers: [
      ['a', bytes],
      ['amqp.types', Buffer.from('{"a":"encoded"}')],
    ],
  });
  expect(Buffer.from(codec.decode(sent).application_properties!.a)).toEqual(bytes);
});

test('a message without a body gains none', () => {
  const bare = Buffer.from('005370c0020141', 'hex');
  expect(fromRecord(toRecord(bare))).toEqual(fromRecord({ key: null, value: null, headers: [] }).subarray(0, -4));
});

test('a header that a replicator appends to a letter changes nothing of it', () => {
  const place = { topic: 't', partition: 1, offset: 2, timestamp: 3, logAppendTime: false };
  const verdict = { stage: 'processing', reason: 'exhausted', attempts: 1, error: { name: 'E', message: '' } } as const;
  const letter = deadLetterOf(
    { key: null, value: null, headers: [] },
    { ...place, group: 'g', id: 'i', verdict },
    false,
  );
  const copied: Message = { ...letter, headers: [...letter.headers, ['via', Buffer.from('mirror')]] };
  expect(unwrapLetter(copied, place)).toEqual(unwrapLetter(letter, place));
});

test('any Kafka record comes back from a dead-letter queue byte for byte', () => {
  const hints = ['sections', 'text', '{"a":"int","amqp.message-id":"uuid"}', '{"a":"encoded"}', 'null', '12'];
  const bytes = fc.option(fc.oneof(fc.uint8Array(), fc.constantFrom(...hints)).map((each) => Buffer.from(each)));
  const name = fc.constantFrom(
    'a',
    '',
    'amqp.body',
    'amqp.types',
    'amqp.priority',
    'amqp.message-id',
    'ackflow_record',
  );
  const place = { topic: 't', partition: 1, offset: 2, timestamp: 3, logAppendTime: false };
  const error = { name: 'E', message: 'why' };
  const verdict = { stage: 'processing', reason: 'exhausted', attempts: 1, error } as const;
  fc.assert(
    fc.property(bytes, bytes, fc.array(fc.tuple(name, bytes)), (key, value, headers) => {
      const letter = deadLetterOf({ key, value, headers }, { ...place, group: 'g', id: 'i', verdict }, false);
      const sent = fromRecord(wrapLetter(letter, 9));
      expect(codec.decode(sent).application_properties).toMatchObject({ ackflow_reason: 'exhausted' });
      const read = unwrapLetter(toRecord(sent), place);
      expect(read).toMatchObject({ record: { key, value, headers }, origin: place, error, time: 9 });
    }),
    { numRuns: 200 },
  );
});

describe('the config', () => {
  const checked = (options: object, amqp?: object) =>
    checkConfig({ group: 'g', amqp, routes: [route(options as RouteOptions).handle(() => undefined)] });

  test("a queue's URL has one spelling, and its dead letters go beside it", () => {
    const { routes } = checked({ queue: 'amqp://NEAR.example/orders' });
    expect(deadLetterTopic(routes[0], 'g', routes[0].queue!)).toBe(`${QUEUE}.g.dlq`);
  });

  test.each([
    [{ queue: QUEUE, output: { queue: `${QUEUE}2` }, deadLetter: { queue: `${QUEUE}3` } }, false],
    [{ queue: QUEUE, deadLetter: false }, false],
    [{ queue: QUEUE, output: 'out' }, true],
    [{ queue: QUEUE, deadLetter: { topic: '{topic}.dead' } }, true],
    [{ topic: 'in', output: { queue: QUEUE } }, true],
  ])('%j needs Kafka: %s', (options, needs) => expect(usesKafka(checked(options))).toBe(needs));

  test.each([
    [{}, 'needs a `topic` or a `queue`'],
    [{ topic: 't', queue: QUEUE }, 'has both a topic and a queue'],
    [{ queue: 'amqp://near.example' }, 'must be a URL such as'],
    [{ queue: QUEUE, output: { queue: QUEUE } }, 'would read its own output'],
    [{ queue: QUEUE, deadLetter: { queue: QUEUE } }, 'would read its own dead letters'],
  ])('%j is refused', (options, why) => expect(() => checked(options)).toThrow(why));

  const LOGIN = 'amqp://me:hunter2@near.example';
  test.each([
    [{ queue: `${LOGIN}/orders` }, undefined],
    [{ queue: `${QUEUE}?password=hunter2` }, undefined],
    [{ topic: 't', output: `${LOGIN}/orders` }, undefined],
    [{ queue: QUEUE }, { [LOGIN]: {} }],
    [{ queue: QUEUE }, { 'amqp://near.example': { password: 'hunter2' } }],
    [{ queue: QUEUE }, { 'amqp://near.example': { username: 'me', password: 'hunter2', tls: {} } }],
  ])('%j with %j is refused without repeating the password', (options, amqp) => {
    expect(() => checked(options, amqp)).toThrow(/^(?!.*hunter2).*(routes|amqp)/s);
  });
});
