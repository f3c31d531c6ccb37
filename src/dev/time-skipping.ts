import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached, type Download, type FetchOptions } from './cache';
import { findJava } from './java';
import { fetchJars } from './maven';

const VERSION = '1.38.0';
const TITLE = `Temporal's time-skipping server ${VERSION}`;
const ARTIFACTS = [`io.temporal:temporal-test-server:${VERSION}`, 'org.slf4j:slf4j-nop:1.7.36'];

const download: Download = {
  name: `temporal-test-server-${VERSION}`,
  title: TITLE,
  fetch: (target, scratch) => fetchJars(TITLE, ARTIFACTS, target, scratch),
};

/** The path of a script that `TestWorkflowEnvironment.createTimeSkipping` can run as its `existing-path` executable. */
export async function timeSkippingServerPath(options: FetchOptions = {}): Promise<string> {
  const java = await findJava(TITLE);
  const jars = await cached(download, options);
  // The SDK's teardown kills only its direct child, hence `exec`.
  const script = `#!/bin/sh
exec ${quoted(java)} -XX:TieredStopAtLevel=1 -cp ${quoted(join(jars, '*'))} io.temporal.testserver.TestServer "$@"
`;
  // Named after its content, so that a change of Java never rewrites a script that another process is running.
  const path = join(jars, `run-${createHash('sha256').update(script).digest('hex').slice(0, 12)}.sh`);
  if (!existsSync(path)) {
    const draft = `${path}.${randomUUID()}`;
    await writeFile(draft, script, { mode: 0o755 });
    await rename(draft, path);
  }
  return path;
}

function quoted(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
