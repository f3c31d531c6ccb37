import type { LeftReason } from '../../../workflows/operations';
import type { CheckedRoute } from '../../core/route-check';
import type { KafkaClient } from '../../kafka/client';
import { keyAt, Scanner } from '../scan';
import type { RedriveOptions } from './order';
import type { Candidate, Stretch } from './stretch';

export interface Objection {
  why: LeftReason;
  supersededBy?: number;
}

/** Says which of one partition's candidates must not run, by reading what followed them in the source topic. */
export class Judge {
  /** For each candidate's key, its latest record that is not itself an unresolved dead letter. */
  private readonly latest = new Map<string, number>();
  private scanner?: Scanner;
  private earliest = 0;
  /** The group has taken every offset below this. */
  private taken = 0;
  /** What the scanner gave beyond `taken`. */
  private ahead: { key: string; offset: number }[] = [];

  constructor(
    private readonly kafka: KafkaClient,
    private readonly part: Stretch['partitions'][number] & { unresolved: Set<number> },
    route: CheckedRoute,
    private readonly options: RedriveOptions,
  ) {
    // A queue cannot be read again.
    if (options.superseded || route.ordering === 'none' || route.queue) return;
    for (const { key } of part.candidates) if (key !== undefined) this.latest.set(key, -1);
  }

  /** `taken` is the chain's offset: a redriven record runs after all below it, and before all from it on. */
  async readUpTo(taken: number): Promise<void> {
    const { kafka, part, latest } = this;
    if (latest.size === 0 || taken <= this.taken) return;
    const bounds = await kafka.bounds(part.topic, part.partition);
    this.taken = Math.min(taken, bounds.latest);
    if (!this.scanner) {
      this.earliest = bounds.earliest;
      this.scanner = new Scanner(kafka, part, Math.max(part.candidates[0].offset + 1, this.earliest));
    }
    for (const { key, offset } of this.ahead.splice(0)) this.note(key, offset);
    for await (const slab of this.scanner.upTo(this.taken)) {
      slab.offsets.forEach((offset, row) => {
        const key = part.unresolved.has(offset) ? undefined : keyAt(slab, row)?.toString('latin1');
        if (key !== undefined && latest.has(key)) this.note(key, offset);
      });
    }
  }

  objectionTo({ key, offset, hasFailedUndo, isGone }: Candidate): Objection | undefined {
    if (isGone) return { why: 'gone' };
    if (hasFailedUndo && !this.options.failedUndos) return { why: 'failedUndo' };
    const latest = key === undefined ? undefined : this.latest.get(key);
    if (latest === undefined) return undefined;
    if (latest > offset) return { why: 'superseded', supersededBy: latest };
    // Kafka has deleted what followed it, or the offset belongs to an earlier topic of this name.
    return offset + 1 < this.earliest || offset >= this.taken ? { why: 'unchecked' } : undefined;
  }

  close(): void {
    this.scanner?.close();
  }

  private note(key: string, offset: number): void {
    if (offset < this.taken) this.latest.set(key, offset);
    else this.ahead.push({ key, offset });
  }
}
