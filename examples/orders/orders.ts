import { PermanentError, route } from 'ackflow';
import { z } from 'zod';

export const Order = z.object({
  id: z.string(),
  amount: z.number().positive(),
  card: z.enum(['good', 'flaky', 'unreachable', 'stolen']),
});
export type Order = z.infer<typeof Order>;

/** Stands in for a payment provider. A real one would be given `idempotencyKey`, so that a repeat charges once. */
function charge({ card }: Order, attempt: number): void {
  if (card === 'stolen') throw new PermanentError('the card is reported stolen');
  if (card === 'unreachable') throw new Error("the card's bank does not answer");
  if (card === 'flaky' && attempt < 3) throw new Error('the payment provider answered 503');
}

export const orders = (topic = 'orders') =>
  route({ topic, schema: Order, retry: { attempts: 4, delay: '1s' } }).handle((order, { attempt, log }) => {
    charge(order, attempt);
    log.info({}, 'Charged');
  });
