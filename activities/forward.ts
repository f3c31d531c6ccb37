// Output of a route that has a queue at either end. It keeps what the message had beside its body.
import { PermanentError } from '../src/core/errors';
import { bytesOf, isBytes } from '../src/core/formats';
import { AMQP, headerOf, isQueue } from '../src/core/queues';
import type { Header, Message } from '../src/core/record';
import type { Attempt } from './attempt';

/** A JMS property's name cannot hold a hyphen. */
const ID_ON = { topic: 'ackflow-id', queue: 'ackflow_id' };
const REPLACED = new Set(Object.values(ID_ON));
const ABOUT_THE_BODY = new Set<string>([AMQP.body, AMQP.jmsType, AMQP.encoding]);

const sending = new WeakSet<Attempt>();

/** A body that has not changed is sent as the kind that it came as. */
export function forwarded(attempt: Attempt, value: Buffer | null, isText = false): Message {
  const { runner, ledger } = attempt.setting;
  const original = ledger.batch.message(attempt.index);
  const isSame = value ? original.value?.equals(value) && headerOf(original, AMQP.body) : !original.value;
  // The far broker would drop at once what an operator has asked to be delivered.
  const hasExpired = ledger.link.redrive && Number(headerOf(original, AMQP.expiry)?.toString()) < Date.now();
  const isKept = ([name]: Header): boolean =>
    !REPLACED.has(name) && !(!isSame && ABOUT_THE_BODY.has(name)) && !(hasExpired && name === AMQP.expiry);
  const headers = original.headers.filter(isKept);
  const id = Buffer.from(attempt.id);
  const toQueue = isQueue(runner.route.output);
  const added: Header[] = [[toQueue ? ID_ON.queue : ID_ON.topic, id]];
  if (isText && !isSame) added.push([AMQP.body, Buffer.from('text')]);
  if (toQueue && !headerOf(original, AMQP.messageId)) added.push([AMQP.messageId, id]);
  return { key: original.key, value, headers: [...headers, ...added] };
}

/** Part of the attempt, unlike a write to a topic: without a breaker, a failure spends the route's attempts. */
export async function sendToQueue(attempt: Attempt, result: unknown): Promise<undefined> {
  if (result === undefined || attempt.wasCutShort) return;
  // Another worker may have sent later messages of its group by now.
  if (attempt.abortReason === 'cutOff') throw attempt.abortError;
  const { route, services } = attempt.setting.runner;
  sending.add(attempt);
  let value: Buffer | null;
  try {
    value = bytesOf(result);
  } catch (cause) {
    throw new PermanentError('the result cannot be published', { cause });
  }
  await services.outbox.publish(route.output!, forwarded(attempt, value, !isBytes(result)));
}

export const wasSending = (attempt: Attempt): boolean => sending.has(attempt);
