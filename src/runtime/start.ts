import { check, oneOf, settings } from '../core/checks';
import { checkConfig, type Config } from '../core/config';
import type { App, launch as Launch, StartOptions } from './app';

/** Resolves once both servers have answered and the worker is running. It installs no signal handler and never exits. */
export async function start(config: Config, options: StartOptions = {}): Promise<App> {
  const checked = checkConfig(config);
  check(settings({ only: oneOf('consumer', 'worker').optional() }), options);
  // Loaded late, so that a program that only defines a config does not load Temporal's native module.
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- import() needs a flag under jest
  const { launch } = require('./app') as { launch: typeof Launch };
  return launch(checked, options);
}
