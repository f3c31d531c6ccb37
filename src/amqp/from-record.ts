import { isUtf8 } from 'node:buffer';
import { AMQP } from '../core/queues';
import type { Message } from '../core/record';
import { BINARY, compound, joinSections, LIST, MAP, NULL, sectionsOf, sized, STRING, SYMBOL } from './encoding';
import type { Section } from './encoding';
import * as fields from './fields';
import { encodeValue, plainType } from './values';

const TRUE = Buffer.of(0x41);
const NOT_PROPERTIES = new Set([
  ...fields.FIELDS.map(({ name }) => name),
  ...fields.JMS_ANNOTATIONS,
  AMQP.body,
  AMQP.types,
]);

function orNothing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function bodyOf(value: Buffer | null, kind: string | undefined): Section[] {
  if (!value) return kind === 'none' ? [] : [{ code: fields.VALUE, value: NULL }];
  if (kind === 'text' && isUtf8(value)) return [{ code: fields.VALUE, value: sized(STRING, value) }];
  const sections = kind === 'sections' ? orNothing(() => sectionsOf(value)) : undefined;
  if (sections?.length && sections.every(fields.isBody)) return sections;
  return [{ code: kind === 'binary' ? fields.VALUE : fields.DATA, value: sized(BINARY, value) }];
}

/** A persistent AMQP message. Of headers with one name the last is sent, and a field that makes no sense is left out. */
export function fromRecord({ key, value, headers }: Message): Buffer {
  const byName = new Map(headers);
  const typesText = byName.get(AMQP.types)?.toString();
  const types = new Map(Object.entries((typesText && orNothing(() => JSON.parse(typesText) as object)) ?? {}));
  const header: Buffer[] = [TRUE];
  const properties: Buffer[] = [];
  for (const { name, section, at, types: allowed } of fields.FIELDS) {
    const bytes = byName.get(name);
    const type = allowed.find((each) => each === types.get(name)) ?? allowed[0];
    if (bytes) (section === fields.HEADER ? header : properties)[at] = encodeValue(type, bytes) ?? NULL;
  }
  // A group id is text. Other keys are spelt out, which keeps their records in one group.
  if (key) properties[fields.GROUP_ID_AT] = sized(STRING, isUtf8(key) ? key : Buffer.from(key.toString('hex')));

  const annotations: Buffer[] = [];
  const own: Buffer[] = [];
  for (const [name, bytes] of byName) {
    const annotation = fields.JMS_ANNOTATIONS.includes(name) && encodeValue('byte', bytes);
    if (annotation) annotations.push(sized(SYMBOL, Buffer.from(name.slice(AMQP.prefix.length))), annotation);
    if (NOT_PROPERTIES.has(name)) continue;
    own.push(
      sized(STRING, Buffer.from(name.startsWith(fields.ESCAPE) ? name.slice(fields.ESCAPE.length) : name)),
      encodeValue(types.get(name), bytes) ?? encodeValue(plainType(bytes), bytes)!,
    );
  }
  const section = (code: number, type: number, items: (Buffer | undefined)[]): Section[] =>
    items.length > 0
      ? [
          {
            code,
            value: compound(
              type,
              Array.from(items, (item) => item ?? NULL),
            ),
          },
        ]
      : [];
  return joinSections([
    ...section(fields.HEADER, LIST, header),
    ...section(fields.ANNOTATIONS, MAP, annotations),
    ...section(fields.PROPERTIES, LIST, properties),
    ...section(fields.APPLICATION_PROPERTIES, MAP, own),
    ...bodyOf(value, byName.get(AMQP.body)?.toString()),
  ]);
}
