// Handlers that outlived their round. They run on only while Temporal knows that this process has them.
import { Bell } from '../src/core/pause';
import { withDeadline } from '../src/temporal/calls';
import { ROUND_ALLOWANCE_MS, SLICE_MS, STRAGGLER_MS, type LastWords, type Report } from '../workflows/protocol';
import type { Ledger } from './ledger';
import type { Ledgers } from './ledgers';
import { checkpointsOf, reportOn } from './report';
import type { Services } from './services';

const HEARTBEAT_MS = 2000;
/** Shorter than the silence after which the workflow gives the record to another worker. */
const LEASE_MS = 8000;
/** If a round's report never arrives, Temporal gives its records to another worker when the round's time is up. */
const FIRST_LEASE_MS = ROUND_ALLOWANCE_MS - SLICE_MS - STRAGGLER_MS - 500;
/** A workflow that has not asked for its handlers by now never will. */
const MAX_UNWATCHED_MS = 60_000;

/** The records of one report that are still out. */
class Lease {
  readonly finished = new Bell();
  taskToken?: Uint8Array;
  hasEnded = false;
  private readonly unwatchedSince = performance.now();
  private renewedAt = 0;
  private expiry: NodeJS.Timeout;
  private readonly ticker: NodeJS.Timeout;

  constructor(
    readonly ledger: Ledger,
    readonly records: number[],
    private readonly services: Services,
    private readonly onEnd: () => void,
  ) {
    this.expiry = setTimeout(() => this.lapse(), FIRST_LEASE_MS);
    this.ticker = setInterval(() => void this.renew(), HEARTBEAT_MS);
    for (const record of records) {
      const attempt = ledger.running[record];
      if (attempt) attempt.onFinish = this.finished.ring;
    }
  }

  get stillRunning(): number {
    return this.records.filter((record) => this.ledger.running[record]).length;
  }

  /** The SDK's own heartbeat does not say whether it arrived. */
  private async renew(): Promise<void> {
    const { taskToken, ledger, services } = this;
    const { client, links } = services;
    const sentAt = performance.now();
    try {
      if (taskToken) {
        const details: LastWords = { checkpoints: checkpointsOf(ledger, this.records) };
        await withDeadline(client, () => client.activity.heartbeat(taskToken, details), LEASE_MS);
      } else if (sentAt - this.unwatchedSince > MAX_UNWATCHED_MS || !(await links.link(ledger.workflowId).isOpenNow()))
        return;
      this.extendFrom(sentAt);
    } catch {
      // The workflow may have continued as new, and be about to ask again. If not, the lease runs out.
    }
  }

  /** Temporal counts from when it got the call, so a slow answer must not make the lease outlast its patience. */
  private extendFrom(sentAt: number): void {
    if (this.hasEnded || sentAt < this.renewedAt) return;
    this.renewedAt = sentAt;
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => this.lapse(), Math.max(sentAt + LEASE_MS - performance.now(), 0));
  }

  private lapse(): void {
    for (const record of this.records) {
      const attempt = this.ledger.running[record];
      // One that a later round has taken over is that round's to keep.
      if (attempt?.onFinish === this.finished.ring) attempt.abort('cutOff');
    }
    this.end();
  }

  end(): void {
    this.hasEnded = true;
    this.finished.ring();
    clearTimeout(this.expiry);
    clearInterval(this.ticker);
    this.onEnd();
  }
}

export class Watches {
  private readonly leases = new Set<Lease>();

  constructor(
    private readonly services: Services,
    private readonly ledgers: Ledgers,
  ) {}

  /** No outcome is left for a workflow to collect. */
  get isEmpty(): boolean {
    return this.leases.size === 0;
  }

  /** Call with every report, before it is sent. */
  keep(ledger: Ledger, { running }: Report): void {
    if (running) this.lease(ledger, running.records);
  }

  /** Waits for some of the records to finish. Undefined if their lease lapsed, and the workflow has moved on. */
  async collect(ledger: Ledger, records: number[], taskToken: Uint8Array): Promise<Report | undefined> {
    const beganAt = performance.now();
    // A lease of its own, so that an earlier watch of these records, from before a continue-as-new, ends.
    const lease = this.lease(ledger, records);
    lease.taskToken = taskToken;
    while (!lease.hasEnded && lease.stillRunning === records.length) await lease.finished.wait(HEARTBEAT_MS);
    // Neighbours that finish soon after share this report.
    const until = performance.now() + SLICE_MS;
    while (!lease.hasEnded && lease.stillRunning > 0 && performance.now() < until)
      await lease.finished.wait(until - performance.now());
    if (lease.hasEnded) return undefined;
    lease.end();
    return reportOn(ledger, records, beganAt, this.services.privateQueue);
  }

  close(): void {
    for (const lease of this.leases) lease.end();
  }

  private lease(ledger: Ledger, records: number[]): Lease {
    const release = this.ledgers.use(ledger);
    const wanted = new Set(records);
    for (const earlier of this.leases) {
      if (earlier.ledger === ledger && earlier.records.every((record) => wanted.has(record))) earlier.end();
    }
    const lease: Lease = new Lease(ledger, records, this.services, () => this.leases.delete(lease) && release());
    this.leases.add(lease);
    return lease;
  }
}
