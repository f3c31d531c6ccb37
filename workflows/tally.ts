import { ApplicationFailure } from '@temporalio/workflow';
import { DEAD_LETTERED, endingOf, type Attempts, type Ending, type ErrorInfo } from './protocol';
import { errorText, plural } from './summaries';

export type Endings = Partial<Record<Ending, number>>;

/** How a link's records have fared so far. */
export interface Tally {
  endings: Endings;
  firstDeadLetter?: { offset: number; error?: ErrorInfo };
}

export function addToTally(tally: Tally, { result, records, offsets, error }: Attempts): void {
  const ending = endingOf(result);
  if (!ending) return;
  tally.endings[ending] = (tally.endings[ending] ?? 0) + records.length;
  if (ending === 'deadLettered') tally.firstDeadLetter ??= { offset: offsets![0], error };
}

/** A workflow that dead-lettered anything closes as Failed, so that the UI's status filter finds it. */
export function conclude({ endings, firstDeadLetter }: Tally): Endings {
  if (!firstDeadLetter) return endings;
  const { offset, error } = firstDeadLetter;
  const others = endings.deadLettered! - 1;
  const which = others ? `Offset ${offset} and ${plural(others, 'other')} were` : `Offset ${offset} was`;
  const failure = ApplicationFailure.nonRetryable(
    `${which} dead-lettered${error ? ` after ${errorText(error)}` : ''}`,
    DEAD_LETTERED,
    endings,
  );
  // The workflow's own stack would read like a crash.
  failure.stack = '';
  throw failure;
}
