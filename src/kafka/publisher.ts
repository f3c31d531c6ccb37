import type { Message } from '../core/record';
import { encodeBody } from '../core/wire';
import { encodeBatch, RECORD_OVERHEAD_BYTES } from './batch-encoder';
import { leaderOf, type Cluster, type TopicLayout } from './cluster';
import { explain, hasType, KafkaError, RecordTooLargeError } from './errors';
import { partitionForKey } from './partitioner';
import { requestProduce } from './requests';
import { retrying } from './retry';

export type OutgoingMessage = Message & { partition?: number };

/** Just under Kafka's default limit. Refusals teach us a lower one, so we need no right to read the topic's config. */
const BATCH_BYTES = 1_000_000;
/** Under the default socket.request.max.bytes, past which a broker hangs up without saying why. */
const MAX_REQUEST_BYTES = 100_000_000;
const RETRY_FOR_MS = 3_000;
const LAYOUT_MAX_AGE_MS = 30_000;

export class Publisher {
  private readonly layouts = new Map<string, { layout: TopicLayout; expiresAt: number }>();

  constructor(private readonly cluster: Cluster) {}

  async publish(topic: string, messages: OutgoingMessage[]): Promise<void> {
    if (messages.length === 0) return;
    try {
      const { leaders } = await retrying(RETRY_FOR_MS, this.cluster.closed, () => this.layout(topic));
      const available = leaders.flatMap((leader, partition) => (leader ? [partition] : []));
      const forKeyless = available[Math.floor(Math.random() * available.length)] ?? 0;
      // Partitions are chosen once, so that a retry cannot move a record away from its neighbours.
      const bodies = new Map<number, Buffer[]>();
      for (const message of messages) {
        const partition =
          message.partition ?? (message.key ? partitionForKey(message.key, leaders.length) : forKeyless);
        if (!bodies.has(partition)) bodies.set(partition, []);
        bodies.get(partition)!.push(encodeBody(message));
      }
      // Nothing may still be in flight when the caller hears of a failure and tries again.
      const outcomes = await Promise.allSettled(
        [...bodies].map(([partition, list]) => this.append(topic, partition, list)),
      );
      for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    } catch (error) {
      const hint = hasType(error, 'INVALID_RECORD') ? ' (if it is compacted, every record needs a key)' : '';
      throw explain(`publish to topic "${topic}"${hint}`, error);
    }
  }

  /** One batch at a time, which is what keeps the order. */
  private async append(topic: string, partition: number, bodies: Buffer[]): Promise<void> {
    let limit = BATCH_BYTES;
    for (let start = 0; start < bodies.length;) {
      let bytes = bodies[start].length + RECORD_OVERHEAD_BYTES;
      let end = start + 1;
      while (end < bodies.length && bytes + bodies[end].length + RECORD_OVERHEAD_BYTES <= limit) {
        bytes += bodies[end++].length + RECORD_OVERHEAD_BYTES;
      }
      const batch = bodies.slice(start, end);
      if (await this.offer(topic, partition, await encodeBatch(batch, 'none'))) start = end;
      else if (batch.length > 1) limit = bytes / 2;
      else if (await this.offer(topic, partition, await encodeBatch(batch, 'gzip'))) start = end;
      else throw new RecordTooLargeError(topic, batch[0].length);
    }
  }

  /** True once the batch is stored, false if it is too large. */
  private async offer(topic: string, partition: number, batch: Buffer): Promise<boolean> {
    if (batch.length > MAX_REQUEST_BYTES) return false;
    return retrying(RETRY_FOR_MS, this.cluster.closed, async () => {
      try {
        const connection = await this.cluster.connect(leaderOf(await this.layout(topic), partition), 'produce');
        await requestProduce(connection, topic, partition, batch);
        return true;
      } catch (error) {
        if (hasType(error, 'MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE')) return false;
        this.layouts.delete(topic);
        throw error;
      }
    });
  }

  private async layout(topic: string): Promise<TopicLayout> {
    const cached = this.layouts.get(topic);
    if (cached && performance.now() < cached.expiresAt) return cached.layout;
    const layout = await this.cluster.layout(topic);
    if (!layout) throw new KafkaError('the topic does not exist', 'UNKNOWN_TOPIC_OR_PARTITION', true);
    this.layouts.set(topic, { layout, expiresAt: performance.now() + LAYOUT_MAX_AGE_MS });
    return layout;
  }
}
