import type { WatchedLink } from '../src/temporal/link-watcher';
import type { RoundRequest, Stage } from '../workflows/protocol';
import { fromRecordSet } from '../workflows/record-set';

/** What some rounds must settle with Temporal before their first attempt. */
export class Clearance {
  /** There is nothing, or nothing more, to wait for or to heed. */
  isGiven: boolean;
  private readonly mayMissCancels: boolean;
  private asked?: Promise<ReadonlySet<number>>;

  constructor(
    stage: Stage,
    private readonly request: RoundRequest,
    private readonly link: WatchedLink,
    /** Tells Temporal that handlers are about to run. */
    private readonly announce: () => Promise<void>,
  ) {
    // The workflow cannot reach a round, and this one may wait long for a key or a slot.
    this.mayMissCancels = stage === 'handle' && request.hasWaited;
    this.isGiven = !request.suspect && !this.mayMissCancels;
  }

  /** Gives the records that were cancelled after the round was sent. */
  ask(): Promise<ReadonlySet<number>> {
    return (this.asked ??= this.settle());
  }

  private async settle(): Promise<ReadonlySet<number>> {
    const { link, request, mayMissCancels } = this;
    await Promise.all([request.suspect && this.announce(), mayMissCancels && link.refresh()]);
    const cancelled = new Set(fromRecordSet((mayMissCancels && link.state?.memo.cancelled) || ''));
    this.isGiven = cancelled.size === 0;
    return cancelled;
  }
}
