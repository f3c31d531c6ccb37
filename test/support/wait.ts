import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

/** Polls until the condition is truthy, and returns its value. A condition that throws fails the wait. */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeoutMs = 60_000, what = condition.toString() }: { timeoutMs?: number; what?: string } = {},
): Promise<Exclude<T, Falsy>> {
  // Made here, so that its stack points at the test.
  const timeout = new Error(`Waited ${timeoutMs} ms in vain for ${what}`);
  let timer: NodeJS.Timeout | undefined;
  const expired = new Promise<never>((_, reject) => (timer = setTimeout(() => reject(timeout), timeoutMs)));
  try {
    for (;;) {
      const value = await Promise.race([expired, condition()]);
      if (value) return value as Exclude<T, Falsy>;
      await Promise.race([expired, sleep(50)]);
    }
  } finally {
    clearTimeout(timer);
  }
}
