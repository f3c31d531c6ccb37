import type { KafkaConfig } from 'kafkajs';
import type { Logger } from '../core/logger';
import { Admin, type Bounds, type Commit, type NewTopic, type TopicDescription } from './admin';
import { Cluster } from './cluster';
import { explain, hasType, KafkaError, messageOf } from './errors';
import { Fetcher } from './fetcher';
import { Member, type JoinOptions, type Membership } from './membership';
import { Publisher, type OutgoingMessage } from './publisher';
import type { PartitionReader } from './reader';
import { atMost, retrying } from './retry';

export type { Bounds, Commit, NewTopic, TopicDescription } from './admin';
export type { Claim } from './generation';
export type { JoinOptions, Membership } from './membership';
export type { OutgoingMessage } from './publisher';
export type { PartitionReader } from './reader';

/** kafkajs's connection options. `retry`, `enforceRequestTimeout`, `logLevel` and `logCreator` have no effect. */
export type KafkaOptions = KafkaConfig;

/** Offsets are numbers; one past 2^53 - 1 is refused. No call creates a topic, except createTopic. */
export interface KafkaClient {
  clusterId: string;
  /** Leaves out Kafka's own topics. */
  listTopics(): Promise<string[]>;
  /** Undefined if the topic is missing. */
  describeTopic(topic: string): Promise<TopicDescription | undefined>;
  /** Uses the broker's default replication. Fine if the topic exists already. Resolves once it can be written. */
  createTopic(topic: string, options: NewTopic): Promise<void>;
  bounds(topic: string, partition: number): Promise<Bounds>;
  /** Changes nothing, and works without joining the group. */
  committed(group: string, topic: string, partition: number): Promise<Commit | undefined>;
  /**
   * Resolves only when all in-sync replicas have every message, byte for byte and in order within a partition.
   * Without `partition`, a key goes where Java's producer would put it. A retry, or a rejection, can leave duplicates.
   */
  publish(topic: string, messages: OutgoingMessage[]): Promise<void>;
  /** Reads committed records from an offset, with or without a group, riding out any outage. */
  read(topic: string, partition: number, from: number): PartitionReader;
  join(options: JoinOptions): Membership;
  /** Leaves any groups, then fails whatever is still in flight. */
  close(): Promise<void>;
}

const CONNECT_RETRY_MS = 3_000;
const CONNECT_LIMIT_MS = 7_000;
/** A broker that expects TLS or a login, or expects neither, gives no reason. */
const HUNG_UP = /Closed connection|ECONNRESET|before secure TLS|ILLEGAL_SASL_STATE/;

export async function connectKafka(options: KafkaOptions, logger: Logger): Promise<KafkaClient> {
  const cluster = new Cluster(options, logger);
  const clusterId = await identify(cluster, options);
  const admin = new Admin(cluster);
  const publisher = new Publisher(cluster);
  const fetcher = new Fetcher(cluster, logger);
  const members = new Set<Member>();
  return {
    clusterId,
    listTopics: () => admin.listTopics(),
    describeTopic: (topic) => admin.describeTopic(topic),
    createTopic: (topic, settings) => admin.createTopic(topic, settings),
    bounds: (topic, partition) => admin.bounds(topic, partition),
    committed: (group, topic, partition) => admin.committed(group, topic, partition),
    publish: (topic, messages) => publisher.publish(topic, messages),
    read: (topic, partition, from) => fetcher.read(topic, partition, from),
    join(settings) {
      const member = new Member(cluster, settings, logger.child({ group: settings.group }));
      members.add(member);
      void member.done.catch(() => undefined).then(() => members.delete(member));
      return member;
    },
    async close() {
      await Promise.all([...members].map((member) => member.leave()));
      cluster.close();
    },
  };
}

async function identify(cluster: Cluster, { brokers }: KafkaOptions): Promise<string> {
  let clusterId: string | undefined;
  let failure: unknown = new KafkaError(`no answer in ${CONNECT_LIMIT_MS / 1000} s`, 'NETWORK', true);
  const asking = retrying(CONNECT_RETRY_MS, cluster.closed, () => cluster.metadata([])).then(
    (metadata) => (clusterId = metadata.clusterId ?? ''),
    (error: unknown) => (failure = error),
  );
  await atMost(CONNECT_LIMIT_MS, asking);
  if (clusterId !== undefined) return clusterId;
  cluster.close();
  const where = Array.isArray(brokers) && !hasType(failure, 'INVALID_CONFIG') ? ` at ${brokers.join(', ')}` : '';
  const hint = HUNG_UP.test(messageOf(failure)) ? ' (do kafka.ssl and kafka.sasl match the listener?)' : '';
  throw explain(`connect to Kafka${where}${hint}`, failure);
}
