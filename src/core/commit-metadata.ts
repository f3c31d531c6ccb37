// Where a partition's chain stands, as stored beside its committed offset. Kafka allows 4,096 bytes.
import { offsetOfCursor } from './ids';

/** Intake stops well short of this. Only a reset can exceed it, by adopting terminated links, whose oldest are left out. */
const MAX_LINKS = 500;

export interface ChainPosition {
  epoch: string;
  /** Names the next link. */
  cursor: string;
  /** The next offset to read. It is ahead of the cursor after offsets that no link holds. */
  offset: number;
  /** Links that may have unfinished records, as `epoch/cursor`, oldest first. */
  open: string[];
}

interface Stored {
  ackflow: number;
  scope: string;
  at: number;
  epoch: string;
  cursor: string;
  offset: number;
  /** For each epoch, its cursors as steps in base 36. */
  open: [epoch: string, steps: string][];
}

const suffixOf = (cursor: string): string => /\..*/.exec(cursor)?.[0] ?? '';

export function encodeMetadata(scope: string, { epoch, cursor, offset, open }: ChainPosition, at: number): string {
  const runs: Stored['open'] = [];
  let previous = 0;
  for (const name of open.slice(-MAX_LINKS)) {
    const [linkEpoch, linkCursor] = name.split('/');
    const run = runs.at(-1);
    const continues = run?.[0] === linkEpoch;
    const step = (offsetOfCursor(linkCursor) - (continues ? previous : 0)).toString(36) + suffixOf(linkCursor);
    if (continues) run[1] += `,${step}`;
    else runs.push([linkEpoch, step]);
    previous = offsetOfCursor(linkCursor);
  }
  return JSON.stringify({ ackflow: 1, scope, at, epoch, cursor, offset, open: runs } satisfies Stored);
}

/** Undefined unless ackflow wrote this, for this scope and this offset. */
export function decodeMetadata(
  scope: string,
  { offset, metadata }: { offset: number; metadata: string },
): (ChainPosition & { at: number }) | undefined {
  if (!metadata.startsWith('{"ackflow":')) return undefined;
  const stored = JSON.parse(metadata) as Stored;
  if (stored.ackflow !== 1) throw new Error('A newer release of ackflow committed this offset. Upgrade this process.');
  if (stored.scope !== scope || stored.offset !== offset) return undefined;
  const open = stored.open.flatMap(([epoch, steps]) => {
    let position = 0;
    return steps.split(',').map((step) => `${epoch}/${(position += parseInt(step, 36))}${suffixOf(step)}`);
  });
  return { epoch: stored.epoch, cursor: stored.cursor, offset, open, at: stored.at };
}
