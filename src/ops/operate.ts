// Both load their code late, so that a program that only defines a config does not load the clients.
/* eslint-disable @typescript-eslint/no-require-imports -- import() needs a flag under jest */
import { checkConfig, type Config } from '../core/config';
import type { examine, Finding } from './doctor';
import type { openOperations, Operations } from './operations';
import type { RouteChoice } from './session';

/** Connects to the config's servers, to look at and act on its group. It runs no handler. Close it when done. */
export async function operate(config: Config): Promise<Operations> {
  return (require('./operations') as { openOperations: typeof openOperations }).openOperations(checkConfig(config));
}

/** Checks connections, topics and workers. An unreachable server is a finding, not a rejection. */
export async function doctor(config: Config, choice?: RouteChoice): Promise<Finding[]> {
  return (require('./doctor') as { examine: typeof examine }).examine(checkConfig(config), choice);
}
