import { duration, plural } from '../../workflows/summaries';
import { MAX_PACKED_RECORD_BYTES } from '../core/batch';
import { isQueue } from '../core/queues';
import type { CheckedRoute } from '../core/route-check';
import { deadLetterTopic, recoveryOf, routeOf } from '../core/topics';
import type { TopicDescription } from '../kafka/client';
import { topicsOfRoute, type KafkaSession } from './session';

export type Note = (level: 'ok' | 'warning' | 'problem', subject: string, text: string) => void;

/** About the most that a dead letter's own headers take. */
const HEADER_BYTES = 8 * 1024;
const SHORT_RETENTION_MS = 7 * 86_400_000;
const UNREADABLE = 'its settings may not be read, so size, compaction and retention are unchecked';

const kept = (ms: number): string => (ms === Infinity ? 'for ever' : `for ${duration(ms)}`);

/** The topics through which a record that keeps failing would come back to where it began, if it would. */
function loopFrom({ config: { routes, group } }: KafkaSession, first: string): string[] | undefined {
  const path = [first];
  for (let route; (route = routeOf(routes, group, path.at(-1)!)) && path.length <= 50;) {
    path.push(deadLetterTopic(route, group, path.at(-1)!));
    if (path.at(-1) === first) return path;
  }
  return undefined;
}

function checkLetters(
  letters: TopicDescription | undefined,
  source: TopicDescription | undefined,
  subject: string,
  note: Note,
): void {
  if (!letters) return note('ok', subject, 'does not exist yet; `ackflow run` creates it, if it has the right to');
  if (!letters.config) return note('warning', subject, UNREADABLE);
  const { compacted, maxMessageBytes, retentionMs } = letters.config;
  if (compacted)
    return note(
      'problem',
      subject,
      'is compacted, so it would keep one letter for each key. Set cleanup.policy to delete',
    );
  const needed = (source?.config?.maxMessageBytes ?? 0) + HEADER_BYTES;
  if (maxMessageBytes < needed)
    note(
      'warning',
      subject,
      `takes ${maxMessageBytes} bytes, too few for the largest record and its headers. Raise max.message.bytes to ${needed}`,
    );
  if (retentionMs <= SHORT_RETENTION_MS)
    note('warning', subject, `deletes letters after ${duration(retentionMs)}, resolved or not. Raise retention.ms`);
  else note('ok', subject, `keeps letters ${kept(retentionMs)}`);
}

async function checkSource(session: KafkaSession, route: CheckedRoute, topic: string, note: Note): Promise<void> {
  const { kafka, config } = session;
  if (route.queue) return checkLettersOf(session, route, topic, undefined, note);
  const subject = `topic ${topic}`;
  const source = await kafka.describeTopic(topic);
  if (!source) return note('problem', subject, 'does not exist. Create it, or correct its name');
  await kafka.committed(config.group, topic, 0);
  const partitions = plural(source.partitions, 'partition');
  if (!source.config) note('warning', subject, `${partitions}; ${UNREADABLE}`);
  else note('ok', subject, `${partitions}, kept ${kept(source.config.retentionMs)}`);
  if (source.config && source.config.maxMessageBytes > MAX_PACKED_RECORD_BYTES) {
    const sizes = `takes records of ${source.config.maxMessageBytes} bytes; one over ${MAX_PACKED_RECORD_BYTES} when compressed`;
    note('warning', subject, `${sizes} does not fit Temporal, and is dead-lettered unhandled`);
  }
  await checkLettersOf(session, route, topic, source, note);
}

async function checkLettersOf(
  session: KafkaSession,
  route: CheckedRoute,
  topic: string,
  source: TopicDescription | undefined,
  note: Note,
): Promise<void> {
  if (recoveryOf(route) !== 'deadLetter') return;
  const letters = deadLetterTopic(route, session.config.group, topic);
  const loop = loopFrom(session, topic);
  if (loop) note('problem', `dead letters ${letters}`, `a failing record would go round for ever: ${loop.join(' → ')}`);
  if (!isQueue(letters))
    checkLetters(await session.kafka.describeTopic(letters), source, `dead letters ${letters}`, note);
}

export async function checkTopics(session: KafkaSession, route: CheckedRoute, note: Note): Promise<void> {
  const topics = await topicsOfRoute(session, route);
  if (topics.length === 0) note('warning', `route ${route.name}`, 'no topic matches its pattern');
  for (const topic of topics) {
    await checkSource(session, route, topic, note).catch((error: Error) =>
      note('problem', `topic ${topic}`, error.message),
    );
  }
  if (!route.output || isQueue(route.output)) return;
  if (await session.kafka.describeTopic(route.output)) note('ok', `output ${route.output}`, 'exists');
  else note('problem', `output ${route.output}`, 'does not exist. Create it, or correct its name');
}
