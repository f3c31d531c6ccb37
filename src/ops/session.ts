import type { Client } from '@temporalio/client';
import type { CheckedConfig } from '../core/config';
import { ConfigError } from '../core/errors';
import { isQueue } from '../core/queues';
import type { CheckedRoute } from '../core/route-check';
import { namedTopics, routeOf } from '../core/topics';
import type { KafkaClient } from '../kafka/client';

/** What the operations that need only Kafka work with. */
export interface KafkaSession {
  config: CheckedConfig;
  kafka: KafkaClient;
}

export interface Session extends KafkaSession {
  client: Client;
  retentionMs?: number;
}

export interface RouteChoice {
  /** A route's name, or a topic that it reads. All routes, by default. */
  route?: string;
}

export function chosenRoutes({ routes, group }: CheckedConfig, { route: name }: RouteChoice): CheckedRoute[] {
  if (name === undefined) return routes;
  const route = routes.find((each) => each.name === name) ?? routeOf(routes, group, name);
  if (route) return [route];
  const names = routes.map((each) => each.name).join(', ');
  throw new ConfigError([`No route is named ${JSON.stringify(name)} or reads such a topic. The routes are: ${names}.`]);
}

export async function topicsOfRoute({ config, kafka }: KafkaSession, route: CheckedRoute): Promise<string[]> {
  if (Array.isArray(route.topic)) return namedTopics(route);
  return (await kafka.listTopics()).filter((topic) => routeOf(config.routes, config.group, topic) === route);
}

export interface Place {
  topic: string;
  partition: number;
}

/** A missing topic has none, and a queue has one. */
export async function partitionsOf(kafka: KafkaClient, topics: string[]): Promise<Place[]> {
  const described = await Promise.all(
    topics.map(async (topic) => (isQueue(topic) ? { partitions: 1 } : kafka.describeTopic(topic))),
  );
  return topics.flatMap((topic, at) =>
    Array.from({ length: described[at]?.partitions ?? 0 }, (_, partition) => ({ topic, partition })),
  );
}
