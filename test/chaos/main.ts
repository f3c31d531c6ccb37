import { Command, InvalidArgumentError } from 'commander';
import { PROMISES, type Judgement } from './checker';
import { tryLimits } from './limits';
import { MUTANTS, runMutant } from './mutants';
import { runChaos, withOwnServers, type Plan } from './run';

const say = (line: string): void => console.error(line);

function whole(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number from 1.');
  return Number(text);
}

function print({ broken, figures }: Judgement): void {
  console.log(JSON.stringify(figures));
  PROMISES.forEach((promise, at) => {
    const { times, examples = [] } = broken[at + 1] ?? {};
    console.log(`${at + 1}. ${promise}: ${times ? `BROKEN ${times} times` : 'kept'}`);
    for (const example of examples) console.log(`     ${example}`);
  });
}

async function chaos(plan: Plan): Promise<void> {
  const began = Date.now();
  const judgement = await withOwnServers((servers) => runChaos({ ...plan, say }, servers));
  console.log(`Seed ${plan.seed}, ${Math.round((Date.now() - began) / 1000)} s`);
  print(judgement);
  if (Object.keys(judgement.broken).length > 0) process.exitCode = 1;
}

const program = new Command('npm run chaos --').description('Try ackflow under faults, on servers of its own.');
const sized = (command: Command, records: number, faults: number): Command =>
  command
    .option('--seed <n>', 'chooses the records and the faults', whole, 1)
    .option('--records <n>', 'how many to send', whole, records)
    .option('--faults <n>', 'how many to inflict', whole, faults)
    .action(chaos);

sized(program.command('short', { isDefault: true }).description('every kind of fault once'), 20_000, 13);
sized(program.command('long').description('a million records, for twenty minutes or more'), 1_000_000, 210);
program
  .command('mutants')
  .description('show that the checker catches three broken builds')
  .action(() =>
    withOwnServers(async (servers) => {
      for (const mutant of MUTANTS) {
        const judgement = await runMutant(mutant, servers);
        console.log(`\n${mutant.name}: ${judgement.broken[mutant.breaks] ? 'caught' : 'NOT CAUGHT'}`);
        print(judgement);
        if (!judgement.broken[mutant.breaks]) process.exitCode = 1;
      }
    }),
  );
program.command('limits [names...]').description('try the stated limits under a memory cap').action(tryLimits);

program.parseAsync().catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
