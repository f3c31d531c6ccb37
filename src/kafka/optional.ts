import type { CheckedConfig } from '../core/config';
import type { Logger } from '../core/logger';
import { usesKafka } from '../core/topics';
import { connectKafka, type KafkaClient } from './client';

function refuse(): never {
  throw new Error("This config has no Kafka, since its routes name only queues. Name a topic as a route's deadLetter.");
}

/** A cluster with no topics. */
const NO_KAFKA: KafkaClient = {
  clusterId: '',
  listTopics: () => Promise.resolve([]),
  describeTopic: () => Promise.resolve(undefined),
  createTopic: refuse,
  bounds: refuse,
  committed: refuse,
  publish: refuse,
  read: refuse,
  join: refuse,
  close: () => Promise.resolve(),
};

/** It connects only if a route names a topic. */
export const kafkaFor = (config: CheckedConfig, logger: Logger): Promise<KafkaClient> =>
  usesKafka(config) ? connectKafka(config.kafka, logger) : Promise.resolve(NO_KAFKA);
