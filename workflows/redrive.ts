import { continueAsNew, scheduleActivity, workflowInfo } from '@temporalio/workflow';
import { REDRIVE_ACTIVITY, type RedriveProgress } from './operations';
import { plural } from './summaries';

const OPTIONS = {
  startToCloseTimeout: '3650d',
  heartbeatTimeout: '10s',
  retry: { maximumInterval: '10s' },
} as const;

/** Feeds dead letters back to their group, a stretch at a time. A stretch that is repeated skips what it had done. */
export async function ackflowRedrive(
  order: object,
  progress: RedriveProgress = { redriven: 0, left: {}, examples: [], done: false },
): Promise<RedriveProgress> {
  while (!progress.done) {
    if (workflowInfo().continueAsNewSuggested) await continueAsNew(order, progress);
    const summary = `${plural(progress.redriven, 'record')} redriven so far`;
    progress = await scheduleActivity<RedriveProgress>(REDRIVE_ACTIVITY, [order, progress], { ...OPTIONS, summary });
  }
  return progress;
}
