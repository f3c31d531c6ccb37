import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached, type Download, type FetchOptions } from './cache';
import { findJava } from './java';
import { probeKafka } from './kafka-probe';
import { fetchJars } from './maven';
import { freePort, LOOPBACK } from './ports';
import { startServer, type ServerControls } from './server';

const VERSION = '4.4.0';
const TITLE = `Apache Kafka ${VERSION}`;
const ARTIFACTS = [`org.apache.kafka:kafka_2.13:${VERSION}`, 'org.slf4j:slf4j-simple:1.7.36'];
const SETTINGS_FILE = 'server.properties';

const download: Download = {
  name: `kafka-${VERSION}`,
  title: TITLE,
  fetch: (target, scratch) => fetchJars(TITLE, ARTIFACTS, target, scratch),
};

type Settings = Record<string, string | number | boolean>;

export interface KafkaOptions extends FetchOptions {
  /** Broker settings, by Kafka's own names. They override the defaults. */
  settings?: Settings;
}

export interface LocalKafka extends ServerControls {
  brokers: string[];
}

/** Starts a throw-away Kafka cluster of one node. */
export async function startKafka(options: KafkaOptions = {}): Promise<LocalKafka> {
  const java = await findJava(TITLE);
  const jvm = ['-cp', join(await cached(download, options), '*'), '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  const port = await freePort();
  const settings = { ...singleNode(port, await freePort()), ...options.settings };

  const controls = await startServer({
    name: 'Kafka',
    command: java,
    args: [...jvm, '-Xmx1g', 'kafka.Kafka', SETTINGS_FILE],
    async prepare(scratch) {
      const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}\n`);
      await writeFile(join(scratch.dir, SETTINGS_FILE), lines.join(''));
      const clusterId = randomBytes(16).toString('base64url');
      const format = ['kafka.tools.StorageTool', 'format', `--cluster-id=${clusterId}`, `--config=${SETTINGS_FILE}`];
      await scratch.run("Formatting Kafka's storage", java, [...jvm, '-XX:TieredStopAtLevel=1', ...format]);
    },
    probe: () => probeKafka(port),
  });
  return { brokers: [`${LOOPBACK}:${port}`], ...controls };
}

function singleNode(port: number, controllerPort: number): Settings {
  return {
    'node.id': 1,
    'process.roles': 'broker,controller',
    listeners: `PLAINTEXT://${LOOPBACK}:${port},CONTROLLER://${LOOPBACK}:${controllerPort}`,
    'controller.listener.names': 'CONTROLLER',
    'controller.quorum.voters': `1@${LOOPBACK}:${controllerPort}`,
    'log.dirs': 'data',
    // As in production clusters, so that a missing topic shows up here first.
    'auto.create.topics.enable': false,
    'group.initial.rebalance.delay.ms': 0,
    // The internal topics default to three replicas, which one node cannot give, and 50 partitions, which load slowly.
    'offsets.topic.num.partitions': 1,
    'offsets.topic.replication.factor': 1,
    'transaction.state.log.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
  };
}
