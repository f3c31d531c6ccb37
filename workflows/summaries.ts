// The words that a person reads in the Temporal UI.
import type { Attempts, ErrorInfo, Progress } from './protocol';
import type { Round } from './schedule';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
] as const;

export function duration(ms: number): string {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ['ms', 1];
  return `${Math.round((ms / size) * 10) / 10}${unit}`;
}

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export const errorText = ({ name, message }: ErrorInfo): string => (message ? `${name}: ${message}` : name);

/** Summaries are rendered as Markdown, and should stay under 200 bytes. */
export function asSummary(text: string): string {
  const escaped = text.replace(/[\p{Cc}\p{Cf}]+/gu, ' ').replace(/[\\`*_[\]<>&|~#!@]|:(?=\/\/)|(?<=www)\./gi, '\\$&');
  let summary = '';
  let bytes = 0;
  for (const character of escaped) {
    bytes += character < '\x80' ? 1 : 4;
    if (bytes > 190) return `${summary.replace(/\\+$/, '')}…`;
    summary += character;
  }
  return summary;
}

function attemptName({ stage, step, attempt }: Progress): string {
  const what = { handle: step, undo: `undo ${step}`, publishOutput: 'output', deadLetter: 'dead letter' }[
    stage as string
  ];
  return what ? `${what}, attempt ${attempt}` : `attempt ${attempt}`;
}

/** The UI shows the stage before it, as the activity's name. */
export function roundSummary({ records, work, alone }: Round, afterLoss: boolean): string {
  const what =
    records.length > 1
      ? plural(records.length, 'record')
      : attemptName({ ...(work[0].task.progress ?? FIRST), stage: 'handle' });
  return asSummary(`${what}${alone ? ', alone' : ''}${afterLoss ? ', after a worker was lost' : ''}`);
}

const FIRST: Progress = { stage: 'handle', attempt: 1 };

export function waitSummary(ms: number, next: Progress = FIRST, cause?: ErrorInfo): string {
  return asSummary(`wait ${duration(ms)} before ${attemptName(next)}${cause ? ` (${errorText(cause)})` : ''}`);
}

export function failureMessage({ offsets, records, step, attempt, error, waitMs, next, hold }: Attempts): string {
  const others = records.length > 1 ? ` and ${plural(records.length - 1, 'other')}` : '';
  const then = hold ? 'Waiting for an operator' : `Next: ${next ? attemptName(next) : 'nothing'}`;
  const what = `${step ? `${step}, ` : ''}attempt ${attempt}`;
  return `Offset ${offsets![0]}${others}, ${what} failed with ${errorText(error!)}. ${then}${waitMs ? ` in ${duration(waitMs)}` : ''}.`;
}
