import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const ROOT = resolve(__dirname, '../../..');
export const DIST = join(ROOT, 'dist');

const BUNDLE = `
const fs = require('node:fs'), [workflowsPath, target] = process.argv.slice(1);
require('@temporalio/worker').bundleWorkflowCode({ workflowsPath }).then(({ code }) => {
  fs.writeFileSync(target + process.pid, code);
  fs.renameSync(target + process.pid, target);
});`;

/** The built workflows, bundled once for all the processes that tests start, which halves the cost of each. */
export function workflowBundle(): string {
  const workflows = join(DIST, 'workflows');
  const hash = createHash('md5').update(readFileSync(require.resolve('@temporalio/worker/package.json')));
  for (const file of readdirSync(workflows)) hash.update(readFileSync(join(workflows, file)));
  const target = join(DIST, `rig-${hash.digest('hex')}.js`);
  if (!existsSync(target))
    execFileSync(process.execPath, ['-e', BUNDLE, join(workflows, 'index.js'), target], { cwd: ROOT, stdio: 'pipe' });
  return target;
}
