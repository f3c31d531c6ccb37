import { Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import { Catalogue } from '../src/ops/redrive/catalogue';
import { feedStretch, type FeedServices } from '../src/ops/redrive/feed';
import type { RedriveOrder } from '../src/ops/redrive/order';
import { REDRIVE_ACTIVITY, type RedriveProgress } from '../workflows/operations';

const HEARTBEAT_MS = 1000;
const CATALOGUE_KEPT_MS = 600_000;

export function redriveActivities(services: FeedServices): object {
  const catalogues = new LRUCache<string, Catalogue>({ max: 4, ttl: CATALOGUE_KEPT_MS, ttlAutopurge: true });
  return {
    async [REDRIVE_ACTIVITY](order: RedriveOrder, progress: RedriveProgress): Promise<RedriveProgress> {
      const context = Context.current();
      const beating = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
      // Taken out while in use, since a stretch that Temporal has given up on may still be running.
      const catalogue = catalogues.get(order.id) ?? new Catalogue(services, order);
      catalogues.delete(order.id);
      try {
        const after = await feedStretch(services, catalogue, order, progress, context.cancellationSignal);
        if (!after.done) catalogues.set(order.id, catalogue);
        return after;
      } finally {
        clearInterval(beating);
      }
    },
  };
}
