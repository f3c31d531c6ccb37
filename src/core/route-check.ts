// A route as the user wrote it, checked once into the form that the rest of ackflow uses.
import { z } from 'zod';
import { duration as readable } from '../../workflows/summaries';
import { MAX_BATCH_RECORDS } from './batch';
import { callback, callbackOr, duration, either, must, oneOf, settings, text, whole } from './checks';
import type { Schema } from './formats';
import type {
  BatchHandler,
  DeadLetterHook,
  FetchErrorAction,
  FetchErrorStrategy,
  HandlerContext,
  Recover,
  Resolver,
  UndecodableAction,
  UndecodableStrategy,
} from './handlers';
import { queueSchema } from './queues';
import type { KafkaRecord } from './record';
import { DEFAULT_RETRY, type RetryPolicy } from './retry';

/** What fits a commit's metadata, with room for links that others add. */
const MAX_OPEN_WORKFLOWS = 400;
const MAX_STEPS = 32;
const MAX_RECORDS_IN_BATCH_CALLS = 100_000;

export type UserFunction = (value: unknown, context: HandlerContext) => unknown;

export const TOPIC_NAME = /^(?!\.\.?$)[\w.-]{1,249}$/;
const TOPIC_RULE = "a topic name: up to 249 letters, digits, '.', '_' and '-'";
const topicName = z.string(must(TOPIC_RULE)).trim().regex(TOPIC_NAME, must(TOPIC_RULE));
const topicTemplate = text(TOPIC_RULE).refine(
  (name) => TOPIC_NAME.test(name.replace(/\{(topic|group)\}/g, 'x')),
  must(`${TOPIC_RULE}, {topic} and {group}`),
);

const isPattern = (value: unknown): boolean => Object.prototype.toString.call(value) === '[object RegExp]';
const topics = either(
  isPattern,
  // Without `g` and `y`, with which test() would depend on the last call.
  z.custom<RegExp>().transform(({ source, flags }) => new RegExp(source, flags.replace(/[gy]/g, ''))),
  either(
    Array.isArray,
    z.array(topicName).min(1, must('at least one topic')),
    text('a topic name, a list of them, or a RegExp')
      .transform((names) => names.split(','))
      .pipe(z.array(topicName)),
  ).transform((names) => [...new Set(names)]),
);

const share = z.number(must('a number from 0 to 1')).min(0, must('at least 0')).max(1, must('at most 1'));
const attempts = z.custom<number>(
  (value) => value === Infinity || (Number.isInteger(value) && (value as number) >= 1),
  must('a whole number from 1, since the first try counts, or Infinity'),
);

const growingRetry = settings({
  attempts: attempts.default(DEFAULT_RETRY.attempts),
  delay: duration(0).default(DEFAULT_RETRY.delaysMs[0]),
  factor: z.number(must('a number')).min(1, must('at least 1')).default(DEFAULT_RETRY.factor),
  maxDelay: duration(0).optional(),
  jitter: share.default(DEFAULT_RETRY.jitter),
  delays: z.undefined().optional(),
}).transform(({ attempts, delay, factor, maxDelay, jitter }, context): RetryPolicy => {
  if (maxDelay !== undefined && maxDelay < delay) {
    const message = `is ${readable(maxDelay)}, shorter than delay ${readable(delay)}. Raise maxDelay or lower delay.`;
    context.addIssue({ code: 'custom', path: ['maxDelay'], message });
  }
  return {
    attempts,
    delaysMs: [delay],
    factor,
    maxDelayMs: maxDelay ?? Math.max(delay, DEFAULT_RETRY.maxDelayMs),
    jitter,
  };
});

const listedRetry = settings(
  {
    delays: z
      .array(duration(0), must('a list of durations'))
      .min(1, must('a list with a delay; for no retry, set attempts: 1')),
    attempts: attempts.optional(),
    jitter: share.default(0),
  },
  (key) => (key in growingRetry.in.shape ? 'cannot be combined with delays. Remove one of them.' : undefined),
).transform(({ delays, attempts = delays.length + 1, jitter }): RetryPolicy => {
  return { attempts, delaysMs: delays, factor: 1, maxDelayMs: Infinity, jitter };
});

const retry = either(
  (value) => (value as { delays?: unknown } | null)?.delays !== undefined,
  listedRetry,
  growingRetry,
);
const falseOr = <T>(other: z.ZodType<T>): z.ZodType<T | false> =>
  either((value) => value === false, z.literal(false), other);

type Class = abstract new () => unknown;
const errorClass = z.custom<Class>((value) => typeof value === 'function' && 'prototype' in value, must('a class'));
const errorRule = settings({
  type: either(
    Array.isArray,
    z.array(errorClass),
    errorClass.transform((one) => [one]),
  ).optional(),
  when: callback<(error: unknown) => unknown>().optional(),
  retry: falseOr(retry),
}).refine(({ type, when }) => type ?? when, 'needs `type` or `when`, to say which errors it is for.');

const output = either(
  (value) => typeof value === 'object',
  settings({ queue: queueSchema }).transform(({ queue }) => queue),
  topicName,
);

const deadLetter = settings({
  topic: topicTemplate.optional(),
  queue: queueSchema.optional(),
  resolve: callback<Resolver>().optional(),
})
  .refine(({ topic, queue }) => !topic || !queue, 'has both a topic and a queue. Remove one.')
  .transform(({ queue, ...rest }) => (queue ? { ...rest, topic: queue } : rest));

const options = settings({
  topic: topics.optional(),
  queue: queueSchema.optional(),
  name: text('a name').optional(),
  format: callbackOr<(record: KafkaRecord) => unknown, 'json' | 'text' | 'bytes'>(
    oneOf('json', 'text', 'bytes'),
  ).default('json'),
  schema: z.custom<Schema>((value) => (value as Schema | null)?.['~standard'], must('a zod schema')).optional(),
  filter: callback<UserFunction>().optional(),
  retry: retry.default(DEFAULT_RETRY),
  errors: z.array(errorRule, must('a list of rules')).default([]),
  ordering: oneOf('key', 'partition', 'none').default('key'),
  batch: either(
    (value) => typeof value === 'number',
    whole(1, MAX_BATCH_RECORDS),
    z.literal('auto', must("'auto' or a number")),
  ).default('auto'),
  concurrency: whole(1, 100_000).default(100),
  rateLimit: settings({ calls: whole(1, 1_000_000), per: duration() }).optional(),
  timeout: duration().default(3_600_000),
  deadline: duration().optional(),
  crashLimit: whole(1, 100).default(2),
  maxUnfinished: settings({
    records: whole(1, 10_000_000).default(100_000),
    workflows: whole(1, MAX_OPEN_WORKFLOWS).default(250),
  }).prefault({}),
  breaker: falseOr(
    z.preprocess((value) => (value === true ? {} : value), settings({ maxOpen: duration().default(3_600_000) })),
  ).prefault({}),
  output: output.optional(),
  deadLetter: falseOr(deadLetter).prefault({}),
  recover: callback<Recover>().optional(),
  onDeadLetter: callback<DeadLetterHook>().optional(),
  undecodable: callbackOr<UndecodableStrategy, UndecodableAction>(oneOf('deadLetter', 'discard', 'stop')).default(
    'deadLetter',
  ),
  fetchErrors: callbackOr<FetchErrorStrategy, FetchErrorAction>(oneOf('retry', 'reconnect', 'stop', 'discard')).default(
    'retry',
  ),
  exhausted: oneOf('continue', 'hold').default('continue'),
})
  .refine(({ topic, queue }) => topic ?? queue, 'needs a `topic` or a `queue` to read.')
  .refine(({ topic, queue }) => !topic || !queue, 'has both a topic and a queue. Give each a route of its own.');

const STEP_RULE = "a name of up to 64 letters, digits, spaces, '.', '_' and '-' that starts with a letter";
const step = z.discriminatedUnion('kind', [
  settings({ kind: z.literal('handler'), run: callback<UserFunction>() }),
  settings({
    kind: z.literal('batch'),
    run: callback<BatchHandler<unknown>>(),
    size: whole(1, MAX_BATCH_RECORDS).default(500),
  }),
  settings({ kind: z.literal('workflow'), type: text('a workflow type'), taskQueue: text('a task queue') }),
  settings({
    kind: z.literal('step'),
    name: z.string(must(STEP_RULE)).regex(/^\p{L}[\p{L}\p{N} ._-]{0,63}$/u, must(STEP_RULE)),
    run: callback<UserFunction>(),
    undo: callback<UserFunction>().optional(),
    retry: retry.optional(),
    undoRetry: retry.optional(),
    timeout: duration().optional(),
  }),
]);

const steps = z
  .array(step)
  .min(1, 'is empty. Finish the route with .handle(), .step(), .handleBatch() or .workflow().')
  .max(MAX_STEPS, must(`at most ${MAX_STEPS}`))
  .superRefine((all, context) => {
    const names = all.flatMap((each) => (each.kind === 'step' ? [each.name] : []));
    const repeated = names.find((name, at) => names.indexOf(name) < at);
    if (repeated) context.addIssue({ code: 'custom', message: `has two steps named "${repeated}". Rename one.` });
  });

export const routeSchema = z
  .custom<{ options: unknown; steps: unknown }>(
    (value) => Array.isArray((value as { steps?: unknown } | null)?.steps),
    must('made by route({ … }).handle(…)'),
  )
  .pipe(z.object({ options, steps }))
  .transform(({ options, steps }) => {
    const { queue, topic = [queue!], name = Array.isArray(topic) ? topic.join(',') : String(topic) } = options;
    return { ...options, topic, name, steps };
  });

/** Durations are in milliseconds. A queue's URL stands in `topic`, `output` and `deadLetter.topic`, as a name would. */
export type CheckedRoute = z.output<typeof routeSchema>;
export type CheckedStep = CheckedRoute['steps'][number];

export function recordsAtOnce({ concurrency, steps: [step] }: CheckedRoute): number {
  return step.kind === 'batch' ? Math.min(concurrency * step.size, MAX_RECORDS_IN_BATCH_CALLS) : concurrency;
}
