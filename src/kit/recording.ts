import pino from 'pino';
import type { Observer, Outbox } from '../../activities/services';
import { endingOf, type Report, type Stage } from '../../workflows/protocol';
import { deadLetterOf } from '../core/dead-letter';
import type { Logger } from '../core/logger';
import type { DeliverOptions, Delivery, Published, TestAttempt, TestDeadLetter } from './types';

/** Stands in for Kafka and the log, and keeps all that a test may ask about. */
export class Recording {
  readonly endings: Delivery['endings'];
  readonly timeline: TestAttempt[] = [];
  readonly output: Published[] = [];
  readonly deadLetters: TestDeadLetter[] = [];
  readonly logs: Delivery['logs'] = [];
  protected readonly logger: Logger = pino(
    { level: 'debug', base: undefined, timestamp: false, formatters: { level: (level) => ({ level }) } },
    { write: (line) => this.logs.push(JSON.parse(line) as Delivery['logs'][number]) },
  );
  protected readonly observer: Observer = { report: (_route, _stage, _link, report) => this.note(report) };
  protected readonly outbox: Outbox = {
    publish: async (topic, message) => {
      await this.beforePublish?.({ topic, ...message });
      this.output.push({ topic, ...message });
    },
    deadLetter: async ({ topic, partition }, original, facts) => {
      const message = { topic, ...deadLetterOf(original, facts, false) };
      await this.beforePublish?.(message);
      this.deadLetters.push({ ...message, ...facts.verdict, partition, offset: facts.offset });
    },
  };
  /** Added to this process's time, it gives the virtual time since the delivery began. */
  protected clockShiftMs = -Date.now();
  private readonly stages = new Map<number, Stage | undefined>();

  constructor(
    count: number,
    private readonly beforePublish: DeliverOptions['beforePublish'],
  ) {
    this.endings = new Array<undefined>(count).fill(undefined);
  }

  get attempts(): TestAttempt[] {
    return this.timeline.filter(({ stage }) => stage === 'handle');
  }

  get undos(): TestAttempt[] {
    return this.timeline.filter(({ stage }) => stage === 'undo');
  }

  private note({ startedAt, attempts }: Report): void {
    const noted = attempts.flatMap(({ records, startedAfterMs, step, attempt, result, error, waitMs, next }) =>
      records.map((offset, at): TestAttempt => {
        const stage = this.stages.get(offset) ?? 'handle';
        this.stages.set(offset, next?.stage);
        this.endings[offset] ??= endingOf(result);
        const atMs = Date.parse(startedAt) + startedAfterMs[at] + this.clockShiftMs;
        return { offset, stage, step, attempt, result, error, atMs, waitMs };
      }),
    );
    for (const attempt of noted.sort((a, b) => a.atMs - b.atMs || a.offset - b.offset)) this.timeline.push(attempt);
  }
}
