import { route, type Duration } from 'ackflow';
import { z } from 'zod';
import { alertTo } from './alert';
import { shopAt } from './shop';

const Order = z.object({ id: z.string(), sku: z.string(), cents: z.int().positive(), address: z.string() });

export function checkout(shopUrl: string, webhookUrl: string, timeout: Duration = '10s') {
  const shop = shopAt(shopUrl);
  return (
    route({
      topic: 'checkouts',
      schema: Order,
      timeout,
      retry: { delays: ['1s', '1m', '10m', '1h'] },
      rateLimit: { calls: 50, per: '1s' },
      deadline: '1d',
      output: 'shipments',
      onDeadLetter: alertTo(webhookUrl),
    })
      .step('reserve', ({ sku }, context) => shop('reserve', { sku }, context), {
        undo: (_, context) => shop('void', { key: context.stepKey }, context),
      })
      // A charge that timed out may have gone through. A retry sends the same idempotency key, so it is not
      // charged twice, and the undo finds it by that key, since there is no result to go by.
      .step('charge', ({ cents }, context) => shop('charge', { cents }, context), {
        undo: (_, context) => shop('void', { key: context.stepKey }, context),
      })
      .step(
        'ship',
        async ({ id, address }, context) => {
          const parcel = await shop('ship', { address, reservation: context.results.reserve.id }, context);
          return { order: id, charge: context.results.charge.id, parcel: parcel.id };
        },
        { undo: (_, context) => shop('void', { key: context.stepKey }, context) },
      )
  );
}
