import { spawn, type ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import type { RouteOptions } from '../../../src';
import { until } from '../wait';
import type { Script } from './ledger';

/** What a test may choose about a process. ackflow.config.cjs turns it into a config. */
export interface Settings {
  route?: Partial<RouteOptions<undefined, 'json' | 'text' | 'bytes'>>;
  /** Steps with undos, in place of one handler. */
  steps?: string[];
  /** The route runs `userWorkflow` from this file. */
  workflowsPath?: string;
  /** For every record, whatever it says. */
  script?: Script;
  /** The schema asks for a number in this field. */
  requireField?: string;
  only?: 'consumer' | 'worker';
  topic?: string;
  group?: string;
  brokers?: string[];
  temporalAddress?: string;
  /** Brokers' addresses, and the proxy through which to reach each. */
  kafkaProxies?: Record<string, string>;
  kafka?: object;
  /** Paths of PEM files. */
  tls?: { ca: string; cert?: string; key?: string };
  apiKey?: string;
  encrypted?: boolean;
  /** As a user's process does. Otherwise it is given a finished bundle of the workflows. */
  bundlesItself?: boolean;
  config?: object;
  telemetryPort?: number;
  env?: Record<string, string>;
  /** The build to run. */
  dist?: string;
}

export interface LogLine extends Record<string, unknown> {
  level: string;
  msg: string;
}

export const PATIENCE_MS = 120_000;

/** One process of the ackflow CLI. */
export class Subject {
  readonly name: string;
  /** The exit code, or the signal that ended it. */
  readonly ended: Promise<number | string>;
  ending?: number | string;
  stdout = '';
  stderr = '';
  private readonly child: ChildProcess;
  private readonly port?: number;

  constructor(settings: Settings & { name: string; dir: string; dist: string; bundle: string }, verb = ['run']) {
    const { dist, only, env, name } = settings;
    const config = join(__dirname, 'ackflow.config.cjs');
    const args = [join(dist, 'src/cli/main.js'), ...verb, '--config', config, ...(only ? ['--only', only] : [])];
    this.name = name;
    this.port = settings.telemetryPort;
    this.child = spawn(process.execPath, args, {
      env: { ...process.env, ACKFLOW_LOG_LEVEL: 'debug', ...env, RIG_SETTINGS: JSON.stringify(settings) },
    });
    this.child.stdout!.on('data', (chunk: Buffer) => (this.stdout += chunk));
    this.child.stderr!.on('data', (chunk: Buffer) => (this.stderr += chunk));
    this.ended = new Promise((resolve) =>
      this.child.on('close', (code, signal) => resolve((this.ending = code ?? signal!))),
    );
  }

  get pid(): number {
    return this.child.pid!;
  }

  /** The lines whose JSON matches. */
  logs(pattern: RegExp): LogLine[] {
    const lines = this.stderr.split('\n').filter((line) => /^\{.*\}$/.test(line) && pattern.test(line));
    return lines.map((line) => JSON.parse(line) as LogLine);
  }

  logged(pattern: RegExp, times = 1): Promise<LogLine> {
    const found = (): LogLine | undefined => {
      const line = this.logs(pattern)[times - 1];
      if (!line && this.ending !== undefined) throw new Error(`${this.name} ended (${this.ending}) before ${pattern}`);
      return line;
    };
    return until(found, { timeoutMs: PATIENCE_MS, what: `${this.name} to log ${pattern}` });
  }

  /** From the process's own listener, which `telemetryPort` opens. */
  async get(path: '/metrics' | '/readyz'): Promise<{ status: number; text: string }> {
    const response = await fetch(`http://127.0.0.1:${this.port}${path}`);
    return { status: response.status, text: await response.text() };
  }

  async joined(): Promise<this> {
    await this.logged(/Joined the group/);
    return this;
  }

  async started(): Promise<this> {
    await this.logged(/"Started"/);
    return this;
  }

  stop(): Promise<number | string> {
    this.child.kill('SIGTERM');
    return this.ended;
  }

  kill(): Promise<number | string> {
    this.child.kill('SIGKILL');
    return this.ended;
  }

  freeze(): void {
    this.child.kill('SIGSTOP');
  }

  thaw(): void {
    this.child.kill('SIGCONT');
  }
}
