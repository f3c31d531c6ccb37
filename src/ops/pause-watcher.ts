import type { Client } from '@temporalio/client';
import type { CheckedConfig } from '../core/config';
import type { Logger } from '../core/logger';
import { pause } from '../core/pause';
import type { CheckedRoute } from '../core/route-check';
import { pauseOf } from './pauses';

const POLL_MS = 2000;

/** A process's knowledge of which routes are paused. While Temporal cannot be asked, the last answer stands. */
export class PauseWatcher {
  private readonly paused = new Set<CheckedRoute>();
  private readonly stopping = new AbortController();

  constructor(
    private readonly config: CheckedConfig,
    private readonly client: Client,
    private readonly logger: Logger,
  ) {}

  readonly isPaused = (route: CheckedRoute): boolean => this.paused.has(route);

  /** Resolves once the state of every route is known. */
  async start(): Promise<void> {
    await this.refresh();
    void this.follow();
  }

  stop(): void {
    this.stopping.abort();
  }

  private async follow(): Promise<void> {
    const { signal } = this.stopping;
    for (await pause(POLL_MS, signal); !signal.aborted; await pause(POLL_MS, signal)) {
      await this.refresh().catch(() => undefined);
    }
  }

  private async refresh(): Promise<void> {
    const { group, routes } = this.config;
    await Promise.all(
      routes.map(async (route) => {
        const found = await pauseOf(this.client, group, route);
        if (found && !this.paused.has(route)) this.logger.warn({ route: route.name, by: found.by }, 'Paused');
        if (found) this.paused.add(route);
        else if (this.paused.delete(route)) this.logger.info({ route: route.name }, 'Resumed');
      }),
    );
  }
}
