import type { ErrorInfo, Redrive } from '../../workflows/protocol';
import type { Origin } from './ids';
import type { Message } from './record';

export type FailureStage = 'decoding' | 'processing' | 'producing';

export type FailureReason =
  'invalid' | 'permanent' | 'exhausted' | 'deadline' | 'cancelled' | 'crashed' | 'terminated' | 'oversize';

/** Why a record was given up. */
export interface Verdict {
  stage: FailureStage;
  reason: FailureReason;
  error: ErrorInfo;
  attempts: number;
  /** The step that failed, in a route with steps. */
  step?: string;
  finishedSteps?: string[];
  undoneSteps?: string[];
  failedUndos?: { step: string; error: ErrorInfo }[];
}

export interface DeadLetterFacts extends Origin {
  id: string;
  logAppendTime: boolean;
  verdict: Verdict;
  workflowId?: string;
  redrive?: Redrive;
  /** Trace context, such as `traceparent`. It follows the record's own headers, so a redrive leaves it behind. */
  trace?: Record<string, string>;
}

function bigEndian(value: number, size: 4 | 8): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  if (size === 4) bytes.writeInt32BE(value);
  else bytes.writeBigInt64BE(BigInt(value));
  return bytes;
}

/** `terse` leaves out error messages and the stack: the largest headers, and the ones that can quote a payload. */
export function deadLetterOf(original: Message, facts: DeadLetterFacts, terse: boolean): Message {
  const { verdict } = facts;
  const { error } = verdict;
  const failedUndos = verdict.failedUndos?.map(({ step, error: { name, message } }) => ({
    step,
    error: terse ? name : `${name}: ${message.slice(0, 200)}`,
  }));
  const added: Record<string, Buffer | string | number | false | undefined> = {
    'kafka_dlt-original-topic': facts.topic,
    'kafka_dlt-original-partition': bigEndian(facts.partition, 4),
    'kafka_dlt-original-offset': bigEndian(facts.offset, 8),
    'kafka_dlt-original-timestamp': bigEndian(facts.timestamp, 8),
    'kafka_dlt-original-timestamp-type': facts.logAppendTime ? 'LogAppendTime' : 'CreateTime',
    'kafka_dlt-original-consumer-group': facts.group,
    'kafka_dlt-exception-fqcn': error.name,
    'kafka_dlt-exception-cause-fqcn': error.cause,
    'kafka_dlt-exception-message': !terse && error.message,
    'kafka_dlt-exception-stacktrace': !terse && error.stack && `${error.name}\n${error.stack}`,
    'ackflow-id': facts.id,
    'ackflow-stage': verdict.stage,
    'ackflow-reason': verdict.reason,
    'ackflow-attempts': verdict.attempts,
    'ackflow-error-code': error.code,
    'ackflow-step': verdict.step,
    'ackflow-finished-steps': verdict.finishedSteps?.join(','),
    'ackflow-undone-steps': verdict.undoneSteps?.join(','),
    'ackflow-failed-undos': failedUndos && JSON.stringify(failedUndos),
    'ackflow-workflow-id': facts.workflowId,
    'ackflow-redrive-id': facts.redrive?.id,
    'ackflow-generation': facts.redrive?.generation || undefined,
    ...facts.trace,
    // The record's own headers come first, and may have any of the names above.
    'ackflow-original-headers': original.headers.length,
  };
  const headers = [...original.headers];
  for (const name in added) {
    const value = added[name];
    if (value || value === 0) headers.push([name, typeof value === 'object' ? value : Buffer.from(`${value}`)]);
  }
  return { key: original.key, value: original.value, headers };
}
