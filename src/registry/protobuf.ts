import { WireReader } from '../core/wire';
import type { Source } from './client';
import { exactInteger, type Library } from './library';

interface Namespace {
  nestedArray: unknown[];
}

interface Type extends Namespace {
  decode(bytes: Buffer): object;
  toObject(message: object, options: object): unknown;
}

interface Root extends Namespace {
  define(path: string): Namespace;
  addJSON(nested: unknown): void;
  resolveAll(): void;
}

interface Protobufjs {
  Root: new () => Root;
  Type: new () => Type;
  parse(text: string, root: Root, options: object): { package?: string; imports?: string[] };
  common: { get(file: string): { nested: unknown } | null };
}

const CONVERSION = { longs: BigInt, enums: String, defaults: true };

function withExactIntegers(value: unknown): unknown {
  if (typeof value === 'bigint') return exactInteger(value);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  const fields = value as Record<string, unknown>;
  for (const name of Object.keys(fields)) fields[name] = withExactIntegers(fields[name]);
  return fields;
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
    return withExactIntegers(type.toObject(type.decode(bytes.subarray(reader.at)), CONVERSION));
  };
}
