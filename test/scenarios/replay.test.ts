// An upgrade must be able to go on with the workflows that earlier releases left open.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliDecompressSync } from 'node:zlib';
import { temporal } from '@temporalio/proto';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { workflowBundle } from '../support/rig/bundle';

const folder = join(__dirname, '../histories');
const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.pb.br'));
const histories = files.map((workflowId) => {
  const bytes = brotliDecompressSync(readFileSync(join(folder, workflowId)));
  return { workflowId, history: temporal.api.history.v1.History.decode(bytes) };
});

beforeAll(() => {
  const telemetryOptions = { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } as const;
  Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions });
});

async function failuresOf(code: string): Promise<string[]> {
  const failures = [];
  for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle: { code } }, histories))
    if (error) failures.push(`${workflowId}: ${error.message}`);
  return failures;
}

test('saved histories of every kind of delivery replay', async () => {
  expect(histories.length).toBeGreaterThan(15);
  expect(await failuresOf(readFileSync(workflowBundle(), 'utf8'))).toEqual([]);
});

test('they do not replay on a workflow that has stopped setting timers', async () => {
  const changed = readFileSync(workflowBundle(), 'utf8').replace('dispatcher.startTimer();', ' '.repeat(24));
  expect((await failuresOf(changed)).join()).toMatch(/nondeterminism/i);
});
