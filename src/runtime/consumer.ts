import type { CheckedConfig } from '../core/config';
import { scopeOf } from '../core/ids';
import { pause } from '../core/pause';
import { namedTopics, routeOf } from '../core/topics';
import { connectKafka, type KafkaClient, type Membership } from '../kafka/client';
import { isFatal } from '../kafka/errors';
import { listUnfinishedLinks } from '../temporal/links';
import type { ConsumerServices } from './hand-off';
import { Owner, ReconnectRequest, RouteIntake } from './owner';

const RECONNECT_MS = 2000;
/** Temporal allows ten listings a second, and every partition of a new group wants one. */
const LISTING_SHARED_MS = 1000;

type Given = Omit<ConsumerServices, 'kafka' | 'scope' | 'listUnfinished' | 'limits'>;

/** The group's member in this process. It has its own connections, so that it can drop them while workers publish. */
export class Consumer {
  /** Rejects with what the consumer cannot recover from; resolves after stop(). */
  readonly done: Promise<void>;
  private readonly stopping = new AbortController();
  private readonly fetchFailures = new Map<string, { offset: number; times: number }>();
  private readonly limits = { packedShare: 1 };
  private membership?: Membership;
  private listing?: { at: number; ids: Promise<string[]> };

  constructor(
    private readonly config: CheckedConfig,
    private readonly given: Given,
  ) {
    this.done = this.run();
    this.done.catch(() => undefined); // the caller may look only later
  }

  get isMember(): boolean {
    return this.membership?.state() === 'member';
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.membership?.leave();
    await this.done.catch(() => undefined);
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const { logger, troubles } = this.given;
    while (!signal.aborted) {
      let kafka: KafkaClient;
      try {
        kafka = await connectKafka(this.config.kafka, logger);
        troubles.resolve('kafka');
      } catch (error) {
        if (isFatal(error)) throw error;
        troubles.raise('kafka', (error as Error).message);
        await pause(RECONNECT_MS, signal);
        continue;
      }
      try {
        if (!signal.aborted) await (this.membership = this.join(kafka)).done;
      } catch (error) {
        if (!(error instanceof ReconnectRequest)) throw error;
        logger.warn({ reason: error.message }, 'Reconnecting to Kafka');
      } finally {
        await kafka.close();
      }
    }
  }

  private join(kafka: KafkaClient): Membership {
    const { group, routes, temporal } = this.config;
    const scope = scopeOf(kafka.clusterId, temporal.namespace);
    const services = { ...this.given, kafka, scope, limits: this.limits, listUnfinished: () => this.listUnfinished() };
    const intakes = new Map(routes.map((route) => [route, new RouteIntake()]));
    return kafka.join({
      group,
      topics: () => topicsOf(this.config, kafka),
      own: (claim) => {
        const route = routeOf(routes, group, claim.topic)!;
        return new Owner(services, claim, route, intakes.get(route)!, this.fetchFailures).run();
      },
      refreshMs: 10_000,
    });
  }

  private listUnfinished(): Promise<string[]> {
    const now = performance.now();
    if (!this.listing || now - this.listing.at > LISTING_SHARED_MS) {
      this.listing = { at: now, ids: listUnfinishedLinks(this.given.client, this.config.group) };
    }
    return this.listing.ids;
  }
}

/** Every topic that the routes read today. */
export async function topicsOf({ routes, group }: CheckedConfig, kafka: KafkaClient): Promise<string[]> {
  const hasPattern = routes.some(({ topic }) => !Array.isArray(topic));
  const matched = hasPattern ? (await kafka.listTopics()).filter((topic) => routeOf(routes, group, topic)) : [];
  return [...new Set([...routes.filter(({ queue }) => !queue).flatMap(namedTopics), ...matched])].sort();
}
