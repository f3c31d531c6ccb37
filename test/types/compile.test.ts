import { spawnSync } from 'node:child_process';

test('the examples and right programs compile, and each mistake does not', () => {
  const tsc = require.resolve('typescript/bin/tsc');
  const { stdout, status } = spawnSync(process.execPath, [tsc, '--project', __dirname], { encoding: 'utf8' });
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 });
});
