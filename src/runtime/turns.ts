import type { WatchedLink } from '../temporal/link-watcher';
import { MAX_BATCH_BYTES } from './backlog';

/** What a route's large batches may hold together while their handlers have yet to run. */
const BYTES_AT_ONCE = 28 * 1024 * 1024;
/** More would only queue for handlers, at the cost of a round each. */
const TURNS_AT_ONCE = 16;
/** If no turn has begun for this long, the handlers are the limit, and large batches would gain nothing. */
const STALLED_MS = 2500;

interface Turn {
  /** The batch has turned out smaller than the room that was kept for it. */
  shrink(bytes: number): void;
  end(): void;
}

/**
 * Lets a route's backlogged partitions hand over full batches, a few at a time and in the order in which they asked.
 * All at once, they could afford only small ones, and Temporal's cost is by the workflow.
 */
export class Turns {
  /** Each is called when it may be worth asking again. */
  private readonly waiting = new Set<() => void>();
  private bytes = 0;
  private count = 0;
  private movedAt = -Infinity;

  /** `skip`: go on with a small batch. */
  ask(wake: () => void, now: number): Turn | 'wait' | 'skip' {
    this.waiting.add(wake);
    const [first] = this.waiting;
    const isGranted = first === wake && this.hasRoom;
    if (!isGranted && (this.hasRoom || now - this.movedAt < STALLED_MS)) return 'wait';
    const turn = isGranted ? this.grant(now) : 'skip';
    this.withdraw(wake);
    return turn;
  }

  withdraw(wake: () => void): void {
    if (this.waiting.delete(wake)) this.callNext();
  }

  private get hasRoom(): boolean {
    return this.count < TURNS_AT_ONCE && this.bytes + MAX_BATCH_BYTES <= BYTES_AT_ONCE;
  }

  private grant(now: number): Turn {
    let held = MAX_BATCH_BYTES;
    this.bytes += held;
    this.count++;
    this.movedAt = now;
    const shrink = (bytes: number): void => {
      this.bytes -= Math.max(held - bytes, 0);
      held = Math.min(held, bytes);
      this.callNext();
    };
    const end = (): void => {
      this.count--;
      shrink(0);
    };
    return { shrink, end };
  }

  private callNext(): void {
    const [first] = this.waiting;
    if (this.hasRoom) first?.();
  }
}

/** One partition's place in the queue for turns, and the turns that it and its links hold. */
export class TurnTaker {
  private unused?: Turn;
  private readonly endings = new Set<() => void>();

  constructor(
    private readonly turns: Turns,
    private readonly wake: () => void,
  ) {}

  /** After `go`, the turn lasts until the next call, unless it is passed to a link. */
  ask(isWanted: boolean, now: number): 'go' | 'wait' | 'skip' {
    this.unused?.end();
    this.unused = undefined;
    if (!isWanted) this.turns.withdraw(this.wake);
    const answer = isWanted ? this.turns.ask(this.wake, now) : 'skip';
    if (typeof answer === 'string') return answer;
    this.unused = answer;
    return 'go';
  }

  passTo(link: Pick<WatchedLink, 'wantsHandlers' | 'follow'>, bytes: number): void {
    const turn = this.unused;
    if (!turn || !link.wantsHandlers) return;
    this.unused = undefined;
    turn.shrink(bytes);
    const end = (): void => {
      this.endings.delete(end);
      stop();
      turn.end();
    };
    const stop = link.follow(() => void (link.wantsHandlers || end()), 'urgently');
    this.endings.add(end);
  }

  close(): void {
    this.ask(false, 0);
    for (const end of this.endings) end();
  }
}
