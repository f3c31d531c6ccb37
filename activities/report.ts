import {
  STATE_BYTES,
  type Attempts,
  type Checkpoints,
  type Outcome,
  type Report,
  type Results,
} from '../workflows/protocol';
import type { Ledger } from './ledger';

interface Group {
  outcome: Outcome;
  alike: Attempts;
}

/** As many checkpoints of running records as one report or heartbeat has room for. */
export function checkpointsOf(ledger: Ledger, records: Iterable<number>): Checkpoints | undefined {
  let checkpoints: Checkpoints | undefined;
  let bytes = 0;
  for (const record of records) {
    const checkpoint = ledger.running[record]?.checkpoint;
    if (checkpoint === undefined) continue;
    bytes += Buffer.byteLength(JSON.stringify(checkpoint));
    if (bytes > STATE_BYTES) break;
    (checkpoints ??= {})[record] = checkpoint;
  }
  return checkpoints;
}

/**
 * The outcomes of `records`, which must ascend. Those past the report's size are listed as running and collected
 * later. They are always the last ones, so a record is never stored as finished before an earlier one of its key.
 */
export function reportOn(ledger: Ledger, records: Iterable<number>, beganAt: number, queue: string): Report {
  const byIdentity = new Map<Outcome, Group>();
  const byContent = new Map<string, Group>();
  const running: number[] = [];
  let bytes = 0;
  for (const record of records) {
    if (ledger.running[record] || bytes > STATE_BYTES) {
      running.push(record);
      continue;
    }
    const outcome = ledger.outcomes[record]!;
    const results = ledger.results.size > 0 ? ledger.results.get(record) : undefined;
    let group = byIdentity.get(outcome);
    if (!group) {
      const content = `${results !== undefined} ${JSON.stringify(outcome)}`;
      group = byContent.get(content);
      if (!group) {
        const offsets = outcome.result === 'handled' && outcome.attempt === 1 ? undefined : [];
        const lists = { records: [], offsets, startedAfterMs: [], tookMs: [], results: results ? [] : undefined };
        byContent.set(content, (group = { outcome, alike: Object.assign({}, outcome, lists) }));
        byIdentity.set(outcome, group);
        bytes += Buffer.byteLength(content) + 64;
      }
      // The ledger outlives the round, and thousands of copies of one error and its stack add up.
      ledger.outcomes[record] = group.outcome;
    }
    const { alike } = group;
    if (results) {
      alike.results!.push(JSON.parse(results) as Results);
      bytes += Buffer.byteLength(results) + 1;
    }
    alike.records.push(record);
    alike.offsets?.push(ledger.batch.offsets[record]);
    alike.startedAfterMs.push(Math.round(ledger.startedAt[record] - beganAt));
    alike.tookMs.push(Math.round(ledger.tookMs[record]));
  }
  return {
    startedAt: new Date(Date.now() - (performance.now() - beganAt)).toISOString(),
    attempts: [...byContent.values()].map(({ alike }) => alike),
    running: running.length > 0 ? { queue, records: running, checkpoints: checkpointsOf(ledger, running) } : undefined,
  };
}
