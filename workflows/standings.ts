import type { RecordSet, Results, Task } from './protocol';
import { fromRecordSet, toRecordSet } from './record-set';

/** Never changed in place: records that fare alike share one, which keeps rounds and carried state small. */
export interface Standing {
  readonly task: Task;
  readonly due?: number;
  readonly hold?: 'key' | 'partition';
  /** Rounds lost in a row with this record in them. */
  readonly losses?: number;
  /** The most records that its next round may hold, while a crash is being narrowed down. */
  readonly company?: number;
}

export type SavedStandings = { records: RecordSet; standing: Standing; results?: Results[] }[];

const RECENT_STANDINGS = 32;
const UNTRIED: Standing = { task: { turn: 0 } };

/** At least its size as JSON, for which a character outside ASCII can take three bytes. */
const jsonSize = (value: unknown): number => JSON.stringify(value).replace(/[^ -~]/g, '...').length;

/** The standing of each unfinished record of a batch. */
export class Standings {
  private readonly byRecord: (Standing | undefined)[];
  private readonly sizes = new WeakMap<Standing, number>();
  private readonly recent = new Map<string, Standing>();
  private readonly results = new Map<number, { value: Results; size: number }>();
  private resultBytes = 0;
  private groups?: ReadonlyMap<Standing, readonly number[]>;
  private open: number[];
  private someFinished = false;

  constructor(count: number, saved?: SavedStandings) {
    this.byRecord = new Array<Standing | undefined>(count).fill(saved ? undefined : UNTRIED);
    for (const { records, standing, results } of saved ?? []) {
      const alike = fromRecordSet(records);
      for (const record of alike) this.byRecord[record] = standing;
      this.setResults(alike, results);
    }
    this.open = [...this.byRecord.keys()];
    this.someFinished = saved !== undefined;
  }

  /** In offset order. */
  get unfinished(): readonly number[] {
    if (this.someFinished) this.open = this.open.filter((record) => this.byRecord[record]);
    this.someFinished = false;
    return this.open;
  }

  of(record: number): Standing {
    return this.byRecord[record]!;
  }

  finish(records: readonly number[]): void {
    for (const record of records) this.byRecord[record] = undefined;
    this.setResults(records, undefined);
    this.someFinished = true;
    this.groups = undefined;
  }

  /** The lists run in parallel. Without the second, the records' results are dropped. */
  setResults(records: readonly number[], values: Results[] | undefined): void {
    if (!values && this.results.size === 0) return;
    records.forEach((record, at) => {
      const size = values ? jsonSize(values[at]) + 1 : 0;
      this.resultBytes += size - this.sizeOfResults(record);
      if (values) this.results.set(record, { value: values[at], size });
      else this.results.delete(record);
    });
  }

  /** Undefined if none of the records has any. */
  resultsOf(records: readonly number[]): Results[] | undefined {
    if (this.results.size === 0 || !records.some((record) => this.results.has(record))) return undefined;
    return records.map((record) => this.results.get(record)?.value ?? {});
  }

  sizeOfResults(record: number): number {
    return this.results.size === 0 ? 0 : (this.results.get(record)?.size ?? 0);
  }

  edit(records: readonly number[], change: (standing: Standing) => Standing): void {
    for (const [standing, alike] of this.group(records)) {
      const changed = this.shared(change(standing));
      for (const record of alike) this.byRecord[record] = changed;
    }
    this.groups = undefined;
  }

  /** Leaves out finished records. */
  group(records?: readonly number[]): ReadonlyMap<Standing, readonly number[]> {
    if (!records) return (this.groups ??= this.group(this.unfinished));
    const groups = new Map<Standing, number[]>();
    for (const record of records) {
      const standing = this.byRecord[record];
      if (standing && !groups.get(standing)?.push(record)) groups.set(standing, [record]);
    }
    return groups;
  }

  sizeOf(standing: Standing): number {
    let size = this.sizes.get(standing);
    if (size === undefined) {
      size = jsonSize(standing) + 32;
      this.sizes.set(standing, size);
    }
    return size;
  }

  get size(): number {
    return [...this.group().keys()].reduce((sum, standing) => sum + this.sizeOf(standing), this.resultBytes);
  }

  /** Records that failed with different errors can still stand alike. */
  private shared(standing: Standing): Standing {
    const json = JSON.stringify(standing);
    if (this.recent.size > RECENT_STANDINGS) this.recent.clear();
    if (!this.recent.has(json)) this.recent.set(json, standing);
    return this.recent.get(json)!;
  }

  save(): SavedStandings {
    return [...this.group()].map(([standing, records]) => ({
      records: toRecordSet(records),
      standing,
      results: this.resultsOf(records),
    }));
  }
}
