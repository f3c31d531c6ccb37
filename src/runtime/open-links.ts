import { pause } from '../core/pause';
import { reasonOf } from '../temporal/calls';
import type { WatchedLink } from '../temporal/link-watcher';
import type { Chain } from './chain';
import type { LastResort } from './last-resort';
import type { Pacer } from './pacer';

const NO_WORKER_MS = 30_000;
const RESCUE_RETRY_MS = 3000;
/** When the consumer waits for room, the oldest links are the likeliest to give it. */
const URGENT_LINKS = 20;

/** Follows a chain's open links for its owner, and lets go of each only when nothing of it can be lost. */
export class OpenLinks {
  private readonly following = new Map<WatchedLink, { isUrgent: boolean; stop: () => void }>();
  private readonly rescues = new Map<WatchedLink, 'under way' | 'done'>();
  private readonly closing = new AbortController();
  private rescueTrouble?: string;

  constructor(
    private readonly chain: Chain,
    private readonly pacer: Pacer,
    private readonly lastResort: LastResort,
    private readonly onChange: () => void,
  ) {}

  get all(): WatchedLink[] {
    return [...this.chain.open.values()];
  }

  trouble(taskQueue: string): string | undefined {
    const isIgnored = ({ state }: WatchedLink): boolean =>
      state?.status === 'open' && !state.memo.begun && Date.now() - state.memo.since > NO_WORKER_MS;
    if (!this.all.some(isIgnored)) return this.rescueTrouble;
    return `No worker has taken this partition's workflows from task queue "${taskQueue}". Is one running, with a route for the topic?`;
  }

  review(): void {
    for (const [name, link] of this.chain.open) {
      this.pacer.observe(link);
      const status = link.state?.status;
      if (link.vanishedWith && this.rescues.get(link) !== 'done')
        this.lastResort.reportDeleted(link.workflowId, link.vanishedWith);
      if (status === 'abandoned' && !this.rescues.has(link)) void this.rescue(link);
      if (status !== 'finished' && !(this.rescues.get(link) === 'done' && !link.holdsAnything)) continue;
      this.following.get(link)?.stop();
      this.following.delete(link);
      this.rescues.delete(link);
      this.chain.forget(name);
    }
  }

  /** `isWaiting`: records are ready, and only news from a link can let them start. */
  follow(isWaiting: boolean, forRoom: boolean): void {
    this.all.forEach((link, at) => {
      const { begun, halt } = link.state?.memo ?? {};
      const isUrgent = isWaiting && (!begun || Boolean(halt) || (forRoom && at < URGENT_LINKS));
      const current = this.following.get(link);
      if (current?.isUrgent === isUrgent) return;
      this.following.set(link, { isUrgent, stop: link.follow(this.onChange, isUrgent ? 'urgently' : 'lazily') });
      current?.stop();
    });
  }

  close(): void {
    this.closing.abort();
    for (const { stop } of this.following.values()) stop();
  }

  private async rescue(link: WatchedLink): Promise<void> {
    const { signal } = this.closing;
    const state = link.state!;
    this.rescues.set(link, 'under way');
    while (!signal.aborted && link.state?.status === 'abandoned') {
      try {
        await this.lastResort.rescue(link.workflowId, state);
        this.rescueTrouble = undefined;
        this.rescues.set(link, 'done');
        return this.onChange();
      } catch (error) {
        this.rescueTrouble = `Cannot dead-letter the records of terminated workflow ${link.workflowId}: ${reasonOf(error)}`;
        await pause(RESCUE_RETRY_MS, signal);
      }
    }
    this.rescueTrouble = undefined;
    this.rescues.delete(link);
  }
}
