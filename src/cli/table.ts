import Table from 'cli-table3';

const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];
const chars = { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: '  ' };

/** Lines of aligned columns. The cells must be safe already. */
export function columns(rows: string[][], indent = ''): string[] {
  if (rows.length === 0) return [];
  const table = new Table({ chars, style: { 'padding-left': 0, 'padding-right': 0, head: [], border: [] } });
  table.push(...rows);
  return table
    .toString()
    .split('\n')
    .map((line) => indent + line.trimEnd());
}

/** How much of a line is left for free text. A pipe gets plenty. */
export const roomAfter = (used: number): number => Math.max((process.stdout.columns || 400) - used, 30);
