import type { CheckedConfig } from '../core/config';
import { Consumer } from './consumer';
import { QueueConsumer } from './queue-consumer';
import type { QueueServices } from './queue-hand-off';

export type Consumers = Pick<Consumer, 'done' | 'isMember' | 'stop'>;

/** One for all the topics, if a route reads any, and one for each queue. */
export function startConsumers(config: CheckedConfig, given: Omit<QueueServices, 'limits'>): Consumers {
  const services = { ...given, limits: { packedShare: 1 } };
  const ofTopics = config.routes.some(({ queue }) => !queue) ? new Consumer(config, given) : undefined;
  const all = [
    ...(ofTopics ? [ofTopics] : []),
    ...config.routes.flatMap((route) => (route.queue ? [new QueueConsumer(config, services, route, route.queue)] : [])),
  ];
  const done = Promise.all(all.map((each) => each.done)).then(() => undefined);
  done.catch(() => undefined); // the caller may look only later
  return {
    done,
    get isMember() {
      return ofTopics?.isMember ?? true;
    },
    stop: async () => void (await Promise.all(all.map((each) => each.stop()))),
  };
}
