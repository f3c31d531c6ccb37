// JSON in which an integer beyond 2^53 is a BigInt, where JSON.parse would round it.
import { randomUUID } from 'node:crypto';

const MAX_DIGITS = 1000;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d+)(\.\d+)?([eE][+-]?\d+)?/g;
/** Random, so that no record can hold it. */
const MARK = `${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');

/** Walking the value is quicker than searching its text, and a list of its own survives any depth. */
function mayHoldBigInteger(root: unknown): boolean {
  const left = [root];
  while (left.length > 0) {
    const value = left.pop();
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return true;
    if (Array.isArray(value)) for (const each of value) left.push(each);
    else if (typeof value === 'object') for (const name in value) left.push((value as Record<string, unknown>)[name]);
  }
  return false;
}

export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!mayHoldBigInteger(value)) return value;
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
  try {
    return JSON.stringify(value);
  } catch {
    // It refuses a BigInt. A replacer takes several times as long, so it is not the first try.
    const text = JSON.stringify(value, (_, each: unknown) => (typeof each === 'bigint' ? `${MARK}${each}` : each));
    return text.replace(MARKED, '$1');
  }
}
