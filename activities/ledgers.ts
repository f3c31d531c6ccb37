import { LRUCache } from 'lru-cache';
import { BATCH_KEPT_MS } from '../workflows/protocol';
import type { Ledger } from './ledger';

const MAX_BYTES = 160 * 1024 * 1024;
/** Longer than a workflow task's timeout, after which Temporal would ask for the last round again. */
const KEPT_WHEN_FINISHED_MS = 30_000;

/** The ledgers of this process, by batch id. One that is not in use may be dropped, and read again from history. */
export class Ledgers {
  private readonly inUse = new Map<string, { ledger: Ledger; users: number }>();
  private readonly loading = new Map<string, Promise<Ledger>>();
  private readonly idle = new LRUCache<string, Ledger>({
    maxSize: MAX_BYTES,
    sizeCalculation: (ledger) => ledger.bytes,
    ttl: BATCH_KEPT_MS,
    ttlAutopurge: true,
  });

  get(batchId: string): Ledger | undefined {
    return this.inUse.get(batchId)?.ledger ?? this.idle.get(batchId);
  }

  add(ledger: Ledger): Ledger {
    const isFinished = ledger.finished >= ledger.batch.count;
    this.idle.set(ledger.link.batchId, ledger, { ttl: isFinished ? KEPT_WHEN_FINISHED_MS : BATCH_KEPT_MS });
    return ledger;
  }

  load(batchId: string, read: () => Promise<Ledger>): Promise<Ledger> {
    let loading = this.loading.get(batchId);
    if (!loading) {
      loading = read()
        .then((ledger) => this.add(ledger))
        .finally(() => this.loading.delete(batchId));
      this.loading.set(batchId, loading);
    }
    return loading;
  }

  /** Keeps the ledger until the returned function is called. */
  use(ledger: Ledger): () => void {
    const { batchId } = ledger.link;
    const entry = this.inUse.get(batchId) ?? { ledger, users: 0 };
    entry.users++;
    this.inUse.set(batchId, entry);
    this.idle.delete(batchId);
    return () => {
      if (--entry.users > 0) return;
      this.inUse.delete(batchId);
      this.add(ledger);
    };
  }

  forget(batchId: string): void {
    this.idle.delete(batchId);
  }

  clear(): void {
    this.idle.clear();
  }
}
