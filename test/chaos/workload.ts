import type { Order, RigOptions } from '../support/rig/rig';

export const ATTEMPTS = 3;
export const PARTITIONS = 6;
const KEYS = 1000;

/** Kills that happen to fall on one record must not make it look like their cause. */
export const ROUTE: RigOptions['route'] = { retry: { delays: ['50ms', '100ms'] }, crashLimit: 20 };

export type Random = (below: number) => number;

/** Mulberry32. */
export function seeded(seed: number): Random {
  return (below) => {
    let bits = (seed = (seed + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return Math.floor((((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32) * below);
  };
}

/** Of 1,000 keys. 1% fail once and 0.1% always. With `varied`, a few are keyless, and a few outlive their round. */
export function orders(count: number, random: Random, varied = false): Order[] {
  return Array.from({ length: count }, () => {
    const luck = random(1000);
    const order: Order = { key: `k${random(KEYS)}`, n: random(1e9) };
    if (luck <= 10) order.failures = luck === 0 ? ATTEMPTS : 1;
    if (!varied) return order;
    return { ...order, ...(random(50) === 0 && { key: undefined }), ms: random(10_000) === 0 ? 2500 : random(4) };
  });
}
