import { WireReader } from '../core/wire';
import type { Source } from './client';
import { exactInteger, type Library } from './library';

interface Namespace {
  nestedArray: unknown[];
}

interface Type extends Namespace {
  fieldsArray: Field[];
  decode(reader: object): object;
  toObject(message: object, options: object): Fields;
}

interface Field {
  name: string;
  repeated: boolean;
  /** Set for a map. */
  keyType?: string;
  /** An enum has no fields. */
  resolvedType: { fieldsArray?: Field[] } | null;
}

type Fields = Record<string, unknown>;

interface Root extends Namespace {
  define(path: string): Namespace;
  addJSON(nested: unknown): void;
}

interface Protobufjs {
  Root: new () => Root;
  Reader: new (bytes: Buffer) => object;
  Type: new () => Type;
  parse(text: string, root: Root, options: object): { package?: string; imports?: string[] };
  common: { get(file: string): { nested: unknown } | null };
}

const CONVERSION = { longs: BigInt, enums: String, defaults: true };

/** protobufjs names the entry of a 64-bit key by its eight bytes. */
function mapKey(key: string, keyType: string): string {
  if (!keyType.endsWith('64') || key.length !== 8) return key;
  const bytes = Buffer.from(key, 'latin1');
  return `${keyType === 'uint64' || keyType === 'fixed64' ? bytes.readBigUInt64LE() : bytes.readBigInt64LE()}`;
}

function withExactIntegers(value: unknown, fields: Field[] | undefined): unknown {
  if (typeof value === 'bigint') return exactInteger(value);
  if (!fields || value === null) return value;
  const message = value as Fields;
  for (const { name, repeated, keyType, resolvedType } of fields) {
    if (!Object.hasOwn(message, name)) continue;
    const exact = (each: unknown): unknown => withExactIntegers(each, resolvedType?.fieldsArray);
    if (keyType) {
      const entries = Object.entries(message[name] as Fields);
      message[name] = Object.fromEntries(entries.map(([key, each]) => [mapKey(key, keyType), exact(each)]));
    } else message[name] = repeated ? (message[name] as unknown[]).map(exact) : exact(message[name]);
  }
  return message;
}

export function protobufDecoder({ text, references }: Source, library: Library): (bytes: Buffer) => unknown {
  const protobuf = library.codec('protobufjs') as Protobufjs;
  const root = new protobuf.Root();
  const parse = (source: string): ReturnType<Protobufjs['parse']> => protobuf.parse(source, root, { keepCase: true });
  const messagesIn = ({ nestedArray }: Namespace): Type[] =>
    nestedArray.filter((each): each is Type => each instanceof protobuf.Type);

  const main = parse(text);
  // Taken before the references, which can add messages to the same package.
  const topLevel = messagesIn(main.package ? root.define(main.package) : root);
  const imports = [main, ...references.map((reference) => parse(reference.text))].flatMap((file) => file.imports ?? []);
  // The registry does not list Google's well-known types as references.
  for (const file of new Set(imports)) {
    const known = references.some(({ name }) => name === file) ? null : protobuf.common.get(file);
    if (known) root.addJSON(known.nested);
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
