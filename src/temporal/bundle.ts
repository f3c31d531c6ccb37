import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { BundleOptions } from '@temporalio/worker';

const BUNDLER = `
const [, sdk, options] = process.argv;
const { bundleWorkflowCode, DefaultLogger } = require(sdk);
bundleWorkflowCode({ ...JSON.parse(options), logger: new DefaultLogger('ERROR') }).then(
  ({ code }) => process.stdout.write(code),
  (error) => { console.error(error.message); process.exitCode = 1; },
);`;

type Options = Partial<
  Pick<BundleOptions, 'workflowsPath' | 'workflowInterceptorModules' | 'payloadConverterPath' | 'failureConverterPath'>
>;

/**
 * A bundle must match the installed SDK exactly, so none is shipped. It is built in a child process, because webpack
 * would stay in this one's memory for good, and because the SDK loads it with import(), which fails under jest.
 */
export async function bundleWorkflows({
  workflowsPath = require.resolve('../../workflows'),
  ...options
}: Options): Promise<{ code: string }> {
  const args = ['-e', BUNDLER, require.resolve('@temporalio/worker'), JSON.stringify({ workflowsPath, ...options })];
  try {
    return { code: (await promisify(execFile)(process.execPath, args, { maxBuffer: Infinity })).stdout };
  } catch (error) {
    const { stderr, signal } = error as { stderr?: string; signal?: string };
    throw new Error(`Cannot bundle the workflows in ${workflowsPath}: ${stderr?.trim() || signal}`);
  }
}
