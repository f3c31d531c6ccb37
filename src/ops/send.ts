import { randomUUID } from 'node:crypto';
import { Senders } from '../amqp/sender';
import { ConfigError } from '../core/errors';
import { AMQP, checkedName, isQueue } from '../core/queues';
import type { Header } from '../core/record';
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

/** Resolves once Kafka or the queue has stored them all. Records of one key keep their order. */
export async function send({ kafka, config }: KafkaSession, topic: string, records: NewRecord[]): Promise<void> {
  const name = checkedName(topic);
  const found = isQueue(name) ? { partitions: 1 } : TOPIC_NAME.test(name) && (await kafka.describeTopic(name));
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
  if (!isQueue(name)) return kafka.publish(name, messages);
  const senders = new Senders(config.amqp);
  const sends = messages.map((message, at) => {
    // As a JMS producer would: text as text, and each message with an id. The record's own headers come later, and win.
    const kind = typeof records[at].value === 'string' ? 'text' : 'data';
    const usual: Header[] = [
      [AMQP.body, Buffer.from(kind)],
      [AMQP.messageId, Buffer.from(`ID:${randomUUID()}`)],
    ];
    return senders.send(name, { ...message, headers: [...usual, ...message.headers] });
  });
  await Promise.all(sends).finally(() => senders.close());
}
