// ackflow with its defaults. Only what the workload dictates is set, and the one feature that `setup.feature` names.
const { createCipheriv, createDecipheriv, randomBytes } = require('node:crypto');
const { defineConfig, PermanentError, route, schemaRegistry } = require('ackflow');
const { z } = require('zod');
const { setup, handle, report, score, startClock } = require('./work');

const usual = {
  topic: setup.topic,
  concurrency: setup.concurrency,
  retry: { delays: [`${setup.retryMs}ms`, `${setup.retryMs}ms`] },
};

const Order = z.object({
  id: z.number(),
  key: z.string(),
  fail: z.boolean(),
  sent: z.number(),
  ref: z.uuid(),
  currency: z.enum(['EUR', 'USD']),
  items: z.array(z.object({ sku: z.string(), quantity: z.int().positive() })),
  note: z.string(),
});

const routes = {
  single: () => route({ ...usual, batch: 1, ordering: 'none' }).handle(handle),
  schema: () => route({ ...usual, schema: Order }).handle(handle),
  avro: () => route({ ...usual, format: schemaRegistry({ url: setup.registry }) }).handle(handle),
  output: () => route({ ...usual, output: setup.output }).handle((order) => handle(order).then(() => order)),
  handleBatch: () =>
    route({ ...usual, concurrency: 4 }).handleBatch((items) => Promise.all(items.map(({ value }) => handle(value)))),
  steps: () =>
    route(usual)
      .step('reserve', ({ id }) => startClock() ?? { reservation: id })
      .step('charge', ({ ref }) => ({ charge: ref }))
      .step('ship', handle),
  deadLetters: () =>
    route(usual).handle(() => {
      startClock();
      throw new PermanentError('the order is void');
    }),
};

/** Counts dead letters as they are written. */
const countingLogger = {
  debug() {},
  info() {},
  warn() {},
  error({ records }, message) {
    if (message === 'Dead-lettered' && (score.done += records) >= setup.records) report();
  },
  child: () => countingLogger,
};

const key = Buffer.alloc(32, 'not a secret');
const aes = {
  encode: async (payloads) =>
    payloads.map(({ metadata, data }) => {
      const iv = randomBytes(12);
      const cipher = createCipheriv('aes-256-gcm', key, iv);
      const sealed = Buffer.concat([cipher.update(data ?? ''), cipher.final()]);
      return { metadata: { ...metadata, iv, tag: cipher.getAuthTag() }, data: sealed };
    }),
  decode: async (payloads) =>
    payloads.map(({ metadata: { iv, tag, ...metadata }, data }) => {
      if (!iv) return { metadata, data };
      const decipher = createDecipheriv('aes-256-gcm', key, iv).setAuthTag(tag);
      return { metadata, data: Buffer.concat([decipher.update(data), decipher.final()]) };
    }),
};

if (setup.feature === 'tracing') new (require('@opentelemetry/sdk-trace-node').NodeTracerProvider)().register();

module.exports = defineConfig({
  telemetry: { traces: setup.feature === 'tracing' },
  group: setup.group,
  kafka: { brokers: [setup.brokers] },
  temporal: {
    address: setup.server,
    dataConverter: setup.feature === 'encryption' ? { payloadCodecs: [aes] } : undefined,
  },
  routes: [routes[setup.feature]?.() ?? route(usual).handle(handle)],
  logger: setup.feature === 'deadLetters' ? countingLogger : undefined,
});
