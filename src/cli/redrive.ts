import { SingleBar } from 'cli-progress';
import type { LeftReason } from '../../workflows/operations';
import { liveWorkers } from '../ops/pollers';
import { planRedrive, startRedrive, stopRedrives, type RedriveResult, type RunningRedrive } from '../ops/redrive';
import type { RedriveOptions } from '../ops/redrive/order';
import { confirm, wouldAsk, type Confirmable } from './confirm';
import { fullSession, type CommonOptions } from './connect';
import { count, counted, placeText, print, safe, tell, toJson } from './output';

const EXAMPLES = 5;

const WHY_LEFT: Record<LeftReason, string> = {
  superseded: 'superseded by a later record of the same key; --superseded runs them',
  unchecked: 'may be superseded, as Kafka no longer has what followed; --superseded runs them',
  failedUndo: 'an undo failed; mend that by hand, then pass --failed-undos',
  samePlace: 'a newer letter names the same offset; --until can choose the older',
  oversize: 'too large for Temporal',
  noOrigin: 'the letter does not say where its record came from',
  noRoute: 'no route reads their topic',
  notRunning: 'the group has not read their partition; start `ackflow run` first',
  gone: 'another consumer of the dead-letter queue has the letter, or its group',
};

function leftLines({ left, examples }: RedriveResult): string[] {
  return (Object.entries(left) as [LeftReason, number][]).flatMap(([why, number]) => [
    `${count(number)} left unresolved: ${WHY_LEFT[why]}`,
    ...examples
      .filter((example) => example.why === why)
      .slice(0, EXAMPLES)
      .map(
        (example) =>
          `  ${placeText(example)}${example.supersededBy === undefined ? '' : `, by offset ${example.supersededBy}`}`,
      ),
  ]);
}

/** There is a bar if the total is known, which it is on a terminal. */
async function follow(running: RunningRedrive, total?: number): Promise<RedriveResult> {
  const format = '{bar} {value}/{total} records';
  const bar = total
    ? new SingleBar({ format, stream: process.stderr, linewrap: true, clearOnComplete: true })
    : undefined;
  let told: string | undefined;
  bar?.start(total!, 0);
  try {
    return await running.result(({ redriven, trouble }) => {
      if (trouble && trouble !== told)
        tell(`${bar ? '\n' : ''}The worker will try again after: ${safe((told = trouble))}`);
      bar?.update(redriven);
    });
  } finally {
    bar?.stop();
  }
}

export async function redrive(
  options: CommonOptions & Confirmable & RedriveOptions & { dryRun?: boolean; detach?: boolean },
): Promise<void> {
  const wishes = { ...options, now: Date.now() };
  const session = await fullSession(options);
  const { group } = session.config;
  const report = (result: RedriveResult, verb: string): Promise<void> =>
    options.json
      ? print(toJson(result))
      : print(`${verb} ${counted(result.redriven, 'record')}.`, ...leftLines(result));
  const plan = options.dryRun || process.stderr.isTTY ? await planRedrive(session, wishes) : undefined;
  if (options.dryRun || plan?.redriven === 0) return report(plan!, options.dryRun ? 'Would redrive' : 'Redrove');
  if (plan && wouldAsk(options)) {
    for (const line of leftLines(plan)) tell(line);
    await confirm(options, `Run ${counted(plan.redriven, 'record')} again, for group ${group}?`);
  }
  const running = await startRedrive(session, wishes);
  const { workflowId, by, joined } = running;
  if (options.detach) return print(options.json ? toJson({ workflowId, by, joined }) : safe(workflowId));
  tell(joined ? `Following ${workflowId}, which ${safe(by)} started.` : `Started ${workflowId}.`);
  tell('It goes on if you leave; `ackflow dlq stop` stops it.');
  if ((await liveWorkers(session.client, group)).length === 0) tell('No worker is running, so it waits for one.');
  await report(await follow(running, plan?.redriven), 'Redrove');
}

export async function stop(options: CommonOptions & Confirmable): Promise<void> {
  const session = await fullSession(options);
  await confirm(options, `Stop every running redrive of group ${session.config.group}?`);
  const stopped = await stopRedrives(session);
  if (options.json) return print(toJson(stopped));
  await print(...(stopped.length > 0 ? stopped.map((id) => `Stopping ${safe(id)}.`) : ['No redrive is running.']));
}
