// Everything that the verbs print goes through here, since records and errors are anybody's text.
import { isUtf8 } from 'node:buffer';

/** Control characters, and those that reorder or hide text. */
const UNSAFE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const SHORT: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const COLOURS = { red: 31, green: 32, yellow: 33, bold: 1, dim: 2 };

const escape = (character: string): string =>
  SHORT[character] ?? character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** One line that a terminal shows as it is. */
export const safe = (text: string): string => text.replace(UNSAFE, escape);

export function clip(text: string, length: number): string {
  const characters = [...safe(text.slice(0, 2 * length + 1))];
  return characters.length > length ? `${characters.slice(0, Math.max(length - 1, 0)).join('')}…` : characters.join('');
}

export function paint(colour: keyof typeof COLOURS, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text;
}

export function bytesText(bytes: Buffer | null | undefined): string {
  if (!bytes) return '(null)';
  if (bytes.length === 0) return '(empty)';
  return isUtf8(bytes) ? bytes.toString() : `0x${bytes.toString('hex')}`;
}

/** Bytes become a string if they are UTF-8, and `{ base64 }` if not. */
export function toJson(data: unknown): string {
  return safe(
    JSON.stringify(data, function (this: Record<string, unknown>, name, value: unknown) {
      const original = this[name];
      if (!Buffer.isBuffer(original)) return value;
      return isUtf8(original) ? original.toString() : { base64: original.toString('base64') };
    }),
  );
}

export const count = (number: number): string => number.toLocaleString('en-US');
export const counted = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** In UTC. A record's timestamp can be any number. */
export const timeText = (ms: number): string => new Date(ms).toJSON() ?? `${ms}`;

export const placeText = ({ topic, partition, offset }: { topic: string; partition: number; offset: number }): string =>
  `${clip(topic, 249)} ${partition} ${offset}`;

/** Waits while a slow reader catches up. The lines must be safe already. */
export async function print(...lines: string[]): Promise<void> {
  // A failure is for main.ts to judge.
  if (lines.length > 0) await new Promise((resolve) => process.stdout.write(`${lines.join('\n')}\n`, resolve));
}

/** For the person, not for a pipe. */
export function tell(text: string): void {
  process.stderr.write(`${text.split('\n').map(safe).join('\n')}\n`);
}
