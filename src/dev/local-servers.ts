import type { FetchOptions } from './cache';
import { startKafka, type LocalKafka } from './kafka';
import { startTemporal, type LocalTemporal } from './temporal';

export interface LocalServersOptions extends FetchOptions {
  /** Serve Temporal's web UI too. Off by default. */
  ui?: boolean;
}

export interface LocalServers {
  brokers: string[];
  temporalAddress: string;
  /** Absent without `ui`, and when TEMPORAL_ADDRESS names the server. */
  uiUrl?: string;
  /** Stops the servers that were started, and leaves those that the environment named. */
  stop(): Promise<void>;
}

type Kafka = Pick<LocalKafka, 'brokers' | 'stop'>;
type Temporal = Pick<LocalTemporal, 'address' | 'uiUrl' | 'stop'>;

/** Kafka and Temporal: those that KAFKA_BROKERS and TEMPORAL_ADDRESS name, and throw-away ones for the rest. */
export async function startLocalServers(options: LocalServersOptions = {}): Promise<LocalServers> {
  const starting = [givenOrNewKafka(options), givenOrNewTemporal(options)] as const;
  const outcomes = await Promise.allSettled(starting);
  const stop = async (): Promise<void> => {
    await Promise.all(outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value.stop()] : [])));
  };
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
  if (errors.length > 0) {
    await stop();
    throw errors.length === 1 ? errors[0] : new Error(errors.map((error) => error.message).join('\n'));
  }
  const [kafka, temporal] = await Promise.all(starting);
  return { brokers: kafka.brokers, temporalAddress: temporal.address, uiUrl: temporal.uiUrl, stop };
}

async function givenOrNewKafka(options: FetchOptions): Promise<Kafka> {
  const brokers = (process.env.KAFKA_BROKERS ?? '').split(/[\s,]+/).filter((broker) => broker !== '');
  return brokers.length > 0 ? { brokers, stop: leaveRunning } : startKafka(options);
}

async function givenOrNewTemporal(options: LocalServersOptions): Promise<Temporal> {
  const address = process.env.TEMPORAL_ADDRESS?.trim();
  return address ? { address, stop: leaveRunning } : startTemporal(options);
}

function leaveRunning(): Promise<void> {
  return Promise.resolve();
}
