// What a record can ask of the rig's handler, and what the handler writes down.
import { createHash } from 'node:crypto';
import { closeSync, openSync, readSync } from 'node:fs';
import type { Message } from '../../../src/core/record';

/** A record's value. Flags are set with `rig.set`. */
export interface Script {
  /** The step that obeys. The last, by default. */
  step?: string;
  /** The first so many attempts throw. */
  failures?: number;
  failUntil?: string;
  permanent?: boolean;
  message?: string;
  messageTimes?: number;
  /** Throws RetryLaterError until this flag is set. */
  throttleUntil?: string;
  ms?: number;
  /** Runs until this flag is set, or the call is aborted. */
  waitFor?: string;
  /** Saves the name of its process as a checkpoint. */
  checkpoint?: boolean;
  /** Starts a child process, which the abort signal ends. */
  child?: boolean;
  /** Kills its own process. */
  crash?: boolean;
  resultBytes?: number;
  /** Another script for each of the first attempts. */
  byAttempt?: Script[];
  /** Fields that the handler ignores. */
  n?: number;
  padding?: string;
}

export interface Entry {
  event: 'begin' | 'done' | 'failed' | 'aborted' | 'undo' | 'childEnded';
  /** The process's name. */
  by: string;
  /** Counts that process's calls. */
  call: number;
  at: number;
  partition: number;
  offset: number;
  attempt: number;
  step?: string;
  /** Why it was aborted. */
  reason?: string;
  // These four are on `begin` only.
  key?: string;
  idempotencyKey?: string;
  resumeFrom?: unknown;
  digest?: string;
}

export const digestOf = ({ key, value, headers }: Message): string =>
  createHash('md5')
    .update([key, value, ...headers.flat()].map((field) => field?.toString('hex') ?? '-').join())
    .digest('base64url');

const CHUNK_BYTES = 1 << 20;

export class Ledger {
  private readonly entries: Entry[] = [];
  private readonly chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  private position = 0;

  constructor(private readonly path: string) {}

  /** In the order in which they happened. */
  get all(): Entry[] {
    const file = openSync(this.path, 'a+');
    for (;;) {
      const read = this.chunk.subarray(0, readSync(file, this.chunk, 0, CHUNK_BYTES, this.position));
      const end = read.lastIndexOf('\n');
      if (end < 0) break;
      for (const line of read.toString('utf8', 0, end).split('\n')) this.entries.push(JSON.parse(line) as Entry);
      this.position += end + 1;
    }
    closeSync(file);
    return this.entries;
  }

  of(event: Entry['event'], where: Partial<Entry> = {}): Entry[] {
    const wanted = Object.entries(where) as [keyof Entry, unknown][];
    return this.all.filter((entry) => entry.event === event && wanted.every(([name, value]) => entry[name] === value));
  }

  offsets(event: Entry['event'], where?: Partial<Entry>): number[] {
    return this.of(event, where).map(({ offset }) => offset);
  }

  /** Lines such as `failed 0`, for these offsets or for all. */
  story(...offsets: number[]): string[] {
    const entries = this.all.filter(({ offset }) => offsets.length === 0 || offsets.includes(offset));
    return entries.map(({ event, offset }) => `${event} ${offset}`);
  }
}
