// What crosses between operators' tools and the pause and redrive workflows. It is stored in Temporal's history.

export const PAUSE_WORKFLOW = 'ackflowPause';
export const REDRIVE_WORKFLOW = 'ackflowRedrive';
export const REDRIVE_ACTIVITY = 'redriveLetters';

/** Why a letter that was asked for stays unresolved. */
export type LeftReason =
  'superseded' | 'unchecked' | 'failedUndo' | 'samePlace' | 'oversize' | 'noOrigin' | 'noRoute' | 'notRunning' | 'gone';

/** A record, by its original place. */
export interface RecordPlace {
  topic: string;
  partition: number;
  offset: number;
}

export interface RedriveProgress {
  /** Records handed to new workflows. */
  redriven: number;
  left: Partial<Record<LeftReason, number>>;
  /** The first few that were left. */
  examples: (RecordPlace & { why: LeftReason; supersededBy?: number })[];
  /** Letters are dealt with in the order of their records' places, and this was the last. */
  after?: RecordPlace;
  done: boolean;
}
