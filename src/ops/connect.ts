import { Client, Connection } from '@temporalio/client';
import type { CheckedConfig } from '../core/config';
import { kafkaFor } from '../kafka/optional';
import { SILENT } from '../telemetry/silent';
import { reasonOf } from '../temporal/calls';
import { clientOn, connectionOptions, type TemporalClient } from '../temporal/client';
import { operatorName } from './operator';
import type { Session } from './session';

const MAX_ANSWER_BYTES = 128 * 1024 * 1024;
const CONNECT_MS = 5000;

/** Through gRPC in JavaScript, which spares loading the worker. */
export async function connectClient(options: CheckedConfig['temporal']): Promise<TemporalClient> {
  // A page of a large batch's history can pass gRPC's default of 4 MiB.
  const channelArgs = { 'grpc.max_receive_message_length': MAX_ANSWER_BYTES };
  const connection = Connection.lazy({ ...connectionOptions(options), channelArgs, connectTimeout: CONNECT_MS });
  try {
    await connection.withDeadline(Date.now() + CONNECT_MS, () => connection.ensureConnected());
  } catch (error) {
    await connection.close();
    const reason = reasonOf(error).replace(
      'Failed to connect before the deadline',
      `no answer in ${CONNECT_MS / 1000} s`,
    );
    throw new Error(`Cannot connect to Temporal at ${options.address}: ${reason}`);
  }
  const checked = await clientOn(connection, options);
  // A workflow's history then says who signalled or stopped it.
  const settings = { namespace: options.namespace, dataConverter: checked.dataConverter, identity: operatorName() };
  return { ...checked, client: new Client({ connection, ...settings }) };
}

export async function openSession(config: CheckedConfig): Promise<Session & { close(): Promise<void> }> {
  const connecting = [kafkaFor(config, config.logger ?? SILENT), connectClient(config.temporal)] as const;
  const close = async (): Promise<void> => {
    await Promise.allSettled([
      connecting[0].then((kafka) => kafka.close()),
      connecting[1].then(({ client }) => client.connection.close()),
    ]);
  };
  try {
    const [kafka, { client, retentionMs }] = await Promise.all(connecting);
    return { config, kafka, client, retentionMs, close };
  } catch (error) {
    void close();
    throw error;
  }
}
