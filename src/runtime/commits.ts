import { decodeMetadata, encodeMetadata, type ChainPosition } from '../core/commit-metadata';
import { chainPrefix, mintEpoch } from '../core/ids';
import type { Logger } from '../core/logger';
import type { Claim, Commit, KafkaClient } from '../kafka/client';

/** Kafka expires the commits of a group that looks idle, and an old commit would warn of Temporal's retention. */
const REFRESH_MS = 1_800_000;
const TIDY_MS = 1000;

export interface CommitServices {
  group: string;
  scope: string;
  kafka: KafkaClient;
  retentionMs?: number;
  listUnfinished(): Promise<string[]>;
}

/** Somebody else has written this partition's commit, or it went with its topic. */
export class CommitChangedError extends Error {
  override readonly name = 'CommitChangedError';
}

/** One partition's committed offset, and the chain's position that is stored with it. */
export class Commits {
  private stored?: Commit;
  private storedPosition = '';
  private storedAt = 0;

  constructor(
    private readonly services: CommitServices,
    private readonly claim: Claim,
    private readonly logger: Logger,
  ) {}

  async load(): Promise<ChainPosition> {
    const { scope, kafka, retentionMs = Infinity } = this.services;
    const { topic, partition } = this.claim;
    const stored = (this.stored = await this.read());
    const decoded = stored && decodeMetadata(scope, stored);
    if (!decoded) return this.beginEpoch(stored?.offset ?? (await kafka.bounds(topic, partition)).earliest);
    const { at, ...position } = decoded;
    if (Date.now() - at > retentionMs) {
      const risk = 'records taken just before it may run again, and workflows terminated since are gone';
      this.logger.warn({ offset: `${position.offset}` }, `The last commit is older than Temporal's retention: ${risk}`);
    }
    this.storedPosition = JSON.stringify(position);
    this.storedAt = at;
    return position;
  }

  /** Fresh workflow ids, so that records at offsets seen before are processed and not taken for duplicates. */
  async beginEpoch(offset: number): Promise<ChainPosition> {
    const { group, scope } = this.services;
    const prefix = chainPrefix(group, this.claim.topic, this.claim.partition);
    const unfinished = await this.services.listUnfinished();
    const open = unfinished.filter((id) => id.startsWith(`${prefix}${scope}-`)).map((id) => id.slice(prefix.length));
    const position = { epoch: mintEpoch(scope), cursor: `${offset}`, offset, open };
    await this.save(position);
    await this.verify();
    return position;
  }

  async save(position: ChainPosition): Promise<void> {
    await this.verify();
    const now = Date.now();
    const commit = { offset: position.offset, metadata: encodeMetadata(this.services.scope, position, now) };
    await this.claim.commit(commit.offset, commit.metadata);
    this.stored = commit;
    this.storedPosition = JSON.stringify(position);
    this.storedAt = now;
  }

  /** For changes that nothing depends on, such as a link having closed. */
  async tidy(position: ChainPosition): Promise<void> {
    const age = Date.now() - this.storedAt;
    if (age > REFRESH_MS || (age > TIDY_MS && JSON.stringify(position) !== this.storedPosition))
      await this.save(position);
  }

  private read(): Promise<Commit | undefined> {
    return this.services.kafka.committed(this.services.group, this.claim.topic, this.claim.partition);
  }

  private async verify(): Promise<void> {
    const found = await this.read();
    if (found?.offset === this.stored?.offset && found?.metadata === this.stored?.metadata) return;
    throw new CommitChangedError('the committed offset is not the one that this consumer wrote');
  }
}
