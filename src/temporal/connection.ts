import { readFileSync } from 'node:fs';
import { Client, NamespaceNotFoundError } from '@temporalio/client';
import { optionalTsToMs, type DataConverter } from '@temporalio/common';
import { NativeConnection, Runtime, type NativeConnectionOptions } from '@temporalio/worker';
import { fromEnvironment, type CheckedConfig } from '../core/config';
import { ConfigError } from '../core/errors';
import type { Logger } from '../core/logger';
import { after } from '../core/pause';
import { reasonOf, statusOf, withDeadline } from './calls';
import { sdkLogger } from './sdk-logger';

const CONNECT_MS = 8000;
const NOT_FOUND = 5;
const PERMISSION_DENIED = 7;

export interface Temporal {
  client: Client;
  /** Shared with the worker, which is what lets a start hand it the first task. */
  connection: NativeConnection;
  dataConverter?: DataConverter;
  /** How long closed workflows are kept, if we may know. */
  retentionMs?: number;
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

/** The variables that Temporal's CLI reads. */
function tlsFromEnvironment(): NativeConnectionOptions['tls'] {
  const bytes = (name: string): Buffer | undefined => {
    const [path, data] = [fromEnvironment(`TEMPORAL_TLS_${name}_PATH`), fromEnvironment(`TEMPORAL_TLS_${name}_DATA`)];
    return path ? readFileSync(path) : data ? Buffer.from(data) : undefined;
  };
  const flag = fromEnvironment('TEMPORAL_TLS');
  if (flag && /^(false|0)$/i.test(flag)) return false;
  const [crt, key, serverRootCACertificate] = ['CLIENT_CERT', 'CLIENT_KEY', 'SERVER_CA_CERT'].map(bytes);
  if (!crt !== !key)
    throw new ConfigError(['TEMPORAL_TLS_CLIENT_CERT_… and TEMPORAL_TLS_CLIENT_KEY_… must be set together.']);
  const serverNameOverride = fromEnvironment('TEMPORAL_TLS_SERVER_NAME');
  if (!(flag ?? crt ?? serverRootCACertificate ?? serverNameOverride)) return undefined;
  return { clientCertPair: crt && key && { crt, key }, serverRootCACertificate, serverNameOverride };
}

export const isEncrypted = (dataConverter?: DataConverter): boolean => Boolean(dataConverter?.payloadCodecs?.length);

export async function connectTemporal(options: CheckedConfig['temporal'], logger: Logger): Promise<Temporal> {
  const {
    address,
    namespace,
    metadata,
    tls = tlsFromEnvironment(),
    apiKey = fromEnvironment('TEMPORAL_API_KEY'),
  } = options;
  installRuntime(logger);
  const connection = await new Promise<NativeConnection>((resolve, reject) => {
    const connecting = NativeConnection.connect({ address, tls, apiKey, metadata });
    const cancel = after(CONNECT_MS, () => {
      reject(new Error(`no answer in ${CONNECT_MS / 1000} s`));
      connecting.then((late) => late.close()).catch(() => undefined);
    });
    void connecting.then(resolve, reject).finally(cancel);
  }).catch((error: Error) => {
    const reason = /message: "([^"]+)"[^"]*$/.exec(error.message)?.[1] ?? error.message;
    throw new Error(`Cannot connect to Temporal at ${address}: ${reason}`);
  });
  try {
    const dataConverter = isEncrypted(options.dataConverter)
      ? { failureConverterPath: require.resolve('./failure-converter'), ...options.dataConverter }
      : options.dataConverter;
    const client = new Client({ connection, namespace, dataConverter });
    return { client, connection, dataConverter, retentionMs: await retentionOf(client, address) };
  } catch (error) {
    await connection.close();
    throw error;
  }
}

async function retentionOf(client: Client, address: string): Promise<number | undefined> {
  const { namespace } = client.options;
  try {
    const { config } = await withDeadline(client, () => client.workflowService.describeNamespace({ namespace }));
    return optionalTsToMs(config?.workflowExecutionRetentionTtl);
  } catch (error) {
    if (statusOf(error) === PERMISSION_DENIED) return undefined;
    if (error instanceof NamespaceNotFoundError || statusOf(error) === NOT_FOUND) {
      throw new ConfigError([
        `Temporal at ${address} has no namespace "${namespace}". Create it, or set temporal.namespace.`,
      ]);
    }
    throw new Error(`Cannot use Temporal at ${address}: ${reasonOf(error)}`);
  }
}
