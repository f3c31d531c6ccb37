// Which topics a route reads, and where its dead letters go.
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
  return fill(templateOf(route), group, topic);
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
  if (named) return named;
  if (DEAD_LETTER_NAME.test(topic) || routes.some((route) => isDeadLetterTopic(route, group, topic))) return undefined;
  return routes.find((route) => !Array.isArray(route.topic) && route.topic.test(topic) && route.output !== topic);
}

export const namedTopics = ({ topic }: CheckedRoute): string[] => (Array.isArray(topic) ? topic : []);
