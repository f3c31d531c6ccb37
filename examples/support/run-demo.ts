import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { start, type Route } from 'ackflow';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { startLocalServers } from '../../src/dev';

/** Produces the records to a throw-away Kafka, runs the route until all have ended, and stops. */
export async function runDemo(route: Route, topics: string[], records: { key: string; value: unknown }[]) {
  const { brokers, temporalAddress: address, stop } = await startLocalServers();
  const kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING, retry: { retries: 10 } });
  const [admin, producer] = [kafka.admin(), kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })];
  const connection = await Connection.connect({ address });
  try {
    await Promise.all([admin.connect(), producer.connect()]);
    await admin.createTopics({ topics: topics.map((topic) => ({ topic })), waitForLeaders: false });
    const messages = records.map(({ key, value }) => ({ key, value: value === null ? null : JSON.stringify(value) }));
    await producer.send({ topic: topics[0], messages });

    const group = `demo-${Date.now()}`;
    const app = await start({ group, kafka: { brokers }, temporal: { address }, routes: [route] });
    const query = `TaskQueue = '${group}' AND ExecutionStatus IN ('Completed', 'Failed')`;
    for (let ended = 0; ended < records.length;) {
      await Promise.race([sleep(500), app.done]);
      ended = 0;
      for await (const { memo } of new Client({ connection }).workflow.list({ query })) ended += Number(memo?.records);
    }
    await app.stop();
  } finally {
    await Promise.all([admin.disconnect(), producer.disconnect(), connection.close()]);
    await stop();
  }
}
