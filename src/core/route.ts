import type { Ordering } from '../../workflows/protocol';
import type { Duration } from './duration';
import type { Format, Schema } from './formats';
import type {
  BatchHandler,
  DeadLetterHook,
  ErrorRule,
  FetchErrorAction,
  FetchErrorStrategy,
  HandlerContext,
  Recover,
  Resolver,
  StepContext,
  StepOptions,
  UndecodableAction,
  UndecodableStrategy,
} from './handlers';
import type { KafkaRecord } from './record';
import type { RetryOptions } from './retry';

type Decoded<F> = F extends 'text'
  ? string | null
  : F extends 'bytes'
    ? Buffer | null
    : F extends (record: KafkaRecord) => infer Value
      ? Awaited<Value>
      : unknown;

type ValueOf<S, F> = S extends Schema ? NonNullable<S['~standard']['types']>['output'] : Decoded<F>;

/** `T`, with `never` wherever a part would not survive being stored as JSON. */
type Storable<T> = unknown extends T
  ? T
  : T extends string | number | boolean | null | undefined | void
    ? T
    : T extends bigint | symbol | ((...args: never[]) => unknown)
      ? never
      : { [Key in keyof T]: Storable<T[Key]> };

type StorableResult<T> = T extends PromiseLike<infer Result> ? PromiseLike<Storable<Result>> : Storable<T>;

export interface RouteOptions<S extends Schema | undefined = undefined, F extends Format = Format> {
  /** One topic, several, or a pattern, which never matches dead-letter topics or the route's own output. */
  topic: string | readonly string[] | RegExp;
  /** For logs and the CLI. The topic or the queue, by default. */
  name?: string;
  /** `'json'` by default. */
  format?: F;
  /** Checks the decoded value and gives the handler its type. A tombstone reaches it as `null`. */
  schema?: S;
  /** Records for which this is false are done without being handled. */
  filter?: (value: ValueOf<S, F>, context: HandlerContext) => boolean | PromiseLike<boolean>;
  retry?: RetryOptions;
  /** Retry policies for particular errors. The first rule that matches an error or one of its causes wins. */
  errors?: readonly ErrorRule[];
  /** What runs one at a time, in offset order. `'key'` by default. */
  ordering?: Ordering;
  /** The most records that one workflow may hold. `'auto'` by default. */
  batch?: 'auto' | number;
  /** Handler calls at once, in each worker process. 100 by default. */
  concurrency?: number;
  /** Handler, step and undo calls in any window of this length, in each worker process. `handleBatch` counts records. */
  rateLimit?: { calls: number; per: Duration };
  /** For one attempt. `'1h'` by default. */
  timeout?: Duration;
  /** For all of a record's attempts and waits, from when it is taken from Kafka. Off by default. */
  deadline?: Duration;
  /** How many workers may die while running a record alone before it is dead-lettered. 2 by default. */
  crashLimit?: number;
  /** For each partition. Beyond it, records wait in Kafka. */
  maxUnfinished?: { records?: number; workflows?: number };
  /** Pauses the route while nearly every record fails. On by default. */
  breaker?: boolean | { maxOpen?: Duration };
  /** The topic or the queue to which the handler's result is published. */
  output?: string | { queue: string };
  /** `{topic}` and `{group}` in the name are filled in. `false` stops the partition and keeps the record. */
  deadLetter?: false | { topic?: string; queue?: string; resolve?: Resolver };
  /** Takes the place of the dead letter, unless `deadLetter` names a topic or a resolver. */
  recover?: Recover;
  /** Runs after a dead letter is written, with retries. */
  onDeadLetter?: DeadLetterHook;
  /** For records that do not parse or fail the schema. `'deadLetter'` by default. */
  undecodable?: UndecodableAction | UndecodableStrategy;
  /** For a partition that cannot be read. `'retry'` by default. */
  fetchErrors?: FetchErrorAction | FetchErrorStrategy;
  /** What becomes of a key's later records after a dead letter. `'continue'` by default. */
  exhausted?: 'continue' | 'hold';
}

export interface QueueRouteOptions<S extends Schema | undefined = undefined, F extends Format = Format> extends Omit<
  RouteOptions<S, F>,
  'topic'
> {
  /** An AMQP 1.0 queue, such as `amqp://localhost:5672/orders`. Its login goes in the config's `amqp`. */
  queue: string;
  topic?: never;
}

export interface BatchOptions {
  /** The most records in one call. 500 by default. */
  size?: number;
}

export interface WorkflowOptions {
  taskQueue: string;
}

/** A route with its handler. It is checked when the config is, so that all problems are reported together. */
export interface Route {
  readonly options: object;
  readonly steps: readonly object[];
}

export interface Steps<Value, Results> {
  /** Adds a durable step. Its result, which must be JSON, is stored before the next step starts. */
  step<Name extends string, Returned>(
    name: Name extends keyof Results ? never : Name,
    run: (value: Value, context: StepContext<Results>) => Returned & StorableResult<Returned>,
    options?: StepOptions<Value, Results, Awaited<Returned>>,
  ): Route & Steps<Value, Results & { [Key in Name]: Awaited<Returned> }>;
}

export interface RouteBuilder<Value> extends Steps<Value, object> {
  /** A handler that returns is done. One that throws is retried. */
  handle(handler: (value: Value, context: HandlerContext) => unknown): Route;
  /** Handles many records in one call, at most one for each key. */
  handleBatch(handler: BatchHandler<Value>, options?: BatchOptions): Route;
  /** Runs a Temporal workflow of your own for each record. */
  workflow(type: string, options: WorkflowOptions): Route;
}

export function route<S extends Schema | undefined = undefined, F extends Format = Format>(
  options: RouteOptions<S, F> | QueueRouteOptions<S, F>,
): RouteBuilder<ValueOf<S, F>> {
  const withSteps = (steps: object[]): object => ({
    options,
    steps,
    step: (name: string, run: unknown, settings?: object) =>
      withSteps([...steps, { kind: 'step', name, run, ...settings }]),
  });
  const only = (step: object): Route => ({ options, steps: [step] });
  return {
    ...(withSteps([]) as Steps<ValueOf<S, F>, object>),
    handle: (run) => only({ kind: 'handler', run }),
    handleBatch: (run, settings) => only({ kind: 'batch', run, ...settings }),
    workflow: (type, settings) => only({ kind: 'workflow', type, ...settings }),
  };
}
