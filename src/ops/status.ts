import pLimit from 'p-limit';
import type { LinkMemo } from '../../workflows/protocol';
import { errorText } from '../../workflows/summaries';
import { chainPrefix } from '../core/ids';
import type { CheckedRoute } from '../core/route-check';
import { listUnfinishedLinks } from '../temporal/links';
import { standingsIn } from '../temporal/standing';
import { surveyRoute, type OpenWorkflow, type PartitionSurvey } from './chains';
import { ErrorGroups, type ErrorGroup } from './error-groups';
import type { Position } from './letters/letter';
import { letterStats } from './letters/query';
import { pauseOf, type Pause } from './pauses';
import { liveWorkers } from './pollers';
import { chosenRoutes, partitionsOf, topicsOfRoute, type RouteChoice, type Session } from './session';

const IGNORED_MS = 30_000;
const RUNS_READ = 3;
const HISTORIES_AT_ONCE = 8;
/** For each route, the oldest first. */
const MAX_HISTORIES = 200;

/** What the workflows' memos say, which is cheap to ask. */
export interface RouteCounts {
  route: string;
  /** The queue that it reads, if it reads one. */
  queue?: string;
  paused?: Pause;
  /** Offsets still in Kafka, or messages that wait in the queue, which are counted up to 1,000. */
  lag?: number;
  /** Records taken from Kafka and not yet handled or dead-lettered. */
  unfinished: number;
  workflows: number;
  /** Since the oldest unfinished record was taken. */
  oldestAgeMs?: number;
  retrying: number;
  held: number;
  breaker: 'open' | 'closed' | 'off';
}

export interface RouteStatus extends RouteCounts {
  /** Records that wait to be tried again, by their latest error. */
  errors: ErrorGroup[];
  heldKeys: (Position & { key: Buffer | null; holds: 'key' | 'partition'; error?: string })[];
  stuck: { workflowId: string; why: string }[];
  /** Open workflows whose histories were not read, and whose errors and held keys are therefore missing. */
  unread: number;
  /** Unresolved ones. */
  deadLetters?: number;
  /** Why `lag` or `deadLetters` is missing. */
  troubles: string[];
}

export interface Status {
  group: string;
  workers: string[];
  routes: RouteStatus[];
  /** Open workflows of a topic or queue that is gone, or that no route reads. Looked for only without `route`. */
  strays: string[];
}

export function countsOf(route: CheckedRoute, partitions: PartitionSurvey[], paused?: Pause): RouteCounts {
  const memos = partitions.flatMap(({ open }) => open.map(({ memo }) => memo));
  const sum = (field: keyof LinkMemo): number => memos.reduce((total, memo) => total + Number(memo[field]), 0);
  const oldest = memos.reduce((earliest, { since }) => Math.min(earliest, since), Infinity);
  return {
    route: route.name,
    queue: route.queue,
    paused,
    lag: partitions.some(({ trouble }) => trouble) ? undefined : partitions.reduce((total, { lag }) => total + lag!, 0),
    unfinished: sum('unfinished'),
    workflows: memos.length,
    oldestAgeMs: memos.length > 0 ? Math.max(Date.now() - oldest, 0) : undefined,
    retrying: sum('retrying'),
    held: sum('held'),
    breaker: !route.breaker ? 'off' : memos.some(({ halt }) => halt === 'breaker') ? 'open' : 'closed',
  };
}

/** What a memo alone shows to be wrong. */
export function whyStuck({ status, memo }: OpenWorkflow, isPaused: boolean): string | undefined {
  if (status === 'abandoned') return 'terminated; the consumer will dead-letter its unfinished records';
  if (memo.halt === 'stopped') return 'stops its partition until a record is released or cancelled';
  return !memo.begun && !isPaused && Date.now() - memo.since > IGNORED_MS ? 'no worker has run it' : undefined;
}

async function routeStatus(session: Session, route: CheckedRoute): Promise<RouteStatus> {
  const { client, config } = session;
  const troubles: string[] = [];
  const [partitions, paused, letters] = await Promise.all([
    surveyRoute(session, route),
    pauseOf(client, config.group, route),
    letterStats(session, { route: route.name }).catch(({ message }: Error) => void troubles.push(message)),
  ]);
  const open = partitions.flatMap((each) => each.open).sort((a, b) => a.memo.since - b.memo.since);
  const errors = new ErrorGroups();
  const heldKeys: RouteStatus['heldKeys'] = [];
  const faults = new Map<OpenWorkflow, string>();
  const readDetails = async (workflow: OpenWorkflow): Promise<void> => {
    const { topic, partition } = workflow;
    const { records, fault } = await standingsIn(client, workflow, RUNS_READ);
    for (const { offset, key, error, hold, stage, isWaiting } of records) {
      if (hold) heldKeys.push({ topic, partition, offset, key, holds: hold, error: error && errorText(error) });
      else if (error && isWaiting) errors.add(error);
      if (error && isWaiting && stage === 'deadLetter')
        faults.set(workflow, `cannot write a dead letter: ${errorText(error)}`);
    }
    if (fault) faults.set(workflow, `its workflow task fails: ${fault}`);
  };
  const inTurn = pLimit(HISTORIES_AT_ONCE);
  const running = open.filter(({ status }) => status === 'open');
  await Promise.all(running.slice(0, MAX_HISTORIES).map((workflow) => inTurn(() => readDetails(workflow))));
  return {
    ...countsOf(route, partitions, paused),
    errors: errors.all,
    heldKeys,
    stuck: open.flatMap((workflow) => {
      const why = faults.get(workflow) ?? whyStuck(workflow, paused !== undefined);
      return why ? [{ workflowId: workflow.workflowId, why }] : [];
    }),
    unread: Math.max(running.length - MAX_HISTORIES, 0),
    deadLetters: letters?.unresolved,
    troubles: [...partitions.flatMap(({ trouble }) => trouble ?? []), ...troubles],
  };
}

async function straysOf(session: Session): Promise<string[]> {
  const { config, client, kafka } = session;
  const topics = await Promise.all(config.routes.map((route) => topicsOfRoute(session, route)));
  const places = await partitionsOf(kafka, topics.flat());
  const prefixes = new Set(places.map(({ topic, partition }) => chainPrefix(config.group, topic, partition)));
  const running = await listUnfinishedLinks(client, config.group, ['Running']);
  return running.filter((workflowId) => !prefixes.has(workflowId.replace(/[^/]*\/[^/]*$/, '')));
}

export async function status(session: Session, choice: RouteChoice = {}): Promise<Status> {
  const { config, client } = session;
  const inTurn = pLimit(4);
  const [routes, workers, strays] = await Promise.all([
    Promise.all(chosenRoutes(config, choice).map((route) => inTurn(() => routeStatus(session, route)))),
    liveWorkers(client, config.group),
    choice.route === undefined ? straysOf(session) : [],
  ]);
  return { group: config.group, workers, routes, strays };
}
