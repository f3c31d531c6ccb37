// docs/runbook.md, played through the CLI.
import { route } from '../../src';
import { endOffsets, produce, readAll } from '../support/kafka';
import { Group, numbered, upTo } from '../support/ops';
import { unique } from '../support/servers';
import { until } from '../support/wait';

const ORDERS = 60;
const topic = unique('orders');
const charged: number[] = [];
let gateway: 'down' | 'refusing thirds' | 'up' = 'down';

const group = new Group([
  route({
    topic,
    batch: ORDERS,
    retry: { attempts: 3, delay: '2s', factor: 1 },
  }).handle((order) => {
    if (gateway === 'down') throw new Error(`connect ECONNREFUSED after ${order as number} ms`);
    if (gateway === 'refusing thirds' && (order as number) % 3 === 0) throw new TypeError('unknown currency');
    charged.push(order as number);
  }),
]);

afterAll(() => group.close());

test('an outage opens the breaker, a bug makes dead letters, and after the fix a redrive has every effect once', async () => {
  await group.open();
  await produce(topic, numbered(ORDERS));
  await group.start();

  await until(async () => (await group.statusOf(topic)).breaker === 'open');
  const during = await group.says('status');
  expect(during).toMatch(/retrying\n[^]*\d+ +Error: connect ECONNREFUSED/);
  expect(during).toMatch(/dead letters +0/);
  expect(during.match(/ECONNREFUSED/g)).toHaveLength(1);

  gateway = 'refusing thirds';
  await group.says('retry', '--all');
  await until(() => group.isSettled(topic, ORDERS / 3), { timeoutMs: 120_000 });
  expect(await group.says('dlq', 'stats')).toMatch(/^20 unresolved dead letters[^]*20 +TypeError: unknown currency/);
  expect(await group.says('inspect', '--key', 'k57')).toMatch(
    /0 57, key k57: dead-lettered[^]*attempt 3 failed.*\n +TypeError: unknown currency/,
  );

  gateway = 'up';
  expect(await group.says('dlq', 'redrive', '--error', 'currency', '--dry-run')).toBe('Would redrive 20 records.\n');
  expect(charged).toHaveLength(40);
  expect(await group.says('dlq', 'redrive', '--limit', '1', '--by', 'on-call')).toBe('Redrove 1 record.\n');
  expect(await group.says('dlq', 'redrive', '--error', 'currency')).toBe('Redrove 19 records.\n');
  await until(() => group.isSettled(topic));
  expect(await group.says('dlq', 'redrive')).toBe('Redrove 0 records.\n');

  expect(charged.toSorted((a, b) => a - b)).toEqual(upTo(ORDERS));
  expect(await group.says('inspect', topic, '0', '0')).toMatch(
    /: handled\n[^]*dead letter written[^]*redriven by on-call/,
  );
  // Any other group that reads the topic sees each order once.
  expect(await endOffsets(topic)).toEqual([ORDERS]);
  expect(await readAll(group.lettersOf(topic))).toHaveLength(20);
});
