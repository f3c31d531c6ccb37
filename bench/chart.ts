import type { Score } from './race';

export type Row = Score & { workload: string; name: string };

const [WIDTH, LABELS, BARS, LINE] = [720, 170, 460, 20];

/** A bar for each contestant, each workload on its own scale. */
export function chartOf(rows: Row[]): string {
  const shapes: string[] = [];
  let y = 0;
  for (const workload of new Set(rows.map((row) => row.workload))) {
    const scored = rows
      .filter((row) => row.workload === workload && row.perSecond)
      .sort((a, b) => b.perSecond! - a.perSecond!);
    if (scored.length === 0) continue;
    shapes.push(`<text x="12" y="${(y += 1.5 * LINE)}" font-weight="bold">${workload}, records a second</text>`);
    for (const { name, perSecond } of scored) {
      const length = Math.max(Math.round((BARS * perSecond!) / scored[0].perSecond!), 1);
      y += LINE;
      shapes.push(
        `<text x="${LABELS - 8}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect x="${LABELS}" y="${y - 12}" width="${length}" height="15" fill="${name.startsWith('ackflow') ? '#1f6feb' : '#9aa4af'}"/>`,
        `<text x="${LABELS + length + 6}" y="${y}">${perSecond!.toLocaleString('en-US')}</text>`,
      );
    }
  }
  const size = `width="${WIDTH}" height="${y + LINE}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">\n<rect ${size} fill="white"/>\n${shapes.join('\n')}\n</svg>\n`;
}
