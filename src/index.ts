export { defineConfig, type Config, type TelemetryOptions, type TemporalOptions } from './core/config';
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
export type { BrokerOptions } from './core/queues';
export type { Header, KafkaRecord } from './core/record';
export type { RetryOptions } from './core/retry';
export {
  route,
  type QueueRouteOptions,
  type Route,
  type RouteBuilder,
  type RouteOptions,
  type Steps,
} from './core/route';
export type { Finding } from './ops/doctor';
export type { Inspection } from './ops/inspect';
export type { LetterQuery, LetterStats, ListedLetter } from './ops/letters/query';
export { doctor, operate } from './ops/operate';
export type { Operations } from './ops/operations';
export type { RedriveResult, RunningRedrive } from './ops/redrive';
export type { RedriveOptions } from './ops/redrive/order';
export type { Target } from './ops/signals';
export type { RouteStatus, Status } from './ops/status';
export { schemaRegistry, type SchemaRegistryOptions } from './registry/format';
export type { App, StartOptions } from './runtime/app';
export { start } from './runtime/start';
export type { HealthReport } from './telemetry/health';
