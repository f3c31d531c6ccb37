// How the workflow calls its activities. Temporal never retries them: its retries would leave no history.
import {
  ActivityFailure,
  ApplicationFailure,
  scheduleActivity,
  scheduleLocalActivity,
  sleep,
  TimeoutFailure,
} from '@temporalio/workflow';
import {
  ABORT_ACTIVITY,
  ATTEMPT_FAILED,
  ROUND_ALLOWANCE_MS,
  SILENCE_MS,
  WAIT_ACTIVITY,
  WATCH_ACTIVITY,
  type AbortRequest,
  type LastWords,
  type Report,
  type RoundRequest,
  type Stage,
  type WatchRequest,
} from './protocol';
import { readReport, type StoredReport } from './stored-report';

/** A report, the last heartbeat of a worker that was lost, or the reason why nothing ran. */
export type Answer = { report: Report } | { lost: LastWords } | { declined: string };

const retry = { maximumAttempts: 1 };
const TEN_YEARS = '3650d';

async function answerOf(call: Promise<StoredReport>): Promise<Answer> {
  try {
    const report = await call;
    return report.declined ? { declined: report.declined } : { report: readReport(report) };
  } catch (error) {
    const cause = error instanceof ActivityFailure ? error.cause : error;
    if (cause instanceof TimeoutFailure) return { lost: (cause.lastHeartbeatDetails as LastWords | undefined) ?? {} };
    if (cause instanceof ApplicationFailure && cause.type === ATTEMPT_FAILED)
      return { report: readReport(cause.details![0] as StoredReport) };
    return { declined: cause instanceof Error ? cause.message : 'the activity failed' };
  }
}

export function runRound(stage: Stage, request: RoundRequest, summary: string): Promise<Answer> {
  const limit = request.patienceMs + ROUND_ALLOWANCE_MS;
  if (request.local)
    return answerOf(
      scheduleLocalActivity<StoredReport>(stage, [request], { retry, summary, startToCloseTimeout: limit }),
    );
  // A worker that gets the round late proves with a heartbeat that it still has it, which buys it the whole limit.
  const timeouts = { heartbeatTimeout: limit, startToCloseTimeout: 2 * limit };
  return answerOf(scheduleActivity<StoredReport>(stage, [request], { retry, summary, ...timeouts }));
}

export function awaitHandlers(taskQueue: string, request: WatchRequest, summary: string): Promise<Answer> {
  const timeouts = {
    scheduleToStartTimeout: SILENCE_MS,
    heartbeatTimeout: SILENCE_MS,
    startToCloseTimeout: TEN_YEARS,
  } as const;
  return answerOf(
    scheduleActivity<StoredReport>(WATCH_ACTIVITY, [request], { taskQueue, retry, summary, ...timeouts }),
  );
}

/** Temporal's timers fire no sooner than after about a second, so a shorter wait is a worker's. */
export async function waitBriefly(ms: number, summary: string): Promise<void> {
  const options = { retry, summary, startToCloseTimeout: ms + 2000 };
  await scheduleActivity(WAIT_ACTIVITY, [ms], options).catch(() => sleep(ms, { summary }));
}

export async function abortHandlers(taskQueue: string, request: AbortRequest): Promise<void> {
  // If this fails the process is gone, which the activity that awaits its handlers finds out.
  await scheduleActivity(ABORT_ACTIVITY, [request], { taskQueue, scheduleToCloseTimeout: SILENCE_MS }).catch(() => {});
}
