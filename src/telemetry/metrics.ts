import { Counter, Histogram, type Metric } from 'prom-client';
import type { Observer } from '../../activities/services';
import { endingOf, ENDINGS } from '../../workflows/protocol';
import type { CheckedConfig } from '../core/config';

const SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600, 3600];

/** What this process's worker has done. Labels come from the config alone, never from a record or an error. */
export class Metrics {
  private readonly records = new Counter({
    name: 'ackflow_records_total',
    help: 'Records that this process has finished, by how they ended.',
    labelNames: ['group', 'route', 'ending'],
    registers: [],
  });
  private readonly attempts = new Counter({
    name: 'ackflow_attempts_total',
    help: 'Attempts that this process has made, by stage, step and result.',
    labelNames: ['group', 'route', 'stage', 'step', 'result'],
    registers: [],
  });
  private readonly durations = new Histogram({
    name: 'ackflow_attempt_duration_seconds',
    help: 'How long handlers and steps take.',
    labelNames: ['group', 'route', 'step'],
    buckets: SECONDS,
    registers: [],
  });
  readonly all: Metric[] = [this.records, this.attempts, this.durations];

  constructor(private readonly config: CheckedConfig) {
    // increase() misses the first rise of a series that did not exist before it.
    for (const { name: route } of config.routes) {
      for (const ending of ENDINGS) this.records.inc({ group: config.group, route, ending }, 0);
    }
  }

  readonly count: NonNullable<Observer['report']> = ({ name: route }, stage, _link, report) => {
    const { group } = this.config;
    for (const { result, step = '', records, tookMs } of report.attempts) {
      this.attempts.inc({ group, route, stage, step, result }, records.length);
      if (endingOf(result)) this.records.inc({ group, route, ending: result }, records.length);
      if (stage !== 'handle' || result === 'breakerOpen') continue;
      const histogram = this.durations.labels({ group, route, step });
      for (const ms of tookMs) histogram.observe(ms / 1000);
    }
  };
}
