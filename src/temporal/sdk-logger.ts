import type { Logger as SdkLogger, LogLevel } from '@temporalio/common';
import { ATTEMPT_FAILED, DELIVERY_WORKFLOW } from '../../workflows/protocol';
import type { Logger } from '../core/logger';

const LEVELS = { TRACE: undefined, DEBUG: undefined, INFO: 'debug', WARN: 'warn', ERROR: 'error' } as const;
/** Said at every start, of the worker that only awaits this process's slow handlers. */
const PRIVATE_WORKER = 'No workflows registered';

/** Passes on the SDK's log lines without their errors' messages and details, which can quote a payload. */
export function sdkLogger(logger: Logger): SdkLogger {
  const log = (level: LogLevel, message: string, meta: Record<string, unknown> = {}): void => {
    const error = meta.error as { name?: string; type?: string } | undefined;
    const method = LEVELS[level];
    // The activities log failed attempts and dead letters themselves, with the records' offsets.
    const hasDeadLetters = message === 'Workflow failed' && meta.workflowType === DELIVERY_WORKFLOW;
    if (!method || error?.type === ATTEMPT_FAILED || hasDeadLetters || message.startsWith(PRIVATE_WORKER)) return;
    const { workflowId, activityType, taskQueue } = meta;
    logger[method]({ source: 'temporal', workflowId, activityType, taskQueue, error: error?.name }, message);
  };
  const at =
    (level: LogLevel) =>
    (message: string, meta?: Record<string, unknown>): void =>
      log(level, message, meta);
  return { log, trace: at('TRACE'), debug: at('DEBUG'), info: at('INFO'), warn: at('WARN'), error: at('ERROR') };
}
