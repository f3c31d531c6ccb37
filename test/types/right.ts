// Compiled, never run.
import { defineConfig, route, type KafkaRecord } from 'ackflow';
import { z } from 'zod';

/** Unlike an assignment, it is not satisfied by `any` or `never`. */
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const is =
  <Expected>() =>
  <Actual>(_: Actual, ..._proof: Same<Actual, Expected> extends true ? [] : [never]) =>
    undefined;

interface Charge {
  id: string;
  note?: string;
  state: 'open' | 'paid';
  lines: readonly { sku: string; tags: string[] }[];
  parent: Charge | null;
  pair: [number, string];
  totals: Record<string, number>;
}
declare const charge: () => Promise<Charge>;
declare const either: () => Promise<{ ok: true; id: string } | { ok: false }>;
declare const untyped: () => Promise<unknown>;

const Order = z.object({ id: z.string(), cents: z.string().transform(Number), gift: z.boolean().optional() });
const orders = route({ topic: 'orders', schema: Order, filter: ({ cents }) => cents > 0 });

defineConfig({
  group: 'g',
  routes: [
    orders
      .step('charge', charge, { undo: (_, { result }) => is<Charge | undefined>()(result) })
      .step('list', (_, { results }) => results.charge.lines.map(({ sku }) => sku))
      .step('nothing', async () => {})
      .step('sync', () => {})
      .step('flag', async ({ gift }) => gift)
      .step('either', either)
      .step('untyped', untyped)
      .step('parsed', () => JSON.parse('1'))
      .step('literal', async ({ id }) => ({ id, at: Date.now(), none: null }), {
        undo: async (_, { result, results }) =>
          is<number | undefined>()(result?.at ?? results.charge.lines.at(0)?.tags.length),
      })
      .step('last', (order, { results }) => {
        is<number>()(order.cents);
        is<Charge>()(results.charge);
        is<string[]>()(results.list);
        is<boolean | undefined>()(results.flag);
        is<unknown>()(results.untyped);
        is<string>()(results.literal.id);
        if (results.either.ok) is<string>()(results.either.id);
      }),
    orders.handle(() => new Date()),
    orders.handleBatch(async () => {}),
    orders.handleBatch((items) => items.map(({ value }) => (value.gift ? new Error() : undefined))),
    orders.workflow('fulfil', { taskQueue: 'q' }),
    route({ topic: 't' }).handle((value) => is<unknown>()(value)),
    route({ topic: ['a', 'b'], format: 'text' }).handle((value) => is<string | null>()(value)),
    route({ topic: /t/, format: 'bytes' }).handle((value) => is<Buffer | null>()(value)),
    route({ topic: 't', format: async ({ offset }) => Number(offset) }).handle((value) => is<number>()(value)),
    route({ topic: 't', format: ({ key }: KafkaRecord) => key, schema: z.string().nullable() }).handle((value) =>
      is<string | null>()(value),
    ),
    route({ topic: 't', format: ({ offset }) => offset, filter: (value) => value.length > 0 }).handle(() => {}),
  ],
});
