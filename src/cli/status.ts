import { duration, errorText } from '../../workflows/summaries';
import { pause } from '../core/pause';
import { MAX_COUNTED } from '../ops/queues';
import { status, type RouteStatus, type Status } from '../ops/status';
import { reasonOf } from '../temporal/calls';
import { fullSession, type CommonOptions } from './connect';
import { bytesText, clip, count, counted, paint, placeText, print, safe, tell, timeText, toJson } from './output';
import { columns, roomAfter } from './table';

const WATCH_MS = 2000;
const ROWS = 10;
const UNKNOWN = 'unknown';
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

function section(title: string, rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const more = rows.length > ROWS ? [`    and ${count(rows.length - ROWS)} more, which --json lists`] : [];
  return [`  ${title}`, ...columns(rows.slice(0, ROWS), '    '), ...more];
}

function routeLines(route: RouteStatus): string[] {
  const { paused, breaker, unfinished, oldestAgeMs, lag, deadLetters, unread } = route;
  const pauseText =
    paused &&
    `paused ${duration(Date.now() - paused.since)} ago by ${paused.by}${paused.reason ? `: ${paused.reason}` : ''}`;
  const oldest =
    oldestAgeMs === undefined
      ? ''
      : ` in ${counted(route.workflows, 'workflow')}, the oldest for ${duration(oldestAgeMs)}`;
  return [
    '',
    `${paint('bold', safe(route.route))}${pauseText ? `  ${paint('yellow', clip(pauseText, 200))}` : ''}`,
    ...columns(
      [
        [
          route.queue ? 'in the queue' : 'in Kafka',
          lag === undefined ? UNKNOWN : `${count(lag)}${route.queue && lag >= MAX_COUNTED ? ' or more' : ''}`,
        ],
        ['unfinished', `${count(unfinished)}${oldest}`],
        ['breaker', breaker === 'open' ? paint('red', 'open: nearly every record fails') : breaker],
        ['dead letters', deadLetters ? paint('red', `${count(deadLetters)} unresolved`) : `${deadLetters ?? UNKNOWN}`],
      ],
      '  ',
    ),
    ...section(
      'retrying',
      route.errors.map((group) => [count(group.count), clip(errorText(group), roomAfter(14))]),
    ),
    ...section(
      'held',
      route.heldKeys.map((held) => [
        placeText(held),
        held.holds === 'key' ? `key ${clip(bytesText(held.key), 40)}` : 'whole partition',
        clip(held.error ?? '', roomAfter(50)),
      ]),
    ),
    ...section(
      'stuck',
      route.stuck.map(({ workflowId, why }) => [`${safe(workflowId)}\n  ${clip(why, roomAfter(8))}`]),
    ),
    ...route.troubles.map((trouble) => `  ${paint('red', safe(trouble))}`),
    ...(unread > 0 ? [`  The errors and held keys of ${counted(unread, 'newer workflow')} are not shown.`] : []),
  ];
}

function lines({ group, workers, routes, strays }: Status): string[] {
  const working = workers.length > 0 ? counted(workers.length, 'worker') : paint('red', 'no worker');
  const strayLines =
    strays.length > 0
      ? [
          '',
          ...section(
            'open, but no route reads their source',
            strays.map((id) => [safe(id)]),
          ),
        ]
      : [];
  return [
    `Group ${safe(group)}, ${working}, at ${timeText(Date.now()).slice(0, 19)}Z`,
    ...routes.flatMap(routeLines),
    ...strayLines,
  ];
}

export async function showStatus(options: CommonOptions & { watch?: boolean }): Promise<void> {
  const session = await fullSession(options);
  const show = async (): Promise<void> => {
    const found = await status(session, options);
    process.exitCode = Number(found.routes.some(({ troubles }) => troubles.length > 0));
    if (options.json) return print(toJson(found));
    await print((options.watch && process.stdout.isTTY ? CLEAR_SCREEN : '') + lines(found).join('\n'));
  };
  await show();
  while (options.watch) {
    await pause(WATCH_MS);
    // An outage is just what somebody may be watching for.
    await show().catch((error: unknown) => tell(`ackflow: ${reasonOf(error)}`));
  }
}
