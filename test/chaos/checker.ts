// Judges the seven promises from what was observed. It uses none of ackflow's logic.
import { digestOf, type Script } from '../support/rig/ledger';
import type { DeadLetter } from '../support/rig/rig';
import { placeOf, type Evidence } from './evidence';
import { replay, type Call, type Complain } from './sequence';
import { ATTEMPTS } from './workload';

export const PROMISES = [
  'nothing is lost',
  'no repeats, except of lost rounds',
  'key order',
  'every attempt is on record',
  'bytes are exact',
  'no dead letter is dropped',
  'faults spend no attempts',
];

export interface Judgement {
  /** For each broken promise, by its number: how often, and the first few cases. */
  broken: Record<number, { times: number; examples: string[] }>;
  figures: Record<string, number>;
}

function groupBy<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}

function checkCommits({ commits, records }: Evidence, complain: Complain): void {
  commits.forEach((offsets, at) => {
    if (offsets.some((offset, partition) => offset < commits[at - 1]?.[partition]))
      complain(1, `the commits moved back, from ${commits[at - 1]} to ${offsets}`);
  });
  for (const [partition, all] of groupBy(records, ({ partition }) => `${partition}`)) {
    const [committed, end] = [commits.at(-1)![Number(partition)], Number(all.at(-1)!.offset) + 1];
    if (all.length !== end) complain(1, `only ${all.length} of partition ${partition}'s ${end} records could be read`);
    if (committed !== end) complain(1, `partition ${partition} is committed at ${committed}, and ends at ${end}`);
  }
}

function checkWorkflows({ runs }: Evidence, complain: Complain): void {
  const firstRuns = runs.filter((run) => !run.isContinuation).sort((a, b) => a.firstOffset - b.firstOffset);
  for (const chain of groupBy(firstRuns, ({ partition }) => `${partition}`).values()) {
    chain.forEach(({ workflowId, firstOffset }, at) => {
      if (firstOffset <= chain[at - 1]?.lastOffset)
        complain(2, `${workflowId} holds records that ${chain[at - 1].workflowId} has too`);
    });
  }
  for (const { workflowId, terminatedBy } of runs)
    if (terminatedBy === 'history-service') complain(1, `Temporal terminated ${workflowId}`);
}

function checkLetter(letter: DeadLetter, isHopeless: boolean, { faults }: Evidence, complain: Complain): void {
  const [reason, workflowId] = [letter.header('ackflow-reason'), letter.header('ackflow-workflow-id')];
  const isEarned =
    reason === 'exhausted'
      ? isHopeless && letter.header('ackflow-attempts') === `${ATTEMPTS}`
      : faults.some((fault) => fault.workflowId === workflowId && reason?.startsWith(fault.kind));
  if (!isEarned) complain(7, `${placeOf(letter.source)} was dead-lettered as ${reason}, for no such cause`);
}

const agrees = ({ end }: Call, result?: string): boolean => result === (end?.event === 'done' ? 'handled' : 'failed');

export function judge(evidence: Evidence): Judgement {
  const { records, ledger, letters, runs, faults } = evidence;
  const broken: Judgement['broken'] = {};
  const complain: Complain = (promise, what) => {
    const entry = (broken[promise] ??= { times: 0, examples: [] });
    if (entry.times++ < 5) entry.examples.push(what);
  };
  checkCommits(evidence, complain);
  checkWorkflows(evidence, complain);
  const { repeats, standing } = replay(evidence, complain);

  const entriesAt = groupBy(ledger, placeOf);
  const lettersAt = groupBy(letters, ({ source }) => placeOf(source));
  const recorded = new Map<string, string>();
  for (const { partition, attempts } of runs) {
    for (const { offset, attempt, result, at, tookMs } of attempts) {
      if (['handled', 'failed'].includes(result) && at > 0 && tookMs >= 0) {
        const name = `${placeOf({ partition, offset })}#${attempt}`;
        // A failed write of the dead letter comes later, and counts its own attempts.
        if (!recorded.has(name)) recorded.set(name, result);
      }
    }
  }

  let handled = 0;
  for (const record of records) {
    const place = placeOf(record);
    const [entries, own] = [entriesAt.get(place) ?? [], lettersAt.get(place) ?? []];
    const begins = entries.filter(({ event }) => event === 'begin');
    const isHopeless = (JSON.parse(String(record.value)) as Script).failures! >= ATTEMPTS;
    if (own.length === 0) {
      if (entries.some(({ event }) => event === 'done')) handled++;
      else complain(isHopeless && begins.length > 0 ? 6 : 1, `${place} was neither handled nor dead-lettered`);
    }
    const ids = [...begins.map((entry) => entry.idempotencyKey), ...own.map(({ header }) => header('ackflow-id'))];
    if (new Set(ids).size > 1) complain(2, `${place} has more than one id`);
    const copies = own.map((letter) =>
      digestOf({ ...letter, headers: letter.headers.slice(0, record.headers.length) }),
    );
    const digest = digestOf(record);
    if ([...begins.map((entry) => entry.digest), ...copies].some((seen) => seen !== digest))
      complain(5, `${place} arrived with other bytes`);
    for (const letter of own) checkLetter(letter, isHopeless, evidence, complain);
    if (own.some(({ header }) => header('ackflow-reason') !== 'exhausted')) continue;
    for (const call of standing(place)) {
      const { attempt } = call.begin;
      if (!agrees(call, recorded.get(`${place}#${attempt}`)))
        complain(4, `${place}, attempt ${attempt} is not in history`);
    }
  }

  const lettered = (reason: string): number =>
    [...lettersAt.values()].filter((own) => own.at(-1)!.header('ackflow-reason') === reason).length;
  const figures = {
    records: records.length,
    faults: faults.length,
    handled,
    exhausted: lettered('exhausted'),
    cancelled: lettered('cancelled'),
    terminated: lettered('terminated'),
    repeatedCalls: repeats,
    repeatedLetters: letters.length - lettersAt.size,
    workflowRuns: runs.length,
  };
  return { broken, figures };
}
