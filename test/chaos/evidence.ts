import pLimit from 'p-limit';
import { readAll, type StoredRecord } from '../support/kafka';
import { readRun, type Run } from '../support/rig/histories';
import type { Entry } from '../support/rig/ledger';
import type { DeadLetter, Rig } from '../support/rig/rig';

export interface Fault {
  kind: string;
  from: number;
  to: number;
  /** The process that it kept from reporting to Temporal, or `all`. Only such a fault excuses a repeat. */
  silenced?: string;
  /** The workflow that it terminated or cancelled. */
  workflowId?: string;
}

export interface Evidence {
  /** By partition and offset. */
  records: StoredRecord[];
  ledger: Entry[];
  letters: DeadLetter[];
  runs: Run[];
  faults: Fault[];
  /** The group's offsets, as sampled, ending with the final ones. */
  commits: number[][];
}

export const placeOf = ({ partition, offset }: { partition: number; offset: number | string }): string =>
  `${partition}@${offset}`;

export async function gather(rig: Rig, faults: Fault[], commits: number[][] = []): Promise<Evidence> {
  const limit = pLimit(4);
  return {
    runs: await Promise.all((await rig.workflows()).map((workflow) => limit(() => readRun(rig.client, workflow)))),
    records: await readAll(rig.topic, rig.brokers),
    letters: await rig.deadLetters(),
    ledger: rig.ledger.all,
    commits: [...commits, await rig.committed()],
    faults,
  };
}
