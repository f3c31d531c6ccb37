#!/usr/bin/env node
import { Command, CommanderError, Option } from 'commander';
import { isConfigError } from '../core/errors';

const USAGE = 2;

const configOption = (): Option =>
  new Option('-c, --config <file>', 'the config file (default: ackflow.config.ts, .js, .mjs or .cjs)');

const program = new Command('ackflow')
  .description('Kafka records in; each ends handled or dead-lettered, with every attempt on record in Temporal.')
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an import would copy the file into dist/
  .version((require('ackflow/package.json') as { version: string }).version)
  .showHelpAfterError('Run with --help to see the usage.')
  .exitOverride();

// Each verb loads its own code, so that --help is instant.
program
  .command('run')
  .description('consume the routes and run their handlers, until SIGTERM or Ctrl-C')
  .addOption(configOption())
  .addOption(new Option('--only <half>', 'run one half').choices(['consumer', 'worker']))
  .action(async (options: object) => (await import('./run.js')).run(options));

function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : USAGE;
  process.stderr.write(`ackflow: ${(error as Error).message}\n`);
  return isConfigError(error) ? USAGE : 1;
}

// A handler may have left a timer or a socket behind, so the process is ended, once its output has drained.
void program
  .parseAsync()
  .then(() => Number(process.exitCode ?? 0), exitCodeOf)
  .then((code) => process.stdout.write('', () => process.stderr.write('', () => process.exit(code))));
