import type { Logger } from '../core/logger';

const REPEAT_MS = 30_000;

/** What is wrong right now. Each trouble is logged when it begins, now and then while it lasts, and when it ends. */
export class Troubles {
  private readonly current = new Map<string, { text: string; loggedAt: number }>();

  constructor(private readonly logger: Logger) {}

  get all(): string[] {
    return [...this.current].map(([subject, { text }]) => `${subject}: ${text}`);
  }

  raise(subject: string, text: string): void {
    const known = this.current.get(subject);
    const isDue = !known || performance.now() - known.loggedAt > REPEAT_MS;
    if (isDue) this.logger.error({ subject }, text);
    this.current.set(subject, { text, loggedAt: isDue ? performance.now() : known.loggedAt });
  }

  resolve(subject: string): void {
    if (this.current.delete(subject)) this.logger.info({ subject }, 'Recovered');
  }

  /** For a subject that is no longer this process's concern. */
  drop(subject: string): void {
    this.current.delete(subject);
  }
}
