import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createJiti } from 'jiti';
import type { Config } from '../core/config';
import { ConfigError, isConfigError } from '../core/errors';

export const NAMES = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'].map((extension) => `ackflow.config.${extension}`);

export function findConfig(file?: string): string {
  const found = (file === undefined ? NAMES : [file]).filter((name) => existsSync(name));
  if (found.length === 1) return resolve(found[0]);
  if (found.length > 1) throw new ConfigError([`Found ${found.join(' and ')}. Choose one with --config.`]);
  if (file !== undefined) throw new ConfigError([`The config file ${JSON.stringify(file)} does not exist.`]);
  throw new ConfigError([
    'There is no ackflow.config.ts, .js, .mjs or .cjs here. Write one with `ackflow init`, or name a file with --config.',
  ]);
}

export async function loadConfig(file?: string): Promise<Config> {
  const path = findConfig(file);
  let exported: Partial<Config> | undefined;
  try {
    // No cache on disk: it would sit in a shared temporary folder, and a config can hold credentials.
    exported = await createJiti(path, { fsCache: false }).import<Partial<Config> | undefined>(path, { default: true });
  } catch (error) {
    throw isConfigError(error) ? error : new ConfigError([`Cannot load ${path}: ${(error as Error).message}`]);
  }
  if (exported?.routes === undefined && exported?.group === undefined) {
    throw new ConfigError([`${path} must export its config as the default: export default defineConfig({ … }).`]);
  }
  return exported as Config;
}
