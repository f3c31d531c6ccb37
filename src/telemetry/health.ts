import type { CheckedRoute } from '../core/route-check';
import { atMost } from '../kafka/retry';
import { liveWorkers } from '../ops/pollers';
import type { Session } from '../ops/session';
import { PATIENCE_MS, Recent, type Surveys } from './surveys';

/** Longer than a rebalance, or than Kafka takes to notice a dead member. */
const STALLED_MS = 90_000;
const WEDGED_MS = 300_000;
const PROBE_FRESH_MS = 1000;

export interface HealthReport {
  /** False if a restart may help. */
  live: boolean;
  /** False while records cannot move. A paused route and an open breaker do not count. */
  ready: boolean;
  problems: string[];
}

interface Parts {
  troubles: { all: string[] };
  consumer?: { isMember: boolean };
  hasWorker: boolean;
}

export class Health {
  private parts?: Parts;
  private isStopping = false;
  private outsideSince?: number;
  /** Partitions with records waiting and no workflow open: since when, and at which offset. */
  private waiting = new Map<string, { offset: number; since: number }>();
  private readonly probes = new Recent(() => this.probe(), PROBE_FRESH_MS);

  constructor(
    private readonly session: Session,
    private readonly surveys: Surveys,
    private readonly isPaused: (route: CheckedRoute) => boolean,
  ) {}

  watch(parts: Parts): void {
    this.parts = parts;
  }

  stopping(): void {
    this.isStopping = true;
  }

  async report(): Promise<HealthReport> {
    const [dead, unready] = await Promise.all([this.whyNotLive(), this.whyNotReady()]);
    return { live: dead.length === 0, ready: unready.length === 0, problems: [...dead, ...unready] };
  }

  /** A restart mends no outage, so only a consumer that stays out of its group while both servers answer counts. */
  async whyNotLive(): Promise<string[]> {
    const isOutside = this.parts?.consumer?.isMember === false && !this.isStopping;
    if (isOutside && (await this.probes.get())?.length === 0) this.outsideSince ??= performance.now();
    else this.outsideSince = undefined;
    const isWedged = performance.now() - (this.outsideSince ?? Infinity) > WEDGED_MS;
    return isWedged ? ['consumer: out of its group for 5 minutes, though Kafka answers'] : [];
  }

  async whyNotReady(): Promise<string[]> {
    const { parts } = this;
    if (!parts || this.isStopping) return [parts ? 'stopping' : 'starting'];
    const [servers = ['the servers do not answer'], stalls] = await Promise.all([
      this.probes.get(),
      parts.consumer ? this.stalls() : [],
    ]);
    const membership = parts.consumer?.isMember === false ? ['consumer: not a member of its group'] : [];
    return [...servers, ...membership, ...stalls, ...parts.troubles.all];
  }

  private async probe(): Promise<string[]> {
    const { kafka, client, config } = this.session;
    const limitMs = PATIENCE_MS - 500;
    const problems = new Map([
      ['kafka', 'no answer'],
      ['temporal', `no answer from ${config.temporal.address}`],
    ]);
    const asking = [
      kafka.listTopics().then(() => problems.delete('kafka')),
      liveWorkers(client, config.group, limitMs).then((workers) => {
        problems.delete('temporal');
        if (workers.length === 0 && !this.parts?.hasWorker)
          problems.set('worker', `none polls task queue "${config.group}"`);
      }),
    ];
    await atMost(limitMs, Promise.allSettled(asking));
    return [...problems].map(([subject, text]) => `${subject}: ${text}`);
  }

  /** Whatever the cause: records wait in Kafka, no workflow holds the partition back, and its offset stands still. */
  private async stalls(): Promise<string[]> {
    const surveys = await this.surveys.get();
    const now = performance.now();
    const waiting: Health['waiting'] = new Map();
    for (const [route, partitions] of surveys ?? []) {
      for (const { topic, partition, offset, lag, open } of partitions) {
        if (!lag || open.length > 0 || this.isPaused(route)) continue;
        const before = this.waiting.get(`${topic}/${partition}`);
        waiting.set(`${topic}/${partition}`, before?.offset === offset ? before : { offset, since: now });
      }
    }
    this.waiting = waiting;
    return [...waiting].flatMap(([name, { offset, since }]) =>
      now - since > STALLED_MS ? [`${name}: stalled at offset ${offset}`] : [],
    );
  }
}
