// Which broker to ask, and a connection to it. kafkajs's own Cluster fails every lookup while any one topic or
// partition is unwell, and shares one socket between requests that block each other.
import { setMaxListeners } from 'node:events';
import type { KafkaConfig } from 'kafkajs';
import type { Logger } from '../core/logger';
import { KafkaError, messageOf } from './errors';
import { Connection, errorFromCode } from './internals';
import { requestMetadata, requestTopicId, type Broker, type Metadata } from './requests';

/** A broker answers a socket's requests one at a time, so work that may be held up gets a socket of its own. */
export type Lane = 'admin' | 'produce' | 'offsets' | 'long poll' | 'short poll' | `member ${string}`;

export interface TopicLayout {
  /** Differs between a topic and a later one of the same name. Brokers before 2.8 have none. */
  id?: string;
  /** The address of each partition's leader, if it has one. */
  leaders: (string | undefined)[];
}

const UNKNOWN_TOPIC = 3;
const HOST_AND_PORT = /^[^\s/@,]+:\d+$/;
const addressOf = ({ host, port }: Broker): string => `${host}:${port}`;

export class Cluster {
  private readonly closing = new AbortController();
  /** Aborts on close(). */
  readonly closed: AbortSignal = this.closing.signal;
  private readonly connections = new Map<string, Connection>();
  private readonly lookups = new Map<string, Promise<TopicLayout | undefined>>();
  private readonly coordinators = new Map<string, string>();
  private known: string[] = [];
  private favourite?: Connection;

  constructor(
    private readonly options: KafkaConfig,
    private readonly logger: Logger,
  ) {
    setMaxListeners(0, this.closed);
  }

  async connect(address: string, lane: Lane): Promise<Connection> {
    if (this.closed.aborted) throw new KafkaError('the Kafka client is closed', 'CLOSED', false);
    const key = `${lane}@${address}`;
    let connection = this.connections.get(key);
    if (!connection?.usable) {
      connection?.close();
      connection = new Connection(address, this.options, this.logger);
      this.connections.set(key, connection);
    }
    await connection.ready;
    return connection;
  }

  /** Whichever broker answers first, so that a dead one early in the list costs nothing. */
  async anyBroker(): Promise<Connection> {
    if (this.favourite?.usable) return this.favourite;
    const start = Math.floor(Math.random() * this.known.length);
    const some = [...this.known.slice(start), ...this.known.slice(0, start)].slice(0, 3);
    const addresses = [...new Set([...(await this.seeds()), ...some])];
    try {
      return (this.favourite = await Promise.any(addresses.map((address) => this.connect(address, 'admin'))));
    } catch (failure) {
      const errors = (failure as AggregateError).errors as KafkaError[];
      const { type, retriable } = errors.find((error) => !error.retriable) ?? errors[0];
      throw new KafkaError([...new Set(errors.map(messageOf))].join('; '), type, retriable);
    }
  }

  async metadata(topics: string[] | 'all'): Promise<Metadata> {
    const metadata = await requestMetadata(await this.anyBroker(), topics);
    this.known = metadata.brokers.map(addressOf);
    return metadata;
  }

  async controller(): Promise<Connection> {
    const { brokers, controllerId } = await this.metadata([]);
    const controller = brokers.find(({ nodeId }) => nodeId === controllerId);
    return controller ? this.connect(addressOf(controller), 'admin') : this.anyBroker();
  }

  /** Asks a broker now; callers at the same moment share the answer. Undefined if there is no such topic. */
  layout(topic: string): Promise<TopicLayout | undefined> {
    const lookup = this.lookups.get(topic) ?? this.lookUp(topic).finally(() => this.lookups.delete(topic));
    this.lookups.set(topic, lookup);
    return lookup;
  }

  async withCoordinator<T>(group: string, lane: Lane, use: (connection: Connection) => Promise<T>): Promise<T> {
    try {
      let address = this.coordinators.get(group);
      if (!address) {
        const broker = await this.anyBroker();
        const found = await broker.send<{ coordinator: Broker }>('GroupCoordinator', { groupId: group });
        this.coordinators.set(group, (address = addressOf(found.coordinator)));
      }
      return await use(await this.connect(address, lane));
    } catch (error) {
      if (error instanceof KafkaError && error.retriable) this.coordinators.delete(group);
      throw error;
    }
  }

  closeLane(lane: Lane): void {
    for (const [key, connection] of this.connections) {
      if (key !== `${lane}@${connection.address}`) continue;
      connection.close();
      this.connections.delete(key);
    }
  }

  close(): void {
    this.closing.abort();
    for (const connection of this.connections.values()) connection.close();
    this.connections.clear();
  }

  private async seeds(): Promise<string[]> {
    const { brokers } = this.options;
    let seeds: string[];
    try {
      seeds = typeof brokers === 'function' ? await brokers() : brokers;
    } catch (error) {
      throw new KafkaError(`kafka.brokers threw: ${messageOf(error)}`, 'NETWORK', true);
    }
    if (Array.isArray(seeds) && seeds.length > 0 && seeds.every((seed) => HOST_AND_PORT.test(seed))) return seeds;
    const shown = String(JSON.stringify(seeds)).replace(/[^"]*@/g, '***@'); // a URL may hold a password
    throw new KafkaError(`kafka.brokers is ${shown}, not a list of "host:port"`, 'INVALID_CONFIG', false);
  }

  private async lookUp(topic: string): Promise<TopicLayout | undefined> {
    const { brokers, topicMetadata } = await this.metadata([topic]);
    const [{ topicErrorCode, partitionMetadata }] = topicMetadata;
    if (topicErrorCode === UNKNOWN_TOPIC) return undefined;
    if (topicErrorCode) throw errorFromCode(topicErrorCode);
    const addresses = new Map(brokers.map((broker) => [broker.nodeId, addressOf(broker)]));
    const leaders = partitionMetadata
      .toSorted((a, b) => a.partitionId - b.partitionId)
      .map(({ leader }) => addresses.get(leader));
    return { leaders, id: await requestTopicId(await this.anyBroker(), topic) };
  }
}

export function leaderOf(layout: TopicLayout | undefined, partition: number): string {
  const leader = layout?.leaders[partition];
  if (leader) return leader;
  // All three are retriable, since news of a topic or a partition reaches brokers one by one.
  if (!layout) throw new KafkaError('the topic does not exist', 'UNKNOWN_TOPIC_OR_PARTITION', true);
  if (partition in layout.leaders)
    throw new KafkaError(`partition ${partition} has no leader`, 'LEADER_NOT_AVAILABLE', true);
  throw new KafkaError(
    `it has no partition ${partition}, only ${layout.leaders.length}`,
    'UNKNOWN_TOPIC_OR_PARTITION',
    true,
  );
}
