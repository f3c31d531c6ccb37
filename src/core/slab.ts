import type { Slab } from './record';

export interface Row {
  body: Buffer;
  offset: number;
  timestamp: number;
}

/** For records that do not come from a fetch. */
export function slabOf(rows: Row[], logAppendTime = false): Slab {
  let at = 0;
  const ends = rows.map(({ body }) => (at += body.length));
  return {
    data: Buffer.concat(rows.map(({ body }) => body)),
    offsets: rows.map(({ offset }) => offset),
    timestamps: rows.map(({ timestamp }) => timestamp),
    starts: [0, ...ends.slice(0, -1)],
    ends,
    logAppendTime,
  };
}
