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

export function avroDecoder({ text, references }: Source, library: Library): (bytes: Buffer) => unknown {
  const { Type, types } = library.codec('avsc') as Avsc;
  const long = types.LongType.__with({
    fromBuffer: (bytes: Buffer) => exactInteger(bytes.readBigInt64LE()),
    // The rest is called only for the schema's defaults, which decoding never uses.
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
  for (const reference of references) Type.forSchema(JSON.parse(reference.text), options);
  const type = Type.forSchema(JSON.parse(text), options);
  // Confluent's serializer writes a value of plain `bytes` as it is, with no length.
  if (/^\s*("bytes"|\{\s*"type"\s*:\s*"bytes"\s*\})\s*$/.test(text)) return (bytes) => bytes;
  return (bytes) => {
    items = 0;
    return type.fromBuffer(bytes);
  };
}
