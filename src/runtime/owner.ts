import { BrokerError } from '../amqp/line';
import type { ChainPosition } from '../core/commit-metadata';
import { PermanentError } from '../core/errors';
import type { FetchErrorAction } from '../core/handlers';
import { pause } from '../core/pause';
import type { CheckedRoute } from '../core/route-check';
import type { Claim } from '../kafka/client';
import {
  ClaimLostError,
  isFatal,
  KafkaError,
  OffsetOutOfRangeError,
  RecordTooLargeError,
  TopicGoneError,
  UnreadableBatchError,
} from '../kafka/errors';
import { reasonOf, statusOf } from '../temporal/calls';
import { CommitChangedError, Commits } from './commits';
import { FetchFailed, HandOff, type ConsumerServices, type Ownership } from './hand-off';
import { Pacer } from './pacer';
import { Turns } from './turns';

const MAX_BACKOFF_MS = 5000;

/** The consumer should close its connections to Kafka and join the group again. */
export class ReconnectRequest extends Error {}

/** What a route's partitions share in one process. */
export class RouteIntake {
  readonly turns = new Turns();
  readonly pace: { paceMs?: number } = {};
}

/** Keeps one partition's hand-off going for as long as the claim lasts. It rejects only with what cannot be waited out. */
export class Owner {
  private readonly ownership: Ownership;
  private readonly subject: string;
  private failures = 0;

  constructor(
    private readonly services: ConsumerServices,
    claim: Claim,
    route: CheckedRoute,
    { turns, pace }: RouteIntake,
    /** Fetch failures in a row, by place. It outlives a reconnect. */
    private readonly fetchFailures: Map<string, { offset: number; times: number }>,
  ) {
    const { topic, partition } = claim;
    this.subject = `${topic}/${partition}`;
    const report = (trouble?: string): void => {
      this.failures = 0;
      if (trouble) services.troubles.raise(this.subject, trouble);
      else services.troubles.resolve(this.subject);
    };
    this.ownership = {
      claim,
      route,
      pacer: new Pacer(route, pace),
      turns,
      logger: services.logger.child({ topic, partition }),
      report,
    };
  }

  async run(): Promise<void> {
    const { services, ownership, subject } = this;
    const { claim, logger } = ownership;
    while (!claim.signal.aborted) {
      const commits = new Commits(services, claim, logger);
      try {
        await new HandOff(services, ownership, commits, await commits.load()).run().catch((error: unknown) => {
          if (error instanceof FetchFailed) return this.afterFetchFailure(error.cause, error.position, commits);
          throw error;
        });
      } catch (error) {
        if (error instanceof ClaimLostError || claim.signal.aborted) break;
        services.troubles.raise(subject, troubleOf(error));
        await pause(Math.min(100 * 2 ** this.failures++, MAX_BACKOFF_MS), claim.signal);
      }
    }
    services.troubles.drop(subject);
  }

  private async afterFetchFailure(error: Error, position: ChainPosition, commits: Commits): Promise<void> {
    const { claim, logger } = this.ownership;
    const { topic, partition } = claim;
    const { offset } = position;
    if (error instanceof TopicGoneError) throw error;
    if (error instanceof OffsetOutOfRangeError) return this.afterOutOfRange(position, commits);
    const last = this.fetchFailures.get(this.subject);
    const times = last?.offset === offset ? last.times + 1 : 1;
    this.fetchFailures.set(this.subject, { offset, times });
    const action = await this.actionOn(error, times);
    if (action === 'stop') throw new Error(`${error.message} The consumer stops, as fetchErrors asks.`);
    if (action === 'discard' && error instanceof UnreadableBatchError) {
      await commits.save({ ...position, offset: Math.max(error.lastOffset + 1, offset + 1) });
      return logger.error(
        { firstOffset: `${offset}`, lastOffset: `${error.lastOffset}` },
        `Discarded, as fetchErrors asks. ${error.message}`,
      );
    }
    this.services.troubles.raise(this.subject, error.message);
    await pause(Math.min(250 * 2 ** times, 6 * MAX_BACKOFF_MS), claim.signal);
    if (action === 'reconnect') throw new ReconnectRequest(`topic "${topic}", partition ${partition} cannot be read`);
  }

  private async actionOn(error: Error, times: number): Promise<FetchErrorAction> {
    const { claim, route } = this.ownership;
    const { fetchErrors: strategy } = route;
    if (typeof strategy !== 'function') {
      if (isFatal(error)) throw error;
      return strategy;
    }
    const unreadable =
      error instanceof UnreadableBatchError
        ? { firstOffset: `${error.firstOffset}`, lastOffset: `${error.lastOffset}` }
        : undefined;
    try {
      return await strategy({ topic: claim.topic, partition: claim.partition, error, times, unreadable });
    } catch {
      return 'retry';
    }
  }

  private async afterOutOfRange(position: ChainPosition, commits: Commits): Promise<void> {
    const { claim, logger } = this.ownership;
    const { offset } = position;
    const { earliest, latest } = await this.services.kafka.bounds(claim.topic, claim.partition);
    if (offset < earliest) {
      const range = { firstOffset: `${offset}`, lastOffset: `${earliest - 1}` };
      logger.error(range, `Offsets ${offset} to ${earliest - 1} were deleted from Kafka before this group read them`);
      return commits.save({ ...position, offset: earliest });
    }
    if (offset <= latest) return pause(MAX_BACKOFF_MS / 10, claim.signal);
    // Where the old log and the new one part is unknown, and a repeat is better than a gap.
    logger.error(
      { offset: `${offset}`, end: `${latest}` },
      'The log ends before the committed offset, so it is read again from its start',
    );
    await commits.beginEpoch(earliest);
  }
}

/** Throws an error that waiting will not mend. */
export function troubleOf(error: unknown): string {
  if (statusOf(error) !== undefined) return `Temporal is failing, so records wait in Kafka: ${reasonOf(error)}`;
  const passes = [
    KafkaError,
    TopicGoneError,
    RecordTooLargeError,
    CommitChangedError,
    BrokerError,
    PermanentError,
  ].some((kind) => error instanceof kind);
  if (!passes || isFatal(error)) throw error;
  return (error as Error).message;
}
