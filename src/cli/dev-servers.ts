// How the other verbs find the servers of an `ackflow dev` that runs the same config.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import envPaths from 'env-paths';
import { fromEnvironment, type Config } from '../core/config';
import { findConfig } from './load-config';
import { tell } from './output';

export interface DevServers {
  brokers: string[];
  temporalAddress: string;
  uiUrl?: string;
}

function noteFor(configFile?: string): string {
  const name = createHash('sha256')
    .update(realpathSync(findConfig(configFile)))
    .digest('hex')
    .slice(0, 16);
  return join(fromEnvironment('ACKFLOW_CACHE') ?? envPaths('ackflow', { suffix: '' }).cache, 'dev', `${name}.json`);
}

/** Nothing of the config's own connections is kept, so that no credential is sent to a local server. */
export function onServers(config: Config, { brokers, temporalAddress: address, uiUrl }: DevServers): Config {
  const { dataConverter, worker } = config.temporal ?? {};
  return {
    ...config,
    kafka: { brokers },
    temporal: { address, namespace: 'default', tls: false, apiKey: '', uiUrl, dataConverter, worker },
  };
}

export function announceDevServers({ brokers, temporalAddress, uiUrl }: DevServers, configFile?: string): void {
  const note = noteFor(configFile);
  mkdirSync(dirname(note), { recursive: true });
  writeFileSync(note, JSON.stringify({ pid: process.pid, brokers, temporalAddress, uiUrl }));
  process.on('exit', () => rmSync(note, { force: true }));
}

export function runningDevServers(configFile?: string): DevServers | undefined {
  const note = noteFor(configFile);
  if (!existsSync(note)) return undefined;
  try {
    const { pid, ...servers } = JSON.parse(readFileSync(note, 'utf8')) as DevServers & { pid: number };
    // Signal 0 only asks whether the process exists.
    process.kill(pid, 0);
    return servers;
  } catch {
    return undefined;
  }
}

/** Servers that the environment names come first. */
export function applyDevServers(config: Config, configFile?: string): Config {
  const servers =
    (fromEnvironment('KAFKA_BROKERS') ?? fromEnvironment('TEMPORAL_ADDRESS'))
      ? undefined
      : runningDevServers(configFile);
  if (!servers) return config;
  tell('Using the servers of `ackflow dev`.');
  return onServers(config, servers);
}
