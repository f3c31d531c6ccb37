import { Context } from '@temporalio/activity';
import { feedStretch, type FeedServices } from '../src/ops/redrive/feed';
import type { RedriveOrder } from '../src/ops/redrive/order';
import { REDRIVE_ACTIVITY, type RedriveProgress } from '../workflows/operations';

const HEARTBEAT_MS = 1000;

export function redriveActivities(services: FeedServices): object {
  return {
    async [REDRIVE_ACTIVITY](order: RedriveOrder, progress: RedriveProgress): Promise<RedriveProgress> {
      const context = Context.current();
      const beating = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
      try {
        return await feedStretch(services, order, progress, context.cancellationSignal);
      } finally {
        clearInterval(beating);
      }
    },
  };
}
