// A span for each attempt, as a child of the one that produced the record.
import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Observer, Outbox } from '../../activities/services';
import { isQueue } from '../core/queues';
import type { Header } from '../core/record';

export const traceAttempt: NonNullable<Observer['attempt']> = (attempt, work) => {
  const { group, topic, partition, offset } = attempt.origin;
  const { stage = 'handle', attempt: number = 1 } = attempt.task.progress ?? {};
  const carrier = Object.fromEntries(
    attempt.copyOfRecord().headers.map(([name, value]) => [name.toLowerCase(), value?.toString()]),
  );
  const attributes = {
    'messaging.system': isQueue(topic) ? 'amqp' : 'kafka',
    'messaging.operation.type': 'process',
    'messaging.operation.name': stage,
    'messaging.destination.name': topic,
    'messaging.destination.partition.id': `${partition}`,
    'messaging.consumer.group.name': group,
    'messaging.kafka.offset': offset,
    'ackflow.attempt': number,
    'ackflow.workflow_id': attempt.setting.ledger.workflowId,
  };
  const parent = propagation.extract(ROOT_CONTEXT, carrier);
  return trace
    .getTracer('ackflow')
    .startActiveSpan(`${stage} ${topic}`, { kind: SpanKind.CONSUMER, attributes }, parent, async (span) => {
      try {
        const outcome = await work();
        span.setAttributes({ 'ackflow.result': outcome.result, 'ackflow.step': outcome.step });
        // The name alone: a message can quote the payload. A dead letter that was written carries the record's error, not its own.
        if (outcome.error && outcome.result !== 'deadLettered' && outcome.result !== 'recovered')
          span.setAttribute('error.type', outcome.error.name).setStatus({ code: SpanStatusCode.ERROR });
        return outcome;
      } finally {
        span.end();
      }
    });
};

function activeTrace(): Record<string, string> {
  const carrier: Record<string, string> = {};
  propagation.inject(context.active(), carrier);
  return carrier;
}

export function tracedOutbox(outbox: Outbox): Outbox {
  return {
    publish(topic, message) {
      const added = Object.entries(activeTrace()).map(([name, value]): Header => [name, Buffer.from(value)]);
      return outbox.publish(topic, { ...message, headers: [...message.headers, ...added] });
    },
    deadLetter(destination, original, facts) {
      // Baggage is among the record's own headers already, and has no bound on its size.
      const { baggage: _, ...trace } = activeTrace();
      return outbox.deadLetter(destination, original, { ...facts, trace });
    },
  };
}
