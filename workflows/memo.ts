import { upsertMemo, workflowInfo } from '@temporalio/workflow';
import { encodeKeys } from './keys';
import type { LinkMemo, Report } from './protocol';
import { toRecordSet } from './record-set';
import type { Schedule } from './schedule';

export const currentMemo = (): LinkMemo => workflowInfo().memo as unknown as LinkMemo;

type Unfinished = Pick<LinkMemo, 'unfinished' | 'unfinishedRecords' | 'keys'>;

export function describeUnfinished(records: readonly number[], keys: Int32Array): Unfinished {
  return {
    unfinished: records.length,
    unfinishedRecords: toRecordSet(records),
    keys: encodeKeys(records.map((record) => keys[record])),
  };
}

/** Keeps the link's memo true, writing only the fields that changed. */
export class MemoKeeper {
  private begun = currentMemo().begun;
  private paceMs = currentMemo().paceMs;
  private breakerIsOpen = false;
  private busy = false;

  constructor(
    private readonly schedule: Schedule,
    private readonly keys: Int32Array,
  ) {}

  get knownPaceMs(): number {
    return this.paceMs;
  }

  note({ attempts, running, busy }: Report): void {
    this.begun = true;
    this.busy = busy ?? false;
    if (attempts.length > 0) this.breakerIsOpen = attempts.some(({ result }) => result === 'breakerOpen');
    // The first measure is enough for sizing batches, and each change costs a history event.
    if (this.paceMs || this.breakerIsOpen) return;
    const calls = attempts.reduce((sum, { tookMs }) => sum + tookMs.length, 0);
    if (calls <= (running?.records.length ?? 0)) return;
    this.paceMs = Math.ceil(attempts.reduce((sum, { tookMs }) => tookMs.reduce((a, b) => a + b, sum), 1) / calls);
  }

  publish(): void {
    const { schedule } = this;
    const current = currentMemo();
    const { unfinished } = schedule.standings;
    const cancelled = schedule.cancelledWhileOut;
    const wanted: Partial<LinkMemo> = {
      ...(unfinished.length !== current.unfinished && describeUnfinished(unfinished, this.keys)),
      ...(cancelled.length > 0 && { cancelled: toRecordSet(cancelled) }),
      begun: this.begun,
      paceMs: this.paceMs,
      retrying: schedule.count(({ task }) => (task.progress?.attempt ?? 1) > 1),
      held: schedule.count(({ hold }) => hold),
      halt: schedule.isStopped ? 'stopped' : this.breakerIsOpen ? 'breaker' : this.busy ? 'busy' : '',
    };
    const changes = Object.entries(wanted).filter(([field, value]) => value !== current[field as keyof LinkMemo]);
    if (changes.length > 0) upsertMemo(Object.fromEntries(changes));
  }
}
