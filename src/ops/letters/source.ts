// Where dead letters are read from.
import { browse } from '../../amqp/browse';
import { ConfigError } from '../../core/errors';
import { checkedName, isQueue } from '../../core/queues';
import type { CheckedRoute } from '../../core/route-check';
import { deadLetterTopic, routeOf } from '../../core/topics';
import { WireReader } from '../../core/wire';
import { scan } from '../scan';
import { chosenRoutes, partitionsOf, topicsOfRoute, type KafkaSession, type Place, type RouteChoice } from '../session';
import { unwrapLetter } from './envelope';
import { LetterReader, type DeadLetter } from './letter';

export interface LetterSource extends RouteChoice {
  /** Read this topic or queue in place of the routes' own: one that a resolver chose, or that another framework wrote. */
  from?: string;
  /** Include letters that name another consumer group. */
  anyGroup?: boolean;
}

/** One partition of letters, as far as it went when we looked. A queue has no offsets, so its `end` is a time. */
export interface Shelf extends Place {
  start: number;
  end: number;
}

export async function shelvesOf(session: KafkaSession, source: LetterSource): Promise<Shelf[]> {
  const { config, kafka } = session;
  const ofRoute = async (route: CheckedRoute): Promise<string[]> =>
    (await topicsOfRoute(session, route)).map((topic) => deadLetterTopic(route, config.group, topic));
  const routes = chosenRoutes(config, source);
  const topics = source.from ? [checkedName(source.from)] : (await Promise.all(routes.map(ofRoute))).flat();
  const places = await partitionsOf(kafka, [...new Set(topics)]);
  if (source.from && places.length === 0) throw new ConfigError([`Topic "${source.from}" does not exist.`]);
  return Promise.all(
    places.map(async (place) => {
      if (isQueue(place.topic)) return { ...place, start: 0, end: Date.now() };
      const { earliest, latest } = await kafka.bounds(place.topic, place.partition);
      return { ...place, start: earliest, end: latest };
    }),
  );
}

/** A few at a time, shelf by shelf. They share the memory of a whole fetch, so copy what is to be kept. */
export async function* readLetters(
  { config, kafka }: KafkaSession,
  source: LetterSource,
  shelves: Shelf[],
): AsyncGenerator<DeadLetter[]> {
  const route = source.route === undefined ? undefined : chosenRoutes(config, source)[0];
  // Routes and groups can share a dead-letter topic.
  const isOurs = ({ group, origin }: DeadLetter): boolean =>
    (source.anyGroup || group === undefined || group === config.group) &&
    (!route || !origin || routeOf(config.routes, config.group, origin.topic) === route);
  const letterReader = new LetterReader();
  for (const { topic, partition, start, end } of shelves) {
    if (isQueue(topic)) {
      let offset = 0;
      for await (const messages of browse(config.amqp, topic)) {
        const letters = messages.map((message) => unwrapLetter(message, { topic, partition, offset: offset++ }));
        yield letters.filter((letter) => letter.time <= end && isOurs(letter));
      }
      continue;
    }
    // A redrive may come to a shelf long after it was measured.
    const { earliest } = await kafka.bounds(topic, partition);
    for await (const { data, offsets, timestamps, starts } of scan(
      kafka,
      { topic, partition },
      Math.max(start, earliest),
      end,
    )) {
      const reader = new WireReader(data);
      const letters: DeadLetter[] = [];
      for (let row = 0; row < offsets.length && offsets[row] < end; row++) {
        reader.at = starts[row];
        const letter = letterReader.read(reader, { topic, partition, offset: offsets[row] }, timestamps[row]);
        if (isOurs(letter)) letters.push(letter);
      }
      yield letters;
    }
  }
}
