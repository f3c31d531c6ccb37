import type { Verdict } from '../src/core/dead-letter';
import type { Task } from '../workflows/protocol';

/** What the activities remember about a record between attempts. It is stored in the workflow's history. */
export interface Notes {
  /** Finished steps, in order. */
  done?: string[];
  /** The current step has been called, though no attempt was spent. */
  called?: boolean;
  /** Waits in a row that spent no attempt. */
  waits?: number;
  /** An output still to be published, in base64. Null is a tombstone. */
  output?: string | null;
  verdict?: Verdict;
  /** Steps still to be undone after the current one. */
  toUndo?: string[];
  deadLetterTopic?: string;
}

export const notesOf = (task: Task): Notes => task.progress?.notes ?? {};
