// The values that `send` publishes. They go out as they were written, and are parsed only to be checked.
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { ConfigError } from '../core/errors';
import { parseJson } from '../core/json';

export interface Value {
  text: string;
  /** For messages. */
  where: string;
}

export async function valuesIn(file: string, isJson: boolean): Promise<Value[]> {
  const name = file === '-' ? 'standard input' : file;
  let text: string;
  try {
    const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file));
    text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const isEncoding = code === 'ERR_ENCODING_INVALID_ENCODED_DATA';
    throw new ConfigError([
      isEncoding ? `${name} is not UTF-8 text. Save it as UTF-8.` : `Cannot read ${name}: ${message}`,
    ]);
  }
  const values = text
    .split(/\r\n?|\n/)
    .map((line, at) => ({ text: isJson ? line.trim() : line, where: `Line ${at + 1} of ${name}` }))
    .filter((value) => value.text !== '');
  if (values.length === 0) throw new ConfigError([`${name} has no records.`]);
  return values;
}

export function parsed({ text, where }: Value): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    const hint = where.startsWith('Line')
      ? 'Each line must be one whole JSON value (`jq -c` writes that)'
      : 'Quote it for the shell';
    throw new ConfigError([
      `${where} is not JSON: ${(error as Error).message}. ${hint}, or pass --raw. Nothing was sent.`,
    ]);
  }
}

export function keyIn(value: Value, field: string): string {
  const own = (holder: unknown, name: string): unknown =>
    typeof holder === 'object' && holder !== null && Object.hasOwn(holder, name)
      ? (holder as Record<string, unknown>)[name]
      : undefined;
  const key = field.split('.').reduce(own, parsed(value));
  if (typeof key === 'string' || typeof key === 'bigint' || Number.isSafeInteger(key)) return `${key as string}`;
  throw new ConfigError([
    `${value.where} has no text or whole number in field "${field}", to be its key. Nothing was sent.`,
  ]);
}
