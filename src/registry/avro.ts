import type { Source } from './client';
import { exactInteger, type Library } from './library';

interface Tap {
  isValid(): boolean;
}

interface Type {
  fromBuffer(bytes: Buffer): unknown;
  _read(tap: Tap): unknown;
}

interface Avsc {
  Type: { forSchema(schema: unknown, options: object): Type };
  types: { LongType: { __with(methods: object): Type } };
}

const MAX_ITEMS = 10_000_000;

/** avsc refuses some defaults that the registry accepts, and hyphens in a namespace. Decoding needs neither. */
const parseSchema = (schema: string): unknown =>
  JSON.parse(schema, (name, value: unknown) => {
    if (typeof value === 'string' && (name === 'namespace' || value.includes('.'))) value = value.replaceAll('-', '_');
    return name === 'default' ? undefined : value;
  });

/** avsc makes a class for each record, and `z.record` and the like refuse those. */
function plain(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  if (Array.isArray(value)) return value.map(plain);
  const copy: Record<string, unknown> = { ...value };
  for (const name in copy) copy[name] = plain(copy[name]);
  return copy;
}

export function avroDecoder({ text, references }: Source, library: Library): (bytes: Buffer) => unknown {
  const { Type, types } = library.codec('avsc') as Avsc;
  const long = types.LongType.__with({
    fromBuffer: (bytes: Buffer) => exactInteger(bytes.readBigInt64LE()),
    // avsc requires the rest, which decoding never calls.
    toBuffer: () => Buffer.alloc(8),
    fromJSON: Number,
    toJSON: Number,
    isValid: (value: unknown) => typeof value === 'number',
    compare: () => 0,
  });
  let items = 0;
  /** avsc believes any length, and would read on past the end of a damaged record until memory ran out. */
  const bounded = (item: Type): Type =>
    // Defined, not assigned: a record's type is frozen, and so is the `_read` that this would inherit from it.
    Object.create(item, {
      _read: {
        value(tap: Tap) {
          if (!tap.isValid() || ++items > MAX_ITEMS) throw new RangeError('an array or map is longer than the record');
          return item._read(tap);
        },
      },
    }) as Type;
  const collections: object[] = [];
  const options = {
    registry: {},
    wrapUnions: 'auto',
    typeHook(schema: string | { type?: unknown; items?: unknown; values?: unknown }, own: object): Type | undefined {
      if (typeof schema === 'string') return schema === 'long' ? long : undefined;
      if (schema.type === 'long') return long;
      const part = schema.type === 'array' ? 'items' : schema.type === 'map' ? 'values' : undefined;
      if (!part || collections.includes(schema)) return undefined;
      const guarded = { ...schema, [part]: bounded(Type.forSchema(schema[part], own)) };
      collections.push(guarded);
      return Type.forSchema(guarded, own);
    },
  };
  for (const reference of references) Type.forSchema(parseSchema(reference.text), options);
  const type = Type.forSchema(parseSchema(text), options);
  // Confluent's serializer writes a value of plain `bytes` as it is, with no length.
  if (/^\s*("bytes"|\{\s*"type"\s*:\s*"bytes"\s*\})\s*$/.test(text)) return (bytes) => bytes;
  return (bytes) => {
    items = 0;
    return plain(type.fromBuffer(bytes));
  };
}
