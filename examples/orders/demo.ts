// `npm run demo`: starts Kafka and Temporal, sends orders of every kind, and shows what became of each.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { start, type Logger } from 'ackflow';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { startLocalServers, type LocalServers } from '../../src/dev';
import { orders } from './orders';

const GIVE_UP_MS = 120_000;
const SENT = [
  ['good', '{"id":"A-1","amount":25,"card":"good"}'],
  ['flaky', '{"id":"A-2","amount":40,"card":"flaky"}'],
  ['hopeless', '{"id":"A-3","amount":15,"card":"unreachable"}'],
  ['stolen card', '{"id":"A-4","amount":900,"card":"stolen"}'],
  ['wrong amount', '{"id":"A-5","amount":"lots","card":"good"}'],
  ['broken JSON', '{"id":"A-6",'],
];

// New names each time, in case the servers are your own.
const suffix = randomBytes(3).toString('hex');
const [topic, group] = [`orders-${suffix}`, `billing-${suffix}`];
/** By offset. */
const fates = new Map<number, string>();
const say = (offset: number, text: string): void => console.log(`  ${SENT[offset][0].padEnd(13)} ${text}`);

function settle(offset: number, fate: string): void {
  fates.set(Number(offset), fate);
  say(offset, fate);
}

/** Turns the log lines about single orders into a running commentary. */
function narrator(bound: object = {}): Logger {
  const line = (own: object, message?: string): void => {
    const { offset, attempt, waitMs } = { ...bound, ...own } as Record<string, number>;
    if (message === 'Charged') settle(offset, `handled on attempt ${attempt}`);
    else if (waitMs && offset) say(offset, `attempt ${attempt} failed; next in ${(waitMs / 1000).toFixed(1)} s`);
  };
  return { debug: line, info: line, warn: line, error: line, child: (fields) => narrator({ ...bound, ...fields }) };
}

async function play({ brokers, temporalAddress }: LocalServers, cleanUp: (() => Promise<unknown>)[]): Promise<void> {
  const kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING, retry: { retries: 10 } });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  const [admin, letters] = [kafka.admin(), kafka.consumer({ groupId: `${group}-reader`, maxWaitTimeInMs: 200 })];
  cleanUp.push(() => Promise.all([admin, producer, letters].map((client) => client.disconnect())));
  await Promise.all([admin, producer, letters].map((client) => client.connect()));
  await admin.createTopics({ topics: [{ topic, numPartitions: 1 }], waitForLeaders: false });

  const app = await start({
    group,
    kafka: { brokers },
    temporal: { address: temporalAddress },
    routes: [orders(topic)],
    logger: narrator(),
  });
  cleanUp.push(() => app.stop());
  await letters.subscribe({ topic: `${topic}.${group}.dlq`, fromBeginning: true });
  await letters.run({
    async eachMessage({ message: { headers = {} } }) {
      const offset = Number((headers['kafka_dlt-original-offset'] as Buffer).readBigInt64BE());
      settle(offset, `dead-lettered (${headers['ackflow-reason']}): ${headers['kafka_dlt-exception-message']}`);
    },
  });

  console.log(`\nSending ${SENT.length} orders to topic ${topic}:\n`);
  for (const [key, value] of SENT) {
    await producer.send({ topic, messages: [{ key, value }] });
    // Apart, so that each gets a workflow of its own.
    await sleep(500);
  }
  for (const end = Date.now() + GIVE_UP_MS; fates.size < SENT.length; await sleep(100)) {
    if (Date.now() > end) throw new Error(`Some orders are still unfinished. ${app.troubles().join(' ')}`);
  }
}

async function showLinks({ temporalAddress, uiUrl }: LocalServers): Promise<void> {
  const connection = await Connection.connect({ address: temporalAddress });
  const links: string[] = [];
  for await (const { workflowId, runId } of new Client({ connection }).workflow.list({
    query: `TaskQueue = '${group}'`,
  })) {
    const page = `${uiUrl}/namespaces/default/workflows/${encodeURIComponent(workflowId)}/${runId}/timeline`;
    links[Number(workflowId.split('/').at(-1))] = uiUrl ? page : `workflow ${workflowId}`;
  }
  await connection.close();
  console.log('\nWhat became of each:\n');
  for (const offset of SENT.keys())
    say(offset, `${fates.get(offset)}\n${' '.repeat(16)}${links.slice(0, offset + 1).findLast(Boolean)}`);
}

async function main(): Promise<void> {
  const cleanUp: (() => Promise<unknown>)[] = [];
  try {
    console.log('Starting Kafka and Temporal…');
    const servers = await startLocalServers({ ui: true });
    cleanUp.push(() => servers.stop());
    await play(servers, cleanUp);
    await showLinks(servers);
    if (!process.stdout.isTTY) return;
    console.log('\nOpen a link to see every attempt, its error and the wait. Ctrl-C stops everything.');
    await once(process, 'SIGINT');
    // npm passes on the Ctrl-C that the terminal has already sent.
    process.on('SIGINT', () => undefined);
  } finally {
    for (const step of cleanUp.reverse()) await step();
  }
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
