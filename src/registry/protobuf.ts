import type * as Protobuf from 'protobufjs';
import type { Field, IParserResult, Namespace, Type } from 'protobufjs';
import { WireReader } from '../core/wire';
import type { Source } from './client';
import { exactInteger } from './library';

type Fields = Record<string, unknown>;

/** Types that Confluent's registry knows by itself, as Kafka Connect's converter uses them. */
const BUILT_IN: Record<string, string> = {
  'confluent/type/decimal.proto':
    'package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
  'google/type/date.proto': 'package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }',
  'google/type/timeofday.proto':
    'package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }',
};
const CONVERSION = { longs: BigInt, enums: String, defaults: true };

function withExactIntegers(value: unknown, fields: Field[] | undefined): unknown {
  if (typeof value === 'bigint') return exactInteger(value);
  if (!fields || value === null) return value;
  const message = value as Fields;
  for (const { name, repeated, map, resolvedType } of fields) {
    if (!Object.hasOwn(message, name)) continue;
    // An enum has no fields.
    const exact = (each: unknown): unknown =>
      withExactIntegers(each, (resolvedType as Partial<Type> | null)?.fieldsArray);
    if (map) {
      const entries = Object.entries(message[name] as Fields);
      message[name] = Object.fromEntries(entries.map(([key, each]) => [key, exact(each)]));
    } else message[name] = repeated ? (message[name] as unknown[]).map(exact) : exact(message[name]);
  }
  return message;
}

export function protobufDecoder({ text, references }: Source): (bytes: Buffer) => unknown {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an import would slow every program that loads ackflow
  const protobuf = require('protobufjs') as typeof Protobuf;
  const root = new protobuf.Root();
  const parse = (source: string): IParserResult => protobuf.parse(source, root, { keepCase: true });
  const messagesIn = ({ nestedArray }: Namespace): Type[] =>
    nestedArray.filter((each): each is Type => each instanceof protobuf.Type);

  const main = parse(text);
  // Taken before the references, which can add messages to the same package.
  const topLevel = messagesIn(main.package ? root.define(main.package) : root);
  const imports = [main, ...references.map((reference) => parse(reference.text))].flatMap((file) => file.imports ?? []);
  // The registry does not list its built-in types as references.
  for (const file of new Set(imports)) {
    if (references.some(({ name }) => name === file)) continue;
    if (Object.hasOwn(BUILT_IN, file)) parse(`syntax = "proto3"; ${BUILT_IN[file]}`);
    else root.addJSON(protobuf.common.get(file)?.nested ?? {});
  }

  return (bytes) => {
    // The path to the message within its file comes first. An empty path means the first message.
    const reader = new WireReader(bytes);
    let left = reader.varint();
    let type = left === 0 ? topLevel[0] : undefined;
    for (let among = topLevel; left > 0; left--) {
      type = among[reader.varint()];
      if (!type) break;
      among = messagesIn(type);
    }
    if (!type) throw new RangeError('its message indexes name no message');
    // Not the default reader for a Buffer, which accepts a string that is cut short.
    const message = type.decode(new protobuf.Reader(bytes.subarray(reader.at)));
    return withExactIntegers(type.toObject(message, CONVERSION), type.fieldsArray);
  };
}
