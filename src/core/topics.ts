// Which topics a route reads, and where its dead letters go.
import { isQueue, parseQueue } from './queues';
import type { CheckedRoute } from './route-check';

const DEFAULT_TEMPLATE = '{topic}.{group}.dlq';
/** What ackflow, Spring Kafka and most other tools call their dead-letter topics, and our log of redrives. */
const DEAD_LETTER_NAME = /[._-](dlq|dlt|ackflow-redrives)$/i;

const templateOf = ({ deadLetter }: CheckedRoute): string => (deadLetter && deadLetter.topic) || DEFAULT_TEMPLATE;

/** A group's name may hold characters that a topic's may not. */
const fill = (template: string, group: string, topic: string): string =>
  template.replace(/\{(topic|group)\}/g, (_, name) => (name === 'topic' ? topic : group.replace(/[^\w.-]/g, '_')));

/** Also the last resort of routes without dead letters, for a record that is cancelled, terminated or too large. */
export function deadLetterTopic(route: CheckedRoute, group: string, topic: string): string {
  const template = templateOf(route);
  // By default a queue's letters go to a queue beside it. A template that the user wrote names a topic.
  if (!isQueue(topic) || template === DEFAULT_TEMPLATE) return fill(template, group, topic);
  return fill(template, group, parseQueue(topic)!.name.replace(/[^\w.-]/g, '_'));
}

/** Where a group records which of its dead letters have been redriven. */
export const redriveLogTopic = (group: string): string => fill('{group}.ackflow-redrives', group, '');

/** The first that is configured wins. */
export function recoveryOf({ deadLetter, recover }: CheckedRoute): 'deadLetter' | 'recover' | 'stop' {
  if (deadLetter && (deadLetter.resolve || deadLetter.topic)) return 'deadLetter';
  if (recover) return 'recover';
  return deadLetter ? 'deadLetter' : 'stop';
}

function isDeadLetterTopic(route: CheckedRoute, group: string, topic: string): boolean {
  return new RegExp(`^${fill(templateOf(route), group, '*').replaceAll('.', '\\.').replaceAll('*', '.+')}$`).test(
    topic,
  );
}

/** A route that names a topic comes before any pattern, and an earlier pattern before a later one. */
export function routeOf(routes: CheckedRoute[], group: string, topic: string): CheckedRoute | undefined {
  const named = routes.find((route) => Array.isArray(route.topic) && route.topic.includes(topic));
  if (named || isQueue(topic)) return named;
  if (DEAD_LETTER_NAME.test(topic) || routes.some((route) => isDeadLetterTopic(route, group, topic))) return undefined;
  return routes.find((route) => !Array.isArray(route.topic) && route.topic.test(topic) && route.output !== topic);
}

export const namedTopics = ({ topic }: CheckedRoute): string[] => (Array.isArray(topic) ? topic : []);

export interface Use {
  name: string;
  as: 'source' | 'output' | 'dead letters';
}

/** The queues that a route is known to use. A resolver may choose others. */
export function queuesOf(route: CheckedRoute, group: string): Use[] {
  const { queue, output, deadLetter } = route;
  const letters = queue ? deadLetterTopic(route, group, queue) : (deadLetter || undefined)?.topic;
  const uses = { source: queue, output, 'dead letters': letters };
  return Object.entries(uses).flatMap(([as, name]) => (isQueue(name) ? [{ name, as } as Use] : []));
}

export const usesKafka = ({ routes, group }: { routes: CheckedRoute[]; group: string }): boolean =>
  routes.some((route) => !route.queue || queuesOf(route, group).length < (route.output ? 3 : 2));
