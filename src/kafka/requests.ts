// The requests that kafkajs cannot make, or whose answers it would spoil. The rest go through Connection.send as they are.
import { errorFromCode, type Connection } from './internals';
import { checkOffset, FieldReader, int16, int32, string } from './fields';

export const READ_COMMITTED = 1;
const ALL_REPLICAS = -1;
const REPLICATION_TIMEOUT_MS = 10_000;
const MAX_FETCH_BYTES = 16 << 20;

export interface Broker {
  nodeId: number;
  host: string;
  port: number;
}

export interface Metadata {
  clusterId: string | null;
  controllerId: number;
  brokers: Broker[];
  topicMetadata: {
    topic: string;
    topicErrorCode: number;
    isInternal: boolean;
    partitionMetadata: { partitionId: number; leader: number }[];
  }[];
}

export interface AbortedTransaction {
  producerId: bigint;
  firstOffset: number;
}

export interface Fetched {
  topic: string;
  partition: number;
  errorCode: number;
  /** Where the partition's committed records end. */
  endOffset: number;
  aborted: AbortedTransaction[];
  /** Record batches as they are on disk. The last may be cut short. */
  batches: Buffer;
}

export function requestMetadata(connection: Connection, topics: string[] | 'all'): Promise<Metadata> {
  // kafkajs encodes an empty list as "all".
  const body = topics !== 'all' && topics.length === 0 ? Buffer.concat([int32(0), Buffer.of(0)]) : undefined;
  const args = { topics: topics === 'all' ? [] : topics, allowAutoTopicCreation: false };
  return connection.send<Metadata>('Metadata', args, { body, keepErrors: true });
}

/** Topic ids came with Metadata version 10, which is past kafkajs's last and uses the compact encoding. */
export async function requestTopicId(connection: Connection, topic: string): Promise<string | undefined> {
  if (!connection.supports('Metadata', 10)) return undefined;
  const name = Buffer.from(topic);
  const size = name.length + 1; // a name has at most 249 bytes
  const body = Buffer.concat([
    Buffer.of(0, 2), // no header tags; one topic
    Buffer.alloc(16), // asked for by name, not id
    size < 0x80 ? Buffer.of(size) : Buffer.of(size | 0x80, size >> 7),
    name,
    Buffer.alloc(5), // no tags; do not create it; no cluster or topic permissions; no tags
  ]);
  const decode = (payload: Buffer): { id: string } => {
    const fields = new FieldReader(payload).skipTags().skip(4);
    for (let brokers = fields.unsignedVarint() - 1; brokers > 0; brokers--) {
      fields.skip(4).skipCompactString().skip(4).skipCompactString().skipTags();
    }
    fields.skipCompactString().skip(4).unsignedVarint(); // cluster id, controller, number of topics
    return { id: fields.skip(2).skipCompactString().take(16).toString('base64url') };
  };
  const { id } = await connection.send('Metadata', { topics: [] }, { version: 10, body, decode });
  return /^A+$/.test(id) ? undefined : id;
}

/** One batch to one partition, so that an answer without an error can only mean that all of it is stored. */
export async function requestProduce(
  connection: Connection,
  topic: string,
  partition: number,
  batch: Buffer,
): Promise<void> {
  const body = Buffer.concat([
    int16(-1), // no transaction
    int16(ALL_REPLICAS),
    int32(REPLICATION_TIMEOUT_MS),
    ...[int32(1), string(topic), int32(1), int32(partition), int32(batch.length), batch],
  ]);
  const { topics } = await connection.send<{ topics: { partitions: { errorCode: number }[] }[] }>(
    'Produce',
    { acks: ALL_REPLICAS, topicData: [] },
    { body, keepErrors: true },
  );
  const { errorCode } = topics[0].partitions[0];
  if (errorCode) throw errorFromCode(errorCode);
}

/** Leaves the batches undecoded and each partition's error with that partition. */
export async function requestFetch(
  connection: Connection,
  wanted: { topic: string; partition: number; offset: number; maxBytes: number }[],
  maxWaitTime: number,
): Promise<Fetched[]> {
  const topics = wanted.map(({ topic, partition, offset, maxBytes }) => ({
    topic,
    partitions: [{ partition, fetchOffset: String(offset), maxBytes }],
  }));
  const args = { topics, maxWaitTime, minBytes: 1, maxBytes: MAX_FETCH_BYTES, isolationLevel: READ_COMMITTED };
  const { errorCode, fetched } = await connection.send('Fetch', args, { holdMs: maxWaitTime, decode: decodeFetch });
  if (errorCode) throw errorFromCode(errorCode);
  return fetched;
}

function decodeFetch(
  payload: Buffer,
  version: number,
): { clientSideThrottleTime: number; errorCode: number; fetched: Fetched[] } {
  const fields = new FieldReader(payload);
  const throttleMs = fields.int32();
  const errorCode = version >= 7 ? fields.int16() : 0;
  if (version >= 7) fields.skip(4); // session id
  const topics = fields.array(() => {
    const topic = fields.take(fields.int16()).toString();
    return fields.array((): Fetched => {
      const partition = fields.int32();
      const errorCode = fields.int16();
      const endOffset = Number(fields.skip(8).int64()); // after the high watermark
      if (version >= 5) fields.skip(8); // first offset
      const aborted = fields.array(() => ({
        producerId: fields.int64(),
        firstOffset: checkOffset(Number(fields.int64())),
      }));
      if (version >= 11) fields.skip(4); // preferred replica
      const batches = fields.take(Math.max(fields.int32(), 0));
      // A small slice would keep the other partitions' data alive for as long as this one goes unread.
      return {
        topic,
        partition,
        errorCode,
        endOffset,
        aborted,
        batches: batches.length * 8 < payload.length ? Buffer.from(batches) : batches,
      };
    });
  });
  return { clientSideThrottleTime: version >= 8 ? throttleMs : 0, errorCode, fetched: topics.flat() };
}
