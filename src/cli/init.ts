import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { basename, dirname, extname, join } from 'node:path';
import { ConfigError } from '../core/errors';
import { NAMES } from './load-config';
import { print, safe } from './output';

const CONFIG = `import { defineConfig, PermanentError, route } from 'ackflow';
import { z } from 'zod';

const Order = z.object({ id: z.string(), amount: z.number() });

export const orders = route({
  topic: 'orders',
  schema: Order,
  retry: { attempts: 10, delay: '1s', maxDelay: '5m' },
}).handle(async (order, { idempotencyKey, log }) => {
  // A PermanentError goes to the dead-letter topic at once. Any other error is retried.
  if (order.amount <= 0) throw new PermanentError('the amount must be above 0');
  // Pass idempotencyKey to whatever you call: it is the same on every attempt.
  log.info({ idempotencyKey }, 'Charged');
});

// Kafka and Temporal are found through KAFKA_BROKERS and TEMPORAL_ADDRESS, or on localhost.
export default defineConfig({ group: 'billing', routes: [orders] });
`;

const testOf = (config: string): string => `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startTestKit } from 'ackflow/testing';
import { orders } from ${JSON.stringify(`./${config}`)};

test('a good order is handled, and a bad one is dead-lettered', async (t) => {
  const kit = await startTestKit();
  t.after(() => kit.close());

  const delivery = await kit.deliver(orders, [
    { key: 'a1', value: { id: 'a1', amount: 5 } },
    { key: 'a2', value: { id: 'a2', amount: -5 } },
  ]);

  assert.deepEqual(delivery.endings, ['handled', 'deadLettered']);
  assert.equal(delivery.deadLetters[0].error.message, 'the amount must be above 0');
});
`;

export async function init({ config }: { config?: string }): Promise<void> {
  const file = config ?? NAMES[0];
  const extension = extname(file);
  if (!/^\.m?[tj]s$/.test(extension)) throw new ConfigError(["The config's name must end in .ts, .mts, .js or .mjs."]);
  const test = join(dirname(file), `${basename(file, extension).replace(/\.config$/, '')}.test${extension}`);
  const taken = [...(config ? [file] : NAMES), test].find((name) => existsSync(name));
  if (taken) throw new ConfigError([`${taken} exists already, so nothing was written.`]);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, CONFIG, { flag: 'wx' });
  await writeFile(test, testOf(basename(file).replace(/ts$/, 'js')), { flag: 'wx' });
  await print(
    safe(`Wrote ${file} and ${test}. Next:`),
    '',
    '  npm install zod && npm install --save-dev @temporalio/testing jiti',
    safe(`  npx jiti ${test}`),
    safe(`  npx ackflow dev${config ? ` --config ${file}` : ''}`),
  );
}
