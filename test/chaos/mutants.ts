// The proof that the checker can fail: three copies of the build, each with one safeguard taken out.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DIST, ROOT } from '../support/rig/bundle';
import type { Judgement } from './checker';
import { runChaos, type Servers } from './run';

interface Mutant {
  name: string;
  breaks: number;
  /** The fault that shows it. */
  kind: string;
  batch?: number;
  edits: [file: string, find: RegExp, replacement: string][];
}

export const MUTANTS: Mutant[] = [
  {
    name: 'committing first',
    breaks: 1,
    kind: 'stall Temporal',
    edits: [
      [
        'src/runtime/hand-off.js',
        /const link = await chain\.append\(/,
        'await this.commits.save({ ...chain.position, offset: nextOffset }); $&',
      ],
    ],
  },
  {
    name: 'dropping de-duplication',
    breaks: 2,
    kind: 'kill before commit',
    // Every owner names its workflows afresh, so it never meets its predecessor's.
    edits: [['src/runtime/chain.js', /return `\$\{this\.epoch\}\//, 'return `${this.epoch}${process.pid}/']],
  },
  {
    name: 'dropping key order',
    breaks: 3,
    kind: 'kill',
    // Order between workflows needs many of them.
    batch: 50,
    edits: [['src/runtime/chain.js', /after: this\.predecessorsOf\(.*\),/, 'after: [],']],
  },
];

export async function runMutant({ name, kind, batch, edits }: Mutant, servers: Servers): Promise<Judgement> {
  const copy = mkdtempSync(join(tmpdir(), 'ackflow-mutant-'));
  try {
    const dist = join(copy, 'dist');
    cpSync(DIST, dist, { recursive: true, filter: (path) => !/\/rig-[^/]*$/.test(path) });
    cpSync(join(ROOT, 'package.json'), join(copy, 'package.json'));
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
    for (const [file, find, replacement] of edits) {
      const code = readFileSync(join(dist, file), 'utf8');
      if (code.match(new RegExp(find, 'g'))?.length !== 1)
        throw new Error(`The mutation "${name}" no longer applies: ${find} must match dist/${file} once.`);
      writeFileSync(join(dist, file), code.replace(find, replacement));
    }
    return await runChaos(
      { seed: 1, records: 3000, faults: 2, kinds: [kind], halves: [undefined], batch, dist },
      servers,
    );
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}
