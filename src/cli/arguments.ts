// Turning the command line's text into values. This is loaded for --help, so it stays light.
import { InvalidArgumentError } from 'commander';
import { parseDuration, type Duration } from '../core/duration';

export function wholeFrom(least: number): (text: string) => number {
  return (text) => {
    const number = /^\d+$/.test(text.trim()) ? Number(text) : NaN;
    if (Number.isSafeInteger(number) && number >= least) return number;
    throw new InvalidArgumentError(`It must be a whole number from ${least}, in digits alone.`);
  };
}

export function positive(text: string): number {
  if (/^\d*\.?\d+$/.test(text.trim()) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

/** A time without a zone would mean one thing on a laptop and another on a server. */
export function moment(text: string): number | Duration {
  if (parseDuration(text) !== undefined) return text.trim();
  const [, day] =
    /^(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d))?$/i.exec(text.trim()) ?? [];
  const time = Date.parse(text.trim());
  // Date.parse takes 30 February for a day in March.
  if (day && !Number.isNaN(time) && new Date(day).toJSON().startsWith(day)) return time;
  throw new InvalidArgumentError(
    'It must be a time ago (2h), a UTC date (2027-01-31), or a time with its zone (2027-01-31T03:00Z).',
  );
}

export function offsetRange(text: string): { first: number; last: number } {
  const [, first, dash, last] = /^(\d+)(-(\d+)?)?$/.exec(text.trim()) ?? [];
  const range = { first: Number(first), last: Number(dash ? (last ?? Number.MAX_SAFE_INTEGER) : first) };
  if (range.first <= range.last && Number.isSafeInteger(range.last)) return range;
  throw new InvalidArgumentError('It must be an offset (120), or a rising range (120-180, or 120- for no end).');
}

export function header(text: string, earlier: [string, string][] = []): [string, string][] {
  const at = text.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('It must be name=value.');
  return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
}

/** An unset shell variable must not turn a filter into "everything". */
export function nonEmpty(text: string): string {
  if (text !== '') return text;
  throw new InvalidArgumentError('It must not be empty.');
}
