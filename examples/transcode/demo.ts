import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runDemo } from '../support/run-demo';
import { transcoder } from './route';

async function main() {
  const folder = await mkdtemp(join(tmpdir(), 'transcode-'));
  // The encoder crashes an hour into the two-hour film.
  const command = [process.execPath, join(__dirname, 'fake-encoder.cjs'), 'crash:3600'];
  const film = { key: 'film', value: { id: 'film', seconds: 7200 } };
  try {
    await runDemo(transcoder({ folder, command }), ['uploads', 'videos'], [film]);
    const segments = (await readdir(join(folder, 'film'))).filter((name) => /^\d+\.ts$/.test(name));
    console.log(`${segments.length} segments were written.`);
  } finally {
    await rm(folder, { recursive: true });
  }
}

void main();
