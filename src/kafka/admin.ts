import { ConfigResourceTypes } from 'kafkajs';
import { leaderOf, type Cluster } from './cluster';
import { explain, hasType, KafkaError } from './errors';
import { checkOffset } from './fields';
import { errorFromCode } from './internals';
import { READ_COMMITTED } from './requests';
import { retrying } from './retry';

export interface TopicDescription {
  partitions: number;
  /** Differs between a topic and a later one of the same name. Brokers before 2.8 have none. */
  id?: string;
  /** Undefined where we may not read it. `retentionMs` is Infinity if records are never deleted for their age. */
  config?: { compacted: boolean; maxMessageBytes: number; retentionMs: number };
}

export interface NewTopic {
  partitions?: number;
  config?: Record<string, string>;
}

export interface Bounds {
  earliest: number;
  /** The last stable offset: where a reader of committed records would stop. */
  latest: number;
}

export interface Commit {
  offset: number;
  metadata: string;
}

interface OffsetsResponse {
  responses: { partitions: { offset: string; metadata?: string | null }[] }[];
}

const RETRY_FOR_MS = 10_000;
const EARLIEST = -2;
const LATEST = -1;

export class Admin {
  constructor(private readonly cluster: Cluster) {}

  /** Leaves out Kafka's own topics. */
  listTopics(): Promise<string[]> {
    return this.attempt('list topics', async () => {
      const { topicMetadata } = await this.cluster.metadata('all');
      return topicMetadata.flatMap(({ topic, isInternal }) => (isInternal ? [] : [topic])).sort();
    });
  }

  describeTopic(topic: string): Promise<TopicDescription | undefined> {
    return this.attempt(`describe topic "${topic}"`, async () => {
      const layout = await this.cluster.layout(topic);
      return layout && { partitions: layout.leaders.length, id: layout.id, config: await this.config(topic) };
    });
  }

  async createTopic(topic: string, { partitions, config = {} }: NewTopic): Promise<void> {
    await this.attempt(`create topic "${topic}"`, async () => {
      // Looking first spares those who may use the topic but not create it.
      if (await this.cluster.layout(topic)) return;
      const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
      const controller = await this.cluster.controller();
      const { topicErrors } = await controller.send<{
        topicErrors: { errorCode: number; errorMessage: string | null }[];
      }>(
        'CreateTopics',
        { topics: [{ topic, numPartitions: partitions, configEntries }], timeout: RETRY_FOR_MS },
        { keepErrors: true },
      );
      const [{ errorCode, errorMessage }] = topicErrors;
      if (!errorCode) return;
      const { message, type, retriable } = errorFromCode(errorCode);
      if (type !== 'TOPIC_ALREADY_EXISTS') throw new KafkaError(errorMessage ?? message, type, retriable);
    });
    await this.attempt(`reach the leaders of topic "${topic}"`, async () => {
      const layout = await this.cluster.layout(topic);
      for (let partition = 0; partition < (layout?.leaders.length ?? 1); partition++) {
        await this.offsetAt(leaderOf(layout, partition), topic, partition, LATEST);
      }
    });
  }

  bounds(topic: string, partition: number): Promise<Bounds> {
    return this.attempt(`list the offsets of topic "${topic}"`, async () => {
      const leader = leaderOf(await this.cluster.layout(topic), partition);
      const earliest = await this.offsetAt(leader, topic, partition, EARLIEST);
      return { earliest, latest: await this.offsetAt(leader, topic, partition, LATEST) };
    });
  }

  committed(group: string, topic: string, partition: number): Promise<Commit | undefined> {
    return this.attempt(`read the commit of group "${group}" on topic "${topic}"`, async () => {
      const { responses } = await this.cluster.withCoordinator(group, 'offsets', (connection) =>
        connection.send<OffsetsResponse>('OffsetFetch', {
          groupId: group,
          topics: [{ topic, partitions: [{ partition }] }],
        }),
      );
      const { offset, metadata } = responses[0].partitions[0];
      return Number(offset) < 0 ? undefined : { offset: checkOffset(Number(offset)), metadata: metadata ?? '' };
    });
  }

  private async offsetAt(leader: string, topic: string, partition: number, timestamp: number): Promise<number> {
    const connection = await this.cluster.connect(leader, 'admin');
    const { responses } = await connection.send<OffsetsResponse>('ListOffsets', {
      isolationLevel: READ_COMMITTED,
      topics: [{ topic, partitions: [{ partition, timestamp }] }],
    });
    return checkOffset(Number(responses[0].partitions[0].offset));
  }

  private async config(topic: string): Promise<TopicDescription['config']> {
    const configNames = ['cleanup.policy', 'max.message.bytes', 'retention.ms'];
    const connection = await this.cluster.anyBroker();
    try {
      const { resources } = await connection.send<{
        resources: { configEntries: { configName: string; configValue: string }[] }[];
      }>('DescribeConfigs', {
        resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames }],
        includeSynonyms: false,
      });
      const values = new Map(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
      const [policy, maxBytes, retention] = configNames.map((name) => values.get(name));
      if (policy === undefined || maxBytes === undefined || retention === undefined) return undefined;
      return {
        compacted: policy.includes('compact'),
        maxMessageBytes: Number(maxBytes),
        retentionMs: Number(retention) < 0 || !policy.includes('delete') ? Infinity : Number(retention),
      };
    } catch (error) {
      if (hasType(error, 'TOPIC_AUTHORIZATION_FAILED', 'CLUSTER_AUTHORIZATION_FAILED')) return undefined;
      throw error;
    }
  }

  private async attempt<T>(what: string, work: () => Promise<T>): Promise<T> {
    try {
      return await retrying(RETRY_FOR_MS, this.cluster.closed, work);
    } catch (error) {
      throw explain(what, error);
    }
  }
}
