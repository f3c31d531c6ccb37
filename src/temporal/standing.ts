import type { Client } from '@temporalio/client';
import type { ErrorInfo, LinkMemo, Progress, Stage } from '../../workflows/protocol';
import { fromRecordSet } from '../../workflows/record-set';
import { readStory, type Story } from './story';

/** Where an unfinished record stands. */
export interface Unfinished {
  /** In its workflow's batch. */
  position: number;
  offset: number;
  key: Buffer | null;
  stage: Stage;
  progress?: Progress;
  /** The latest, if it has not got past it. */
  error?: ErrorInfo;
  /** It waits for a timer. */
  isWaiting: boolean;
  hold?: 'key' | 'partition';
}

/** Each run's input says where the records stand, so earlier runs are read only for errors. */
export async function standingsIn(
  client: Client,
  { workflowId, memo }: { workflowId: string; memo: LinkMemo },
  maxRuns = 1,
): Promise<Story & { records: Unfinished[] }> {
  const story = await readStory(client, workflowId, maxRuns);
  const { batch, before, happenings } = story;
  const records = new Map<number, Unfinished>();
  for (const position of fromRecordSet(memo.unfinishedRecords)) {
    const { key } = batch.message(position);
    records.set(position, { position, offset: batch.offsets[position], key, stage: 'handle', isWaiting: false });
  }
  for (const { records: positions, standing } of before) {
    const {
      task: { progress },
      due,
      hold,
    } = standing;
    const carried = { stage: progress?.stage ?? 'handle', progress, isWaiting: due !== undefined, hold };
    for (const position of fromRecordSet(positions)) Object.assign(records.get(position) ?? {}, carried);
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
          Object.assign(record, { stage: next.stage, progress: next, error: latest, isWaiting: Boolean(waitMs), hold });
        }
      }
    }
  }
  return { ...story, records: [...records.values()] };
}

const TURNED_AWAY: ErrorInfo = { name: 'BreakerOpen', message: 'not called while the breaker is open' };
