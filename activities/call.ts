import type { HandlerContext } from '../src/core/handlers';
import type { Origin } from '../src/core/ids';
import type { Task } from '../workflows/protocol';
import type { AbortReason } from './ledger';

/** What ackflow's own handlers may know of their attempt. */
export interface Call {
  readonly linkId: string;
  readonly origin: Origin;
  readonly task: Task;
  readonly signal: AbortSignal;
  readonly abortReason?: AbortReason;
  shared?: SharedCall;
  /** From now, the call has only its grace. */
  startGrace(): void;
}

/** Records in one call of a batch handler. None can go on without that call until all have been told to stop. */
export interface SharedCall {
  readonly members: Call[];
  stopped: number;
}

export type StepFunction = (value: unknown, context: HandlerContext, call: Call) => unknown;
