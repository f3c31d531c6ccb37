// AMQP 1.0's encoding, as far as cutting values apart and putting them together. rhea's own decoding forgets types,
// rounds longs, and drops the connection at a message that it cannot read.

export const NULL = Buffer.of(0x40);
export const [BINARY, STRING, SYMBOL, LIST, MAP] = [0xa0, 0xa1, 0xa3, 0xc0, 0xc1];
const DESCRIBED = 0x00;
const EMPTY_LIST = 0x45;
const SMALL_ULONG = 0x53;
const ULONG = 0x80;
/** In the code of a value that states its size, this bit makes the size four bytes and not one. */
const WIDE = 0x10;
const FIXED_WIDTHS = [0, 1, 2, 4, 8, 16];

export const SECTIONS = {
  'amqp:header:list': 0x70,
  'amqp:delivery-annotations:map': 0x71,
  'amqp:message-annotations:map': 0x72,
  'amqp:properties:list': 0x73,
  'amqp:application-properties:map': 0x74,
  'amqp:data:binary': 0x75,
  'amqp:amqp-sequence:list': 0x76,
  'amqp:amqp-value:*': 0x77,
  'amqp:footer:map': 0x78,
} as const;

export interface Section {
  code: number;
  value: Buffer;
}

const sizeWidth = (code: number): number => (code & WIDE ? 4 : 1);

function endOf(data: Buffer, at: number): number {
  for (let values = 1; values > 0 && at <= data.length; values--) {
    const code = data[at++] as number | undefined;
    if (code === undefined) break;
    if (code === DESCRIBED) values += 2;
    else if (code < 0x40) throw new RangeError(`0x${code.toString(16)} is not a type`);
    else if (code < BINARY) at += FIXED_WIDTHS[(code >> 4) - 4];
    else at += sizeWidth(code) + (at + sizeWidth(code) > data.length ? 0 : data.readUIntBE(at, sizeWidth(code)));
  }
  if (at > data.length) throw new RangeError('a value runs past the end');
  return at;
}

/** Encoded values that follow each other. */
export function split(data: Buffer): Buffer[] {
  const values: Buffer[] = [];
  for (let at = 0; at < data.length;) values.push(data.subarray(at, (at = endOf(data, at))));
  return values;
}

export const hasType = (value: Buffer, code: number): boolean => (value[0] & ~WIDE) === code;

/** The bytes of a binary, a string or a symbol. */
export const contentOf = (value: Buffer): Buffer => value.subarray(1 + sizeWidth(value[0]));

/** How many items a list or a map says that it has. */
export const countOf = (value: Buffer): number => contentOf(value).readUIntBE(0, sizeWidth(value[0]));

/** A map's items are its keys and values in turn. */
export function itemsOf(value: Buffer | undefined, code: number): Buffer[] {
  if (!value || value.equals(NULL) || value[0] === EMPTY_LIST) return [];
  if (!hasType(value, code)) throw new RangeError(`a section is not the ${code === MAP ? 'map' : 'list'} it should be`);
  const items = split(value.subarray(1 + 2 * sizeWidth(value[0])));
  if (code === MAP && items.length % 2 > 0) throw new RangeError('a map has a key with no value');
  return items;
}

function codeOf(descriptor: Buffer): number | undefined {
  if (descriptor[0] === SMALL_ULONG) return descriptor[1];
  if (descriptor[0] === ULONG) return Number(descriptor.readBigUInt64BE(1));
  return SECTIONS[contentOf(descriptor).toString() as keyof typeof SECTIONS];
}

export function sectionsOf(message: Buffer): Section[] {
  return split(message).map((section) => {
    const [descriptor, value] = section[0] === DESCRIBED ? split(section.subarray(1)) : [];
    const code = (descriptor && codeOf(descriptor)) ?? 0;
    if (!(code >= 0x70 && code <= 0x78)) throw new RangeError('it has a section of an unknown kind');
    return { code, value };
  });
}

export function sized(code: number, content: Buffer): Buffer {
  const wide = content.length > 255 ? code | WIDE : code;
  const value = Buffer.allocUnsafe(1 + sizeWidth(wide) + content.length);
  value[0] = wide;
  content.copy(value, value.writeUIntBE(content.length, 1, sizeWidth(wide)));
  return value;
}

export function compound(code: number, items: Buffer[]): Buffer {
  const value = Buffer.concat([Buffer.allocUnsafe(9), ...items]);
  value[0] = code | WIDE;
  value.writeUInt32BE(items.length, value.writeUInt32BE(value.length - 5, 1));
  return value;
}

export const joinSections = (sections: Section[]): Buffer =>
  Buffer.concat(sections.flatMap(({ code, value }) => [Buffer.from([DESCRIBED, SMALL_ULONG, code]), value]));
