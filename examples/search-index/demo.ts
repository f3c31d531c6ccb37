import { runDemo } from '../support/run-demo';
import { startFakeIndex } from './fake-index';
import { indexer } from './route';

async function main() {
  const index = await startFakeIndex(() => Math.random() < 0.01 && 429);
  // 1,000 products, each written twice. Then every tenth is deleted.
  const ids = Array.from({ length: 1000 }, (_, id) => `p-${id}`);
  const changes = [
    ...[100, 200].flatMap((cents) => ids.map((key) => ({ key, value: { name: key, cents } }))),
    ...ids.filter((key) => key.endsWith('0')).map((key) => ({ key, value: null })),
  ];
  await runDemo(indexer(index.url), ['products'], changes).finally(index.close);
  console.log(`${changes.length} changes in ${index.requests} requests left ${index.documents.size} documents.`);
}

void main();
