import { mkdir, readdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import which from 'which';
import { cached, type FetchOptions } from './cache';
import type { Scratch } from './scratch';

const PROGRAM = 'temporal';

// The SDK downloads only as part of starting a server. That happens in a child process, because the SDK's runtime is
// a singleton that installs signal handlers.
const SDK_DOWNLOAD = `
const [, sdk, downloadDir] = process.argv;
const server = { executable: { type: 'cached-download', downloadDir }, startupTimeout: '60s' };
require(sdk).TestWorkflowEnvironment.createLocal({ server }).then((environment) => environment.teardown());`;

/** The path of the `temporal` program: from PATH, else conda-forge by micromamba, else the SDK's download. */
export async function findTemporalCli(options: FetchOptions): Promise<string> {
  const installed = await which(PROGRAM, { nothrow: true });
  if (installed !== null) return installed;
  return join(await cached({ name: 'temporal-cli', title: 'the Temporal CLI', fetch }, options), PROGRAM);
}

async function fetch(target: string, scratch: Scratch): Promise<void> {
  const problems: string[] = [];
  await mkdir(target);
  for (const source of [fromCondaForge, fromSdk]) {
    try {
      // The program is one self-contained file, so it can leave the folder that it was installed in.
      return await rename(await source(scratch), join(target, PROGRAM));
    } catch (error) {
      problems.push(`- ${(error as Error).message}`);
    }
  }
  throw new Error(
    'The Temporal CLI is not on PATH and could not be fetched. Install it with "brew install temporal" or as ' +
      `https://docs.temporal.io/cli shows, or set TEMPORAL_ADDRESS to a running server.\n${problems.join('\n')}`,
  );
}

async function fromCondaForge(scratch: Scratch): Promise<string> {
  const micromamba = await which('micromamba', { nothrow: true });
  if (micromamba === null) throw new Error('micromamba is not on PATH.');
  const prefix = join(scratch.dir, 'conda');
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--channel', 'conda-forge', 'temporalio-cli'];
  await scratch.run('Fetching it with micromamba', micromamba, args);
  return join(prefix, 'bin', PROGRAM);
}

async function fromSdk(scratch: Scratch): Promise<string> {
  const dir = join(scratch.dir, 'sdk');
  await mkdir(dir);
  await scratch.run('Fetching it with @temporalio/testing', process.execPath, ['-e', SDK_DOWNLOAD, sdkPath(), dir]);
  const file = (await readdir(dir)).find((name) => name.startsWith(PROGRAM));
  if (file === undefined) throw new Error('@temporalio/testing downloaded no program.');
  return join(dir, file);
}

function sdkPath(): string {
  try {
    return require.resolve('@temporalio/testing');
  } catch {
    throw new Error('@temporalio/testing, which can download it, is not installed.');
  }
}
