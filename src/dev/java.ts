import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';

const OLDEST_JAVA = 17;

/** The path of a recent enough `java`: JAVA_HOME's, else the one on PATH. */
export async function findJava(neededBy: string): Promise<string> {
  const { JAVA_HOME } = process.env;
  const candidates = JAVA_HOME ? [join(JAVA_HOME, 'bin', 'java'), 'java'] : ['java'];
  let problem = 'none was found in JAVA_HOME or on PATH';
  for (const candidate of candidates) {
    const java = await which(candidate, { nothrow: true });
    const version = java === null ? undefined : await majorVersion(java);
    if (java === null || version === undefined) continue;
    if (version >= OLDEST_JAVA) return java;
    problem = `${java} is Java ${version}`;
  }
  throw new Error(
    `${neededBy} needs Java ${OLDEST_JAVA} or later, but ${problem}. Install Java and Maven with ` +
      '"apt install default-jdk-headless maven" or "brew install openjdk maven".',
  );
}

async function majorVersion(java: string): Promise<number | undefined> {
  // macOS has a `java` that only fails, until a real one is installed.
  const output = await promisify(execFile)(java, ['-version']).catch(() => undefined);
  const major = /version "(?:1\.)?(\d+)/.exec(output?.stderr ?? '')?.[1]; // Java 8 calls itself 1.8.
  return major === undefined ? undefined : Number(major);
}
