import type { Server } from 'node:http';
import { Registry } from 'prom-client';
import type { Observer, Outbox } from '../../activities/services';
import type { CheckedRoute } from '../core/route-check';
import type { Session } from '../ops/session';
import { Gauges } from './gauges';
import { Health } from './health';
import { Metrics } from './metrics';
import { serve } from './server';
import { Surveys } from './surveys';
import { traceAttempt, tracedOutbox } from './traces';

/** One process's metrics, traces and health. What the config does not ask for costs nothing. */
export class Telemetry {
  readonly observer: Observer;
  readonly health: Health;
  private readonly registry?: Registry;
  private readonly metricNames: string[] = [];
  private server?: Server;

  constructor(
    private readonly session: Session,
    isPaused: (route: CheckedRoute) => boolean,
  ) {
    const { port, registry, traces } = session.config.telemetry;
    const surveys = new Surveys(session);
    this.health = new Health(session, surveys, isPaused);
    this.observer = { attempt: traces ? traceAttempt : undefined };
    this.registry = registry ?? (port === undefined ? undefined : new Registry());
    if (!this.registry) return;
    const metrics = new Metrics(session.config);
    this.observer.report = metrics.count;
    for (const metric of [...metrics.all, ...new Gauges(session, surveys, this.health, isPaused).all]) {
      this.registry.registerMetric(metric);
      this.metricNames.push((metric as unknown as { name: string }).name);
    }
  }

  decorate(outbox: Outbox): Outbox {
    return this.session.config.telemetry.traces ? tracedOutbox(outbox) : outbox;
  }

  async listen(): Promise<void> {
    const { port, host } = this.session.config.telemetry;
    if (port !== undefined) this.server = await serve({ port, host }, this.registry!, this.health);
  }

  /** Leaves the user's registry as it was, so that the app can be started again. */
  async close(): Promise<void> {
    const { server } = this;
    for (const name of this.metricNames) this.registry?.removeSingleMetric(name);
    if (server) await new Promise((resolve) => server.close(resolve).closeAllConnections());
  }
}
