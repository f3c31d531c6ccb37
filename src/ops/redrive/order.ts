import type { LeftReason, RecordPlace, RedriveProgress } from '../../../workflows/operations';
import type { LetterFilter } from '../letters/filter';
import type { LetterSource, Shelf } from '../letters/source';

const MAX_EXAMPLES = 20;

export interface RedriveOptions extends LetterSource, LetterFilter {
  /** The most records to run. */
  limit?: number;
  /** Records a second. */
  rate?: number;
  /** Run a record although a later one of its key has been taken, or may have been. */
  superseded?: boolean;
  /** Run a saga although one of its undos failed. */
  failedUndos?: boolean;
  /** What a time ago counts from, so that a plan and its redrive mean the same letters. */
  now?: number;
  /** Who is recorded as having run it. `user@host`, by default. */
  by?: string;
}

/** The redrive workflow's argument. */
export interface RedriveOrder extends RedriveOptions {
  format: 1;
  id: string;
  by: string;
  /** Where the letters ended when the order was given, so that it does not chase the new ones that it causes. */
  shelves: Shelf[];
}

export function leave(
  progress: RedriveProgress,
  { topic, partition, offset }: RecordPlace,
  why: LeftReason,
  supersededBy?: number,
): void {
  progress.left[why] = (progress.left[why] ?? 0) + 1;
  if (progress.examples.length < MAX_EXAMPLES) progress.examples.push({ topic, partition, offset, why, supersededBy });
}
