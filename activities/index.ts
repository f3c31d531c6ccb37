import { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import type { Batch } from '../src/core/batch';
import { pause } from '../src/core/pause';
import { routeOf } from '../src/core/topics';
import { readLink } from '../src/temporal/history';
import { withDeadline } from '../src/temporal/calls';
import {
  ABORT_ACTIVITY,
  ATTEMPT_FAILED,
  SILENCE_MS,
  STAGES,
  WAIT_ACTIVITY,
  WATCH_ACTIVITY,
  type AbortRequest,
  type LastWords,
  type Link,
  type Report,
  type RoundRequest,
  type Stage,
  type WatchRequest,
} from '../workflows/protocol';
import { storeReport, type StoredReport } from '../workflows/stored-report';
import { failureMessage } from '../workflows/summaries';
import { Floor } from './floor';
import { ABORT_GRACE_MS, Ledger } from './ledger';
import { Ledgers } from './ledgers';
import { logReport } from './log-report';
import type { Notes } from './notes';
import { Round } from './round';
import { Runner } from './runner';
import type { Services } from './services';
import { Watches } from './watches';

const STALE_MS = 3000;
const POLL_MS = 20;

const nothing = (declined?: string): Report => ({ startedAt: new Date().toISOString(), attempts: [], declined });

/** The activities of one worker process, and the state that they share. */
export class Activities {
  /** For the group's task queue. */
  readonly shared = {
    ...Object.fromEntries(STAGES.map((stage) => [stage, (request: RoundRequest) => this.round(stage, request)])),
    [WAIT_ACTIVITY]: (ms: number) => pause(ms),
  };
  /** For the task queue of this process alone. */
  readonly own = {
    [WATCH_ACTIVITY]: (request: WatchRequest) => this.watch(request),
    [ABORT_ACTIVITY]: (request: AbortRequest) => Promise.resolve(this.abort(request)),
  };
  private readonly ledgers = new Ledgers();
  private readonly floor = new Floor<Round>();
  private readonly watches: Watches;
  private readonly runners: Runner[];

  constructor(private readonly services: Services) {
    this.watches = new Watches(services, this.ledgers);
    this.runners = services.routes.map((route) => new Runner(route, services));
  }

  /** Spares the first round from reading back a batch that this process is about to store. */
  prime(workflowId: string, link: Link, batch: Batch): void {
    this.ledgers.add(new Ledger(workflowId, link, batch));
    this.services.links.link(workflowId).expectRound();
  }

  forget(batchId: string): void {
    this.ledgers.forget(batchId);
  }

  /** Starts nothing more, and resolves when the workflows have every outcome. Handlers get `graceMs` to finish. */
  async drain(graceMs: number): Promise<void> {
    const { floor, watches } = this;
    const until = async (isDone: () => boolean, limitMs: number): Promise<void> => {
      for (const end = performance.now() + limitMs; !isDone() && performance.now() < end;) await pause(POLL_MS);
    };
    floor.drain();
    await until(() => floor.rounds.size === 0, Infinity);
    for (const attempt of floor.stragglers) if (attempt.goesOnElsewhere) attempt.abort('shutdown');
    await until(() => floor.isIdle, graceMs);
    for (const attempt of floor.stragglers) attempt.abort('shutdown');
    await until(() => floor.isIdle, ABORT_GRACE_MS + 100);
    await until(() => watches.isEmpty, SILENCE_MS);
    watches.close();
    this.ledgers.clear();
  }

  private async round(stage: Stage, request: RoundRequest): Promise<StoredReport> {
    const { client, routes, group, logger } = this.services;
    const { isLocal, workflowExecution, taskToken } = Context.current().info;
    const { workflowId, runId } = workflowExecution!;
    const calledAt = performance.now();
    const isStale = Date.now() - request.now > STALE_MS;
    // A process that was frozen finds rounds in its socket that have long since run elsewhere.
    if (isStale) {
      if (isLocal) return nothing('the worker took too long to begin');
      await withDeadline(client, () => client.activity.heartbeat(taskToken));
    }
    // Or no worker was running, and its workflow has yet to hear of a cancellation.
    if (isStale && stage === 'handle') {
      const { raw } = await withDeadline(client, () => client.workflow.getHandle(workflowId, runId).describe());
      if (raw.pendingWorkflowTask) return { ...nothing(), busy: true };
      request = { ...request, hasWaited: true };
    }
    let ledger = this.ledgers.get(request.batchId);
    if (!ledger && isLocal)
      return nothing('an earlier round may have been lost with its worker; trying as an ordinary activity');
    ledger ??= await this.ledgers.load(request.batchId, async () => {
      const { link, batch } = await readLink(client, workflowId, runId);
      return new Ledger(workflowId, link, batch);
    });
    const route = routeOf(routes, group, ledger.link.topic);
    const runner = this.runners.find((each) => each.route === route);
    if (!runner) {
      logger.warn(
        { topic: ledger.link.topic, taskQueue: group, workflowId },
        'This worker has no route for a topic on its task queue',
      );
      return nothing(`the worker has no route for topic ${ledger.link.topic}`);
    }
    if (stage === 'handle' && runner.isPaused) return nothing('the route is paused');
    const announce = (): Promise<void> =>
      withDeadline(client, () => client.activity.heartbeat(taskToken, { begun: true } satisfies LastWords));
    const round = new Round(stage, request, ledger, runner, this.floor, announce);
    const release = this.ledgers.use(ledger);
    try {
      if (this.floor.isDraining) return nothing('the worker is stopping');
      const waitedMs = performance.now() - calledAt;
      // By now Temporal may have given the round to another worker.
      if (waitedMs > request.patienceMs + STALE_MS) return nothing('the worker took too long to begin');
      return this.deliver(stage, ledger, await round.run(Math.max(request.patienceMs - waitedMs, 100)));
    } finally {
      round.leaveUnlessRunning();
      release();
    }
  }

  private async watch({ batchId, stage, records, losses }: WatchRequest): Promise<StoredReport> {
    const ledger = this.ledgers.get(batchId);
    // The loss of this very activity does not mean that another worker has run them.
    if (ledger) for (const record of records) ledger.standsUntil[record] = losses + 1;
    const report = ledger && (await this.watches.collect(ledger, records, Context.current().info.taskToken));
    if (!report) return nothing('the worker lost touch with Temporal');
    return this.deliver(stage, ledger, report);
  }

  private abort({ batchId, records }: AbortRequest): void {
    for (const record of records) this.ledgers.get(batchId)?.running[record]?.abort('cancelled');
  }

  /** A round with a failed attempt fails, so that it looks failed in the UI. */
  private deliver(stage: Stage, ledger: Ledger, report: Report): StoredReport {
    this.watches.keep(ledger, report);
    this.services.links.link(ledger.workflowId).reported(ledger.finished >= ledger.batch.count, report.busy ?? false);
    const { logger, observer, routes, group } = this.services;
    logReport(logger, stage, ledger, report);
    observer?.report?.(routeOf(routes, group, ledger.link.topic)!, stage, ledger.link, report);
    const failed = report.attempts.find(({ result }) => result === 'failed');
    if (!failed) return storeReport(report);
    const failure = ApplicationFailure.nonRetryable(failureMessage(failed), ATTEMPT_FAILED, storeReport(report));
    failure.stack = (failed.next?.notes as Notes | undefined)?.verdict?.error.stack ?? '';
    throw failure;
  }
}
