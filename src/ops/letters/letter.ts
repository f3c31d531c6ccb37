// Dead letters as ackflow, Spring Kafka, Kafka Connect and Kafka Streams write them.
import type { Message } from '../../core/record';
import type { WireReader } from '../../core/wire';
import type { Place } from '../session';
import { FieldReader, type Field } from './fields';

export interface Position extends Place {
  offset: number;
}

export interface DeadLetter {
  /** Where the letter itself is stored. */
  at: Position;
  /** When it was stored. */
  time: number;
  writer: 'ackflow' | 'spring' | 'connect' | 'streams' | 'unknown';
  /** Where the record came from, if the letter says. */
  origin?: Position & { timestamp: number; logAppendTime: boolean };
  group?: string;
  /** The record as it was produced, without the headers that dead-lettering added. */
  record: Message;
  error: { name: string; message: string; stack?: string };
  /** ackflow's own headers, without their prefix: `reason`, `attempts`, `step`, `workflow-id` and so on. */
  details: Record<string, string | undefined>;
}

interface Dialect {
  writer: DeadLetter['writer'];
  /** Followed by `topic`, `partition`, `offset` and `timestamp`. */
  origin: string;
  isBinary: boolean;
  /** The first that is present names the error. */
  names: string[];
  messages: string[];
  stacks: string[];
}

function spring(prefix: string): Dialect {
  const both = (name: string): string[] => [`${prefix}exception-${name}`, `${prefix}key-exception-${name}`];
  return {
    writer: 'spring',
    origin: `${prefix}original-`,
    isBinary: true,
    // The outermost class is usually Spring's own wrapper.
    names: [`${prefix}exception-cause-fqcn`, ...both('fqcn')],
    messages: both('message'),
    stacks: both('stacktrace'),
  };
}

const textual = (writer: Dialect['writer'], prefix: string, ...names: [string, string, string]): Dialect => ({
  writer,
  origin: prefix,
  isBinary: false,
  names: [prefix + names[0]],
  messages: [prefix + names[1]],
  stacks: [prefix + names[2]],
});

const ACKFLOW: Dialect = { ...spring('kafka_dlt-'), writer: 'ackflow', names: ['kafka_dlt-exception-fqcn'] };
const FOREIGN = [
  spring('kafka_dlt-'),
  spring('kafka_'),
  textual('connect', '__connect.errors.', 'exception.class.name', 'exception.message', 'exception.stacktrace'),
  textual('streams', '__streams.errors.', 'exception', 'message', 'stacktrace'),
];
const OWN_COUNT = 'ackflow-original-headers';
const ADDED_BY_OTHERS = /^(kafka_(dlt-|original-|(key-)?exception-)|retry_topic-|__(connect|streams)\.errors\.)/;

function numberIn(bytes: Buffer | null | undefined, isBinary: boolean): number | undefined {
  let number = NaN;
  if (!isBinary) number = bytes?.length ? Number(bytes.toString()) : NaN;
  else if (bytes?.length === 4) number = bytes.readInt32BE();
  else if (bytes?.length === 8) number = bytes.readInt32BE() * 2 ** 32 + bytes.readUInt32BE(4);
  return Number.isSafeInteger(number) && number >= 0 ? number : undefined;
}

/** How many leading headers are the record's own, if ackflow wrote this letter. */
function ownHeaderCount(fields: Field[]): number | undefined {
  // It is written last, but a replicator or a tracer can append more.
  const at = fields.findLastIndex(({ name }) => name === OWN_COUNT || ADDED_BY_OTHERS.test(name));
  const count = fields[at]?.name === OWN_COUNT ? Number(fields[at].text || NaN) : NaN;
  return Number.isInteger(count) && count >= 0 && count <= at ? count : undefined;
}

/** Which header holds what, by position; -1 where there is none. Letters with the same header names share one. */
interface Layout {
  fields: Field[];
  ownCount?: number;
  dialect?: Dialect;
  own: number[];
  details: [name: string, at: number][];
  at: Record<
    'topic' | 'partition' | 'offset' | 'timestamp' | 'timestampType' | 'group' | 'name' | 'message' | 'stack',
    number
  >;
}

function layoutOf(fields: Field[], ownCount?: number): Layout {
  const added = fields.map(({ name }, at) => (at < (ownCount ?? 0) ? '' : name));
  const dialect = ownCount === undefined ? FOREIGN.find(({ origin }) => added.includes(`${origin}topic`)) : ACKFLOW;
  // Each further failure appends its headers: the first set names the true origin, and the last the latest error.
  const first = (name: string): number => (dialect ? added.indexOf(dialect.origin + name) : -1);
  const latest = (names: string[] = []): number =>
    names.map((name) => added.lastIndexOf(name)).find((at) => at >= 0) ?? -1;
  const isOwn = (at: number): boolean => (ownCount === undefined ? !ADDED_BY_OTHERS.test(added[at]) : at < ownCount);
  const ours = dialect === ACKFLOW ? added.slice(0, added.lastIndexOf(OWN_COUNT)) : [];
  return {
    fields,
    ownCount,
    dialect,
    own: [...fields.keys()].filter(isOwn),
    details: ours.flatMap((name, at): Layout['details'] => (name.startsWith('ackflow-') ? [[name.slice(8), at]] : [])),
    at: {
      topic: first('topic'),
      partition: first('partition'),
      offset: first('offset'),
      timestamp: first('timestamp'),
      timestampType: first('timestamp-type'),
      group: added.indexOf('kafka_dlt-original-consumer-group'),
      name: latest(dialect?.names),
      message: latest(dialect?.messages),
      stack: latest(dialect?.stacks),
    },
  };
}

const textAt = (fields: Field[], at: number): string | undefined => (at < 0 ? undefined : fields[at].text);

function originIn(fields: Field[], { dialect, at }: Layout, time: number): DeadLetter['origin'] {
  const numberAt = (index: number): number | undefined =>
    index < 0 ? undefined : numberIn(fields[index].bytes, dialect!.isBinary);
  const [topic, partition, offset] = [textAt(fields, at.topic), numberAt(at.partition), numberAt(at.offset)];
  if (!topic || partition === undefined || offset === undefined) return undefined;
  // Connect and Streams give the letter the record's timestamp. A record without one has -1.
  const timestamp = at.timestamp < 0 ? time : (numberAt(at.timestamp) ?? -1);
  return { topic, partition, offset, timestamp, logAppendTime: textAt(fields, at.timestampType) === 'LogAppendTime' };
}

export class LetterReader {
  private readonly headers = new FieldReader();
  private layout = layoutOf([]);

  /** `reader` is at the start of the letter's body. */
  read(reader: WireReader, place: Position, time: number): DeadLetter {
    const [key, value, fields] = [reader.bytes(), reader.bytes(), this.headers.read(reader)];
    const ownCount = ownHeaderCount(fields);
    const known = this.layout.fields;
    const isAlike = fields.length === known.length && fields.every(({ name }, at) => name === known[at].name);
    if (!isAlike || ownCount !== this.layout.ownCount) this.layout = layoutOf(fields, ownCount);
    const { dialect, own, at } = this.layout;
    const details: DeadLetter['details'] = {};
    for (const [name, index] of this.layout.details) details[name] = fields[index].text;
    return {
      at: place,
      time,
      writer: dialect?.writer ?? 'unknown',
      origin: originIn(fields, this.layout, time),
      group: textAt(fields, at.group),
      record: { key, value, headers: own.map((index) => [fields[index].name, fields[index].bytes]) },
      error: {
        name: textAt(fields, at.name) ?? 'unknown',
        message: textAt(fields, at.message) ?? '',
        stack: textAt(fields, at.stack),
      },
      details,
    };
  }
}

const DAY_MS = 86_400_000;

/**
 * With its original offset, this identifies a letter: copies of one share it, and a later failure of the same record,
 * or of another at a reused offset, does not. It is stored in the log of redrives, so it must never change.
 */
export function seriesOf({ origin, details }: DeadLetter): string {
  const workflowId = details['workflow-id'];
  if (!workflowId) return `${origin!.topic}/${origin!.partition}/day ${Math.floor(origin!.timestamp / DAY_MS)}`;
  return `${workflowId.slice(0, workflowId.lastIndexOf('/'))}/${details['redrive-id'] ?? ''}`;
}
