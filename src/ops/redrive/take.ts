// A letter on a queue is resolved by being removed. It is held while its workflow starts, so no other redrive gets it.
import { take, type Taken } from '../../amqp/browse';
import { headerOf, type Brokers } from '../../core/queues';
import { TOKEN, tokenOf } from '../letters/envelope';
import type { Candidate } from './stretch';

/** Each is named in a selector. */
export const MAX_TAKEN = 1000;

const tokensOf = ({ series, offset }: Candidate): string[] => series.map((name) => tokenOf(name, offset));

/** Runs `start`, and removes the letters that are on queues if it gives true. It first marks those that have gone. */
export async function holdingLetters(
  brokers: Brokers,
  chosen: Candidate[],
  start: () => Promise<boolean>,
): Promise<boolean> {
  const held: Taken[] = [];
  let isStarted = false;
  try {
    for (const queue of new Set(chosen.flatMap(({ queues }) => queues))) {
      const there = chosen.filter(({ queues }) => queues.includes(queue));
      const taken = await take(brokers, queue, `${TOKEN} IN ('${there.flatMap(tokensOf).join("','")}')`);
      held.push(taken);
      const found = new Set(taken.messages.map((message) => headerOf(message, TOKEN)?.toString()));
      for (const candidate of there) candidate.isGone ||= !tokensOf(candidate).some((token) => found.has(token));
    }
    return (isStarted = await start());
  } finally {
    await Promise.all(held.map((taken) => taken.settle(isStarted)));
  }
}
