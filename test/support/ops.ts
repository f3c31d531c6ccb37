// A group as its operator meets it: an app in this process, and the built CLI on a config that names the same routes.
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { operate, start, type App, type Config, type Operations, type Route } from '../../src';
import '../../src/ops/doctor';
import '../../src/ops/operations';
import '../../src/runtime/app';
import { createTopic, silent } from './kafka';
import { brokers, temporalAddress, unique } from './servers';

export const ROOT = resolve(__dirname, '../..');

export interface Ran {
  code: number | null;
  stdout: string;
  stderr: string;
}

export function spawnCli(args: string[], { cwd = ROOT, input = '', env = {} } = {}) {
  const child = spawn(process.execPath, [join(ROOT, 'dist/src/cli/main.js'), ...args], {
    cwd,
    env: { ...process.env, KAFKA_BROKERS: '', TEMPORAL_ADDRESS: '', ...env },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  child.stdin.on('error', () => undefined).end(input);
  const ended = new Promise<Ran>((done) => child.on('close', (code) => done({ code, ...output })));
  return { child, output, ended };
}

export class Group {
  readonly name = unique('group');
  readonly folder = mkdtempSync(join(tmpdir(), 'ackflow-ops-'));
  readonly config: Config;
  ops!: Operations;
  app?: App;

  constructor(routes: Route[], more: Partial<Config> = {}) {
    const servers = { kafka: { brokers }, temporal: { address: temporalAddress, uiUrl: 'http://ui.example' } };
    this.config = { group: this.name, ...servers, routes, logger: silent, shutdownGrace: '1s', ...more };
    const { kafka, temporal } = this.config;
    const options = JSON.stringify(routes.map((route) => route.options));
    writeFileSync(
      join(this.folder, 'ackflow.config.cjs'),
      `const { route } = require(${JSON.stringify(join(ROOT, 'dist/src'))});
       module.exports = {
         ...${JSON.stringify({ group: this.name, kafka, temporal })},
         routes: ${options}.map((options) => route(options).handle(() => {})),
       };`,
    );
  }

  /** Creates the routes' topics, and connects. */
  async open(partitions: Record<string, number> = {}): Promise<void> {
    const topics = this.config.routes.flatMap(({ options }) => {
      const { topic, output } = options as { topic: string; output?: string };
      return output ? [topic, output] : [topic];
    });
    await Promise.all(topics.map((topic) => createTopic(topic, { partitions: partitions[topic] })));
    this.ops = await operate(this.config);
  }

  async start(): Promise<App> {
    return (this.app = await start(this.config));
  }

  cli(...args: string[]): Promise<Ran> {
    return spawnCli(args, { cwd: this.folder }).ended;
  }

  /** The output of a verb that must succeed. */
  async says(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.cli(...args);
    if (code !== 0) throw new Error(`ackflow ${args.join(' ')} ended with ${code}: ${stderr}${stdout}`);
    return stdout;
  }

  async statusOf(route: string) {
    return (await this.ops.status({ route })).routes[0];
  }

  /** Whether every record is finished, and this many dead letters are unresolved. */
  async isSettled(route: string, deadLetters = 0): Promise<boolean> {
    if ((await this.ops.deadLetterStats({ route })).unresolved !== deadLetters) return false;
    const status = await this.statusOf(route);
    return status.lag + status.unfinished === 0 && status.deadLetters === deadLetters;
  }

  lettersOf(topic: string): string {
    return `${topic}.${this.name}.dlq`;
  }

  async close(): Promise<void> {
    await Promise.all([this.app?.stop(), this.ops?.close()]);
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** Records whose value is their number, spread over this many keys. */
export const numbered = (count: number, keys = count) =>
  Array.from({ length: count }, (_, number) => ({ key: `k${number % keys}`, value: `${number}` }));

export const upTo = (count: number): number[] => Array.from({ length: count }, (_, number) => number);
