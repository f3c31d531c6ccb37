// The command line's grammar. Each verb loads its own code, so that --help is instant.
import { Option, type Command } from 'commander';
import { header, moment, nonEmpty, offsetRange, positive, wholeFrom } from './arguments';

type Options = Record<string, never>;

function verb(parent: Command, name: string, summary: string, ...common: ('route' | 'json' | 'yes')[]): Command {
  const command = parent.command(name).description(summary);
  command.option('-c, --config <file>', 'the config file (default: ackflow.config.ts, .js, .mjs or .cjs)');
  if (common.includes('route')) command.option('-r, --route <name>', 'one route, by its name or topic (default: all)');
  if (common.includes('json')) command.option('--json', 'print JSON');
  if (common.includes('yes')) command.option('-y, --yes', 'do not ask for confirmation');
  return command;
}

const aboutRecord = (command: Command): Command =>
  command
    .argument('[topic]', "the record's topic")
    .argument('[partition]', 'its partition', wholeFrom(0))
    .argument('[offset]', 'its offset', wholeFrom(0));

const placeOf = ({ processedArgs }: Command): [string?, number?, number?] => processedArgs as [];

const fromLetters = (command: Command): Command =>
  command
    .option('--from <topic>', "read this dead-letter topic in place of the routes' own", nonEmpty)
    .option('--any-group', 'include letters that name another consumer group');

const filtered = (command: Command): Command =>
  fromLetters(command)
    .option('--since <time>', 'dead-lettered at or after: 2h, 2027-01-31, 2027-01-31T03:00Z', moment)
    .option('--until <time>', 'dead-lettered at or before', moment)
    .option('--error <text>', "with this text in the error's name, message or code, or in the reason", nonEmpty)
    .option('-k, --key <key>', 'with this key')
    .option('--topic <topic>', 'of records from this topic', nonEmpty)
    .option('--partition <number>', 'of records from this partition', wholeFrom(0))
    .option('--offsets <range>', 'of records at these offsets: 120, 120-180 or 120-', offsetRange);

const listing = (command: Command): Command =>
  filtered(command).option('--resolved', 'include letters that were redriven');

export function addDevelopmentVerbs(program: Command): void {
  program.commandsGroup('Develop and run:');
  verb(program, 'init', 'write a working config and its test').action(async (options: Options) =>
    (await import('./init.js')).init(options),
  );
  verb(program, 'dev', 'start local Kafka and Temporal, and run the config on them', 'route').action(
    async (options: Options) => (await import('./dev.js')).dev(options),
  );
  verb(program, 'run', 'consume the routes and run their handlers, until SIGTERM or Ctrl-C')
    .addOption(new Option('--only <half>', 'run one half').choices(['consumer', 'worker']))
    .action(async (options: Options) => (await import('./run.js')).run(options));
  verb(program, 'send', 'publish one record, or a JSON Lines file')
    .argument('<topic>', 'where to publish')
    .argument('[value]', "the record's value")
    .option('-f, --file <file>', 'a value on each line; - is standard input')
    .addOption(new Option('--tombstone', 'a null value').conflicts('file'))
    .option('-k, --key <key>', 'the key')
    .addOption(
      new Option('--key-field <name>', 'take each key from this field of its value, such as order.id').conflicts([
        'key',
        'tombstone',
        'raw',
      ]),
    )
    .option('-H, --header <name=value>', 'a header; may be repeated', header)
    .option('--partition <number>', 'the partition (default: by key)', wholeFrom(0))
    .option('--raw', 'do not check that values are JSON')
    .action(async (topic: string, value: string | undefined, options: Options) =>
      (await import('./send.js')).send(topic, value, options),
    );
}

export function addLookingVerbs(program: Command): void {
  program.commandsGroup('Look:');
  verb(program, 'doctor', 'check the config, servers, topics and workers', 'route', 'json').action(
    async (options: Options) => (await import('./doctor.js')).doctor(options),
  );
  verb(program, 'status', 'what is waiting, failing, held and dead-lettered', 'route', 'json')
    .option('-w, --watch', 'refresh every 2 seconds')
    .action(async (options: Options) => (await import('./status.js')).showStatus(options));
  const inspect = aboutRecord(verb(program, 'inspect', "a record's steps, attempts, errors and waits", 'route', 'json'))
    .option('-k, --key <key>', "this key's latest records")
    .option('-n, --limit <count>', 'how many of them (default: 5)', wholeFrom(1));
  inspect.action(async () => (await import('./inspect.js')).showInspection(placeOf(inspect), inspect.opts()));
}

export function addActingVerbs(program: Command): void {
  program.commandsGroup('Act:');
  const signals = [
    ['retry', 'try waiting records again now'],
    ['cancel', 'abort records, undo their steps, dead-letter them'],
    ['release', 'free a held key or a stopped partition'],
  ] as const;
  for (const [name, summary] of signals) {
    const command = aboutRecord(verb(program, name, summary, 'route', 'json', 'yes'))
      .option('-k, --key <key>', "this key's unfinished records")
      .addOption(new Option('--all', 'every unfinished record').conflicts('key'));
    command.action(async () => (await import('./signal.js')).signal(name, placeOf(command), command.opts()));
  }
  verb(program, 'pause', 'stop taking and handling records, in every instance', 'route', 'json', 'yes')
    .option('--reason <text>', 'shown by status')
    .action(async (options: Options) => (await import('./pause.js')).pause(options));
  verb(program, 'resume', 'end a pause', 'route', 'json', 'yes').action(async (options: Options) =>
    (await import('./pause.js')).resume(options),
  );
  addLetterVerbs(program.command('dlq').description('list, show, count, export and redrive dead letters'));
}

function addLetterVerbs(dlq: Command): void {
  listing(verb(dlq, 'list', 'a line for each unresolved dead letter', 'route', 'json'))
    .option('-n, --limit <count>', 'at most this many (default: 100, or all with --json)', wholeFrom(1))
    .action(async (options: Options) => (await import('./letters.js')).list(options));
  const show = filtered(
    aboutRecord(verb(dlq, 'show', 'dead letters in full, resolved or not', 'route', 'json')),
  ).option('-n, --limit <count>', 'at most this many (default: 10)', wholeFrom(1));
  show.action(async () => (await import('./letters.js')).show(placeOf(show), show.opts()));
  listing(verb(dlq, 'stats', 'count dead letters by error, reason and topic', 'route', 'json')).action(
    async (options: Options) => (await import('./letters.js')).stats(options),
  );
  listing(verb(dlq, 'export', 'dead letters as JSON Lines, with their exact bytes', 'route'))
    .option('-n, --limit <count>', 'at most this many', wholeFrom(1))
    .action(async (options: Options) => (await import('./letters.js')).exportLetters(options));
  filtered(verb(dlq, 'redrive', 'run dead letters again, for this group alone', 'route', 'json', 'yes'))
    .option('--dry-run', 'say what would happen, and change nothing')
    .option('-n, --limit <count>', 'run at most this many', wholeFrom(1))
    .option('--rate <per-second>', 'start at most this many a second', positive)
    .option('--superseded', 'also run records that a later one of their key has, or may have, overtaken')
    .option('--failed-undos', 'also run sagas in which an undo failed')
    .option('--by <name>', 'who is recorded as having run it (default: user@host)', nonEmpty)
    .option('--detach', 'start it, and do not wait')
    .action(async (options: Options) => (await import('./redrive.js')).redrive(options));
  verb(dlq, 'stop', "stop the group's running redrives", 'json', 'yes').action(async (options: Options) =>
    (await import('./redrive.js')).stop(options),
  );
}
