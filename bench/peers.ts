// How each contestant is fetched and started.
import { execFileSync } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { startTemporal } from '../src/dev';
import { cached } from '../src/dev/cache';
import { fetchJars } from '../src/dev/maven';
import { freePort } from '../src/dev/ports';
import { startServer } from '../src/dev/server';

export interface Launch {
  /** The first is scored. Each is a program and its arguments. */
  commands: string[][];
  env?: Record<string, string>;
  feature?: string;
  server?: { address: string; stop(): Promise<void> };
}

const here = (file: string): string => join(__dirname, 'contestants', file);
const node = (file: string, ...args: string[]): string[] => [process.execPath, here(file), ...args];
const CLI = [
  process.execPath,
  join(__dirname, '../dist/src/cli/main.js'),
  'run',
  '--config',
  here('ackflow.config.js'),
];

const onTemporal = (commands: string[][], feature?: string) => async (): Promise<Launch> => ({
  commands,
  feature,
  server: await startTemporal(),
});

const COMMON_JARS = ['com.fasterxml.jackson.core:jackson-databind:2.21.7', 'org.slf4j:slf4j-nop:2.0.17'];
const JARS = {
  ParallelPeer: ['io.confluent.parallelconsumer:parallel-consumer-reactor:0.5.3.3'],
  SpringPeer: ['org.springframework.kafka:spring-kafka:4.2.0'],
  CamelPeer: ['org.apache.camel:camel-kafka:4.22.3', 'org.apache.camel:camel-core:4.22.3'],
};

const java =
  (main: keyof typeof JARS, ...args: string[]) =>
  async (): Promise<Launch> => {
    const [artifact] = JARS[main];
    const name = `bench-${artifact.split(':').slice(1).join('-')}`;
    const dir = await cached(
      {
        name,
        title: artifact,
        fetch: (target, scratch) => fetchJars(artifact, [...COMMON_JARS, ...JARS[main]], target, scratch),
      },
      {},
    );
    const [jars, classes] = [join(dir, '*'), join(dir, 'classes')];
    execFileSync('javac', ['-nowarn', '-cp', jars, '-d', classes, here(`jvm/${main}.java`), here('jvm/Work.java')], {
      stdio: 'pipe',
    });
    return { commands: [['java', '-cp', jars + delimiter + classes, main, ...args]] };
  };

async function startPostgres(): Promise<Launch['server']> {
  const name = 'bench-postgresql';
  // Its paths are fixed when it is installed, and the cache then moves it.
  const install = (target: string): string[] => [
    'create',
    '-yq',
    '-p',
    target,
    '--relocate-prefix',
    join(target, '../..', name),
    '-c',
    'conda-forge',
    'postgresql',
  ];
  const dir = await cached(
    {
      name,
      title: 'PostgreSQL',
      fetch: (target, scratch) => scratch.run('Fetching PostgreSQL', 'micromamba', install(target)),
    },
    {},
  );
  const port = `${await freePort()}`;
  // PostgreSQL refuses to run as root, and another user cannot reach root's cache, so it gets a user namespace.
  const [command, ...as] = process.getuid?.() === 0 ? ['unshare', '--user', '--map-user=1000'] : ['env'];
  const initdb = [join(dir, 'bin/initdb'), '-A', 'trust', '-U', 'postgres', 'data'];
  const { stop } = await startServer({
    name: 'PostgreSQL',
    command,
    // Commits are not flushed one by one, which matches SQLite's synchronous=NORMAL under Temporal.
    args: [
      ...as,
      join(dir, 'bin/postgres'),
      '-D',
      'data',
      '-h',
      '127.0.0.1',
      '-p',
      port,
      '-k',
      '',
      '-c',
      'synchronous_commit=off',
    ],
    prepare: (scratch) => scratch.run('initdb', command, [...as, ...initdb]),
    probe: async () =>
      void execFileSync(join(dir, 'bin/pg_isready'), ['-h', '127.0.0.1', '-p', port], { stdio: 'ignore' }),
  });
  return { address: `127.0.0.1:${port}`, stop };
}

async function dbos(): Promise<Launch> {
  const dir = await cached(
    {
      name: 'bench-dbos-5.3.0',
      title: 'DBOS',
      async fetch(target, scratch) {
        await mkdir(target);
        await writeFile(join(target, 'package.json'), '{}');
        await scratch.run('Fetching DBOS', 'npm', [
          'install',
          '--prefix',
          target,
          '@dbos-inc/dbos-sdk@5.3.0',
          '@dbos-inc/kafkajs-receive@5.0.2',
        ]);
      },
    },
    {},
  );
  return { commands: [node('dbos.js')], env: { NODE_PATH: join(dir, 'node_modules') }, server: await startPostgres() };
}

export const CONTESTANTS: Record<string, () => Promise<Launch>> = {
  ackflow: onTemporal([node('ackflow.js')]),
  'ackflow-cli': onTemporal([CLI]),
  'ackflow-split': onTemporal([node('ackflow.js', 'worker'), node('ackflow.js', 'consumer')]),
  'ackflow-single': onTemporal([node('ackflow.js')], 'single'),
  'parallel-reactor': java('ParallelPeer', 'reactor'),
  'parallel-threads': java('ParallelPeer', 'threads'),
  'spring-retry-topics': java('SpringPeer', 'topics'),
  'spring-blocking': java('SpringPeer', 'blocking'),
  camel: java('CamelPeer'),
  dbos,
  'hand-written': onTemporal([node('hand-written.js')]),
  'bare-kafkajs': () => Promise.resolve({ commands: [node('bare-kafkajs.js')] }),
};
