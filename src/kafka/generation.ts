import { setMaxListeners } from 'node:events';
import { pause } from '../core/pause';
import type { TopicPartition } from './assignment';
import type { Cluster, Lane } from './cluster';
import { ClaimLostError, explain, hasType, isFatal } from './errors';
import { checkOffset } from './fields';
import { retrying } from './retry';

/** One partition, for one generation of the group. */
export interface Claim extends TopicPartition {
  /** Aborts on a rebalance, an eviction and leave(). */
  signal: AbortSignal;
  /** False once evicted, or when the last good heartbeat is older than the session, as in a process that was frozen. */
  isHeld(): boolean;
  /**
   * Resolves only if stored. Works after the signal too, until the member rejoins; then, or if the broker says that
   * the generation is over, rejects with ClaimLostError.
   */
  commit(offset: number, metadata: string): Promise<void>;
}

export interface Identity {
  groupId: string;
  memberId: string;
  groupGenerationId: number;
}

export const SESSION_MS = 10_000;
const HEARTBEAT_MS = 1_000;
/** Short enough to find a coordinator that has moved before the session runs out. */
const HEARTBEAT_TIMEOUT_MS = 4_000;
const COMMIT_RETRY_MS = 5_000;
const EVICTED = ['UNKNOWN_MEMBER_ID', 'ILLEGAL_GENERATION'];

/** A member's time between one join and the next: its heartbeats, and the claims whose commits it fences. */
export class Generation {
  private readonly revoking = new AbortController();
  private readonly ending = new AbortController();
  /** The partitions should be given up. Heartbeats and commits go on until end(). */
  readonly revoked: AbortSignal = this.revoking.signal;
  private expiry?: NodeJS.Timeout;
  private heldUntil = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly identity: Identity,
    /** When the request that began this generation was sent. */
    syncedAt: number,
  ) {
    this.extend(syncedAt);
  }

  claim({ topic, partition }: TopicPartition): Claim {
    // A signal for each claim, or Node would warn of a leak once a few partitions listen.
    const own = new AbortController();
    setMaxListeners(0, this.revoked);
    this.revoked.addEventListener('abort', () => own.abort());
    if (this.revoked.aborted) own.abort();
    let previous: Promise<unknown> = Promise.resolve();
    return {
      topic,
      partition,
      signal: own.signal,
      isHeld: () => this.isHeld(),
      commit: (offset, metadata) => {
        // In turn, or the retry of one commit could overwrite the next.
        const stored = previous.then(() => this.commit(topic, partition, offset, metadata));
        previous = stored.catch(() => undefined);
        return stored;
      },
    };
  }

  /** Runs until end(), whatever the claims' owners are doing. Rejects only on a fatal error. */
  async heartbeat(lane: Lane, warn: (error: unknown) => void): Promise<void> {
    for (;;) {
      await pause(HEARTBEAT_MS, this.ending.signal);
      if (!this.isHeld()) return;
      const sentAt = performance.now();
      try {
        await this.cluster.withCoordinator(this.identity.groupId, lane, (connection) =>
          connection.send('Heartbeat', this.identity, { timeoutMs: HEARTBEAT_TIMEOUT_MS }),
        );
        this.extend(sentAt);
      } catch (error) {
        if (this.ending.signal.aborted) return;
        if (isFatal(error)) throw error;
        if (hasType(error, ...EVICTED)) return this.end();
        if (hasType(error, 'REBALANCE_IN_PROGRESS')) {
          this.extend(sentAt); // the broker counts this heartbeat too
          this.revoke();
        } else {
          warn(error);
        }
      }
    }
  }

  revoke(): void {
    this.revoking.abort();
  }

  end(): void {
    clearTimeout(this.expiry);
    this.ending.abort();
    this.revoke();
  }

  /** Reads the clock, since after a freeze the caller may run before the expiry timer does. */
  private isHeld(): boolean {
    return !this.ending.signal.aborted && performance.now() < this.heldUntil;
  }

  /** Counts from when the request was sent, so our session never outlasts the broker's. One that lapsed stays so. */
  private extend(sentAt: number): void {
    if (this.expiry && !this.isHeld()) return this.end();
    this.heldUntil = sentAt + SESSION_MS;
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => this.end(), Math.max(this.heldUntil - performance.now(), 0));
  }

  private async commit(topic: string, partition: number, offset: number, metadata: string): Promise<void> {
    const topics = [{ topic, partitions: [{ partition, offset: String(checkOffset(offset)), metadata }] }];
    const checkHeld = (): void => {
      if (!this.isHeld()) throw new ClaimLostError(topic, partition);
    };
    try {
      await retrying(COMMIT_RETRY_MS, this.ending.signal, () => {
        checkHeld();
        return this.cluster.withCoordinator(this.identity.groupId, 'offsets', (connection) => {
          // Connecting takes time, and a rejoin can be given the same generation number, which the broker would accept.
          checkHeld();
          return connection.send('OffsetCommit', { ...this.identity, topics });
        });
      });
    } catch (error) {
      // A commit is refused for a rebalance only once the next generation is being formed.
      const lost = !this.isHeld() || hasType(error, ...EVICTED, 'REBALANCE_IN_PROGRESS');
      if (!lost) throw explain(`commit on topic "${topic}"`, error);
      this.end();
      throw new ClaimLostError(topic, partition);
    }
  }
}
