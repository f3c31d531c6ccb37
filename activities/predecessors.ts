import { chainPrefix } from '../src/core/ids';
import type { WatchedLink } from '../src/temporal/link-watcher';
import { UNORDERED } from '../workflows/keys';
import type { Ledger } from './ledger';
import type { Services } from './services';

/** Keeps a round's records back while an earlier workflow has an unfinished record of their key. */
export class Predecessors {
  private readonly links: WatchedLink[];
  private readonly waits = new Map<WatchedLink, { records: number[]; stop: () => void }>();

  constructor(
    private readonly ledger: Ledger,
    { group, links }: Services,
    private readonly onFree: (records: number[]) => void,
  ) {
    const { topic, partition, after, ordering } = ledger.link;
    const prefix = chainPrefix(group, topic, partition);
    const earlier = ordering === 'none' ? [] : after.map((name) => links.link(prefix + name));
    this.links = earlier.filter((link) => link.holdsAnything);
  }

  get areAwaited(): boolean {
    return this.waits.size > 0;
  }

  /** True if the record must wait, in which case `onFree` gets it when its wait may be over. */
  holdBack(record: number): boolean {
    const blocker = this.blockerOf(record);
    if (!blocker) return false;
    let wait = this.waits.get(blocker);
    if (!wait)
      this.waits.set(blocker, (wait = { records: [], stop: blocker.follow(() => this.review(blocker), 'urgently') }));
    wait.records.push(record);
    return true;
  }

  close(): void {
    for (const { stop } of this.waits.values()) stop();
    this.waits.clear();
  }

  /** The oldest, so that a long queue of workflows behind one key all watch the same one. */
  private blockerOf(record: number): WatchedLink | undefined {
    const { batch, link } = this.ledger;
    const key = batch.keys[record];
    if (link.ordering === 'key' && key === UNORDERED) return undefined;
    for (const earlier of this.links) {
      if (link.ordering === 'key' ? earlier.holds(key) : earlier.holdsAnything) return earlier;
    }
    return undefined;
  }

  private review(blocker: WatchedLink): void {
    const wait = this.waits.get(blocker);
    if (!wait) return;
    const free = wait.records.splice(0).filter((record) => !this.holdBack(record));
    if (wait.records.length === 0) {
      wait.stop();
      this.waits.delete(blocker);
    }
    if (free.length > 0) this.onFree(free);
  }
}
