import { startTestKit, type TestKit } from 'ackflow/testing';
import { startFakeIndex } from './fake-index';
import { indexer } from './route';

let kit: TestKit;
let index: Awaited<ReturnType<typeof startFakeIndex>>;
beforeAll(async () => void (kit = await startTestKit()));
afterEach(() => index.close());
afterAll(() => kit.close());

const product = (key: string, cents: number) => ({ key, value: { name: key, cents } });

test("a delayed delete does not overtake its key's next version, or hold up other keys", async () => {
  let refusals = 3;
  index = await startFakeIndex((action) => action === 'delete' && refusals-- > 0 && 503);
  const changes = [product('a', 1), product('a', 2), { key: 'a', value: null }, product('a', 3)];
  await kit.deliver(indexer(index.url), [...changes, ...[1, 2, 3].map((cents) => product('b', cents))]);
  expect(index.writes.slice(-2)).toEqual(['delete a', 'index a']);
  expect(Object.fromEntries(index.documents)).toEqual({ a: { name: 'a', cents: 3 }, b: { name: 'b', cents: 3 } });
});

test('one refused document is a dead letter, and the rest of its request is written once', async () => {
  index = await startFakeIndex((_, id) => id === 'bad' && 400);
  const records = [product('a', 1), product('bad', 1), { key: 'unknown', value: null }, { value: null }];
  const { endings } = await kit.deliver(indexer(index.url), records);
  expect([endings, index.requests]).toEqual([['handled', 'deadLettered', 'handled', 'filtered'], 1]);
});

test('an outage longer than the retries leaves no dead letter', async () => {
  index = await startFakeIndex();
  index.isDown = true;
  const records = Array.from({ length: 100 }, (_, id) => product(`p-${id}`, 1));
  const delivery = await kit.deliver(indexer(index.url), records, { until: '12m' });
  index.isDown = false;
  await delivery.resume();
  expect([index.documents.size, delivery.deadLetters]).toEqual([100, []]);
});
