// What startKafka() does not offer: several brokers, and a second listener.
import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { probeKafka } from '../../../src/dev/kafka-probe';
import { freePort, LOOPBACK } from '../../../src/dev/ports';
import { startServer, type ServerControls } from '../../../src/dev/server';
import { withAdmin } from '../kafka';
import { jvm } from './java';

export interface NodeOptions {
  settings?: Record<string, string | number | boolean>;
  /** Beside the plain one, such as `SASL_SSL://127.0.0.1:12345`. */
  listener?: string;
}

export interface KafkaNode extends ServerControls {
  brokers: string[];
  /** The folder that holds its partitions. */
  data: string;
}

/** Nodes are numbered from 1. The first is the controller, and holds the groups' offsets. */
export async function startCluster(...nodes: NodeOptions[]): Promise<KafkaNode[]> {
  const { java, flags } = await jvm();
  const command = [...flags, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  const controller = `${LOOPBACK}:${await freePort()}`;
  const clusterId = randomBytes(16).toString('base64url');

  async function start(id: number, { settings, listener }: NodeOptions): Promise<KafkaNode> {
    const port = await freePort();
    const listeners = [`PLAINTEXT://${LOOPBACK}:${port}`, id === 1 && `CONTROLLER://${controller}`, listener];
    const all = {
      'node.id': id,
      'process.roles': id === 1 ? 'broker,controller' : 'broker',
      listeners: listeners.filter(Boolean).join(','),
      'controller.listener.names': 'CONTROLLER',
      'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL',
      'controller.quorum.voters': `1@${controller}`,
      'log.dirs': 'data',
      'group.initial.rebalance.delay.ms': 0,
      'offsets.topic.num.partitions': 1,
      'offsets.topic.replication.factor': 1,
      ...settings,
    };
    let data = '';
    const controls = await startServer({
      name: 'Kafka',
      command: java,
      args: [...command, '-Xmx512m', 'kafka.Kafka', 'settings'],
      async prepare(scratch) {
        data = join(scratch.dir, 'data');
        const lines = Object.entries(all).map(([name, value]) => `${name}=${value}\n`);
        await writeFile(join(scratch.dir, 'settings'), lines.join(''));
        const format = ['kafka.tools.StorageTool', 'format', `--cluster-id=${clusterId}`, '--config=settings'];
        await scratch.run("Formatting Kafka's storage", java, [...command, ...format]);
      },
      probe: id === 1 ? () => probeKafka(port) : () => withAdmin(async () => undefined, [`${LOOPBACK}:${port}`]),
    });
    return { ...controls, brokers: [`${LOOPBACK}:${port}`], data };
  }

  const started: KafkaNode[] = [];
  for (const options of nodes) started.push(await start(started.length + 1, options));
  return started;
}
