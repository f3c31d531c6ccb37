import type { Logger } from '../core/logger';
import { pause } from '../core/pause';
import { leaderOf, type Cluster } from './cluster';
import { explain, hasType, isFatal, KafkaError, OffsetOutOfRangeError, TopicGoneError } from './errors';
import { checkOffset } from './fields';
import { errorFromCode } from './internals';
import { Reader, type PartitionReader } from './reader';
import { requestFetch, type Fetched } from './requests';
import { backoffMs, rareWarning } from './retry';

const READER_BYTES = 4 << 20;
const TOTAL_BYTES = 32 << 20;
const POLL_MS = { 'long poll': 1_000, 'short poll': 40 } as const;
/** A topic that went unwatched for this long may have been replaced, so its id is checked before reading on. */
const UNWATCHED_MS = 3_000;
/** About a second and a half, for news of a topic that was just created to reach every broker. */
const LOOKUPS_FOR_NEW_TOPIC = 5;

type Poll = keyof typeof POLL_MS;

interface Source {
  reader: Reader;
  leader?: string;
  topicId?: string;
  /** A request, or the pause after a failed one, is under way. */
  busy: boolean;
  /** A fetch has succeeded, so the topic did exist. */
  started: boolean;
  failures: number;
  watchedAt: number;
  servedAt: number;
}

const keyOf = ({ topic, partition }: { topic: string; partition: number }): string => `${partition}:${topic}`;

/**
 * Keeps every reader's buffer filled. Each broker holds one long poll for the readers that have room. A request cannot
 * be amended, so a reader that gets room meanwhile uses short polls on a second socket until the long one returns.
 */
export class Fetcher {
  private readonly sources = new Set<Source>();
  private readonly polling: Record<Poll, Set<string>> = { 'long poll': new Set(), 'short poll': new Set() };
  private readonly warn: (error: unknown, fields: object) => void;
  private scheduled = false;

  constructor(
    private readonly cluster: Cluster,
    logger: Logger,
  ) {
    this.warn = rareWarning(logger, 'Cannot fetch from Kafka; still trying');
    cluster.closed.addEventListener('abort', () => this.sources.forEach(({ reader }) => reader.close()));
  }

  read(topic: string, partition: number, from: number): PartitionReader {
    const reader = new Reader(topic, partition, checkOffset(from), () => this.schedule());
    this.sources.add({ reader, busy: false, started: false, failures: 0, watchedAt: 0, servedAt: 0 });
    this.schedule();
    return reader;
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      this.advance();
    });
  }

  private advance(): void {
    let total = 0;
    for (const source of this.sources) {
      if (source.reader.ended) this.sources.delete(source);
      else total += source.reader.bufferedBytes;
    }
    const ready = new Map<string, Source[]>();
    for (const source of this.sources) {
      const { reader, leader } = source;
      const share = this.shareOf(reader);
      // A batch is decoded whole, so shares can be overdrawn. Past the total, only those being waited for go on.
      if (total >= TOTAL_BYTES && !reader.starved) continue;
      total -= reader.bufferedBytes;
      reader.fill(share);
      total += reader.bufferedBytes;
      if (source.busy || !reader.needsFetch || reader.bufferedBytes >= share) continue;
      if (!leader || performance.now() - source.watchedAt > UNWATCHED_MS) void this.run(source, this.locate(source));
      else if (ready.has(leader)) ready.get(leader)!.push(source);
      else ready.set(leader, [source]);
    }
    for (const [leader, sources] of ready) {
      // Waiting out a short poll lets its readers join the next long one.
      if (this.polling['short poll'].has(leader)) continue;
      this.poll(leader, this.polling['long poll'].has(leader) ? 'short poll' : 'long poll', sources);
    }
  }

  private shareOf({ isFavoured, starved }: Reader): number {
    return isFavoured && starved ? READER_BYTES : Math.min(READER_BYTES, TOTAL_BYTES / this.sources.size);
  }

  private poll(leader: string, poll: Poll, ready: Source[]): void {
    // A request can name a partition only once: of two readers of it, the one that has waited longer goes.
    const distinct = new Map(ready.sort((a, b) => b.watchedAt - a.watchedAt).map((each) => [keyOf(each.reader), each]));
    if (distinct.size < ready.length) this.schedule(); // the other must not sit out a long poll
    // Only the first partition with data may exceed its byte limit, so the one served longest ago leads.
    const sources = [...distinct.values()].sort((a, b) => a.servedAt - b.servedAt);
    const wanted = sources.map(({ reader }) => ({
      topic: reader.topic,
      partition: reader.partition,
      offset: reader.nextOffset,
      maxBytes: Math.ceil(this.shareOf(reader) / 2),
    }));
    this.polling[poll].add(leader);
    const answers = this.cluster
      .connect(leader, poll)
      .then((connection) => requestFetch(connection, wanted, POLL_MS[poll]))
      .then((fetched) => new Map(fetched.map((each) => [keyOf(each), each])))
      .finally(() => {
        this.polling[poll].delete(leader);
        this.schedule();
      });
    for (const source of sources) {
      source.watchedAt = performance.now();
      void this.run(
        source,
        answers.then((byKey) => this.receive(source, byKey.get(keyOf(source.reader)))),
      );
    }
  }

  private async receive(source: Source, fetched: Fetched | undefined): Promise<void> {
    const { reader } = source;
    if (!fetched) throw new KafkaError('the broker left the partition out of its answer', 'UNKNOWN', true);
    if (!fetched.errorCode) {
      source.started = true;
      source.failures = 0;
      if (fetched.batches.length > 0) source.servedAt = performance.now();
      return reader.accept(fetched);
    }
    const error = errorFromCode(fetched.errorCode);
    if (hasType(error, 'OFFSET_OUT_OF_RANGE')) {
      await this.locate(source); // a replaced topic is the better explanation, and the first failure stands
      return reader.fail(new OffsetOutOfRangeError(reader.topic, reader.partition, reader.nextOffset));
    }
    // With an id, the next lookup tells a replaced topic from a broker that is behind.
    if (hasType(error, 'UNKNOWN_TOPIC_OR_PARTITION') && source.started && !source.topicId) {
      return reader.fail(new TopicGoneError(reader.topic));
    }
    throw error;
  }

  private async locate(source: Source): Promise<void> {
    const { topic, partition } = source.reader;
    const layout = await this.cluster.layout(topic);
    const missing = !layout || partition >= layout.leaders.length;
    const replaced = source.topicId && layout?.id && layout.id !== source.topicId;
    if (replaced || (missing && (source.started || source.failures >= LOOKUPS_FOR_NEW_TOPIC))) {
      return source.reader.fail(new TopicGoneError(topic));
    }
    source.topicId ??= layout?.id;
    source.leader = leaderOf(layout, partition);
    source.watchedAt = performance.now();
  }

  private async run(source: Source, step: Promise<void>): Promise<void> {
    const { reader } = source;
    const { topic, partition } = reader;
    source.busy = true;
    try {
      await step;
    } catch (error) {
      if (isFatal(error)) reader.fail(explain(`read topic "${topic}"`, error) as Error);
      if (reader.ended) return;
      source.leader = undefined;
      // The first failures are the ordinary way to learn that a leader has moved.
      if (++source.failures > 2) this.warn(error, { topic, partition });
      await pause(backoffMs(source.failures), this.cluster.closed);
    } finally {
      source.busy = false;
      this.schedule();
    }
  }
}
