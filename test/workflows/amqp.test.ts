import { route } from 'ackflow';
import { fail, headersOf, useKit, waitsOf } from '../support/kit';

const kit = useKit();
const [FAR, LETTERS] = ['amqp://far.example:5672/orders', 'amqp://near.example:5672/ActiveMQ.DLQ'];
const options = {
  queue: 'amqp://near.example/orders',
  output: { queue: FAR },
  retry: { delays: ['5s', '5s', '5s'] },
} as const;
const records = [{ key: 'g', value: { id: 1 }, headers: { 'amqp.message-id': 'ID:1', region: 'eu' } }];

test("a bridge's output keeps the message's group, id and properties", async () => {
  const { output } = await kit.deliver(
    route(options).handle((order) => order),
    records,
  );
  expect(output).toMatchObject([{ topic: FAR, key: Buffer.from('g'), value: Buffer.from('{"id":1}') }]);
  expect(headersOf(output[0])).toMatchObject({ 'amqp.message-id': 'ID:1', region: 'eu', 'amqp.body': 'text' });
});

test("without the breaker, a send that fails spends the route's attempts, and the resolver may choose a queue for the dead letter", async () => {
  const bridge = route({ ...options, breaker: false, deadLetter: { resolve: () => ({ queue: LETTERS }) } }).handle(
    (order) => order,
  );
  const delivery = await kit.deliver(bridge, records, { beforePublish: ({ topic }) => topic === FAR && fail() });
  expect(waitsOf(delivery)).toEqual([5000, 5000, 5000]);
  expect(delivery.deadLetters).toMatchObject([
    { topic: LETTERS, stage: 'producing', reason: 'exhausted', attempts: 4 },
  ]);
});

test("by default, even one message waits out the far broker's outage and spends no attempts", async () => {
  let sends = 0;
  const bridge = route(options).handle((order) => order);
  const { endings, attempts } = await kit.deliver(bridge, records, { beforePublish: () => ++sends <= 10 && fail() });
  expect(endings).toEqual(['handled']);
  expect(attempts.map(({ attempt }) => attempt)).toEqual(Array(11).fill(1));
});

test('an unchanged empty message keeps its kind, and a changed body loses its encoding', async () => {
  const headers = { 'amqp.body': 'none', 'amqp.x-opt-jms-msg-type': '0', 'amqp.content-encoding': 'gzip' };
  const bridge = route(options).handle((value) => value && 'plain');
  const { output } = await kit.deliver(
    bridge,
    [null, 1].map((value) => ({ key: 'g', value, headers })),
  );
  expect(headersOf(output[0])).toMatchObject(headers);
  expect(headersOf(output[1])['amqp.content-encoding']).toBeUndefined();
});
