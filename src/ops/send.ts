import { ConfigError } from '../core/errors';
import { TOPIC_NAME } from '../core/route-check';
import type { OutgoingMessage } from '../kafka/client';
import type { KafkaSession } from './session';

type Bytes = string | Buffer | null;

export interface NewRecord {
  key?: Bytes;
  value: Bytes;
  headers?: [name: string, value: Bytes][];
  partition?: number;
}

const bytesOf = (given: Bytes = null): Buffer | null => (typeof given === 'string' ? Buffer.from(given) : given);

/** Resolves once Kafka has stored them all. Records of one key keep their order. */
export async function send({ kafka }: KafkaSession, topic: string, records: NewRecord[]): Promise<void> {
  const found = TOPIC_NAME.test(topic) ? await kafka.describeTopic(topic) : undefined;
  if (!found) throw new ConfigError([`Topic ${JSON.stringify(topic)} does not exist.`]);
  const messages = records.map(({ key, value, headers = [], partition }): OutgoingMessage => {
    if (partition !== undefined && !(Number.isInteger(partition) && partition >= 0 && partition < found.partitions))
      throw new ConfigError([`Topic "${topic}" has no partition ${partition}. Its last is ${found.partitions - 1}.`]);
    return {
      key: bytesOf(key),
      value: bytesOf(value),
      headers: headers.map(([name, each]) => [name, bytesOf(each)]),
      partition,
    };
  });
  await kafka.publish(topic, messages);
}
