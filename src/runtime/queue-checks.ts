import { tryQueue, type BrokerError } from '../amqp/line';
import type { CheckedConfig } from '../core/config';
import { isConfigError } from '../core/errors';
import type { CheckedRoute } from '../core/route-check';
import { queuesOf, type Use } from '../core/topics';

export interface QueueCheck extends Use {
  failure?: BrokerError;
}

/** Attaches to each queue of the routes as they would. It throws only if rhea is missing. */
export function checkQueues({ amqp, group }: CheckedConfig, routes: CheckedRoute[]): Promise<QueueCheck[]> {
  const uses = new Map(routes.flatMap((route) => queuesOf(route, group)).map((use) => [use.as + use.name, use]));
  return Promise.all(
    [...uses.values()].map((use) =>
      tryQueue(amqp, use.name, use.as === 'source' ? 'read' : 'write').then(
        () => use,
        (failure: BrokerError) => {
          if (isConfigError(failure)) throw failure;
          return { ...use, failure };
        },
      ),
    ),
  );
}
