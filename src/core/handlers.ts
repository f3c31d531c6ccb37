// The functions that a user writes, and what each is given.
import type { Verdict } from './dead-letter';
import type { Duration } from './duration';
import type { Logger } from './logger';
import type { KafkaRecord } from './record';
import type { RetryOptions } from './retry';

type MaybePromise<T> = T | PromiseLike<T>;

export interface HandlerContext {
  readonly record: KafkaRecord;
  /** Starts at 1, for each step. A postponement, a deploy or a lost worker leaves it as it is. */
  readonly attempt: number;
  /** The same on every attempt and every repeat of this record, and different for each step. */
  readonly idempotencyKey: string;
  /** Aborts on timeout, deadline, cancellation and shutdown, and when Temporal cannot be reached. */
  readonly signal: AbortSignal;
  /** Its lines name the topic, partition, offset and attempt. */
  readonly log: Logger;
  /** Saves up to 16 KB of JSON, which a later attempt gets as `resumeFrom`. */
  readonly checkpoint: (value: unknown) => void;
  readonly resumeFrom: unknown;
}

export interface StepContext<Results> extends HandlerContext {
  /** What the earlier steps returned, by name. */
  readonly results: Results;
}

export interface UndoContext<Results, Result> extends StepContext<Results> {
  /** Undefined if the step failed, in which case it may or may not have had its effect. */
  readonly result: Result | undefined;
  /** The `idempotencyKey` that the step ran with. */
  readonly stepKey: string;
}

export interface StepOptions<Value, Results, Result> {
  undo?: (value: Value, context: UndoContext<Results, Result>) => unknown;
  /** The route's, by default. */
  retry?: RetryOptions;
  /** The step's `retry`, by default, with attempts counted afresh. */
  undoRetry?: RetryOptions;
  timeout?: Duration;
}

export interface BatchItem<Value> extends Pick<HandlerContext, 'record' | 'attempt' | 'idempotencyKey'> {
  readonly value: Value;
}

/** Nothing if all went well; else an entry for each item, which is its error or nothing. */
export type BatchOutcomes = void | readonly (Error | null | undefined | void)[];

export type BatchHandler<Value> = (
  items: BatchItem<Value>[],
  context: Pick<HandlerContext, 'signal' | 'log'>,
) => MaybePromise<BatchOutcomes>;

/** The second argument of a workflow that `.workflow` starts. The first is the value. */
export interface WorkflowSource {
  topic: string;
  partition: number;
  offset: string;
  timestamp: number;
  attempt: number;
  idempotencyKey: string;
}

export interface Failure extends Verdict {
  record: KafkaRecord;
  /** The same on every repeat. A dead letter carries it as `ackflow-id`. */
  id: string;
}

export interface Destination {
  topic: string;
  partition?: number;
}

export type Resolver = (failure: Failure) => MaybePromise<Destination | { queue: string } | undefined>;
export type Recover = (failure: Failure, context: HandlerContext) => unknown;
export type DeadLetterHook = (
  letter: Failure & { deadLetterTopic: string; workflowId: string },
  context: HandlerContext,
) => unknown;

export type UndecodableAction = 'deadLetter' | 'discard' | 'stop';
export type UndecodableStrategy = (failure: { record: KafkaRecord; error: unknown }) => MaybePromise<UndecodableAction>;

export type FetchErrorAction = 'retry' | 'reconnect' | 'stop' | 'discard';

export interface FetchFailure {
  topic: string;
  partition: number;
  error: Error;
  /** Failures in a row at this place, this one included. */
  times: number;
  /** The batch that cannot be read, if that is the trouble. Nothing else can be discarded. */
  unreadable?: { firstOffset: string; lastOffset: string };
}

export type FetchErrorStrategy = (failure: FetchFailure) => MaybePromise<FetchErrorAction>;

export interface ErrorRule {
  /** Matches instances of these classes. */
  type?: (abstract new (...args: never[]) => unknown) | readonly (abstract new (...args: never[]) => unknown)[];
  /** Matches errors for which this is true. With `type`, both must hold for the same error. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- so that a predicate may name the class it expects
  when?: (error: any) => boolean;
  /** `false` goes to the dead letter at once. */
  retry: RetryOptions | false;
}
