import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Scratch, type Program } from './scratch';

const START_TIMEOUT_MS = 120_000;
const PROBE_EVERY_MS = 100;

export interface ServerControls {
  /** Ends the server and deletes its data. Calling it again does nothing. */
  stop(): Promise<void>;
  /** Crashes the server with SIGKILL and keeps its data. */
  kill(): Promise<void>;
  /** Kills the server if it runs, starts it on the same ports and data, and waits until it serves requests. */
  restart(): Promise<void>;
}

export interface ServerRecipe {
  name: string;
  /** The server runs in its own temporary folder, so relative paths in `args` lead there. */
  command: string;
  args: string[];
  /** Runs once, before the first start. */
  prepare?(scratch: Scratch): Promise<void>;
  /** Rejects until the server serves requests. */
  probe(): Promise<void>;
}

export async function startServer(recipe: ServerRecipe): Promise<ServerControls> {
  const scratch = new Scratch(join(tmpdir(), `ackflow-${recipe.name.toLowerCase()}-`));
  let program: Program | undefined;
  let stopped = false;
  let queue: Promise<unknown> = Promise.resolve();
  // Overlapping calls take turns, or two servers could end up on one folder.
  const inTurn = (action: () => Promise<void>) => (): Promise<void> => {
    const done = queue.then(action);
    queue = done.catch(() => undefined);
    return done;
  };

  const controls: ServerControls = {
    stop: inTurn(async () => {
      stopped = true;
      await scratch.remove();
    }),
    kill: inTurn(async () => program?.kill()),
    restart: inTurn(async () => {
      if (stopped) throw new Error(`${recipe.name} was stopped and its data deleted. Use kill() before restart().`);
      await program?.kill();
      program = scratch.launch(recipe.command, recipe.args);
      await untilServing(recipe, program, scratch);
    }),
  };
  try {
    await recipe.prepare?.(scratch);
    await controls.restart();
  } catch (error) {
    await controls.stop();
    throw error;
  }
  return controls;
}

async function untilServing(recipe: ServerRecipe, program: Program, scratch: Scratch): Promise<void> {
  const deadline = Date.now() + START_TIMEOUT_MS;
  let ending: string | undefined;
  void program.ended.then((how) => (ending = how ?? 'exit code 0'));
  for (;;) {
    try {
      return await recipe.probe();
    } catch (error) {
      if (ending !== undefined) throw scratch.failure(`${recipe.name} ended while starting (${ending}).`);
      if (Date.now() > deadline) {
        throw scratch.failure(`${recipe.name} is not ready after ${START_TIMEOUT_MS / 1000} s (${String(error)}).`);
      }
    }
    await sleep(PROBE_EVERY_MS);
  }
}
