import { runDemo } from '../support/run-demo';
import { startFakeShop } from './fake-shop';
import { checkout } from './route';

async function main() {
  const shop = await startFakeShop({ charge: [429, 'silence'] });
  const orders = ['1 High St', '2 Low Rd', 'nowhere'].map((address, at) => ({
    key: `order-${at}`,
    value: { id: `order-${at}`, sku: 'kettle', cents: 2500, address },
  }));
  await runDemo(checkout(shop.url, `${shop.url}/chat`, '1s'), ['checkouts', 'shipments'], orders).finally(shop.close);
  console.table(shop.effects());
  console.log(shop.chat.join('\n'));
}

void main();
