// What crosses between consumer, workflow and activities. All of it is stored in Temporal's history,
// so a change here must still read what earlier releases wrote.

export const DELIVERY_WORKFLOW = 'ackflowDelivery';
export const WATCH_ACTIVITY = 'awaitHandlers';
export const ABORT_ACTIVITY = 'abortHandlers';
export const WAIT_ACTIVITY = 'briefWait';
/** The failure type of a round in which an attempt failed. Its first detail is the round's report. */
export const ATTEMPT_FAILED = 'AttemptFailed';
/** The failure type of a workflow that finished every record, some as dead letters. */
export const DEAD_LETTERED = 'DeadLettered';

/** A round starts handlers for this long. It is also about how much work a crash repeats. */
export const SLICE_MS = 1000;
/** After the slice, how long a round waits for handlers before it reports them as running. */
export const STRAGGLER_MS = 500;
/** The longest that a round waits for a key or a free handler. */
export const MAX_PATIENCE_MS = 20_000;
/** What a round may take beyond its patience: its slice, its stragglers, and room for a busy machine. */
export const ROUND_ALLOWANCE_MS = 8000;
/** How long a worker keeps an idle batch in memory. A local round cannot do without it. */
export const BATCH_KEPT_MS = 600_000;
/** A worker that says nothing about its running handlers for this long is taken for dead. */
export const SILENCE_MS = 12_000;
/** The most JSON that a round takes or returns. Temporal's limit is 2 MiB, and a batch takes half. */
export const STATE_BYTES = 256 * 1024;

export type Ordering = 'key' | 'partition' | 'none';

/** Records are named by their position in the batch. A set of them is written `0-99,104`. */
export type RecordSet = string;

/** The workflow's first argument. The second is the batch itself. */
export interface Link {
  format: 1;
  topic: string;
  partition: number;
  firstOffset: string;
  lastOffset: string;
  ordering: Ordering;
  /** The open workflows that held earlier records of these keys, as `epoch/cursor`, oldest first. */
  after: string[];
  /** Tells this batch from another that lost the race for the same workflow id. */
  batchId: string;
  /** The starting process runs a worker too, and holds the batch in memory. */
  eager: boolean;
  /** It runs on the test kit's server, whose timers are exact. */
  skipsTime?: boolean;
  /** Set on a link that runs dead letters again, and consumes no offsets. */
  redrive?: Redrive;
}

export interface Redrive {
  id: string;
  by: string;
  /** How many times these records' sagas have been undone. Each time gives their steps new idempotency keys. */
  generation: number;
}

/** What a link tells the consumer and later links. They read it with Describe, which needs no worker. */
export interface LinkMemo {
  /** The next link's cursor: the offset after this link's last record. */
  next: string;
  records: number;
  /** The batch's size in memory. */
  bytes: number;
  /** When the link began; continuing as new leaves it alone. */
  since: number;
  unfinished: number;
  unfinishedRecords: RecordSet;
  /** Hashes of the unfinished records' keys. It only shrinks, so a stale copy is safe. */
  keys: string;
  /** A round has reported. */
  begun: boolean;
  /** How long a handler call takes, or 0 while none has finished. */
  paceMs: number;
  retrying: number;
  held: number;
  /** Records that were cancelled while an activity had them, which a waiting round reads before it starts any. */
  cancelled?: RecordSet;
  /** Why the consumer should hold back. */
  halt: '' | 'stopped' | 'breaker' | 'busy';
}

/** Each stage is also the name of the activity that runs it, which is what the Temporal UI shows. */
export const STAGES = [
  'handle',
  'publishOutput',
  'undo',
  'cancelWorkflow',
  'deadLetter',
  'onDeadLetter',
  'release',
] as const;
export type Stage = (typeof STAGES)[number];

/** Undos and dead letters cannot be cancelled. */
export const isCancellable = (stage: Stage): boolean => stage === 'handle' || stage === 'publishOutput';

export interface ErrorInfo {
  name: string;
  message: string;
  code?: string;
  /** The name of the error's cause. */
  cause?: string;
  stack?: string;
}

/** Where a record stands between attempts. A record without one has not been tried. */
export interface Progress {
  stage: Stage;
  step?: string;
  /** The number of the coming attempt. */
  attempt: number;
  /** The record no longer holds up later records of its key. */
  aside?: boolean;
  /** The activities' own notes, which the workflow only carries. */
  notes?: object;
}

/** Each record has one of these. One that held its key is then also released. */
export const ENDINGS = ['handled', 'filtered', 'discarded', 'recovered', 'deadLettered'] as const;
export type Ending = (typeof ENDINGS)[number] | 'released';

export const endingOf = (result: Outcome['result']): (typeof ENDINGS)[number] | undefined =>
  ENDINGS.find((ending) => ending === result);

/** What a record's finished steps returned, by name. It is kept apart from `Progress`, so that records can share that. */
export type Results = Record<string, unknown>;

/** What became of one attempt. */
export interface Outcome {
  result: Ending | 'succeeded' | 'failed' | 'postponed' | 'interrupted' | 'breakerOpen';
  step?: string;
  attempt: number;
  error?: ErrorInfo;
  /** Absent when the record is finished. */
  next?: Progress;
  waitMs?: number;
  /** The record waits for an operator. So does its key, or its whole partition. */
  hold?: 'key' | 'partition';
  checkpoint?: unknown;
}

export interface Task {
  /** Counts the record's stored outcomes, so that a worker knows an attempt it has already made. */
  turn: number;
  progress?: Progress;
  checkpoint?: unknown;
  /** Workers lost while they ran this record and nothing else. */
  crashes?: number;
  cancelled?: boolean;
}

export interface RoundRequest {
  batchId: string;
  /** Workflow time, which in a time-skipping test runs ahead of the worker's clock. */
  now: number;
  since: number;
  /** How long to wait for a free key or handler slot before reporting nothing. */
  patienceMs: number;
  /** A worker was lost with some of these records. The round heartbeats `begun` before it calls a handler. */
  suspect: boolean;
  /** How many more bytes of unpublished output the workflow can carry. */
  room: number;
  /** The round before it ran nothing. */
  hasWaited: boolean;
  /** Run with nothing else in the process, so that a crash has one suspect. */
  alone: boolean;
  /** An earlier round may have run without reporting. */
  afterLoss: boolean;
  /** How often this link has lost activities so far. Those that were out together count once. */
  losses: number;
  /** If this round is lost, Temporal repeats it without the workflow counting a loss. */
  local: boolean;
  work: { records: RecordSet; task: Task; results?: Results[] }[];
}

/** Attempts with one outcome. The lists run in parallel. */
export interface Attempts extends Outcome {
  records: number[];
  /** Listed unless the records were simply handled. */
  offsets?: number[];
  /** Counted from the report's `startedAt`. */
  startedAfterMs: number[];
  tookMs: number[];
  /** Listed if the attempts added to them. */
  results?: Results[];
}

export type Checkpoints = Record<number, unknown>;

export interface Report {
  startedAt: string;
  attempts: Attempts[];
  /** Handlers still at work, and the private task queue of their process. */
  running?: { queue: string; records: number[]; checkpoints?: Checkpoints };
  /** Records were left that only lacked a free handler. */
  busy?: boolean;
  /** Why this worker ran nothing. */
  declined?: string;
}

export interface WatchRequest {
  batchId: string;
  stage: Stage;
  records: number[];
  /** As in a round's request. */
  losses: number;
}

export type AbortRequest = Pick<WatchRequest, 'batchId' | 'records'>;

/** A heartbeat's details, which reach the workflow if the worker is lost. */
export interface LastWords {
  begun?: boolean;
  checkpoints?: Checkpoints;
}

/** Operators' signals. Each takes the records it is about, or nothing for all of them. */
export const SIGNALS = ['retry', 'cancel', 'release'] as const;
export type SignalName = (typeof SIGNALS)[number];
