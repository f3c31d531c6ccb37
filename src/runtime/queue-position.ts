// What a commit's metadata is to a partition, for a queue: the memo of one workflow, replaced now and then.
// It may lag, and any consumer may write it, since every past position leads along the chain to the present one.
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import { asSummary } from '../../workflows/summaries';
import type { ChainPosition } from '../core/commit-metadata';
import { chainPrefix, mintEpoch } from '../core/ids';
import { withDeadline } from '../temporal/calls';
import { listUnfinishedLinks } from '../temporal/links';

const POSITION_WORKFLOW = 'ackflowPosition';
const SAVE_MS = 10_000;
const REFRESH_MS = 1_800_000;
const TRUSTED_MS = 86_400_000;
/** More messages than can be numbered between two saves. */
const LEAP = 10_000_000;

interface Stored {
  format: 1;
  at: number;
  position: ChainPosition;
}

export class QueuePosition {
  private readonly prefix: string;
  private readonly workflowId: string;
  private saved = { at: 0, text: '' };

  constructor(
    private readonly services: { group: string; client: Client; retentionMs?: number },
    private readonly queue: string,
  ) {
    this.prefix = chainPrefix(services.group, queue, 0);
    this.workflowId = `${this.prefix}position`;
  }

  /** Undefined until the group has read the queue. */
  async read(): Promise<Stored | undefined> {
    const { client } = this.services;
    try {
      const { memo } = await withDeadline(client, () => client.workflow.getHandle(this.workflowId).describe());
      if (memo?.format === 1) return memo as unknown as Stored;
      throw new Error(`A newer release of ackflow started workflow ${this.workflowId}. Upgrade this process.`);
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw error;
    }
  }

  /** Consumers that call this at the same time all get the same chain. */
  async load(): Promise<ChainPosition> {
    const stored = await this.read();
    if (!stored) {
      await this.write(await this.afresh(mintEpoch('queue'), 0), 'USE_EXISTING');
      return this.load();
    }
    const { at, position } = stored;
    this.saved = { at, text: JSON.stringify(position) };
    if (Date.now() - at < Math.min(this.services.retentionMs ?? Infinity, TRUSTED_MS)) return position;
    // Links after it may have been deleted, and their numbers, which dead letters carry, must not be given out again.
    const beyond = await this.afresh(position.epoch, (Math.floor(position.offset / LEAP) + 2) * LEAP);
    await this.write(beyond, 'TERMINATE_EXISTING');
    return beyond;
  }

  /** Saves it if that is due. False if the stored position belongs to another chain, which must then be loaded. */
  async tidy(position: ChainPosition): Promise<boolean> {
    const age = Date.now() - this.saved.at;
    if (age < SAVE_MS || (age < REFRESH_MS && JSON.stringify(position) === this.saved.text)) return true;
    const stored = await this.read();
    if (stored && (stored.position.epoch !== position.epoch || stored.position.offset - position.offset > LEAP))
      return false;
    if (stored && Math.abs(Date.now() - stored.at) < SAVE_MS) this.saved = { at: stored.at, text: '' };
    else await this.write(position, 'TERMINATE_EXISTING');
    return true;
  }

  private async afresh(epoch: string, offset: number): Promise<ChainPosition> {
    const { prefix } = this;
    const unfinished = await listUnfinishedLinks(this.services.client, this.services.group);
    const open = unfinished.filter((id) => id.startsWith(prefix)).map((id) => id.slice(prefix.length));
    return { epoch, cursor: `${offset}`, offset, open };
  }

  private async write(position: ChainPosition, ifOpen: 'USE_EXISTING' | 'TERMINATE_EXISTING'): Promise<void> {
    const { client, group } = this.services;
    const at = Date.now();
    await withDeadline(client, () =>
      client.workflow.start(POSITION_WORKFLOW, {
        workflowId: this.workflowId,
        taskQueue: group,
        workflowIdConflictPolicy: ifOpen,
        memo: { format: 1, at, position } satisfies Stored,
        staticSummary: asSummary(`How far ${this.queue} has been read`),
      }),
    );
    this.saved = { at, text: JSON.stringify(position) };
  }
}
