import { createInterface } from 'node:readline/promises';
import { safe } from './output';

export interface Confirmable {
  yes?: boolean;
}

export const wouldAsk = ({ yes }: Confirmable): boolean => !yes && process.stdin.isTTY && process.stderr.isTTY;

/** Throws unless the person agrees. A script is not asked. */
export async function confirm(options: Confirmable, question: string): Promise<void> {
  if (!wouldAsk(options)) return;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<undefined>((resolve) => terminal.once('close', () => resolve(undefined)));
  const answer = await Promise.race([terminal.question(`${safe(question)} [y/N] `).catch(() => undefined), closed]);
  // Ctrl-C and Ctrl-D leave the cursor after the question.
  if (answer === undefined) process.stderr.write('\n');
  terminal.close();
  if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw new Error('Nothing was changed.');
}
