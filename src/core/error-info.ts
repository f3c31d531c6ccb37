import { join } from 'node:path';
import type { ErrorInfo } from '../../workflows/protocol';
import { withCauses } from './errors';

const MAX_NAME = 100;
const MAX_MESSAGE = 1000;
const MAX_STACK = 2000;
/** The frames that call a handler say nothing about its error, and would be most of a dead letter. */
const OWN_FRAMES = join(__dirname, '../../activities/');

function cut(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

function nameOf(thrown: unknown): string {
  const { name, constructor } = (thrown ?? {}) as Partial<Error>;
  if (typeof name !== 'string' || !('message' in (thrown as object))) return 'NonError';
  // Most subclasses never set their name.
  return cut(name === 'Error' && constructor !== Object ? constructor?.name || name : name, MAX_NAME);
}

function messageOf(thrown: unknown): string {
  const { message } = (thrown ?? {}) as Partial<Error>;
  if (typeof message === 'string') return message;
  return typeof thrown === 'object' && thrown !== null ? JSON.stringify(thrown) : String(thrown);
}

/** A cause that JSON cannot hold, such as an HTTP response, must not cost the error its own words. */
function causeText(cause: unknown): string {
  try {
    return cut(messageOf(cause), MAX_MESSAGE);
  } catch {
    return '';
  }
}

/** Whatever was thrown, as bounded text. Formatting a stack is slow, so it is left out unless asked for. */
export function describeError(thrown: unknown, withStack = false): ErrorInfo {
  try {
    const chain = withCauses(thrown);
    const messages = [cut(messageOf(thrown), MAX_MESSAGE), ...chain.slice(1).map(causeText)];
    const message = messages.reduce((text, cause) => (text.includes(cause) ? text : `${text}: ${cause}`));
    const info: ErrorInfo = { name: nameOf(thrown), message: cut(message, MAX_MESSAGE) };
    const code = chain.map((error) => (error as { code?: unknown } | null)?.code).find((each) => each != null);
    if (typeof code === 'string' || typeof code === 'number') info.code = cut(`${code}`, MAX_NAME);
    if (chain.length > 1) info.cause = nameOf(chain[1]);
    if (withStack) info.stack = framesOf(thrown);
    return info;
  } catch {
    return { name: 'NonError', message: 'something that cannot be described was thrown' };
  }
}

/** When many records fail, it is nearly always in one place. */
let last: { text?: string; frames?: string } = {};

function framesOf(thrown: unknown): string | undefined {
  const { stack, message } = (thrown ?? {}) as Partial<Error>;
  if (typeof stack !== 'string') return undefined;
  const text = stack.replace(message ?? '', '');
  if (text !== last.text) {
    const lines = text.split('\n').filter((line) => /^\s+at /.test(line) && !line.includes(OWN_FRAMES));
    last = { text, frames: cut(lines.join('\n'), MAX_STACK) || undefined };
  }
  return last.frames;
}
