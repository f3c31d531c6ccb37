// A verb's connections. They close when the process ends, which is as soon as the verb does.
import { checkConfig, type CheckedConfig } from '../core/config';
import { kafkaFor } from '../kafka/optional';
import { chosenRoutes, type KafkaSession, type RouteChoice, type Session } from '../ops/session';
import { SILENT } from '../telemetry/silent';
import { applyDevServers } from './dev-servers';
import { loadConfig } from './load-config';

export interface CommonOptions extends RouteChoice {
  config?: string;
  json?: boolean;
}

export async function configOf(options: CommonOptions): Promise<CheckedConfig> {
  const config = checkConfig(applyDevServers(await loadConfig(options.config), options.config));
  // A mistyped route is reported before any server is waited for.
  chosenRoutes(config, options);
  return { ...config, logger: SILENT };
}

export async function kafkaSession(config: CheckedConfig): Promise<KafkaSession> {
  return { config, kafka: await kafkaFor(config, SILENT) };
}

export async function fullSession(options: CommonOptions): Promise<Session> {
  const config = await configOf(options);
  return (await import('../ops/connect.js')).openSession(config);
}
