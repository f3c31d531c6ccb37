// Compiled, never run. A line that stops being an error fails the test.
import { defineConfig, route } from 'ackflow';
import { z } from 'zod';

const Order = z.object({ id: z.string(), cents: z.number() });
const orders = route({ topic: 'orders', schema: Order });
const charged = orders.step('charge', async () => ({ id: 'c-1' }));

// @ts-expect-error -- a field that the schema lacks
orders.handle((order) => order.total);
// @ts-expect-error -- the wrong type for a field
orders.handle((order: { id: number }) => order);
// @ts-expect-error -- a tombstone is not allowed for
route({ topic: 't', schema: Order.nullable() }).handle((order) => order.id);
// @ts-expect-error -- without a schema, nothing is known
route({ topic: 't' }).handle((order) => order.id);
// @ts-expect-error -- not a schema
route({ topic: 't', schema: { id: 'string' } });
// @ts-expect-error -- a filter that answers with something else
route({ topic: 't', schema: Order, filter: (order) => order.id });

// @ts-expect-error -- a step that has not run yet
charged.step('ship', (_, { results }) => results.ship);
// @ts-expect-error -- a field that the result lacks
charged.step('ship', (_, { results }) => results.charge.receipt);
// @ts-expect-error -- a repeated name
charged.step('charge', () => 1);
// @ts-expect-error -- a handler after a step
charged.handle(() => 1);
// @ts-expect-error -- the undo of a failed step has no result
orders.step('charge', () => ({ id: 'c-1' }), { undo: (_, { result }) => result.id });
// @ts-expect-error -- a misspelt option
orders.step('charge', () => 1, { undos: () => 1 });

// @ts-expect-error -- a Date would come back as text
orders.step('a', async () => ({ at: new Date() }));
// @ts-expect-error -- a Map would come back empty
orders.step('a', () => new Map<string, number>());
// @ts-expect-error -- a BigInt is not JSON
orders.step('a', async () => [{ id: 1n }]);
// @ts-expect-error -- nor is one that is only sometimes there
orders.step('a', async (): Promise<{ id?: bigint }> => ({}));
// @ts-expect-error -- nor one member of a union
orders.step('a', async (): Promise<string | Date> => '');
// @ts-expect-error -- nor are bytes
orders.step('a', () => Buffer.from(''));
// @ts-expect-error -- nor a promise that was not awaited
orders.step('a', async () => ({ later: Promise.resolve(1) }));
// @ts-expect-error -- a batch's outcomes are errors or nothing
orders.handleBatch((items) => items.map(({ value }) => value.id));

// @ts-expect-error -- a duration needs a unit
route({ topic: 't', timeout: 5000 });
// @ts-expect-error -- two shapes of retry at once
route({ topic: 't', retry: { delays: ['1s'], factor: 2 } });
// @ts-expect-error -- a route with no handler
defineConfig({ group: 'g', routes: [orders] });
