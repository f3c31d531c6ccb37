// Stands in for ffmpeg. Its first argument, such as `crash:600` or `hang:300`, happens once, at that second.
const { appendFileSync, existsSync, readFileSync, writeFileSync } = require('node:fs');
const { dirname, join } = require('node:path');

const [mishap, mishapAt] = process.argv[2].split(':');
const from = process.argv[process.argv.indexOf('-ss') + 1];
const output = process.argv.at(-1);
const journal = join(dirname(output), 'journal');

const isRepeat = existsSync(journal) && readFileSync(journal, 'utf8').includes(` ${from}\n`);
appendFileSync(journal, `${process.pid} ${from}\n`);
if (from !== mishapAt || isRepeat) writeFileSync(output, `from second ${from}`);
else if (mishap === 'crash') process.exitCode = 1;
else setTimeout(() => undefined, 600_000);
