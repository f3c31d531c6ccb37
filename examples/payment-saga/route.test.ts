import { startTestKit, type TestKit } from 'ackflow/testing';
import { startFakeShop, type Mishap } from './fake-shop';
import { checkout } from './route';

let kit: TestKit;
beforeAll(async () => void (kit = await startTestKit()));
afterAll(() => kit.close());

async function buy(mishaps: Record<string, Mishap[]>, address = '1 High St') {
  const shop = await startFakeShop(mishaps);
  const order = { key: 'o-1', value: { id: 'o-1', sku: 'kettle', cents: 2500, address } };
  const delivery = await kit.deliver(checkout(shop.url, `${shop.url}/chat`, '3s'), [order]).finally(shop.close);
  return { delivery, effects: shop.effects(), chat: shop.chat };
}

test('an order is charged once, though the API throttles and then times out after charging', async () => {
  const { delivery, effects } = await buy({ charge: [429, 429, 'silence'] });
  expect(effects).toEqual(['reserve-1', 'charge-2', 'ship-3'].map((id) => ({ id, voided: false })));
  expect(delivery.attempts.filter(({ result }) => result === 'postponed')).toHaveLength(2);
  expect(JSON.parse(`${delivery.output[0].value}`)).toEqual({ order: 'o-1', charge: 'charge-2', parcel: 'ship-3' });
});

test('a charge that went through but was never confirmed is voided', async () => {
  const { delivery, effects } = await buy({ charge: ['silence', 500, 500, 500, 500] });
  expect(effects).toEqual(['reserve-1', 'charge-2'].map((id) => ({ id, voided: true })));
  expect(delivery.deadLetters).toMatchObject([{ step: 'charge', attempts: 5, undoneSteps: ['charge', 'reserve'] }]);
  expect(delivery.elapsedMs).toBeGreaterThan(71 * 60_000);
});

test('a refund that keeps failing is named in chat, once, though the webhook fails at first', async () => {
  const { chat } = await buy({ void: [undefined, 500, 500, 500, 500, 500], chat: [503] }, 'nowhere');
  expect(chat).toEqual([
    'checkouts, partition 0, offset 0 is in checkouts.test.dlq.\nReason: permanent, at step ship.\nUndo by hand: charge.',
  ]);
});
