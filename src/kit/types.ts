import type { Ending, ErrorInfo, Outcome, Stage } from '../../workflows/protocol';
import type { Verdict } from '../core/dead-letter';
import type { Duration } from '../core/duration';
import type { Header, Message } from '../core/record';
import type { Route } from '../core/route';

export interface TestRecord {
  key?: string | Buffer | null;
  /** Text and bytes are sent as they are, `null` is a tombstone, and anything else becomes JSON. */
  value: unknown;
  headers?: Record<string, string | Buffer | null> | Header[];
  timestamp?: number;
}

export interface RunOptions {
  /** Comes back early: once this much more virtual time has passed, or as soon as this is true. */
  until?: Duration | ((delivery: Delivery) => unknown);
}

export interface DeliverOptions extends RunOptions {
  /** The route's first topic, by default. A route with a pattern needs one. */
  topic?: string;
  /** `'test'` by default. */
  group?: string;
  /** Called before each output and dead letter is written. If it throws, so does the write. */
  beforePublish?: (message: Published) => unknown;
}

export interface Published extends Message {
  topic: string;
}

export interface TestDeadLetter extends Published, Verdict {
  /** The source record's. */
  offset: number;
  /** Only if a resolver chose one. */
  partition?: number;
}

export interface TestAttempt {
  /** The record's place in the list that was delivered. */
  offset: number;
  stage: Stage;
  step?: string;
  attempt: number;
  result: Outcome['result'];
  error?: ErrorInfo;
  /** When it began, in virtual time since the delivery did. That includes the real time that the test has taken. */
  atMs: number;
  /** The exact wait that was chosen to follow it. */
  waitMs?: number;
}

export interface Delivery {
  /** `held`: only an operator can move it on. `running`: `until` came first. */
  readonly status: 'finished' | 'held' | 'running';
  /** How each record ended, by offset. Undefined for one that has not. */
  readonly endings: (Exclude<Ending, 'released'> | undefined)[];
  /** The attempts of handlers and steps, in the order in which they were reported. */
  readonly attempts: TestAttempt[];
  readonly undos: TestAttempt[];
  /** Attempts of every stage, including the writes and hooks. */
  readonly timeline: TestAttempt[];
  readonly output: Published[];
  readonly deadLetters: TestDeadLetter[];
  /** What ackflow and the handlers logged, as pino's objects. */
  readonly logs: { level: string; msg?: string; [field: string]: unknown }[];
  /** Virtual time from the start to when it last came back. */
  readonly elapsedMs: number;
  readonly workflowId: string;
  /** Each of these goes on like `deliver`, and brings this object up to date. */
  resume(options?: RunOptions): Promise<void>;
  /** As an operator would, for all unfinished records or those at `offsets`. */
  cancel(options?: RunOptions & { offsets?: number[] }): Promise<void>;
  release(options?: RunOptions & { offsets?: number[] }): Promise<void>;
  /** Stops the worker, aborting its handlers, and goes on with one that has this route. */
  deploy(route: Route, options?: RunOptions): Promise<void>;
}
