// Promises 5 and 6.
import { randomBytes } from 'node:crypto';
import type { Message } from '../../src/core/record';
import { connectKafka } from '../../src/kafka/client';
import { createTopic, produce, readAll, silent, deleteTopic, withAdmin } from '../support/kafka';
import { digestOf } from '../support/rig/ledger';
import { ascending, type Rig } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';

const bytes = (...values: number[]) => Buffer.from(values);
const text = (value: string) => Buffer.from(value);

/** kafkajs cannot write null or interleaved headers. kafka-records.test.ts checks this writer against Java's reader. */
async function publish({ topic, brokers }: Rig, messages: Message[]) {
  const kafka = await connectKafka({ brokers }, silent);
  await kafka.publish(topic, messages).finally(() => kafka.close());
}

const AWKWARD: Message[] = [
  { key: bytes(0xff), value: bytes(0x08, 0x96, 0x01, 0x12, 0x02, 0xc3, 0x28), headers: [] },
  { key: bytes(0xfe), value: null, headers: [['', null]] },
  { key: randomBytes(2048), value: bytes(), headers: [['ackflow-id', text('theirs')]] },
  { key: bytes(), value: text('null'), headers: [['__proto__', bytes(0, 0xff)]] },
  {
    key: null,
    value: randomBytes(100_000),
    headers: [
      ['b', text('1')],
      ['7', bytes()],
      ['b', null],
    ],
  },
];

scenario(
  "the handler, the dead letter and a redrive get the exact bytes, with Spring's headers after the record's own",
  { route: { format: 'bytes', retry: { delays: ['10ms'] } }, script: { failures: 2, message: 'no stock' } },
  async (rig) => {
    await publish(rig, AWKWARD);
    rig.run();
    await rig.settled();

    const [letters, originals] = [await rig.deadLetters(), await readAll(rig.topic)];
    expect(letters).toHaveLength(AWKWARD.length);
    letters.forEach(({ key, value, headers, header }, offset) => {
      const original = AWKWARD[offset];
      const calls = rig.ledger.of('begin', { offset });
      expect(calls.map(({ digest }) => digest)).toEqual([digestOf(original), digestOf(original)]);
      expect(digestOf({ key, value, headers: headers.slice(0, original.headers.length) })).toBe(digestOf(original));
      const added = Object.fromEntries(headers.slice(original.headers.length));
      expect(added['kafka_dlt-original-partition']!.toString('hex')).toBe('00000000');
      expect(added['kafka_dlt-original-offset']!.toString('hex')).toBe(`000000000000000${offset}`);
      expect(Number(added['kafka_dlt-original-timestamp']!.readBigInt64BE())).toBe(originals[offset].timestamp);
      expect(Object.fromEntries(Object.keys(added).map((name) => [name, header(name)]))).toMatchObject({
        'kafka_dlt-original-topic': rig.topic,
        'kafka_dlt-original-consumer-group': rig.group,
        'kafka_dlt-original-timestamp-type': 'CreateTime',
        'kafka_dlt-exception-fqcn': 'Error',
        'kafka_dlt-exception-message': 'no stock',
        'kafka_dlt-exception-stacktrace': expect.stringContaining('handler.cjs'),
        'ackflow-id': calls[0].idempotencyKey,
        'ackflow-attempts': '2',
      });
      expect(header('kafka_dlt-exception-stacktrace')).not.toContain('activities/');
    });
    expect(await rig.workflows('Completed')).toEqual([]);

    await rig.subjects[0].stop();
    const mended = rig.run({ script: {} });
    await rig.cli('dlq redrive --yes');
    await rig.seen('begin', { by: mended.name }, AWKWARD.length);
    const redriven = rig.ledger.of('begin', { by: mended.name }).sort((a, b) => a.offset - b.offset);
    expect(redriven.map(({ digest }) => digest)).toEqual(AWKWARD.map(digestOf));
  },
);

scenario('invalid records are dead-lettered at once, and their neighbours go on', {}, async (rig) => {
  const values = ['{"n":1}', '{"n":', '{"n":"two"}', '', `${'['.repeat(200_000)}${']'.repeat(200_000)}`, '{"n":5}'];
  await produce(
    rig.topic,
    values.map((value) => ({ key: 'a', value })),
  );
  rig.run({ requireField: 'n', route: { batch: 10, retry: { delays: ['1h'] } } });
  await rig.settled();

  expect(rig.ledger.story()).toEqual(['begin 0', 'done 0', 'begin 5', 'done 5']);
  const letters = await rig.deadLetters();
  expect(letters.map(({ value }) => String(value))).toEqual(values.slice(1, 5));
  expect(letters.map(({ header }) => `${header('ackflow-reason')}: ${header('kafka_dlt-exception-message')}`)).toEqual([
    expect.stringMatching(/^invalid: the value is not valid JSON/),
    expect.stringMatching(/^invalid: n: .*expected number/),
    expect.stringMatching(/^invalid: the value is empty/),
    expect.stringMatching(/^invalid: .*expected object/),
  ]);
});

scenario(
  'a record too large for Temporal is dead-lettered whole, and a large result repeats nothing',
  { topicConfig: { 'max.message.bytes': 6_000_000 }, route: { format: 'bytes' }, script: { resultBytes: 3_000_000 } },
  async (rig) => {
    const values = [700_000, 1_500_000, 1_600_000, 5_000_000, 10].map((size) => randomBytes(size));
    await produce(
      rig.topic,
      [...values, Buffer.alloc(5_000_000)].map((value) => ({ value })),
    );
    rig.run();
    await rig.settled();

    expect(ascending(rig.ledger.offsets('begin'))).toEqual([0, 1, 4, 5]);
    expect(await rig.verdicts()).toEqual(['2 oversize', '3 oversize']);
    for (const { value, source } of await rig.deadLetters()) expect(value!.equals(values[source.offset])).toBe(true);
  },
);

scenario('a huge error is cut, and a huge step result is refused without a repeat', {}, async (rig) => {
  rig.run({ steps: ['charge', 'ship'] });
  await rig.send([
    { permanent: true, message: 'é'.repeat(1000), messageTimes: 5000 },
    { step: 'charge', resultBytes: 3_000_000 },
  ]);
  await rig.settled();

  expect(rig.ledger.of('begin', { offset: 1 })).toHaveLength(1);
  const [error, result] = await rig.deadLetters();
  expect(error.header('kafka_dlt-exception-message')).toHaveLength(1000);
  expect(result.header('kafka_dlt-exception-message')).toMatch(/over 256 KB/);
});

scenario('a compacted dead-letter topic is refused at the start', {}, async (rig) => {
  await createTopic(rig.deadLetterTopic, { config: { 'cleanup.policy': 'compact' } });
  const subject = rig.run();
  expect(await subject.ended).toBe(2);
  expect(subject.stderr).toContain(`"${rig.deadLetterTopic}" is compacted`);
});

scenario(
  'partition 11 reaches a topic of one partition, a lost ack repeats the id, and a deleted topic is made again',
  { partitions: 12 },
  async (rig) => {
    await createTopic(rig.deadLetterTopic);
    rig.run();
    rig.set('lose-one-ack');
    await rig.send([{ partition: 11, permanent: true }]);
    await rig.settled();
    const { idempotencyKey } = await rig.seen('begin');
    const ids = (await rig.deadLetters()).map(({ header, source }) => [source.partition, header('ackflow-id')]);
    expect(ids).toEqual(Array(2).fill([11, idempotencyKey]));

    await deleteTopic(rig.deadLetterTopic);
    await rig.send([{ partition: 11, permanent: true }]);
    await rig.settled();
    expect(await rig.verdicts()).toEqual(['1 permanent']);
  },
);

scenario(
  'a dead letter that its topic is too small for waits, even if cancelled, and is never cut',
  {},
  async (rig) => {
    await createTopic(rig.deadLetterTopic, { config: { 'max.message.bytes': 10_000 } });
    const subject = rig.run();
    const padding = randomBytes(50_000).toString('base64');
    await rig.send([{ permanent: true, padding }]);
    const { workflowId } = await subject.logged(/RecordTooLargeError.*deadLetter failed/);
    await rig.client.workflow.getHandle(workflowId as string).cancel();
    await subject.logged(/deadLetter failed/, subject.logs(/deadLetter failed/).length + 1);
    await rig.statusSays(/cannot write a dead letter.*max.message.bytes/);

    const configEntries = [{ name: 'max.message.bytes', value: '1000000' }];
    const resources = [{ type: 2, name: rig.deadLetterTopic, configEntries }];
    await withAdmin((admin) => admin.alterConfigs({ validateOnly: false, resources }));
    await rig.settled();
    expect((await rig.deadLetters()).map(({ value }) => JSON.parse(String(value)))).toEqual([
      { permanent: true, padding },
    ]);
  },
);
