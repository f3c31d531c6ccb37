// A route on the real servers, with a topic and a group of its own.
import { Client, Connection } from '@temporalio/client';
import { operate, start, type App, type Config, type Logger, type Operations, type Route } from 'ackflow';
import '../../src/ops/operations';
import '../../src/runtime/app';
import { bundleWorkflows } from '../../src/temporal/bundle';
import { createTopic, produce, readAll, silent } from './kafka';
import { brokers, temporalAddress, unique } from './servers';
import { until } from './wait';

let bundle: Promise<{ code: string }> | undefined;

export class Rig {
  readonly topic = unique('routes');
  readonly group = unique('routes');
  readonly deadLetterTopic = `${this.topic}.${this.group}.dlq`;
  readonly logs: { level: string; message?: string; fields: object }[] = [];
  /** What the workflows in kit-workflows.ts have noted. */
  readonly notes: string[] = [];
  app?: App;
  config?: Config;

  constructor(readonly client: Client) {}

  /** Stops the app that is running, if any, as a deploy would. */
  async start(route: Route, { kafka, temporal, ...more }: Partial<Config> = {}) {
    await this.app?.stop();
    const workflowBundle = await (bundle ??= bundleWorkflows({ workflowsPath: require.resolve('./kit-workflows') }));
    const activities = { note: async (text: string) => void this.notes.push(text) };
    const worker = { workflowBundle, activities, ...temporal?.worker };
    const keep = (level: string) => (fields: object, message?: string) =>
      void this.logs.push({ level, message, fields });
    const logger: Logger = { ...silent, warn: keep('warn'), error: keep('error'), child: () => logger };
    const servers = { kafka: { brokers, ...kafka }, temporal: { address: temporalAddress, worker } };
    this.config = { group: this.group, routes: [route], logger, ...servers, ...more };
    return (this.app = await start(this.config));
  }

  /** Each record is `key:value`, or only a value. */
  send(...records: string[]) {
    const messages = records.map((text) => ({ key: /^(\w+):/.exec(text)?.[1], value: text.replace(/^\w+:/, '') }));
    return produce(this.topic, messages);
  }

  read(topic: string, count: number) {
    const enough = () => readAll(topic).then((records) => records.length >= count && records);
    return until(enough, { what: `${count} records in ${topic}` });
  }

  async operate<T>(use: (operations: Operations) => Promise<T>) {
    const operations = await operate(this.config!);
    return use(operations).finally(() => operations.close());
  }

  logged(text: string) {
    return this.logs.filter(({ message }) => message?.includes(text));
  }
}

export function scenario(title: string, run: (rig: Rig) => Promise<void>, partitions = 1) {
  test.concurrent(title, async () => {
    const connection = await Connection.connect({ address: temporalAddress });
    const rig = new Rig(new Client({ connection }));
    try {
      await createTopic(rig.topic, { partitions });
      await run(rig);
    } finally {
      await rig.app?.stop().catch(() => undefined);
      await connection.close();
    }
  });
}
