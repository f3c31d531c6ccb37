import { randomBytes } from 'node:crypto';
import { Activities } from '../../activities';
import { redriveActivities } from '../../activities/redrive';
import { Senders } from '../amqp/sender';
import type { CheckedConfig } from '../core/config';
import { kafkaFor } from '../kafka/optional';
import { PauseWatcher } from '../ops/pause-watcher';
import { Telemetry } from '../telemetry';
import type { HealthReport } from '../telemetry/health';
import { defaultLogger } from '../telemetry/logger';
import { isEncrypted } from '../temporal/client';
import { connectTemporal } from '../temporal/connection';
import { LinkWatcher } from '../temporal/link-watcher';
import { startWorkers } from '../temporal/workers';
import { startConsumers } from './consumers';
import { KafkaOutbox } from './kafka-outbox';
import { preflight } from './preflight';
import { withQueues } from './queue-outbox';
import { Troubles } from './troubles';

export interface StartOptions {
  /** Run one half. The consumer moves records from Kafka into Temporal, and the worker runs the handlers. */
  only?: 'consumer' | 'worker';
}

export interface App {
  /** Resolves once stopped. Rejects, after stopping, with a fault from which ackflow cannot recover. */
  readonly done: Promise<void>;
  /** Takes no more records, lets running handlers finish within `shutdownGrace`, and closes everything. */
  stop(): Promise<void>;
  /** What keeps records from moving right now, as sentences. Empty when all is well. */
  troubles(): string[];
  /** What /livez and /readyz answer, for a server of your own. It asks Kafka and Temporal, for up to 3 seconds. */
  health(): Promise<HealthReport>;
}

type Closer = () => Promise<unknown>;

export async function launch(config: CheckedConfig, { only }: StartOptions): Promise<App> {
  const { group, routes } = config;
  const logger = config.logger ?? defaultLogger();
  const troubles = new Troubles(logger);
  // Closed in reverse: the consumer first, and Kafka last, since workers write dead letters until they stop.
  const closers: Closer[] = [];
  const failures: Promise<unknown>[] = [];
  const close = async (): Promise<void> => {
    for (let closer; (closer = closers.pop());)
      await closer().catch((error: Error) => logger.warn({ error: error.name }, 'Did not close cleanly'));
  };

  let telemetry: Telemetry;
  try {
    const connecting = [kafkaFor(config, logger), connectTemporal(config.temporal, logger)] as const;
    const [toKafka, toTemporal] = await Promise.allSettled(connecting);
    if (toKafka.status === 'fulfilled') closers.push(() => toKafka.value.close());
    if (toTemporal.status === 'fulfilled') closers.push(() => toTemporal.value.connection.close());
    const [kafka, { client, connection, dataConverter, retentionMs }] = await Promise.all(connecting);
    const session = { config, kafka, client };
    const outbox = new KafkaOutbox(kafka, isEncrypted(dataConverter));
    const senders = new Senders(config.amqp);
    closers.push(() => senders.close());
    await preflight(config, kafka, outbox);
    const pauses = new PauseWatcher(config, client, logger);
    closers.push(() => Promise.resolve(pauses.stop()));
    await pauses.start();
    telemetry = new Telemetry(session, pauses.isPaused);
    closers.push(() => telemetry.close());
    await telemetry.listen();
    const services = {
      group,
      client,
      logger,
      outbox: telemetry.decorate(withQueues(outbox, senders, isEncrypted(dataConverter))),
      observer: telemetry.observer,
      isPaused: pauses.isPaused,
      links: new LinkWatcher(client),
    };

    const privateQueue = `${group}/${randomBytes(8).toString('hex')}`;
    const activities = only === 'consumer' ? undefined : new Activities({ ...services, routes, privateQueue });
    if (activities) {
      const { namespace, worker: extra } = config.temporal;
      const workers = await startWorkers({
        connection,
        namespace,
        dataConverter,
        taskQueue: group,
        privateQueue,
        activities: {
          shared: { ...activities.shared, ...redriveActivities({ ...session, ...services, worker: activities }) },
          own: activities.own,
        },
        extra,
      });
      closers.push(() => workers.stop());
      failures.push(workers.done);
    }
    const consumer =
      only === 'worker'
        ? undefined
        : startConsumers(config, { ...services, troubles, retentionMs, worker: activities });
    if (consumer) failures.push(consumer.done);
    telemetry.health.watch({ troubles, consumer, hasWorker: activities !== undefined });
    closers.push(() => {
      telemetry.health.stopping();
      return Promise.all([consumer?.stop(), activities?.drain(config.shutdownGrace)]);
    });
  } catch (error) {
    await close();
    throw error;
  }

  logger.info({ group, routes: routes.map(({ name }) => name), only }, 'Started');
  let requestStop = (): void => undefined;
  const stopRequested = new Promise<void>((resolve) => (requestStop = resolve));
  const done = Promise.race([stopRequested, ...failures]).then(
    async () => {
      await close();
      logger.info({ group }, 'Stopped');
    },
    async (error: Error) => {
      logger.error({ group, reason: error.message }, 'Cannot go on, so stopping');
      await close();
      throw error;
    },
  );
  return {
    done,
    troubles: () => troubles.all,
    health: () => telemetry.health.report(),
    stop() {
      requestStop();
      return done;
    },
  };
}
