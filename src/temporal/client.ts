// What a worker's connection and a plain client's have in common. It does not load the worker's native module.
import { readFileSync } from 'node:fs';
import { Client, NamespaceNotFoundError, type ConnectionLike } from '@temporalio/client';
import { optionalTsToMs, type DataConverter } from '@temporalio/common';
import type { NativeConnectionOptions } from '@temporalio/worker';
import { fromEnvironment, type CheckedConfig } from '../core/config';
import { ConfigError } from '../core/errors';
import { reasonOf, statusOf, withDeadline } from './calls';

const NOT_FOUND = 5;
const PERMISSION_DENIED = 7;

export interface TemporalClient {
  client: Client;
  dataConverter?: DataConverter;
  /** How long closed workflows are kept, if we may know. */
  retentionMs?: number;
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

export function connectionOptions({
  address,
  metadata,
  tls = tlsFromEnvironment(),
  apiKey = fromEnvironment('TEMPORAL_API_KEY'),
}: CheckedConfig['temporal']): Pick<NativeConnectionOptions, 'address' | 'tls' | 'apiKey' | 'metadata'> {
  return { address, tls, apiKey, metadata };
}

/** Checks the namespace, and closes the connection if it cannot be used. */
export async function clientOn(
  connection: ConnectionLike,
  options: CheckedConfig['temporal'],
): Promise<TemporalClient> {
  try {
    const dataConverter = isEncrypted(options.dataConverter)
      ? { failureConverterPath: require.resolve('./failure-converter'), ...options.dataConverter }
      : options.dataConverter;
    const client = new Client({ connection, namespace: options.namespace, dataConverter });
    return { client, dataConverter, retentionMs: await retentionOf(client, options.address) };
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
