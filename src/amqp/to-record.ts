import { AMQP } from '../core/queues';
import type { Header, Message } from '../core/record';
import { BINARY, contentOf, hasType, itemsOf, joinSections, LIST, MAP, NULL, sectionsOf, STRING } from './encoding';
import type { Section } from './encoding';
import * as fields from './fields';
import { decodeValue, plainType } from './values';

const text = (name: string, value: string): Header => [name, Buffer.from(value)];

function bodyOf(sections: Section[]): { kind?: string; value: Buffer | null } {
  if (sections.length === 0) return { kind: 'none', value: null };
  const [{ code, value }] = sections;
  if (sections.length === 1) {
    if (code === fields.VALUE && value.equals(NULL)) return { value: null };
    if (code === fields.VALUE && hasType(value, STRING)) return { kind: 'text', value: contentOf(value) };
    if (hasType(value, BINARY)) return { kind: code === fields.DATA ? 'data' : 'binary', value: contentOf(value) };
  }
  return { kind: 'sections', value: joinSections(sections) };
}

function read(bytes: Buffer): Message {
  const sections = sectionsOf(bytes);
  const itemsIn = (wanted: number, type: number): Buffer[] =>
    itemsOf(sections.find(({ code }) => code === wanted)?.value, type);
  const headers: Header[] = [];
  const types: [name: string, type: string][] = [];
  const add = (name: string, encoded: Buffer, usualType?: string): void => {
    const [type, value] = decodeValue(encoded);
    if (type !== (usualType ?? plainType(value))) types.push([name, type]);
    headers.push([name, value]);
  };
  const eachEntry = (section: number, visit: (name: string, value: Buffer) => void): void => {
    const items = itemsIn(section, MAP);
    for (let at = 0; at < items.length; at += 2) visit(decodeValue(items[at])[1]?.toString() ?? '', items[at + 1]);
  };

  eachEntry(fields.APPLICATION_PROPERTIES, (name, value) =>
    add(name.startsWith(AMQP.prefix) ? fields.ESCAPE + name : name, value),
  );
  const [header, properties] = [itemsIn(fields.HEADER, LIST), itemsIn(fields.PROPERTIES, LIST)];
  for (const field of fields.FIELDS) {
    const value = (field.section === fields.HEADER ? header : properties).at(field.at);
    if (value && value[0] !== NULL[0]) add(field.name, value, field.types[0]);
  }
  eachEntry(fields.ANNOTATIONS, (name, value) => {
    if (fields.JMS_ANNOTATIONS.includes(AMQP.prefix + name)) add(AMQP.prefix + name, value, 'byte');
  });
  const { kind, value } = bodyOf(sections.filter(fields.isBody));
  if (kind) headers.push(text(AMQP.body, kind));
  if (types.length > 0) headers.push(text(AMQP.types, JSON.stringify(Object.fromEntries(types))));
  return { key: decodeValue(properties[fields.GROUP_ID_AT] ?? NULL)[1], value, headers };
}

/** The group id becomes the key, the body the value, and the rest headers. It never throws: bad bytes are kept whole. */
export function toRecord(bytes: Buffer): Message {
  try {
    return read(bytes);
  } catch (error) {
    return { key: null, value: bytes, headers: [text(AMQP.unreadable, (error as Error).message)] };
  }
}
