import type { SignalName } from '../../workflows/protocol';
import type { CheckedConfig } from '../core/config';
import { openSession } from './connect';
import { inspect, inspectKey, type Inspection } from './inspect';
import type { Position } from './letters/letter';
import { letterStats, listLetters, type LetterQuery, type LetterStats, type ListedLetter } from './letters/query';
import { pauseRoutes, resumeRoutes, type PauseChange } from './pauses';
import { planRedrive, startRedrive, stopRedrives, type RedriveResult, type RunningRedrive } from './redrive';
import type { RedriveOptions } from './redrive/order';
import { send, type NewRecord } from './send';
import type { RouteChoice } from './session';
import { findAddressees, sendSignal, type Target } from './signals';
import { status, type Status } from './status';

/** What the CLI's verbs do, for a program. */
export interface Operations {
  status(choice?: RouteChoice): Promise<Status>;
  inspect(record: Position): Promise<Inspection>;
  /** The key's latest records, 5 by default. */
  inspectKey(options: RouteChoice & { key: string; limit?: number }): Promise<Inspection[]>;
  /** Ends the wait before the next attempt. Like `cancel` and `release`, it returns how many records were told. */
  retry(target: Target): Promise<number>;
  /** Aborts the handler, undoes the finished steps, and dead-letters the record. */
  cancel(target: Target): Promise<number>;
  /** Frees a held key, or a stopped partition. */
  release(target: Target): Promise<number>;
  pause(options?: RouteChoice & { by?: string; reason?: string }): Promise<PauseChange[]>;
  resume(options?: RouteChoice & { by?: string }): Promise<PauseChange[]>;
  send(topic: string, records: NewRecord[]): Promise<void>;
  deadLetters(query?: LetterQuery): AsyncIterable<ListedLetter>;
  deadLetterStats(query?: LetterQuery): Promise<LetterStats>;
  /** What `redrive` would do now. */
  planRedrive(options?: RedriveOptions): Promise<RedriveResult>;
  redrive(options?: RedriveOptions): Promise<RunningRedrive>;
  /** Returns the workflow ids of those that were running. */
  stopRedrives(): Promise<string[]>;
  close(): Promise<void>;
}

export async function openOperations(config: CheckedConfig): Promise<Operations> {
  const session = await openSession(config);
  const signal = (name: SignalName) => async (target: Target) =>
    sendSignal(session, name, await findAddressees(session, name, target));
  return {
    status: (choice) => status(session, choice),
    inspect: (record) => inspect(session, record),
    inspectKey: (options) => inspectKey(session, options),
    retry: signal('retry'),
    cancel: signal('cancel'),
    release: signal('release'),
    pause: async (options) => pauseRoutes(session, options),
    resume: async (options) => resumeRoutes(session, options),
    send: (topic, records) => send(session, topic, records),
    deadLetters: (query) => listLetters(session, query),
    deadLetterStats: (query) => letterStats(session, query),
    planRedrive: (options) => planRedrive(session, options),
    redrive: (options) => startRedrive(session, options),
    stopRedrives: () => stopRedrives(session),
    close: () => session.close(),
  };
}
