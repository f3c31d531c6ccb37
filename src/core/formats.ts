// From a record's bytes to the value that a handler gets. No message here quotes the record.
import { isAnyArrayBuffer } from 'node:util/types';
import { namedError } from './errors';
import { parseJson, stringifyJson } from './json';
import type { KafkaRecord } from './record';

export type Format = 'json' | 'text' | 'bytes' | ((record: KafkaRecord) => unknown);

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}

type Validated<Value> = { readonly value: Value; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** A zod schema, or any other that implements Standard Schema. */
export interface Schema<Value = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Validated<Value> | Promise<Validated<Value>>;
    readonly types?: { readonly output: Value };
  };
}

const MAX_ISSUES = 10;
const utf8 = new TextDecoder('utf-8', { fatal: true });

function text(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw namedError('DecodingError', `the value is not UTF-8 text${hint(bytes)}`);
  }
}

function hint(bytes: Uint8Array): string {
  return bytes.length > 5 && bytes[0] === 0 ? '; it starts like a Schema Registry value, so see `schemaRegistry`' : '';
}

function json(bytes: Uint8Array): unknown {
  if (bytes.length === 0) throw namedError('DecodingError', 'the value is empty, which is not valid JSON');
  const source = text(bytes);
  try {
    return parseJson(source);
  } catch (error) {
    const { name, message } = error as Error;
    if (name === 'RangeError') throw namedError('DecodingError', `the value is past a limit: ${message}`);
    const where = / at position \d+(?= \(line|$)/.exec(message)?.[0] ?? '';
    throw namedError('DecodingError', `the value is not valid JSON${where}${hint(bytes)}`);
  }
}

/** The bytes are copied, because a handler that changed them would change the dead letter. */
export const BUILT_IN_FORMATS = { json, text, bytes: (bytes: Uint8Array): Buffer => Buffer.from(bytes) };

export function valueOrThrow(validated: Validated<unknown>): unknown {
  if (!validated.issues) return validated.value;
  const issues = validated.issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => {
    const place = path.map((part) => String(typeof part === 'object' ? part.key : part)).join('.');
    return place ? `${place}: ${message}` : message;
  });
  throw namedError('SchemaError', issues.join('; '));
}

export const isBytes = (value: unknown): value is ArrayBufferLike | ArrayBufferView =>
  isAnyArrayBuffer(value) || ArrayBuffer.isView(value);

/** The other way: bytes and text as they are, null as a tombstone, and anything else as JSON. */
export function bytesOf(value: unknown): Buffer | null {
  if (value === null) return null;
  if (isBytes(value)) {
    const view = ArrayBuffer.isView(value) ? value : new DataView(value);
    return Buffer.from(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
  }
  const text = typeof value === 'string' ? value : stringifyJson(value);
  if (text === undefined) throw new TypeError(`a ${typeof value} is not JSON`);
  // JSON makes `{}` of a Map, a Blob or a stream, whatever is in it.
  const kind = text === '{}' && (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  if (kind) throw new TypeError(`a ${kind} is neither bytes nor JSON`);
  return Buffer.from(text);
}
