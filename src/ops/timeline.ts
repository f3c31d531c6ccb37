import type { ErrorInfo, Outcome, Stage } from '../../workflows/protocol';
import type { Happening } from '../temporal/story';

export interface TimelineEntry {
  time: number;
  /** An attempt's result, an operator's signal, or what befell the worker or the workflow. */
  what: Outcome['result'] | 'running' | 'lost' | 'signal' | 'terminated' | 'declined';
  stage?: Stage;
  step?: string;
  attempt?: number;
  tookMs?: number;
  error?: ErrorInfo;
  /** Before what comes next. */
  waitMs?: number;
  hold?: Outcome['hold'];
  /** The signal and its sender, or why a worker declined. */
  note?: string;
}

/** What happened to one record of a batch, and how it ended if it has. */
export function timelineOf(happenings: Happening[], position: number): { entries: TimelineEntry[]; last?: Outcome } {
  const entries: TimelineEntry[] = [];
  let last: Outcome | undefined;
  for (const happening of happenings) {
    if (last && !last.next) break;
    const { time } = happening;
    if (happening.kind === 'terminated') entries.push({ time, what: 'terminated', note: `by ${happening.by}` });
    else if (happening.kind === 'lost') {
      if (happening.records.includes(position)) entries.push({ time, what: 'lost' });
    } else if (happening.kind === 'signal') {
      if (happening.records?.includes(position) ?? true)
        entries.push({ time, what: 'signal', note: `${happening.name}, from ${happening.by}` });
    } else {
      const { attempts, running, startedAt, declined } = happening.report;
      const stage = happening.stage ?? last?.next?.stage ?? 'handle';
      const alike = attempts.find(({ records }) => records.includes(position));
      if (declined && entries.at(-1)?.note !== declined) entries.push({ time, what: 'declined', note: declined });
      if (!alike && !running?.records.includes(position)) continue;
      if (entries.at(-1)?.what === 'running') entries.pop();
      if (!alike) {
        entries.push({ time, what: 'running', stage, step: last?.next?.step, attempt: last?.next?.attempt ?? 1 });
        continue;
      }
      const at = alike.records.indexOf(position);
      const { result, step, attempt, error, waitMs, hold } = (last = alike);
      const began = Date.parse(startedAt) + alike.startedAfterMs[at];
      entries.push({ time: began, what: result, stage, step, attempt, tookMs: alike.tookMs[at], error, waitMs, hold });
    }
  }
  return { entries, last };
}
