import type { CheckedConfig } from '../core/config';
import { ConfigError, isConfigError } from '../core/errors';
import { isQueue } from '../core/queues';
import { deadLetterTopic, recoveryOf, routeOf } from '../core/topics';
import type { KafkaClient } from '../kafka/client';
import { topicsOf } from './consumer';
import type { KafkaOutbox } from './kafka-outbox';
import { checkQueues } from './queue-checks';

/** Finds at the start what would otherwise go wrong at the first failure, and creates missing dead-letter topics. */
export async function preflight(config: CheckedConfig, kafka: KafkaClient, outbox: KafkaOutbox): Promise<void> {
  const { routes, group } = config;
  const problems = new Set<string>();
  const exists = async (topic: string, use: string): Promise<boolean> => {
    const found = await kafka.describeTopic(topic);
    if (!found) problems.add(`Topic "${topic}", which a route ${use}, does not exist. Create it, or correct its name.`);
    return found !== undefined;
  };
  // A broker that is away is waited for, which is what a bridge is for.
  for (const { failure } of await checkQueues(config, routes))
    if (failure?.isMisconfigured) problems.add(failure.message);
  for (const { output } of routes) if (output && !isQueue(output)) await exists(output, 'publishes to');
  for (const topic of [...(await topicsOf(config, kafka)), ...routes.flatMap(({ queue }) => queue ?? [])]) {
    const route = routeOf(routes, group, topic)!;
    if ((!route.queue && !(await exists(topic, 'reads'))) || recoveryOf(route) !== 'deadLetter') continue;
    // A resolver's topics are known only when it names them.
    if (route.deadLetter && route.deadLetter.resolve && !route.deadLetter.topic) continue;
    const letters = deadLetterTopic(route, group, topic);
    if (isQueue(letters)) continue;
    await outbox.prepare(letters, topic).catch((error: unknown) => {
      if (!isConfigError(error)) throw error;
      problems.add(error.message);
    });
  }
  if (problems.size > 0) throw new ConfigError([...problems]);
}
