import type { Client } from '@temporalio/client';
import type { DeadLetterFacts } from '../src/core/dead-letter';
import type { Destination } from '../src/core/handlers';
import type { Origin } from '../src/core/ids';
import type { Logger } from '../src/core/logger';
import type { KafkaRecord, Message } from '../src/core/record';
import type { CheckedRoute } from '../src/core/route-check';
import type { LinkWatcher } from '../src/temporal/link-watcher';
import type { Link, Outcome, Report, Stage, Task } from '../workflows/protocol';

/** Each call resolves only once the record is stored. */
export interface Outbox {
  /** Rejects with a PermanentError if this record will never be accepted. */
  publish(topic: string, message: Message): Promise<void>;
  deadLetter(destination: Destination, original: Message, facts: DeadLetterFacts): Promise<void>;
}

export interface ObservedAttempt {
  readonly task: Task;
  readonly origin: Origin;
  readonly setting: { readonly ledger: { readonly workflowId: string }; now(): number };
  copyOfRecord(): KafkaRecord;
}

/** For metrics, traces and the test kit. */
export interface Observer {
  report?(route: CheckedRoute, stage: Stage, link: Link, report: Report): void;
  /** Wraps each attempt that runs. It must return what `work` does. */
  attempt?(attempt: ObservedAttempt, work: () => Promise<Outcome>): Promise<Outcome>;
}

/** All that the activities need from outside. */
export interface Services {
  group: string;
  routes: CheckedRoute[];
  client: Client;
  links: LinkWatcher;
  outbox: Outbox;
  logger: Logger;
  /** The task queue that this process alone polls. */
  privateQueue: string;
  isPaused?(route: CheckedRoute): boolean;
  observer?: Observer;
}
