import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

// Reads the id of the running program, a line at a time, and cleans up when its input closes. The kernel closes it
// however this process ends, SIGKILL included, so no signal handler is needed.
const REAPER = `
while read -r line; do pid=$line; done
[ -z "$pid" ] || kill -s KILL -- "-$pid"
rm -rf "$1" || { sleep 1; rm -rf "$1"; }`;

const LOG_TAIL_LINES = 25;

export interface Program {
  /** Resolves when the program has ended: with nothing if it succeeded, else with how it ended. */
  readonly ended: Promise<string | undefined>;
  kill(): Promise<void>;
}

/** A temporary folder in which one program runs at a time. Neither outlives this process. */
export class Scratch {
  readonly dir: string;
  private readonly log: string;
  private readonly reaper: ChildProcess;
  private readonly reaped: Promise<unknown>;
  private program?: Program;

  constructor(pathPrefix: string) {
    this.dir = mkdtempSync(pathPrefix);
    this.log = join(this.dir, 'output.log');
    this.reaper = spawn('/bin/sh', ['-c', REAPER, 'ackflow-reaper', this.dir], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.reaped = ending(this.reaper);
    this.reaper.stdin?.on('error', () => undefined); // Somebody else's killing the reaper must not crash its owner.
    this.reaper.unref();
  }

  /** The program gets its own process group, so that after Ctrl-C a consumer can still drain against it. */
  launch(command: string, args: string[]): Program {
    const log = openSync(this.log, 'w');
    const child = spawn(command, args, { cwd: this.dir, detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    this.tellReaper(child.pid);
    const ended = ending(child).finally(() => this.tellReaper(undefined));
    this.program = {
      ended,
      async kill(): Promise<void> {
        child.kill('SIGKILL');
        await ended;
      },
    };
    return this.program;
  }

  /** Runs a program to its end. `what` starts the error's sentence, as in "Fetching Kafka". */
  async run(what: string, command: string, args: string[]): Promise<void> {
    const how = await this.launch(command, args).ended;
    if (how !== undefined) throw this.failure(`${what} failed (${how}).`);
  }

  /** An error that quotes the latest program's log, which is about to be deleted. */
  failure(message: string): Error {
    const lines = readFileSync(this.log, 'utf8').trimEnd().split('\n');
    // A Java stack trace would push the reason out of sight.
    const tail = lines.filter((line) => !/^\s+(at |\.\.\. \d+ more)/.test(line)).slice(-LOG_TAIL_LINES);
    return new Error(`${message} The end of its log:\n${tail.join('\n') || '(empty)'}`);
  }

  async remove(): Promise<void> {
    await this.program?.kill();
    this.reaper.ref();
    this.reaper.stdin?.end();
    await this.reaped;
  }

  private tellReaper(pid: number | undefined): void {
    this.reaper.stdin?.write(`${pid ?? ''}\n`);
  }
}

function ending(child: ChildProcess): Promise<string | undefined> {
  return new Promise((resolve) => {
    child.on('error', (error) => resolve(error.message));
    child.on('exit', (code, signal) => resolve(code === 0 ? undefined : (signal ?? `exit code ${code}`)));
  });
}
