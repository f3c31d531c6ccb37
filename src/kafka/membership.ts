import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { Logger } from '../core/logger';
import { pause } from '../core/pause';
import { assign, decodeAssignment, decodeSubscription, encodeAssignment, encodeSubscription } from './assignment';
import type { TopicPartition } from './assignment';
import type { Cluster, Lane } from './cluster';
import { explain, hasType, isFatal, KafkaError } from './errors';
import { Generation, SESSION_MS, type Claim } from './generation';
import { errorFromCode, type Connection } from './internals';
import { atMost, backoffMs, rareWarning } from './retry';

export interface JoinOptions {
  group: string;
  /** Asked at each join and every `refreshMs`. A change in the topics, or in their partition counts, rebalances. */
  topics: () => Promise<string[]>;
  /** Called for each assigned partition in each generation. It should return soon after the claim's signal. */
  own: (claim: Claim) => Promise<void>;
  /** 30 seconds by default. */
  refreshMs?: number;
}

export interface Membership {
  /** Rejects on a fatal error (authorization, authentication, or `own` rejecting); resolves after leave(). */
  done: Promise<void>;
  state(): 'joining' | 'member' | 'left';
  /** Takes at most about 7 seconds, also with Kafka down, and never rejects. */
  leave(): Promise<void>;
}

interface Joined {
  errorCode: number;
  generationId: number;
  leaderId: string;
  memberId: string;
  members: { memberId: string; memberMetadata: Buffer }[];
}

/** Our own name, so that the broker keeps out consumers that would commit without our metadata. */
const PROTOCOL = 'ackflow';
const STRANGERS = 'the group has members that are not ackflow; stop them or use another group';
const REBALANCE_MS = 30_000;
const DRAIN_MS = 5_000;
const GOODBYE_MS = 2_000;
const UNKNOWN_TOPIC = 3;

const aborted = (signal: AbortSignal): Promise<unknown> => (signal.aborted ? Promise.resolve() : once(signal, 'abort'));

export class Member implements Membership {
  readonly done: Promise<void>;
  private readonly lane: Lane = `member ${randomUUID()}`;
  private readonly leaving = new AbortController();
  private readonly warn: (error: unknown) => void;
  private memberId = '';
  private generation?: Generation;
  private failure?: { error: unknown };
  private left = false;
  /** Stops waiting for the join that is under way. */
  private abandonJoin?: () => void;

  constructor(
    private readonly cluster: Cluster,
    private readonly options: JoinOptions,
    private readonly logger: Logger,
  ) {
    this.warn = rareWarning(logger, "Cannot reach or join Kafka's consumer group; still trying");
    this.done = this.run();
    this.done.catch(() => undefined); // the caller may look only later
  }

  state(): 'joining' | 'member' | 'left' {
    if (this.left) return 'left';
    return this.generation && !this.generation.revoked.aborted ? 'member' : 'joining';
  }

  async leave(): Promise<void> {
    this.stop();
    await this.done.catch(() => undefined);
  }

  private stop(failure?: { error: unknown }): void {
    this.failure ??= failure;
    this.leaving.abort();
    this.generation?.revoke();
    this.abandonJoin?.();
  }

  private async run(): Promise<void> {
    const { group } = this.options;
    for (let failures = 0; !this.leaving.signal.aborted;) {
      try {
        const joined = await new Promise<Awaited<ReturnType<Member['join']>> | undefined>((resolve, reject) => {
          this.abandonJoin = () => resolve(undefined);
          this.join().then(resolve, reject);
        });
        if (!joined || this.leaving.signal.aborted) break;
        failures = 0;
        const identity = { groupId: group, memberId: this.memberId, groupGenerationId: joined.generationId };
        this.generation = new Generation(this.cluster, identity, joined.syncedAt);
        this.logger.debug(
          { generation: joined.generationId, partitions: joined.partitions.length },
          'Joined the group',
        );
        await this.serve(this.generation, joined.partitions, joined.subscription);
      } catch (error) {
        if (isFatal(error)) this.stop({ error: explain(`join group "${group}"`, error) });
        if (hasType(error, 'UNKNOWN_MEMBER_ID')) this.memberId = '';
        if (++failures > 5) this.warn(error); // a new cluster takes a moment to make its coordinator
        await pause(backoffMs(failures), this.leaving.signal);
      }
    }
    await this.sayGoodbye();
    this.left = true;
    if (this.failure) throw this.failure.error;
  }

  private async join(): Promise<{
    generationId: number;
    partitions: TopicPartition[];
    subscription: Buffer;
    syncedAt: number;
  }> {
    const { group: groupId } = this.options;
    const subscription = await this.subscription();
    this.leaving.signal.throwIfAborted();
    return this.cluster.withCoordinator(groupId, this.lane, async (connection) => {
      const { generationId, memberId, members } = await this.requestJoin(connection, subscription);
      // Only the leader is told of the members.
      const shares = assign(new Map(members.map((each) => [each.memberId, decodeSubscription(each.memberMetadata)])));
      const groupAssignment = [...shares].map(([id, share]) => ({
        memberId: id,
        memberAssignment: encodeAssignment(share),
      }));
      const syncedAt = performance.now();
      const { memberAssignment } = await connection.send<{ memberAssignment: Buffer }>(
        'SyncGroup',
        { groupId, generationId, memberId, groupAssignment },
        { holdMs: SESSION_MS },
      );
      return { generationId, partitions: decodeAssignment(memberAssignment), subscription, syncedAt };
    });
  }

  private async requestJoin(connection: Connection, metadata: Buffer): Promise<Joined> {
    this.leaving.signal.throwIfAborted();
    const joined = await connection.send<Joined>(
      'JoinGroup',
      {
        groupId: this.options.group,
        memberId: this.memberId,
        sessionTimeout: SESSION_MS,
        rebalanceTimeout: REBALANCE_MS,
        protocolType: 'consumer',
        groupProtocols: [{ name: PROTOCOL, metadata }],
      },
      { holdMs: REBALANCE_MS, keepErrors: true },
    );
    const error = joined.errorCode ? errorFromCode(joined.errorCode) : undefined;
    if (hasType(error, 'INCONSISTENT_GROUP_PROTOCOL')) {
      throw new KafkaError(STRANGERS, error!.type, true);
    }
    if (error && !hasType(error, 'MEMBER_ID_REQUIRED')) throw error;
    // Kept from the first answer, so that a member that leaves in mid-join can say who it was.
    this.memberId = joined.memberId;
    if (error) return this.requestJoin(connection, metadata);
    // A group on Kafka 4's protocol admits anyone, and has no leader. Trying again would keep disturbing it.
    if (!joined.leaderId) throw new KafkaError(STRANGERS, 'INVALID_GROUP_ID', false);
    return joined;
  }

  private async serve(generation: Generation, partitions: TopicPartition[], subscription: Buffer): Promise<void> {
    const fail = (error: unknown): void => this.stop({ error });
    const failInGroup = (error: unknown): void => fail(explain(`stay in group "${this.options.group}"`, error));
    generation.heartbeat(this.lane, this.warn).catch(failInGroup);
    this.watchTopics(generation, subscription).catch(failInGroup);
    const own = async (partition: TopicPartition): Promise<void> => this.options.own(generation.claim(partition));
    const owners = Promise.all(partitions.map((partition) => own(partition).catch(fail)));
    await aborted(generation.revoked);
    await atMost(DRAIN_MS, owners);
    generation.end();
  }

  private async watchTopics(generation: Generation, subscription: Buffer): Promise<void> {
    for (;;) {
      await pause(this.options.refreshMs ?? 30_000, generation.revoked);
      if (generation.revoked.aborted) return;
      try {
        if (!subscription.equals(await this.subscription())) generation.revoke();
      } catch (error) {
        if (generation.revoked.aborted) return;
        if (isFatal(error)) throw error;
        this.warn(error);
      }
    }
  }

  /** A topic that does not exist yet counts as having no partitions. */
  private async subscription(): Promise<Buffer> {
    const { topicMetadata } = await this.cluster.metadata([...new Set(await this.options.topics())]);
    for (const { topic, topicErrorCode: code } of topicMetadata) {
      if (code && code !== UNKNOWN_TOPIC) throw explain(`subscribe to topic "${topic}"`, errorFromCode(code));
    }
    return encodeSubscription(new Map(topicMetadata.map((each) => [each.topic, each.partitionMetadata.length])));
  }

  /** Spares the others the wait for our session to run out. If it fails, that wait is all that is lost. */
  private async sayGoodbye(): Promise<void> {
    const { memberId, options, cluster } = this;
    cluster.closeLane(this.lane); // a join may be waiting on it
    if (!memberId) return;
    const args = { groupId: options.group, memberId };
    await atMost(
      GOODBYE_MS,
      cluster.withCoordinator(options.group, 'offsets', (connection) => connection.send('LeaveGroup', args)),
    );
  }
}
