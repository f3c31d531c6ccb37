// Kafka's own Java client, as a second opinion.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Header, Message } from '../../../src/core/record';
import { cached } from '../../../src/dev/cache';
import { findJava } from '../../../src/dev/java';
import { fetchJars } from '../../../src/dev/maven';

// As in src/dev/kafka.ts, so that both use one download.
const VERSION = '4.4.0';
const TITLE = `Apache Kafka ${VERSION}`;
const ARTIFACTS = [`org.apache.kafka:kafka_2.13:${VERSION}`, 'org.slf4j:slf4j-simple:1.7.36'];

export async function jvm(): Promise<{ java: string; flags: string[] }> {
  const jars = await cached(
    {
      name: `kafka-${VERSION}`,
      title: TITLE,
      fetch: (target, scratch) => fetchJars(TITLE, ARTIFACTS, target, scratch),
    },
    {},
  );
  const quick = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];
  return { java: await findJava(TITLE), flags: ['-cp', join(jars, '*'), ...quick] };
}

const hex = (bytes: Buffer | null) => bytes?.toString('hex') ?? '-';
const unhex = (word: string) => (word === '-' ? null : Buffer.from(word, 'hex'));

export type JavaClient = Awaited<ReturnType<typeof startJavaClient>>;

/** Client.java lists the commands. It ends when its input closes, so it cannot outlive the test. */
export async function startJavaClient(brokers: string[]) {
  const { java, flags } = await jvm();
  const child = spawn(
    java,
    [...flags, '-Dorg.slf4j.simpleLogger.defaultLogLevel=off', join(__dirname, 'Client.java'), brokers.join(',')],
    {
      stdio: ['pipe', 'pipe', 'inherit'],
    },
  );
  const exited = once(child, 'exit');
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();

  async function run(...words: (string | number)[]): Promise<string> {
    child.stdin.write(`${words.join(' ')}\n`);
    const { value = 'no it has ended' } = (await answers.next()) as { value?: string };
    if (!value.startsWith('ok')) throw new Error(`Java's client cannot ${words[0]}: ${value.slice(3)}`);
    return value.slice(3);
  }

  return {
    run,
    /** Resolves once the broker has them all. */
    async send(producer: string, topic: string, messages: (Message & { timestamp?: number })[]) {
      const sends = messages.map(({ key, value, headers, timestamp = Date.now() }) => {
        const fields = [key, value, ...headers.flatMap(([name, bytes]) => [Buffer.from(name), bytes])];
        return run('send', producer, topic, timestamp, ...fields.map(hex));
      });
      await Promise.all([...sends, run('flush', producer)]);
    },
    /** All of partition 0. */
    async read(topic: string): Promise<Message[]> {
      return (await run('read', topic)).split(',').map((record) => {
        const [key, value, ...rest] = record.split(' ').map(unhex);
        const headers = rest.flatMap((name, i): Header[] => (i % 2 ? [] : [[String(name), rest[i + 1]]]));
        return { key, value, headers };
      });
    },
    async stop() {
      child.stdin.end();
      await exited;
    },
  };
}
