// A report as history holds it. Its long lists are written as text, which makes a large one several times smaller:
// positions and offsets as ranges (`0-99,104`), and times as runs (`12*37,13` is 12 ms 37 times, then 13 ms).
import type { Attempts, Report } from './protocol';
import { fromRecordSet, toRecordSet } from './record-set';

const LONG = 16;

type List = number[] | string;
type Lists = 'records' | 'offsets' | 'startedAfterMs' | 'tookMs';
type StoredAttempts = Omit<Attempts, Lists> & { records: List; offsets?: List; startedAfterMs: List; tookMs: List };
export type StoredReport = Omit<Report, 'attempts'> & { attempts: StoredAttempts[] };

function toRuns(values: number[]): string {
  const runs: string[] = [];
  for (let at = 0, end = 1; at < values.length; at = end++) {
    while (values[end] === values[at]) end++;
    runs.push(end - at > 1 ? `${values[at]}*${end - at}` : `${values[at]}`);
  }
  return runs.join(',');
}

function fromRuns(text: string): number[] {
  const values: number[] = [];
  for (const run of text.split(',')) {
    const star = run.indexOf('*');
    const value = +(star < 0 ? run : run.slice(0, star));
    for (let times = star < 0 ? 1 : +run.slice(star + 1); times > 0; times--) values.push(value);
  }
  return values;
}

export function storeReport(report: Report): StoredReport {
  const attempts = report.attempts.map((alike): StoredAttempts => {
    const { records, offsets, startedAfterMs, tookMs } = alike;
    if (records.length < LONG) return alike;
    return {
      ...alike,
      records: toRecordSet(records),
      offsets: offsets && toRecordSet(offsets),
      startedAfterMs: toRuns(startedAfterMs),
      tookMs: toRuns(tookMs),
    };
  });
  return { ...report, attempts };
}

export function readReport(stored: StoredReport): Report {
  const read = (list: List, parse: (text: string) => number[]): number[] =>
    typeof list === 'string' ? parse(list) : list;
  const attempts = stored.attempts.map(({ records, offsets, startedAfterMs, tookMs, ...outcome }) => ({
    ...outcome,
    records: read(records, fromRecordSet),
    offsets: offsets === undefined ? undefined : read(offsets, fromRecordSet),
    startedAfterMs: read(startedAfterMs, fromRuns),
    tookMs: read(tookMs, fromRuns),
  }));
  return { ...stored, attempts };
}
