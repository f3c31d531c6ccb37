import { NativeConnection, Runtime } from '@temporalio/worker';
import type { CheckedConfig } from '../core/config';
import { ConfigError } from '../core/errors';
import type { Logger } from '../core/logger';
import { after } from '../core/pause';
import { clientOn, connectionOptions, isEncrypted, type TemporalClient } from './client';
import { sdkLogger } from './sdk-logger';

const CONNECT_MS = 8000;

export interface Temporal extends TemporalClient {
  /** Shared with the worker, which is what lets a start hand it the first task. */
  connection: NativeConnection;
}

/** Without this, the SDK would take over the process's signals. A program that installed its own runtime keeps it. */
export function installRuntime(logger: Logger): void {
  try {
    Runtime.install({
      shutdownSignals: [],
      logger: sdkLogger(logger),
      telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    });
  } catch (error) {
    if ((error as Error).name !== 'IllegalStateError') throw error;
  }
}

/** A workflow's own failure is converted by what is in its bundle, and ours cannot be added to a finished one. */
function refuseLeakyBundle({ dataConverter, worker }: CheckedConfig['temporal']): void {
  if (!isEncrypted(dataConverter) || !worker?.workflowBundle || dataConverter!.failureConverterPath) return;
  throw new ConfigError([
    'temporal.worker.workflowBundle would leave error messages unencrypted. Build it with a failure converter that sets encodeCommonAttributes, and name the same file in temporal.dataConverter.failureConverterPath.',
  ]);
}

export async function connectTemporal(options: CheckedConfig['temporal'], logger: Logger): Promise<Temporal> {
  const { address } = options;
  const settings = connectionOptions(options);
  refuseLeakyBundle(options);
  installRuntime(logger);
  const connection = await new Promise<NativeConnection>((resolve, reject) => {
    // Batches are compressed already, and the SDK's gzip would cost both sides more than all their other work on them.
    const connecting = NativeConnection.connect({ ...settings, grpcCompression: { codec: 'none' } });
    const cancel = after(CONNECT_MS, () => {
      reject(new Error(`no answer in ${CONNECT_MS / 1000} s`));
      connecting.then((late) => late.close()).catch(() => undefined);
    });
    void connecting.then(resolve, reject).finally(cancel);
  }).catch((error: Error) => {
    const reason = /message: "([^"]+)"[^"]*$/.exec(error.message)?.[1] ?? error.message;
    throw new Error(`Cannot connect to Temporal at ${address}: ${reason}`);
  });
  return { ...(await clientOn(connection, options)), connection };
}
