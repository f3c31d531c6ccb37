export { defineConfig, type Config, type TemporalOptions } from './core/config';
export type { FailureReason, FailureStage } from './core/dead-letter';
export type { Duration } from './core/duration';
export { ConfigError, PermanentError, RetryLaterError, type RetryLaterOptions } from './core/errors';
export type { Format, Schema } from './core/formats';
export type {
  BatchHandler,
  BatchItem,
  BatchOutcomes,
  Destination,
  ErrorRule,
  Failure,
  FetchErrorAction,
  FetchFailure,
  HandlerContext,
  StepContext,
  StepOptions,
  UndecodableAction,
  UndoContext,
  WorkflowSource,
} from './core/handlers';
export type { Logger } from './core/logger';
export type { Header, KafkaRecord } from './core/record';
export type { RetryOptions } from './core/retry';
export { route, type Route, type RouteBuilder, type RouteOptions, type Steps } from './core/route';
export type { App, StartOptions } from './runtime/app';
export { start } from './runtime/start';
