// A dead letter on a queue: the message as it was, with properties that say why. AMQP cannot hold every key and list
// of headers, so one property has those as a Kafka dead letter would. The names are stored, and must not change.
import { createHash } from 'node:crypto';
import { AMQP, headerOf, isQueue, LETTER_ORIGIN } from '../../core/queues';
import type { Header, Message } from '../../core/record';
import { encodeBody, WireReader } from '../../core/wire';
import { LetterReader, seriesOf, type DeadLetter, type Position } from './letter';

export const TOKEN = 'ackflow_letter';
const EXACT = 'ackflow_record';
const TIME = 'ackflow_time';
/** By these a broker would expire the letter, delay it, or drop it as a duplicate. */
const steersBroker = (name: string): boolean => name === AMQP.expiry || name.startsWith('_AMQ_');

/** Copies of a letter share it. A redrive selects letters by it. */
export const tokenOf = (series: string, offset: number): string =>
  createHash('sha256').update(`${series}@${offset}`).digest('hex').slice(0, 24);

const readLetter = (message: Message, at: Position, time: number): DeadLetter =>
  new LetterReader().read(new WireReader(encodeBody(message)), at, time);

export function wrapLetter(message: Message, time: number): Message {
  const letter = readLetter(message, { topic: '', partition: 0, offset: 0 }, time);
  const { topic, offset } = letter.origin!;
  const added = {
    ackflow_id: letter.details.id,
    [LETTER_ORIGIN]: topic,
    ackflow_reason: letter.details.reason,
    ackflow_attempts: letter.details.attempts,
    ackflow_error: letter.error.name,
    ackflow_error_message: letter.error.message,
    [TIME]: `${time}`,
    [TOKEN]: tokenOf(seriesOf(letter), offset),
    [EXACT]: encodeBody({ ...message, value: null }).toString('base64'),
  };
  // Only a queue's own `sections` are sure to be read back byte for byte.
  const isKept = ([name, value]: Header): boolean =>
    !steersBroker(name) && (name !== AMQP.body || isQueue(topic) || value?.toString() === 'text');
  const headers = Object.entries(added).map(([name, text = '']): Header => [name, Buffer.from(text)]);
  return { ...message, headers: [...letter.record.headers.filter(isKept), ...headers] };
}

/** A message that something else put on the queue is a letter of unknown origin. */
export function unwrapLetter(message: Message, at: Position): DeadLetter {
  const time = Number(headerOf(message, TIME)?.toString()) || 0;
  try {
    const exact = new WireReader(Buffer.from(headerOf(message, EXACT)?.toString() ?? '', 'base64')).message();
    return readLetter({ ...exact, value: message.value }, at, time);
  } catch {
    return readLetter(message, at, time);
  }
}
