// JSON in which an integer beyond 2^53 is a BigInt, where JSON.parse would round it.
import { randomUUID } from 'node:crypto';

const MAX_DIGITS = 1000;
/** 2^53 has this many. */
const UNSAFE_DIGITS = 16;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d+)(\.\d+)?([eE][+-]?\d+)?/g;
/** Random, so that no record can hold it. */
const MARK = `${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');

function isDigit(text: string, at: number): boolean {
  const code = at >= 0 && at < text.length ? text.charCodeAt(at) : 0;
  return code >= 48 && code <= 57;
}

/** Any long run of digits covers one of the places probed. A regular expression took half as long as the parse. */
function mayHoldBigInteger(text: string): boolean {
  for (let probe = UNSAFE_DIGITS - 1; probe < text.length; probe += UNSAFE_DIGITS) {
    if (!isDigit(text, probe)) continue;
    let start = probe;
    while (isDigit(text, start - 1)) start--;
    while (isDigit(text, probe + 1)) probe++;
    if (probe - start + 1 >= UNSAFE_DIGITS && (start === 0 || /[\s:,[-]/.test(text[start - 1]))) return true;
  }
  return false;
}

export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!mayHoldBigInteger(text)) return value;
  const marked = text.replace(STRING_OR_NUMBER, (token, whole?: string, fraction?: string, exponent?: string) => {
    if (!whole || exponent || /[1-9]/.test(fraction ?? '') || Number.isSafeInteger(Number(whole))) return token;
    if (whole.length > MAX_DIGITS) throw new RangeError(`it holds an integer of more than ${MAX_DIGITS} digits`);
    return `"${MARK}${whole}"`;
  });
  if (marked === text) return value;
  return JSON.parse(marked, (_, each: unknown) =>
    typeof each === 'string' && each.startsWith(MARK) ? BigInt(each.slice(MARK.length)) : each,
  );
}

export function stringifyJson(value: unknown): string | undefined {
  const text = JSON.stringify(value, (_, each: unknown) => (typeof each === 'bigint' ? `${MARK}${each}` : each));
  return (text as string | undefined)?.replace(MARKED, '$1');
}
