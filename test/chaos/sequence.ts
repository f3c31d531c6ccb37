// Replays the ledger, key by key, to judge promises 2 and 3.
import type { Entry } from '../support/rig/ledger';
import { placeOf, type Evidence, type Fault } from './evidence';
import { ATTEMPTS } from './workload';

/** A round that has not been stored after this long has timed out. */
const ROUND_MS = 10_000;
/** After a link is mended, its clients still have to connect again. */
const RECONNECT_MS = 15_000;

export interface Call {
  begin: Entry;
  end?: Entry;
}

export type Complain = (promise: number, what: string) => void;

interface Slot {
  /** The calls that no later one has repeated or gone back behind. */
  calls: Call[];
  /** An operator ended it, so it may stop at any point. */
  isCutShort: boolean;
  before?: Slot;
  after?: Slot;
}

const describe = ({ begin }: Call): string =>
  `${placeOf(begin)} attempt ${begin.attempt} (${begin.by}, ${new Date(begin.at).toISOString()})`;

function isFinished({ calls }: Slot): boolean {
  const end = calls.at(-1)?.end;
  return end?.event === 'done' || (end?.event === 'failed' && end.attempt === ATTEMPTS);
}

function mayBeLost({ begin, end }: Call, faults: Fault[]): boolean {
  if (end?.event === 'aborted') return true;
  const [from, to] = [begin.at - RECONNECT_MS, (end?.at ?? Infinity) + ROUND_MS];
  return faults.some((fault) => [begin.by, 'all'].includes(fault.silenced!) && fault.from <= to && fault.to >= from);
}

function slotsOf({ records, letters }: Evidence): Map<string, Slot> {
  const ended = letters.filter(({ header }) => ['terminated', 'cancelled'].includes(header('ackflow-reason')!));
  const cutShort = new Set(ended.map(({ source }) => placeOf(source)));
  const [slots, lastOfKey] = [new Map<string, Slot>(), new Map<string, Slot>()];
  for (const record of records) {
    const key = `${record.partition}/${record.key?.toString('hex')}`;
    const slot: Slot = { calls: [], isCutShort: cutShort.has(placeOf(record)), before: lastOfKey.get(key) };
    if (slot.before) slot.before.after = slot;
    if (record.key) lastOfKey.set(key, slot);
    slots.set(placeOf(record), slot);
  }
  return slots;
}

/** Gives each record's calls that stand, and how many others were repeated. */
export function replay(evidence: Evidence, complain: Complain) {
  const { ledger, faults } = evidence;
  const slots = slotsOf(evidence);
  const [open, lastLineAt] = [new Map<string, Call>(), new Map<string, number>()];
  let [repeats, clock] = [0, 0];

  /** A process can be frozen between deciding on a call and making it, which nothing can prevent. */
  const wasCaughtMidCall = ({ by, at }: Entry): boolean =>
    clock - lastLineAt.get(by)! > ROUND_MS / 2 &&
    faults.some(
      ({ kind, silenced, from, to }) =>
        kind === 'freeze' && silenced === by && Math.abs(lastLineAt.get(by)! - from) < 200 && at < to + 1000,
    );

  function begin(call: Call, slot: Slot): void {
    const { attempt } = call.begin;
    for (const earlier of slot.calls.splice(attempt - 1)) {
      repeats++;
      if (!mayBeLost(earlier, faults)) complain(2, `${describe(call)} repeats ${describe(earlier)}`);
    }
    for (let later = slot.after; later && (later.calls.length > 0 || later.isCutShort); later = later.after) {
      for (const earlier of later.calls.splice(0)) {
        repeats++;
        if (!mayBeLost(earlier, faults)) complain(3, `${describe(call)} runs after ${describe(earlier)}`);
      }
    }
    let before = slot.before;
    for (; before?.isCutShort; before = before.before) {
      const last = before.calls.at(-1);
      if (last && !last.end && !mayBeLost(last, faults)) complain(3, `${describe(call)} overlaps ${describe(last)}`);
    }
    if (before && !isFinished(before)) complain(3, `${describe(call)} begins before its key's last record is finished`);
    if (attempt > 1 && slot.calls[attempt - 2]?.end?.event !== 'failed')
      complain(7, `${describe(call)} follows no failure of the attempt before it`);
    slot.calls.push(call);
  }

  for (const entry of ledger) {
    const id = `${entry.by}/${entry.call}`;
    if (entry.event !== 'begin') {
      if (open.has(id)) open.get(id)!.end = entry;
      open.delete(id);
    } else if (wasCaughtMidCall(entry) && slots.get(placeOf(entry))!.calls.length >= entry.attempt) {
      repeats++;
    } else {
      open.set(id, { begin: entry });
      begin(open.get(id)!, slots.get(placeOf(entry))!);
    }
    lastLineAt.set(entry.by, entry.at);
    clock = Math.max(clock, entry.at);
  }
  for (const [place, slot] of slots) {
    if (!slot.isCutShort && slot.calls.length > 0 && !isFinished(slot)) complain(2, `${place} was left half done`);
  }
  return { repeats, standing: (place: string): Call[] => slots.get(place)!.calls };
}
