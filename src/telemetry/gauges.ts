import { Gauge, type Metric } from 'prom-client';
import type { CheckedRoute } from '../core/route-check';
import type { PartitionSurvey } from '../ops/chains';
import { letterStats } from '../ops/letters/query';
import { RedriveLog } from '../ops/letters/redrive-log';
import { shelvesOf } from '../ops/letters/source';
import type { Session } from '../ops/session';
import { countsOf, whyStuck, type RouteCounts } from '../ops/status';
import type { Health } from './health';
import { Recent, type Surveys } from './surveys';

const LETTERS_FRESH_MS = 30_000;

type Reading = (route: CheckedRoute) => Promise<number | undefined>;

/** How the group stands, read when scraped. A figure that cannot be read is left out, not reported as zero. */
export class Gauges {
  readonly all: Metric[];
  private readonly counted = new Map<CheckedRoute, { extent: string; unresolved: number }>();
  private readonly letters = new Recent(() => this.countLetters(), LETTERS_FRESH_MS);

  constructor(
    private readonly session: Session,
    surveys: Surveys,
    health: Health,
    isPaused: (route: CheckedRoute) => boolean,
  ) {
    const surveyed =
      (
        read: (counts: RouteCounts, partitions: PartitionSurvey[], route: CheckedRoute) => number | undefined,
      ): Reading =>
      async (route) => {
        const partitions = (await surveys.get())?.get(route);
        return partitions && read(countsOf(route, partitions), partitions, route);
      };
    const stuck = surveyed(
      (_, partitions, route) =>
        partitions.flatMap(({ open }) => open).filter((each) => whyStuck(each, isPaused(route))).length,
    );
    const { group } = session.config;
    const readings: [name: string, help: string, Reading][] = [
      ['lag_offsets', 'Offsets that are still in Kafka.', surveyed(({ lag }) => lag)],
      ['unfinished_records', 'Records taken from Kafka and not finished.', surveyed(({ unfinished }) => unfinished)],
      [
        'oldest_unfinished_seconds',
        'Since the oldest of them was taken.',
        surveyed(({ oldestAgeMs = 0 }) => oldestAgeMs / 1000),
      ],
      ['retrying_records', 'Records that have failed and will be tried again.', surveyed(({ retrying }) => retrying)],
      ['held_records', 'Records that wait for an operator.', surveyed(({ held }) => held)],
      [
        'breaker_open',
        '1 while the breaker turns records away.',
        surveyed(({ breaker }) => Number(breaker === 'open')),
      ],
      ['stuck_workflows', 'Workflows that no worker has run, that stop a partition, or that were terminated.', stuck],
      ['paused', '1 while an operator has paused the route.', (route) => Promise.resolve(Number(isPaused(route)))],
      [
        'unresolved_dead_letters',
        'Dead letters that have not been redriven.',
        async (route) => (await this.letters.get())?.get(route)?.unresolved,
      ],
    ];
    this.all = [
      ...readings.map(([name, help, read]) => this.perRoute(`ackflow_${name}`, help, read)),
      new Gauge({
        name: 'ackflow_ready',
        help: '1 if /readyz of this process would answer 200.',
        labelNames: ['group'],
        registers: [],
        async collect() {
          this.set({ group }, Number((await health.whyNotReady()).length === 0));
        },
      }),
    ];
  }

  private perRoute(name: string, help: string, read: Reading): Gauge {
    const { group, routes } = this.session.config;
    return new Gauge({
      name,
      help,
      labelNames: ['group', 'route'],
      registers: [],
      async collect() {
        const values = await Promise.all(routes.map(read));
        this.reset();
        values.forEach((value, at) => value === undefined || this.set({ group, route: routes[at].name }, value));
      },
    });
  }

  /** Reads a route's letters again only when some have been added, deleted or redriven. */
  private async countLetters(): Promise<Gauges['counted']> {
    const { session, counted } = this;
    const logEnd = await RedriveLog.endOf(session);
    for (const route of session.config.routes) {
      try {
        const extent = JSON.stringify([logEnd, await shelvesOf(session, { route: route.name })]);
        if (counted.get(route)?.extent === extent) continue;
        counted.set(route, { extent, unresolved: (await letterStats(session, { route: route.name })).unresolved });
      } catch {
        counted.delete(route);
      }
    }
    return counted;
  }
}
