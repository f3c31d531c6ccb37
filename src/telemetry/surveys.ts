import type { CheckedRoute } from '../core/route-check';
import { atMost } from '../kafka/retry';
import { surveyRoute, type PartitionSurvey } from '../ops/chains';
import type { Session } from '../ops/session';

const FRESH_MS = 5000;
export const PATIENCE_MS = 3000;
const STALE_MS = 120_000;

/** An answer that is costly to get: fetched only when asked for, shared by all who ask, and never waited on for long. */
export class Recent<T> {
  private last?: { value: T; at: number };
  private fetching?: Promise<void>;

  constructor(
    private readonly fetch: () => Promise<T>,
    private readonly freshMs = FRESH_MS,
  ) {}

  /** Undefined if the last fetch failed, or none has finished for long. */
  async get(): Promise<T | undefined> {
    if (this.age > this.freshMs) {
      this.fetching ??= this.fetch()
        .then(
          (value) => void (this.last = { value, at: performance.now() }),
          () => (this.last = undefined),
        )
        .finally(() => (this.fetching = undefined));
      await atMost(PATIENCE_MS, this.fetching);
    }
    return this.age < this.freshMs + STALE_MS ? this.last?.value : undefined;
  }

  private get age(): number {
    return performance.now() - (this.last?.at ?? -Infinity);
  }
}

/** How the whole group stands, whichever process owns each partition. */
export class Surveys extends Recent<Map<CheckedRoute, PartitionSurvey[]>> {
  constructor(session: Session) {
    super(async () => {
      const surveys = new Map<CheckedRoute, PartitionSurvey[]>();
      for (const route of session.config.routes) surveys.set(route, await surveyRoute(session, route));
      return surveys;
    });
  }
}
