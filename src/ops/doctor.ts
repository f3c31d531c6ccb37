import { duration, plural } from '../../workflows/summaries';
import type { CheckedConfig } from '../core/config';
import type { CheckedRoute } from '../core/route-check';
import { usesKafka } from '../core/topics';
import { kafkaFor } from '../kafka/optional';
import { checkQueues } from '../runtime/queue-checks';
import { SILENT } from '../telemetry/silent';
import { reasonOf } from '../temporal/calls';
import { connectClient } from './connect';
import { pauseOf } from './pauses';
import { liveWorkers } from './pollers';
import { retryPlans } from './retry-plans';
import { chosenRoutes, type RouteChoice } from './session';
import { checkTopics, type Note } from './topic-checks';

const SHORT_RETENTION_MS = 3 * 86_400_000;

export interface Finding {
  /** A problem keeps records from moving, or loses dead letters. */
  level: 'ok' | 'warning' | 'problem';
  subject: string;
  text: string;
}

async function checkKafka(config: CheckedConfig, routes: CheckedRoute[], note: Note): Promise<void> {
  const kafka = await kafkaFor(config, SILENT);
  try {
    if (usesKafka(config)) note('ok', 'Kafka', `cluster ${kafka.clusterId}`);
    for (const route of routes) await checkTopics({ config, kafka }, route, note);
  } finally {
    await kafka.close();
  }
}

async function checkBrokers(config: CheckedConfig, routes: CheckedRoute[], note: Note): Promise<void> {
  for (const { name, as, failure } of await checkQueues(config, routes))
    note(
      failure ? 'problem' : 'ok',
      `${as} ${name}`,
      failure?.message ?? `can be ${as === 'source' ? 'read' : 'written'}`,
    );
}

async function checkTemporal({ temporal, group }: CheckedConfig, routes: CheckedRoute[], note: Note): Promise<void> {
  const { client, retentionMs } = await connectClient(temporal);
  try {
    note('ok', 'Temporal', `namespace ${temporal.namespace} at ${temporal.address}`);
    if (retentionMs === undefined)
      note('warning', 'retention', 'the namespace may not be described, so it is unchecked');
    else {
      const text = `Temporal keeps closed workflows for ${duration(retentionMs)}, which is how far back inspect and de-duplication reach`;
      note(retentionMs < SHORT_RETENTION_MS ? 'warning' : 'ok', 'retention', text);
    }
    const workers = await liveWorkers(client, group);
    if (workers.length > 0) note('ok', 'workers', `${plural(workers.length, 'worker')} on task queue ${group}`);
    else note('warning', 'workers', `none polls task queue ${group}. Start one with \`ackflow run\``);
    for (const route of routes) {
      const pause = await pauseOf(client, group, route);
      if (pause) note('warning', `route ${route.name}`, `paused by ${pause.by}. Go on with \`ackflow resume\``);
    }
  } finally {
    await client.connection.close();
  }
}

/** It changes nothing, and a check that it may not make is a warning. */
export async function examine(config: CheckedConfig, choice: RouteChoice = {}): Promise<Finding[]> {
  const routes = chosenRoutes(config, choice);
  const findingsOf = async (server: string, check: typeof checkKafka): Promise<Finding[]> => {
    const findings: Finding[] = [];
    const note: Note = (level, subject, text) => findings.push({ level, subject, text });
    await check(config, routes, note).catch((error: Error) => note('problem', server, reasonOf(error)));
    return findings;
  };
  const servers = await Promise.all([
    findingsOf('Kafka', checkKafka),
    findingsOf('queues', checkBrokers),
    findingsOf('Temporal', checkTemporal),
  ]);
  return [
    { level: 'ok', subject: 'config', text: `group ${config.group}, ${plural(config.routes.length, 'route')}` },
    ...servers.flat(),
    ...routes.flatMap((route) =>
      retryPlans(route).map((text): Finding => ({ level: 'ok', subject: `retries of ${route.name}`, text })),
    ),
  ];
}
