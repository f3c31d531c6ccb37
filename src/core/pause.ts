import { setTimeout as sleep } from 'node:timers/promises';

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, or as soon as the signal aborts. */
export const pause = (ms: number, signal?: AbortSignal): Promise<void> =>
  sleep(ms, undefined, { signal }).catch(() => undefined);

/** Like setTimeout, which fires at once if given more than 24 days. Returns the function that cancels it. */
export function after(ms: number, callback: () => void): () => void {
  let timer: NodeJS.Timeout;
  const arm = (left: number): void => {
    timer =
      left > MAX_TIMER_MS
        ? setTimeout(arm, MAX_TIMER_MS, left - MAX_TIMER_MS)
        : setTimeout(callback, Math.max(left, 0));
  };
  arm(ms);
  return () => clearTimeout(timer);
}

/** Lets one loop sleep until there is something new for it. */
export class Bell {
  private wake?: () => void;
  private rung = false;

  readonly ring = (): void => {
    this.rung = true;
    this.wake?.();
  };

  /** Returns at once if the bell has rung since the last wait. */
  async wait(ms: number): Promise<void> {
    if (!this.rung) {
      let cancel = (): void => undefined;
      await new Promise<void>((resolve) => (cancel = after(ms, (this.wake = resolve))));
      cancel();
    }
    this.rung = false;
  }
}
