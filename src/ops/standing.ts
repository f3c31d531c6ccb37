import type { Client } from '@temporalio/client';
import type { ErrorInfo, Stage } from '../../workflows/protocol';
import { fromRecordSet } from '../../workflows/record-set';
import type { OpenWorkflow } from './chains';
import { readStory } from './story';

/** A record that waits for hours makes no new runs, unless its neighbours do. */
const RUNS_READ = 3;

/** Where an unfinished record stands. */
export interface Unfinished {
  /** In its workflow's batch. */
  position: number;
  offset: number;
  key: Buffer | null;
  stage: Stage;
  /** The latest, if it has not got past it. */
  error?: ErrorInfo;
  /** It waits for a timer. */
  isWaiting: boolean;
  hold?: 'key' | 'partition';
}

export async function standingsIn(
  client: Client,
  { workflowId, memo }: OpenWorkflow,
): Promise<{ records: Unfinished[]; fault?: string }> {
  const { batch, happenings, fault } = await readStory(client, workflowId, RUNS_READ);
  const records = new Map<number, Unfinished>();
  for (const position of fromRecordSet(memo.unfinishedRecords)) {
    const { key } = batch.message(position);
    records.set(position, { position, offset: batch.offsets[position], key, stage: 'handle', isWaiting: false });
  }
  for (const happening of happenings) {
    if (happening.kind !== 'report') continue;
    for (const { records: positions, next, error, result, waitMs, hold } of happening.report.attempts) {
      for (const position of positions) {
        const record = records.get(position);
        if (!record || !next) records.delete(position);
        else {
          // A record that the breaker turns away was not called, and so keeps its error.
          const latest = result === 'breakerOpen' ? (error ?? record.error ?? TURNED_AWAY) : error;
          Object.assign(record, { stage: next.stage, error: latest, isWaiting: Boolean(waitMs), hold });
        }
      }
    }
  }
  return { records: [...records.values()], fault };
}

const TURNED_AWAY: ErrorInfo = { name: 'BreakerOpen', message: 'not called while the breaker is open' };
