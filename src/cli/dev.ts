import { checkConfig, fromEnvironment } from '../core/config';
import { ConfigError } from '../core/errors';
import { namedTopics, queuesOf } from '../core/topics';
import { startLocalServers } from '../dev';
import { chosenRoutes } from '../ops/session';
import { start } from '../runtime/start';
import { kafkaSession, type CommonOptions } from './connect';
import { announceDevServers, onServers, runningDevServers } from './dev-servers';
import { loadConfig } from './load-config';
import { tell } from './output';
import { stopSignal } from './run';

const PARTITIONS = 3;

export async function dev(options: CommonOptions): Promise<void> {
  const written = await loadConfig(options.config);
  const checked = checkConfig(written);
  const routes = chosenRoutes(checked, options);
  // It would acknowledge a real broker's messages into a Temporal that is then thrown away.
  const withQueue = routes.find((route) => queuesOf(route, checked.group).length > 0);
  if (withQueue)
    throw new ConfigError([
      `Route "${withQueue.name}" uses a queue, and \`ackflow dev\` starts no broker. Use \`ackflow run\`, or choose another with --route.`,
    ]);
  if (fromEnvironment('KAFKA_BROKERS') && !fromEnvironment('TEMPORAL_ADDRESS'))
    throw new ConfigError([
      'KAFKA_BROKERS is set and TEMPORAL_ADDRESS is not, so its records would be committed into a Temporal that is then thrown away. Set both, or neither.',
    ]);
  if (runningDevServers(options.config)) throw new ConfigError(['`ackflow dev` is already running this config.']);
  tell('Starting Kafka and Temporal. Their data goes when this stops.');
  const servers = await startLocalServers({ ui: true });
  try {
    const signalled = stopSignal();
    const config = onServers(
      { ...written, routes: written.routes.filter((_, at) => routes.includes(checked.routes[at])) },
      servers,
    );
    const { kafka } = await kafkaSession(checkConfig(config));
    const topics = routes.flatMap((route) => [...namedTopics(route), ...(route.output ? [route.output] : [])]);
    for (const topic of topics) await kafka.createTopic(topic, { partitions: PARTITIONS });
    await kafka.close();
    const app = await start(config);
    announceDevServers(servers, options.config);
    tell(`\n  Kafka        ${servers.brokers.join(',')}\n  Temporal     ${servers.temporalAddress}`);
    if (servers.uiUrl) tell(`  Temporal UI  ${servers.uiUrl}`);
    tell(
      `\nIn another terminal, try:\n  ackflow send ${topics[0] ?? 'TOPIC'} '{"id":"a1","amount":5}'\n  ackflow status\n`,
    );
    await Promise.race([app.done, signalled]);
    await app.stop();
  } finally {
    await servers.stop();
  }
}
