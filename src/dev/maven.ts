import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import which from 'which';
import type { Scratch } from './scratch';

/** Copies artifacts, each written `group:id:version`, and all that they need at run time into `target`. */
export async function fetchJars(title: string, artifacts: string[], target: string, scratch: Scratch): Promise<void> {
  const maven = await which('mvn', { nothrow: true });
  if (maven === null) {
    throw new Error(
      `Fetching ${title} needs Maven, but "mvn" is not on PATH. ` +
        'Install it with "apt install maven" or "brew install maven".',
    );
  }
  await writeFile(join(scratch.dir, 'pom.xml'), pom(artifacts));
  await scratch.run(`Fetching ${title} with Maven`, maven, [
    '--quiet',
    '--batch-mode',
    // Before 3.9, Maven can corrupt a local repository that two processes write to.
    `-Dmaven.repo.local=${join(scratch.dir, 'repository')}`,
    'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies',
    '-DincludeScope=runtime',
    `-DoutputDirectory=${target}`,
  ]);
}

function pom(artifacts: string[]): string {
  const coordinates = (artifact: string): string => {
    const [group, id, version] = artifact.split(':');
    return `<groupId>${group}</groupId><artifactId>${id}</artifactId><version>${version}</version>`;
  };
  return `<project>
  <modelVersion>4.0.0</modelVersion>
  ${coordinates('ackflow:download:0')}
  <dependencies>${artifacts.map((artifact) => `<dependency>${coordinates(artifact)}</dependency>`).join('')}</dependencies>
</project>`;
}
