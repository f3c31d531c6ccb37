import { randomBytes } from 'node:crypto';
import type { Client } from '@temporalio/client';
import type { Link, Ordering, Redrive } from '../../workflows/protocol';
import type { Batch } from '../core/batch';
import type { ChainPosition } from '../core/commit-metadata';
import { chainPrefix, offsetOfCursor } from '../core/ids';
import type { LinkWatcher, WatchedLink } from '../temporal/link-watcher';
import { describeLink, firstMemo, startLink } from '../temporal/links';
import type { Queue } from './pacer';

/** The worker in this process, which is spared reading back what the process has just stored. */
export interface LocalWorker {
  prime(workflowId: string, link: Link, batch: Batch): void;
  forget(batchId: string): void;
}

export interface ChainServices {
  group: string;
  client: Client;
  links: LinkWatcher;
  worker?: LocalWorker;
}

export interface Addition {
  batch: Batch;
  packed: Uint8Array;
  ordering: Ordering;
  /** The cursor of the link after it. */
  next: string;
  redrive?: Redrive;
  /** For a caller that must recognise the link later. */
  batchId?: string;
}

/**
 * One partition's workflows, each named after the place where the one before it ended. Two processes that try to
 * extend the chain therefore ask for the same id, and Temporal lets only one of them have it.
 */
export class Chain {
  /** By name, oldest first. */
  readonly open = new Map<string, WatchedLink>();
  readonly epoch: string;
  cursor: string;
  offset: number;
  private readonly prefix: string;
  private readonly batchIds = new Map<string, string>();

  constructor(
    private readonly services: ChainServices,
    readonly topic: string,
    readonly partition: number,
    position: ChainPosition,
  ) {
    this.prefix = chainPrefix(services.group, topic, partition);
    ({ epoch: this.epoch, cursor: this.cursor, offset: this.offset } = position);
    for (const name of position.open) this.open.set(name, services.links.link(this.prefix + name));
  }

  get position(): ChainPosition {
    return { epoch: this.epoch, cursor: this.cursor, offset: this.offset, open: [...this.open.keys()] };
  }

  get nextId(): string {
    return this.prefix + this.nextName;
  }

  /** Adopts the links that were started since the position was stored, and reads how every open link stands. */
  async catchUp(): Promise<void> {
    for (let state; (state = await describeLink(this.services.client, this.nextId));) {
      this.pass(state.memo.next).accept(state);
    }
    await Promise.all([...this.open.values()].flatMap((link) => (link.state ? [] : [link.refresh()])));
  }

  /** Undefined if another process extended the chain first. Its links are then adopted, and ours was not stored. */
  async append({ batch, packed, ordering, next, redrive, batchId }: Addition): Promise<WatchedLink | undefined> {
    const { client, group, worker } = this.services;
    const name = this.nextName;
    const workflowId = this.prefix + name;
    // Once stored, it would send everyone who follows the chain round in a circle.
    if (next === this.cursor || offsetOfCursor(next) < offsetOfCursor(this.cursor))
      throw new Error(`Workflow ${workflowId} would end at ${next}, which is not past its start.`);
    const link: Link = {
      format: 1,
      topic: this.topic,
      partition: this.partition,
      firstOffset: `${batch.offsets[0]}`,
      lastOffset: `${batch.offsets[batch.count - 1]}`,
      ordering,
      after: this.predecessorsOf(() => new Set(batch.keys), ordering).map(([name]) => name),
      batchId: batchId ?? randomBytes(9).toString('base64url'),
      eager: worker !== undefined,
      redrive,
    };
    const memo = firstMemo(batch, next);
    worker?.prime(workflowId, link, batch);
    const runId = await startLink(client, { workflowId, taskQueue: group, link, packed, memo, eagerStart: link.eager });
    if (!runId) {
      worker?.forget(link.batchId);
      await this.catchUp();
      return undefined;
    }
    this.batchIds.set(name, link.batchId);
    const started = this.pass(next);
    started.seed({ status: 'open', memo, runId, historyLength: 1 });
    return started;
  }

  /** The open links that records with these keys would wait for. */
  queueFor(keys: () => ReadonlySet<number>, ordering: Ordering): Queue {
    const ahead = this.predecessorsOf(keys, ordering).map(([, link]) => link);
    const isHeld = (key: number): boolean => ahead.some((link) => link.holds(key));
    return { depth: ahead.length, holdsAll: () => ordering === 'partition' || [...keys()].every(isHeld) };
  }

  forget(name: string): void {
    const batchId = this.batchIds.get(name);
    if (batchId) this.services.worker?.forget(batchId);
    this.batchIds.delete(name);
    this.open.delete(name);
  }

  private get nextName(): string {
    return `${this.epoch}/${this.cursor}`;
  }

  private pass(next: string): WatchedLink {
    const link = this.services.links.link(this.nextId);
    this.open.set(this.nextName, link);
    this.cursor = next;
    this.offset = Math.max(this.offset, offsetOfCursor(next));
    return link;
  }

  /** `keys` is a function because most links need no look at them. */
  private predecessorsOf(keys: () => ReadonlySet<number>, ordering: Ordering): [string, WatchedLink][] {
    const unfinished = ordering === 'none' ? [] : [...this.open].filter(([, link]) => link.holdsAnything);
    if (ordering === 'partition' || unfinished.length === 0) return unfinished;
    const ours = keys();
    return unfinished.filter(([, { keys: theirs }]) => {
      const [fewer, more] = theirs.size < ours.size ? [theirs, ours] : [ours, theirs];
      for (const key of fewer) if (more.has(key)) return true;
      return false;
    });
  }
}
