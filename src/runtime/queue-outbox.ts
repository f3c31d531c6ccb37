import type { Outbox } from '../../activities/services';
import type { Senders } from '../amqp/sender';
import { deadLetterOf } from '../core/dead-letter';
import { isQueue } from '../core/queues';
import { wrapLetter } from '../ops/letters/envelope';

/** Sends what is meant for a queue, and leaves the rest to `topics`. `terse` keeps error messages out of dead letters. */
export function withQueues(topics: Outbox, senders: Senders, terse: boolean): Outbox {
  return {
    publish: (name, message) => (isQueue(name) ? senders.send(name, message) : topics.publish(name, message)),
    deadLetter: (destination, original, facts) =>
      isQueue(destination.topic)
        ? senders.send(destination.topic, wrapLetter(deadLetterOf(original, facts, terse), Date.now()))
        : topics.deadLetter(destination, original, facts),
  };
}
