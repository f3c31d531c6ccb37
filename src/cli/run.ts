import { constants } from 'node:os';
import type { StartOptions } from '../runtime/app';
import { start } from '../runtime/start';
import { loadConfig } from './load-config';

/** `npm run` passes on the Ctrl-C that the terminal has already sent to both. */
const ECHO_MS = 500;

/** Resolves at the first SIGTERM or SIGINT. A later one ends the process at once, which loses nothing. */
export function stopSignal(): Promise<void> {
  let firstAt: number | undefined;
  return new Promise((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT'] as const) {
      process.on(signal, () => {
        firstAt ??= performance.now();
        if (performance.now() - firstAt > ECHO_MS) process.exit(128 + constants.signals[signal]);
        resolve();
      });
    }
  });
}

export async function run({ config, only }: StartOptions & { config?: string }): Promise<void> {
  const signalled = stopSignal();
  const app = await start(await loadConfig(config), { only });
  await Promise.race([app.done, signalled]);
  await app.stop();
}
