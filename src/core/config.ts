import type { DataConverter } from '@temporalio/common';
import type { NativeConnectionOptions, WorkerOptions } from '@temporalio/worker';
import type { KafkaConfig } from 'kafkajs';
import type { Registry } from 'prom-client';
import { z } from 'zod';
import { callback, callbackOr, check, duration, either, must, settings, text, whole } from './checks';
import type { Duration } from './duration';
import type { Logger } from './logger';
import { brokersSchema, queueUrl, type Brokers } from './queues';
import type { Route } from './route';
import { routeSchema, TOPIC_NAME, type CheckedRoute } from './route-check';
import { deadLetterTopic, namedTopics } from './topics';

const WORKER_OPTIONS = ['workflowsPath', 'workflowBundle', 'activities', 'interceptors', 'sinks'] as const;

export interface TemporalOptions extends Pick<NativeConnectionOptions, 'tls' | 'apiKey' | 'metadata'> {
  /** TEMPORAL_ADDRESS, else `localhost:7233`. */
  address?: string;
  /** TEMPORAL_NAMESPACE, else `default`. */
  namespace?: string;
  /** Where `inspect` links to. TEMPORAL_UI_URL, else a guess for the dev server and Temporal Cloud. */
  uiUrl?: string;
  dataConverter?: DataConverter;
  /** Your own workflows and activities, run on the group's task queue. The workflows must re-export `ackflow/workflows`. */
  worker?: Pick<WorkerOptions, (typeof WORKER_OPTIONS)[number]>;
}

export interface TelemetryOptions {
  /** Serves /metrics, /livez and /readyz. ACKFLOW_TELEMETRY_PORT, else nothing listens. */
  port?: number;
  /** ACKFLOW_TELEMETRY_HOST, else `127.0.0.1`. The endpoints ask for no login. */
  host?: string;
  /** A prom-client registry of your own, to which the metrics are added. */
  registry?: Registry;
  /** Makes a span for each attempt, with the OpenTelemetry provider that you have registered. Off by default. */
  traces?: boolean;
}

export interface Config {
  /** The consumer group, the task queue, and the start of every workflow id. */
  group: string;
  /** kafkajs's connection options. `brokers` defaults to KAFKA_BROKERS, else `localhost:9092`. */
  kafka?: Partial<Omit<KafkaConfig, 'brokers'>> & { brokers?: KafkaConfig['brokers'] | string };
  /** Logins and TLS options for the brokers of the routes' queues, by URL, such as `amqps://mq.example.com:5671`. */
  amqp?: Brokers;
  temporal?: TemporalOptions;
  routes: readonly Route[];
  /** How long a stop waits for running handlers before it aborts them. `'20s'` by default. */
  shutdownGrace?: Duration;
  /** A pino logger, or one like it. By default, JSON lines go to stderr. */
  logger?: Logger;
  telemetry?: TelemetryOptions;
}

const COMMIT_SETTINGS =
  /^(autoCommit.*|eachBatchAutoResolve|enable\.auto\.commit|fromBeginning|readUncommitted|groupId|consumer|run)$/;
const PRODUCE_SETTINGS = /^(acks|idempotent|transactionalId|allowAutoTopicCreation|producer)$/;

function refusedKafkaSetting(key: string): string | undefined {
  if (COMMIT_SETTINGS.test(key)) {
    return 'is refused: ackflow decides what is read, and commits only what Temporal has stored. Remove it.';
  }
  if (PRODUCE_SETTINGS.test(key)) {
    return 'is refused: ackflow counts a record as written only when every in-sync replica has it. Remove it.';
  }
  return undefined;
}

const hostAndPort = (example: string): z.ZodString =>
  z
    .string(must(`text such as '${example}'`))
    .trim()
    .regex(/^(\[[\da-f:.]+\]|[\w.-]+):\d{1,5}$/i, must(`host:port, such as '${example}', with no scheme`));

const brokers = callbackOr<() => string[] | Promise<string[]>, string[]>(
  z.preprocess(
    (value) =>
      [value]
        .flat()
        .flatMap((each: unknown) => (typeof each === 'string' ? each.split(/[\s,]+/).filter(Boolean) : [each])),
    z.array(hostAndPort('localhost:9092')).min(1, must('at least one host:port')),
  ),
);

const anObject = <T>(): z.ZodType<T> =>
  z.custom<T>((value) => typeof value === 'object' && value !== null, must('an object'));
const flagOrObject = <T>(): z.ZodType<boolean | T> =>
  either((value) => typeof value === 'boolean', z.boolean(), anObject<T>());
const milliseconds = whole(1, 2 ** 31 - 1).optional();
/** An empty variable is an unset one. */
export const fromEnvironment = (name: string): string | undefined => process.env[name]?.trim() || undefined;

const kafka = settings(
  {
    brokers: brokers.prefault(() => fromEnvironment('KAFKA_BROKERS') ?? 'localhost:9092'),
    ssl: flagOrObject<Exclude<KafkaConfig['ssl'], boolean>>().optional(),
    sasl: anObject<KafkaConfig['sasl']>().optional(),
    clientId: text('a name').optional(),
    connectionTimeout: milliseconds,
    authenticationTimeout: milliseconds,
    reauthenticationThreshold: milliseconds,
    requestTimeout: milliseconds,
    socketFactory: callback<KafkaConfig['socketFactory']>().optional(),
    // Accepted so that an existing kafkajs config can be passed as it is. They have no effect.
    enforceRequestTimeout: z.any().optional(),
    retry: z.any().optional(),
    logLevel: z.any().optional(),
    logCreator: z.any().optional(),
  },
  refusedKafkaSetting,
);

const temporal = settings({
  address: z
    .preprocess(
      (value) => (typeof value === 'string' && !value.includes(':') ? `${value.trim()}:7233` : value),
      hostAndPort('localhost:7233'),
    )
    .prefault(() => fromEnvironment('TEMPORAL_ADDRESS') ?? 'localhost:7233'),
  namespace: text('a namespace').prefault(() => fromEnvironment('TEMPORAL_NAMESPACE') ?? 'default'),
  uiUrl: z
    .url({ protocol: /^https?$/, ...must("a URL such as 'http://localhost:8233'") })
    .optional()
    .prefault(() => fromEnvironment('TEMPORAL_UI_URL')!),
  tls: flagOrObject<Exclude<TemporalOptions['tls'], boolean>>().nullish(),
  apiKey: z.string(must('text')).trim().optional(),
  metadata: anObject<TemporalOptions['metadata']>().optional(),
  dataConverter: anObject<DataConverter>().optional(),
  worker: settings(Object.fromEntries(WORKER_OPTIONS.map((name) => [name, z.any().optional()])))
    .transform((options) => options as TemporalOptions['worker'])
    .optional(),
});

const telemetry = settings({
  port: z
    .preprocess(
      (value) => (typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value),
      whole(1, 65_535).optional(),
    )
    .prefault(() => fromEnvironment('ACKFLOW_TELEMETRY_PORT')),
  host: text('a host name or an IP address').prefault(() => fromEnvironment('ACKFLOW_TELEMETRY_HOST') ?? '127.0.0.1'),
  registry: z
    .custom<Registry>(
      (value) => typeof (value as Registry | null)?.registerMetric === 'function',
      must("prom-client's Registry"),
    )
    .optional(),
  traces: z.boolean(must('true or false')).default(false),
});

const isLogger = (value: unknown): boolean =>
  ['debug', 'info', 'warn', 'error', 'child'].every(
    (name) => typeof (value as Record<string, unknown> | null)?.[name] === 'function',
  );

function clashes(group: string, routes: CheckedRoute[], at: number): string[] {
  const route = routes[at];
  const own = namedTopics(route);
  const earlier = routes.slice(0, at);
  const problems = own.flatMap((topic) => {
    const letters = deadLetterTopic(route, group, topic);
    const other = earlier.findIndex((each) => namedTopics(each).includes(topic));
    return [
      other >= 0 && `reads "${topic}", as routes[${other}] does. Merge them, or give one a group of its own.`,
      own.includes(letters) && `would read its own dead letters from "${letters}". Choose another deadLetter.topic.`,
      !TOPIC_NAME.test(letters) &&
        !queueUrl(letters) &&
        `would have a dead-letter topic of over 249 characters. Set deadLetter.topic.`,
      route.output === topic && `would read its own output from "${topic}". Choose another output.`,
    ];
  });
  if (!problems.some(Boolean) && earlier.some(({ name }) => name === route.name))
    problems.push(`has the name of an earlier route, "${route.name}".`);
  if (route.exhausted === 'hold' && route.ordering === 'none')
    problems.push("has exhausted: 'hold', but with ordering: 'none' nothing waits. Remove one.");
  if (route.output && route.steps[0].kind === 'batch')
    problems.push('has an output, but handleBatch returns no results to publish. Remove one.');
  return problems.filter((problem) => problem !== false);
}

const GROUP_RULE = 'a name of up to 200 characters, with no quotes, backslashes or control characters';
const configSchema = settings({
  group: text(GROUP_RULE).regex(/^[^\p{C}"'`\\]{0,200}$/u, must(GROUP_RULE)),
  kafka: kafka.prefault({}),
  amqp: brokersSchema.prefault({}),
  temporal: temporal.prefault({}),
  routes: z.array(routeSchema, must('a list of routes')).min(1, must('a list with a route')),
  shutdownGrace: duration(0).default(20_000),
  logger: z.custom<Logger>(isLogger, must('a logger with debug, info, warn, error and child')).optional(),
  telemetry: telemetry.prefault({}),
}).superRefine(({ group, routes }, context) => {
  for (const at of routes.keys()) {
    for (const message of clashes(group, routes, at))
      context.addIssue({ code: 'custom', path: ['routes', at], message });
  }
});

/** With defaults and the environment filled in, and durations in milliseconds. */
export type CheckedConfig = z.output<typeof configSchema>;

export const checkConfig = (config: unknown): CheckedConfig => check(configSchema, config);

/** Returns the config as it is, or throws a ConfigError that lists every problem. */
export function defineConfig(config: Config): Config {
  checkConfig(config);
  return config;
}
