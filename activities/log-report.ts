import type { Logger } from '../src/core/logger';
import { REGISTRY_UNAUTHORIZED } from '../src/registry/client';
import type { Attempts, Report, Stage } from '../workflows/protocol';
import type { Ledger } from './ledger';

type Level = 'info' | 'warn' | 'error';

function headline(stage: Stage, { result, hold, next, error }: Attempts): [Level, string] | undefined {
  if (hold === 'partition') return ['error', 'Stopped the partition until an operator releases or cancels the record'];
  if (result === 'deadLettered') return ['error', hold ? 'Dead-lettered, and its key is held' : 'Dead-lettered'];
  if (result === 'discarded') return ['warn', 'Discarded, since it cannot be decoded'];
  if (result === 'recovered') return ['warn', 'Given up, and passed to recover'];
  if (result === 'interrupted') return ['info', 'Interrupted; it will run again'];
  if (error?.code === REGISTRY_UNAUTHORIZED)
    return ['error', 'The schema registry refuses the credentials, so records wait'];
  if (result === 'postponed') return ['warn', 'Postponed'];
  if (result === 'succeeded' && error) return ['warn', 'Cannot publish the output yet'];
  if (result !== 'failed') return undefined;
  if (stage === 'handle')
    return ['warn', next?.stage === 'handle' ? 'Failed; it will be retried' : 'Failed for the last time'];
  return ['error', `${stage} failed`];
}

/** A line for each kind of trouble in a report. Error messages can quote a payload, so they stay in Temporal. */
export function logReport(logger: Logger, stage: Stage, { link, workflowId }: Ledger, report: Report): void {
  const lines = new Map<string, { level: Level; message: string; fields: { records: number } }>();
  for (const attempts of report.attempts) {
    const [level, message] = headline(stage, attempts) ?? [];
    if (!level || !message) continue;
    const { step, attempt, error, waitMs, offsets = [] } = attempts;
    const kind = [message, step, attempt, error?.name].join('\n');
    const line = lines.get(kind);
    if (line) line.fields.records += offsets.length;
    else {
      const place = { topic: link.topic, partition: link.partition, offset: `${offsets[0]}`, records: offsets.length };
      const fields = { ...place, step, attempt, error: error?.name, code: error?.code, waitMs, workflowId };
      lines.set(kind, { level, message, fields });
    }
  }
  for (const { level, message, fields } of lines.values()) logger[level](fields, message);
}
