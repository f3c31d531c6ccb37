import { duration, errorText } from '../../workflows/summaries';
import { isQueue } from '../core/queues';
import { inspect, inspectKey, type Inspection, type Trip } from '../ops/inspect';
import type { TimelineEntry } from '../ops/timeline';
import { fullSession, type CommonOptions } from './connect';
import { bytesText, clip, counted, paint, placeText, print, safe, timeText, toJson } from './output';
import { positionIn, type PlaceArguments } from './place';

const STATES: Partial<Record<Inspection['state'], string>> = {
  deadLettered: 'dead-lettered',
  held: 'held until it is released',
  inKafka: 'still in Kafka',
  notWritten: 'past the end of the partition',
  unknown: "not found: its workflow is past Temporal's retention, or it never had one",
};

const EVENTS: Partial<Record<TimelineEntry['what'], string>> = {
  deadLettered: 'written',
  breakerOpen: 'put off by the breaker',
  running: 'still running',
  lost: 'a worker was lost while it had the record',
  declined: 'not run:',
  signal: 'signal:',
};

const STAGES = {
  handle: '',
  undo: 'undo',
  cancelWorkflow: 'cancelling the workflow',
  publishOutput: 'output',
  deadLetter: 'dead letter',
  onDeadLetter: 'onDeadLetter',
  release: 'key',
};
const INDENT = ' '.repeat(28);

function entryLines({ time, what, stage, step, attempt, tookMs, error, waitMs, hold, note }: TimelineEntry): string[] {
  const name = stage && [STAGES[stage], step].filter(Boolean).join(' ');
  const isCounted = stage === 'handle' || (attempt ?? 1) > 1 || what === 'failed';
  const subject = [name, attempt && isCounted && `attempt ${attempt}`].filter(Boolean).join(', ');
  const took = tookMs === undefined ? '' : ` (${duration(tookMs)})`;
  const then = hold ? `; the ${hold} is held` : waitMs ? `; waits ${duration(waitMs)}` : '';
  const event = what === 'breakerOpen' && error ? 'failed under the open breaker, uncounted' : (EVENTS[what] ?? what);
  const text = safe(`${[subject, event, note].filter(Boolean).join(' ')}${took}${then}`);
  // A dead letter repeats the error of the last attempt.
  const cause = error && what !== 'deadLettered' ? [INDENT + paint('red', safe(errorText(error)))] : [];
  return [`  ${paint('dim', timeText(time))}  ${text}`, ...cause];
}

function tripLines(
  { workflowId, url, records, takenAt, redrive, timeline, isPartial, state }: Trip,
  source: string,
): string[] {
  const company = records > 1 ? `, with ${counted(records - 1, 'other')}` : '';
  return [
    '',
    `  ${safe(url ?? `workflow ${workflowId}`)}`,
    `  ${paint('dim', timeText(takenAt))}  ${redrive ? `redriven by ${clip(redrive.by, 100)}` : `taken from ${source}`}${company}`,
    ...(isPartial ? [`${INDENT}(earlier attempts are in the workflow's earlier runs)`] : []),
    ...timeline.flatMap(entryLines),
    ...(timeline.length === 0 && state === 'unfinished'
      ? [`${INDENT}not tried yet: it waits for its key, a free handler or a worker`]
      : []),
  ];
}

function lines(inspection: Inspection): string[] {
  const { state, key, trips } = inspection;
  const source = isQueue(inspection.topic) ? 'the queue' : 'Kafka';
  const keyText = key ? `, key ${clip(bytesText(key), 80)}` : '';
  return [
    `${paint('bold', placeText(inspection))}${keyText}: ${STATES[state] ?? state}`,
    ...trips.flatMap((trip) => tripLines(trip, source)),
  ];
}

export async function showInspection(
  place: PlaceArguments,
  options: CommonOptions & { key?: string; limit?: number },
): Promise<void> {
  const { key, limit, route } = options;
  const position = positionIn(place, key !== undefined, '--key');
  const session = await fullSession(options);
  const found = position ? [await inspect(session, position)] : await inspectKey(session, { key: key!, limit, route });
  if (found.length === 0) throw new Error(`Found no record with the key ${JSON.stringify(key)}.`);
  if (found.every(({ state }) => state === 'unknown' || state === 'notWritten')) process.exitCode = 1;
  await print(
    options.json ? toJson(position ? found[0] : found) : found.map((each) => lines(each).join('\n')).join('\n\n'),
  );
}
