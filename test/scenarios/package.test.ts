// The package as a user gets it: installed outside the checkout, with none of its development dependencies.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createTopic, produce } from '../support/kafka';
import { brokers, temporalAddress, unique } from '../support/servers';

const root = join(__dirname, '../..');
const scratch = mkdtempSync(join(tmpdir(), 'ackflow-package-'));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

const env = { ...process.env, KAFKA_BROKERS: brokers.join(), TEMPORAL_ADDRESS: temporalAddress };
const run = async (cwd, command, ...args) =>
  (await promisify(execFile)(command, args, { cwd, env, maxBuffer: Infinity }).catch(withOutput)).stdout.trim();

function withOutput(error) {
  throw new Error(`${error.message}\n${error.stdout}`);
}

// It must end by itself: stop() leaves nothing behind that keeps Node alive.
const PROGRAM = `
import { defineConfig, route, start } from 'ackflow';
import type { TestKit } from 'ackflow/testing';
import { z } from 'zod';

export type Kit = TestKit;
const [topic, group] = process.argv.slice(2);
const orders = route({ topic, schema: z.object({ amount: z.number() }) }).handle((order, { record }) => {
  // @ts-expect-error the type comes from the schema
  const _: string = order.amount;
  console.log(order.amount, record.offset);
  void app.then((started) => started.stop());
});
const app = start(defineConfig({ group, routes: [orders] }));
`;

const sources = {
  tarball: async () =>
    join(scratch, await run(root, 'npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', scratch)),
  async 'git URL'() {
    const repository = join(scratch, 'repository');
    for (const path of [
      'package.json',
      'package-lock.json',
      '.npmrc',
      '.gitignore',
      'tsconfig.json',
      'src',
      'workflows',
      'activities',
    ]) {
      cpSync(join(root, path), join(repository, path), { recursive: true });
    }
    await run(repository, 'git', 'init', '--quiet');
    await run(repository, 'git', 'add', '.');
    await run(
      repository,
      'git',
      '-c',
      'user.name=test',
      '-c',
      'user.email=test@localhost',
      'commit',
      '--quiet',
      '--message=test',
    );
    return `git+file://${repository}`;
  },
};

test.each(Object.keys(sources))(
  'installed from a %s, it runs a typed route from ESM and from CommonJS',
  async (source) => {
    const [project, topic] = [join(scratch, unique('project')), unique('orders')];
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{}');
    await run(
      project,
      'npm',
      'install',
      '--prefer-offline',
      '--no-audit',
      '--no-fund',
      await sources[source](),
      'zod@4',
      '@types/node@20',
    );
    for (const file of ['esm.mts', 'common.cts']) writeFileSync(join(project, file), PROGRAM);
    const options = ['--strict', '--skipLibCheck', '--module', 'node16', '--types', 'node'];
    await run(project, join(root, 'node_modules/.bin/tsc'), ...options, 'esm.mts', 'common.cts');
    await createTopic(topic);
    await produce(topic, [{ value: '{"amount":12}' }]);

    const outputs = await Promise.all(
      ['esm.mjs', 'common.cjs'].map((file) => run(project, 'node', file, topic, unique('group'))),
    );
    expect(outputs).toEqual(['12 0', '12 0']);
    expect(await run(project, join(project, 'node_modules/.bin/ackflow'), '--version')).toMatch(/^\d+\.\d+\.\d+$/);
  },
  400_000,
);
