import { errorText } from '../../workflows/summaries';
import { letterStats, listLetters, type LetterQuery, type ListedLetter } from '../ops/letters/query';
import { configOf, kafkaSession, type CommonOptions } from './connect';
import { bytesText, clip, count, counted, paint, placeText, print, safe, tell, timeText, toJson } from './output';
import { positionIn, type PlaceArguments } from './place';
import { columns, roomAfter } from './table';

type LetterOptions = CommonOptions & LetterQuery & { limit?: number };

const LISTED = 100;
const SHOWN = 10;
const SHOWN_CHARACTERS = 4000;
const ERROR_ROWS = 15;

/** Returns how many it visited. */
async function eachLetter(
  options: LetterOptions,
  limit: number,
  visit: (letter: ListedLetter) => unknown,
): Promise<number> {
  let seen = 0;
  for await (const letter of listLetters(await kafkaSession(await configOf(options)), options)) {
    if (seen === limit) {
      if (options.limit === undefined) tell(`These are the first ${limit}. Raise --limit, or add a filter.`);
      break;
    }
    await visit(letter);
    seen++;
  }
  return seen;
}

export async function exportLetters(options: LetterOptions): Promise<void> {
  await eachLetter(options, options.limit ?? Infinity, (letter) => print(toJson(letter)));
}

export async function list(options: LetterOptions): Promise<void> {
  if (options.json) return exportLetters(options);
  const rows: string[][] = [];
  const page = async (): Promise<void> => {
    const used = [0, 1, 2].reduce((sum, at) => sum + 2 + Math.max(...rows.map((row) => row[at].length)), 0);
    await print(...columns(rows.splice(0).map((row) => [...row.slice(0, 3), clip(row[3], roomAfter(used))])));
  };
  rows.push(['TIME', 'RECORD', 'KEY', 'ERROR']);
  const listed = await eachLetter(
    options,
    options.limit ?? LISTED,
    async ({ time, origin, at, record, error, resolved }) => {
      const what = `${resolved ? '(redriven) ' : ''}${errorText(error)}`;
      if (
        rows.push([`${timeText(time).slice(0, 19)}Z`, placeText(origin ?? at), clip(bytesText(record.key), 24), what]) >
        LISTED
      )
        await page();
    },
  );
  if (listed === 0) return tell(`No ${options.resolved ? '' : 'unresolved '}dead letters match.`);
  await page();
}

function letterLines({ at, time, writer, origin, record, error, details, resolved }: ListedLetter): string[] {
  const whole = (bytes: Buffer | null): string => clip(bytesText(bytes), SHOWN_CHARACTERS);
  const facts: [string, string][] = [
    ['letter', `${placeText(at)}, written by ${writer} at ${timeText(time)}`],
    ['error', paint('red', clip(errorText(error), SHOWN_CHARACTERS))],
    ...Object.entries(details).map(([name, value = '']): [string, string] => [
      clip(name, 40),
      clip(value, SHOWN_CHARACTERS),
    ]),
    ['key', whole(record.key)],
    ...record.headers.map(([name, value]): [string, string] => ['header', `${clip(name, 200)}: ${whole(value)}`]),
    ['value', whole(record.value)],
  ];
  const stack = error.stack?.split(/\r?\n/).slice(0, 40) ?? [];
  return [
    `${paint('bold', origin ? placeText(origin) : 'Of unknown origin')}: ${resolved ? 'redriven' : 'unresolved'}`,
    ...facts.map(([name, value]) => `  ${name.padEnd(14)} ${value}`),
    ...stack.map((line, at) => `  ${(at === 0 ? 'stack' : '').padEnd(14)} ${paint('dim', clip(line.trim(), 400))}`),
    '',
  ];
}

export async function show(place: PlaceArguments, options: LetterOptions): Promise<void> {
  const { offset = 0, ...where } = positionIn(place, place[0] === undefined, 'filters') ?? {};
  const query = {
    ...options,
    ...(place[0] !== undefined && { ...where, offsets: { first: offset, last: offset } }),
    resolved: true,
  };
  const shown = await eachLetter(query, options.limit ?? SHOWN, (letter) =>
    print(...(options.json ? [toJson(letter)] : letterLines(letter))),
  );
  if (shown === 0) throw new Error('No dead letter matches.');
}

export async function stats(options: LetterOptions): Promise<void> {
  const found = await letterStats(await kafkaSession(await configOf(options)), options);
  if (options.json) return print(toJson(found));
  const { unresolved, resolved, oldest, newest, byError, byReason, byTopic } = found;
  await print(`${counted(unresolved, 'unresolved dead letter')}, ${count(resolved)} redriven`);
  if (oldest === undefined) return;
  const section = (title: string, tally: [string, number][]): string[] => [
    '',
    paint('bold', title),
    ...columns(
      tally
        .sort((a, b) => b[1] - a[1])
        .slice(0, ERROR_ROWS)
        .map(([name, number]) => [count(number), clip(name, roomAfter(14))]),
      '  ',
    ),
    ...(tally.length > ERROR_ROWS ? [`  and ${tally.length - ERROR_ROWS} more, which --json lists`] : []),
  ];
  await print(
    safe(`from ${timeText(oldest)} to ${timeText(newest!)}`),
    ...section(
      'By error',
      byError.map((group) => [errorText(group), group.count]),
    ),
    ...section('By reason', Object.entries(byReason)),
    ...section('By topic', Object.entries(byTopic)),
  );
}
