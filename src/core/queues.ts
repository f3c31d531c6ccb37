// A queue goes wherever a topic's name does, as its URL: it is a topic of one partition, whose offsets ackflow gives out.
import type { ConnectionOptions } from 'node:tls';
import { z } from 'zod';
import { must, settings, text } from './checks';
import { ConfigError } from './errors';
import type { Message } from './record';

/** The headers in which a record holds what its AMQP message had beside a body and properties. */
export const AMQP = {
  prefix: 'amqp.',
  messageId: 'amqp.message-id',
  /** How the body was sent: `text`, `data`, `binary`, `none`, or `sections` for any other, which stays in AMQP's encoding. */
  body: 'amqp.body',
  /** JSON: the AMQP type of each header whose text does not say it. */
  types: 'amqp.types',
  jmsType: 'amqp.x-opt-jms-msg-type',
  encoding: 'amqp.content-encoding',
  expiry: 'amqp.absolute-expiry-time',
  /** Why the message is not valid AMQP. The record's value is then all of its bytes. */
  unreadable: 'amqp.unreadable',
} as const;

/** The property in which a dead letter on a queue names its source. */
export const LETTER_ORIGIN = 'ackflow_origin';

/** The name of the error for a message that a working broker will not have. */
export const REJECTED = 'MessageRejected';

export interface BrokerOptions {
  username?: string;
  password?: string;
  /** For an `amqps://` broker: Node's TLS options, such as `ca`, `cert` and `key`. */
  tls?: ConnectionOptions;
}

/** By the broker's URL, such as `amqps://mq.example.com:5671`. */
export type Brokers = Record<string, BrokerOptions>;

export interface QueueAddress {
  broker: string;
  isTls: boolean;
  host: string;
  port: number;
  name: string;
}

const URL_PARTS = /^(amqps?):\/\/(\[[\da-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?:\/([\w.:/-]{0,200}))?$/;

/** A topic's name cannot hold a colon. */
export const isQueue = (name: string | undefined): boolean => name?.includes(':') ?? false;

export function parseQueue(url: string): QueueAddress | undefined {
  const [, scheme, written, port = scheme === 'amqps' ? '5671' : '5672', name = ''] = URL_PARTS.exec(url) ?? [];
  if (!scheme || Number(port) < 1 || Number(port) > 65_535) return undefined;
  const host = written.toLowerCase();
  const broker = `${scheme}://${host}:${Number(port)}`;
  return { broker, isTls: scheme === 'amqps', host: host.replace(/[[\]]/g, ''), port: Number(port), name };
}

/** The one spelling that goes into ids. Undefined unless it names a queue. */
export function queueUrl(url: unknown): string | undefined {
  const address = typeof url === 'string' ? parseQueue(url.trim()) : undefined;
  return address?.name ? `${address.broker}/${address.name}` : undefined;
}

export const headerOf = ({ headers }: Message, wanted: string): Buffer | null | undefined =>
  headers.findLast(([name]) => name === wanted)?.[1];

const URL_RULE = "a URL such as 'amqp://localhost:5672/orders', with no login in it: that goes in the config's `amqp`";

export const queueSchema = z.custom<string>(queueUrl, must(URL_RULE)).transform((url) => queueUrl(url)!);

/** For an operator's argument, which names a topic or a queue. A bad URL is not repeated, since it may hold a login. */
export function checkedName(name: string): string {
  const checked = isQueue(name) ? queueUrl(name) : name;
  if (checked === undefined) throw new ConfigError([`A queue must be ${URL_RULE}.`]);
  return checked;
}

const broker = settings({
  username: text('a name').optional(),
  password: z.string(must('text')).min(1, must('text')).optional(),
  tls: z.custom<ConnectionOptions>((value) => typeof value === 'object' && value, must('an object')).optional(),
}).refine(({ username, password }) => !username === !password, 'needs both a username and a password, or neither.');

export const brokersSchema = z
  .custom<Record<string, unknown>>(
    (value) =>
      typeof value === 'object' && value !== null && Object.keys(value).every((url) => parseQueue(url)?.name === ''),
    must("an object whose keys are brokers' URLs, such as 'amqp://localhost:5672', with no login and no queue"),
  )
  .pipe(z.record(z.string(), broker))
  .transform((given, context): Brokers => {
    const entries = Object.entries(given).map(([url, options]) => {
      const { broker, isTls } = parseQueue(url)!;
      const message = 'is set, but only an amqps:// URL is encrypted. Write amqps:// here and in the routes.';
      if (options.tls && !isTls) context.addIssue({ code: 'custom', path: [url, 'tls'], message });
      return [broker, options] as const;
    });
    return Object.fromEntries(entries);
  });
