import type { RecordSet } from './protocol';

export function toRecordSet(records: readonly number[]): RecordSet {
  const ranges: string[] = [];
  for (let at = 0; at < records.length; at++) {
    const first = records[at];
    while (records[at + 1] === records[at] + 1) at++;
    ranges.push(first === records[at] ? `${first}` : `${first}-${records[at]}`);
  }
  return ranges.join(',');
}

export function fromRecordSet(set: RecordSet): number[] {
  const records: number[] = [];
  for (const range of set ? set.split(',') : []) {
    const [first, last = first] = range.split('-').map(Number);
    for (let record = first; record <= last; record++) records.push(record);
  }
  return records;
}
