// Dead letters as ackflow, Spring Kafka, Kafka Connect and Kafka Streams write them.
import type { Header, Message } from '../../core/record';
import type { Place } from '../session';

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
const ADDED_BY_OTHERS = /^(kafka_(dlt-|original-|(key-)?exception-)|retry_topic-|__(connect|streams)\.errors\.)/;

function numberIn(bytes: Buffer | null | undefined, isBinary: boolean): number | undefined {
  let number = NaN;
  if (!isBinary) number = bytes?.length ? Number(bytes.toString()) : NaN;
  else if (bytes?.length === 4) number = bytes.readInt32BE();
  else if (bytes?.length === 8) number = bytes.readInt32BE() * 2 ** 32 + bytes.readUInt32BE(4);
  return Number.isSafeInteger(number) && number >= 0 ? number : undefined;
}

/** How many leading headers are the record's own, if ackflow wrote this letter. */
function ownHeaderCount(headers: Header[]): number | undefined {
  const [name, value] = headers.at(-1) ?? [];
  const count = name === 'ackflow-original-headers' ? numberIn(value, false) : undefined;
  return count !== undefined && count < headers.length ? count : undefined;
}

export function readLetter({ key, value, headers }: Message, at: Position, time: number): DeadLetter {
  const ownCount = ownHeaderCount(headers);
  const added = ownCount === undefined ? headers : headers.slice(ownCount);
  const own =
    ownCount === undefined ? headers.filter(([name]) => !ADDED_BY_OTHERS.test(name)) : headers.slice(0, ownCount);
  // Each further failure appends its headers: the first set names the true origin, and the last the latest error.
  const first = (wanted: string): Buffer | null | undefined => added.find(([name]) => name === wanted)?.[1];
  const latest = (names: string[] = []): string | undefined => {
    for (const wanted of names) {
      const found = added.findLast(([name]) => name === wanted)?.[1];
      if (found) return found.toString();
    }
    return undefined;
  };
  const dialect = ownCount === undefined ? FOREIGN.find(({ origin }) => first(`${origin}topic`)) : ACKFLOW;
  const details: DeadLetter['details'] = {};
  if (dialect === ACKFLOW) {
    for (const [name, bytes] of added.slice(0, -1))
      if (name.startsWith('ackflow-')) details[name.slice(8)] = bytes?.toString();
  }
  return {
    at,
    time,
    writer: dialect?.writer ?? 'unknown',
    origin: dialect && originIn(dialect, first, time),
    group: first('kafka_dlt-original-consumer-group')?.toString(),
    record: { key, value, headers: own },
    error: {
      name: latest(dialect?.names) ?? 'unknown',
      message: latest(dialect?.messages) ?? '',
      stack: latest(dialect?.stacks),
    },
    details,
  };
}

function originIn(
  { origin, isBinary }: Dialect,
  header: (name: string) => Buffer | null | undefined,
  time: number,
): DeadLetter['origin'] {
  const topic = header(`${origin}topic`)?.toString();
  const partition = numberIn(header(`${origin}partition`), isBinary);
  const offset = numberIn(header(`${origin}offset`), isBinary);
  if (!topic || partition === undefined || offset === undefined) return undefined;
  const stated = header(`${origin}timestamp`);
  // Connect and Streams give the letter the record's timestamp. A record without one has -1.
  const timestamp = stated ? (numberIn(stated, isBinary) ?? -1) : time;
  return {
    topic,
    partition,
    offset,
    timestamp,
    logAppendTime: header(`${origin}timestamp-type`)?.toString() === 'LogAppendTime',
  };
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
