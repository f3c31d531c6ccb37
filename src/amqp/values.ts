// An AMQP value as a header's bytes and the name of its type: numbers become decimal text, as Kafka's users expect.
import { isUtf8 } from 'node:buffer';
import {
  BINARY,
  contentOf,
  countOf,
  hasType,
  itemsOf,
  LIST,
  MAP,
  NULL,
  sized,
  split,
  STRING,
  SYMBOL,
} from './encoding';

interface Fixed {
  code: number;
  width: number;
  read(bytes: Buffer): string;
  /** Throws if the text is not of this type. */
  write(target: Buffer, text: string): unknown;
}

function integer(code: number, width: number, isSigned: boolean): Fixed {
  const wrap = (value: bigint, bits: number): bigint =>
    isSigned ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
  return {
    code,
    width,
    read: (bytes) => `${wrap(BigInt(`0x0${bytes.toString('hex')}`), 8 * bytes.length)}`,
    write(target, text) {
      const value = BigInt(text);
      if (`${wrap(value, 8 * width)}` !== text) throw new RangeError('out of range');
      const digits = BigInt.asUintN(8 * width, value).toString(16);
      target.write(digits.padStart(2 * width, '0'), 'hex');
    },
  };
}

const decimal = (value: number): string => (Object.is(value, -0) ? '-0' : `${value}`);

function numberIn(text: string): number {
  if (decimal(Number(text)) !== text) throw new RangeError('not a number');
  return Number(text);
}

const FIXED = new Map<string, Fixed>(
  Object.entries({
    ubyte: integer(0x50, 1, false),
    ushort: integer(0x60, 2, false),
    uint: integer(0x70, 4, false),
    ulong: integer(0x80, 8, false),
    byte: integer(0x51, 1, true),
    short: integer(0x61, 2, true),
    int: integer(0x71, 4, true),
    long: integer(0x81, 8, true),
    timestamp: integer(0x83, 8, true),
    float: {
      code: 0x72,
      width: 4,
      read: (bytes) => decimal(bytes.readFloatBE()),
      write: (target, text) => target.writeFloatBE(numberIn(text)),
    },
    double: {
      code: 0x82,
      width: 8,
      read: (bytes) => decimal(bytes.readDoubleBE()),
      write: (target, text) => target.writeDoubleBE(numberIn(text)),
    },
    uuid: {
      code: 0x98,
      width: 16,
      read: (bytes) => bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
      write(target, text) {
        if (target.write(text.replaceAll('-', ''), 'hex') < 16) throw new RangeError('not a UUID');
      },
    },
  } satisfies Record<string, Fixed>),
);

const TYPE_OF_CODE = new Map<number, string>([
  ...[...FIXED].map(([type, { code }]) => [code, type] as const),
  // The short forms.
  [0x43, 'uint'],
  [0x52, 'uint'],
  [0x44, 'ulong'],
  [0x53, 'ulong'],
  [0x54, 'int'],
  [0x55, 'long'],
]);
const [TRUE, FALSE, BOOLEAN] = [0x41, 0x42, 0x56];
/** The empty list, a character, and the three sizes of decimal. */
const OTHER_SIMPLE = [0x45, 0x73, 0x74, 0x84, 0x94];

/** What a header is sent as when nothing says otherwise. */
export const plainType = (bytes: Buffer | null): string => (!bytes ? 'null' : isUtf8(bytes) ? 'string' : 'binary');

/** A value with no text of its own, such as a decimal or a list, has the type `encoded` and stays as it is. */
export function decodeValue(value: Buffer): [type: string, bytes: Buffer | null] {
  const [code] = value;
  if (code === NULL[0]) return ['null', null];
  if (code === TRUE || code === FALSE) return ['boolean', Buffer.from(`${code === TRUE}`)];
  if (code === BOOLEAN) return ['boolean', Buffer.from(`${value[1] !== 0}`)];
  if (hasType(value, BINARY)) return ['binary', contentOf(value)];
  if ((hasType(value, STRING) || hasType(value, SYMBOL)) && isUtf8(contentOf(value)))
    return [hasType(value, STRING) ? 'string' : 'symbol', contentOf(value)];
  const type = TYPE_OF_CODE.get(code);
  return type ? [type, Buffer.from(FIXED.get(type)!.read(value.subarray(1)))] : ['encoded', value];
}

/** A broker may drop the connection at a value that it cannot read. Arrays and described values never pass. */
function isSound(value: Buffer): boolean {
  const kind = [LIST, MAP].find((code) => hasType(value, code));
  if (!kind) return OTHER_SIMPLE.includes(value[0]) || decodeValue(value)[0] !== 'encoded';
  const items = itemsOf(value, kind);
  return items.length === countOf(value) && items.every(isSound);
}

/** Undefined if the bytes are not of that type: any Kafka producer can write the header that names it. */
export function encodeValue(type: unknown, bytes: Buffer | null): Buffer | undefined {
  if (!bytes) return NULL;
  if (type === 'binary') return sized(BINARY, bytes);
  if (type === 'string' || type === 'symbol')
    return isUtf8(bytes) ? sized(type === 'string' ? STRING : SYMBOL, bytes) : undefined;
  if (type === 'boolean' && /^(true|false)$/.test(bytes.toString()))
    return Buffer.of(bytes.toString() === 'true' ? TRUE : FALSE);
  try {
    if (type === 'encoded') return split(bytes).length === 1 && isSound(bytes) ? bytes : undefined;
    const fixed = FIXED.get(type as string);
    if (!fixed) return undefined;
    const value = Buffer.allocUnsafe(1 + fixed.width).fill(fixed.code);
    fixed.write(value.subarray(1), bytes.toString());
    return value;
  } catch {
    return undefined;
  }
}
