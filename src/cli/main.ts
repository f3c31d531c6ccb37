#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { isConfigError } from '../core/errors';
import { tell } from './output';
import { addActingVerbs, addDevelopmentVerbs, addLookingVerbs } from './verbs';

const USAGE = 2;
const ONLY_PRINTING = ['status', 'list', 'show', 'export'];

const program = new Command('ackflow')
  .description('Kafka records in; each ends handled or dead-lettered, with every attempt on record in Temporal.')
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an import would copy the file into dist/
  .version((require('ackflow/package.json') as { version: string }).version)
  .showHelpAfterError('Run with --help to see the usage.')
  .configureOutput({ outputError: (text) => tell(text.trimEnd()) })
  .configureHelp({ subcommandTerm: (command) => command.name() })
  .exitOverride();

addDevelopmentVerbs(program);
addLookingVerbs(program);
addActingVerbs(program);
program.commandsGroup('Help:').helpCommand(true);

async function exitCodeOf(error: unknown): Promise<number> {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : USAGE;
  const { reasonOf, statusOf } = await import('../temporal/calls.js');
  tell(`ackflow: ${statusOf(error) === undefined ? '' : 'Temporal failed: '}${reasonOf(error)}`);
  return isConfigError(error) ? USAGE : 1;
}

let verb = '';
program.hook('preAction', (_, action) => void (verb = action.name()));

// EPIPE is a reader that has had enough, as `head` does. Other verbs have work to finish, and an exit code to earn.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') return ONLY_PRINTING.includes(verb) && process.exit(0);
  tell(`ackflow: cannot write the output: ${error.message}`);
  process.exit(1);
});

// A handler may have left a timer or a socket behind, so the process is ended, once its output has drained.
void program
  .parseAsync()
  .then(() => Number(process.exitCode ?? 0), exitCodeOf)
  .then((code) => process.stdout.write('', () => process.stderr.write('', () => process.exit(code))));
