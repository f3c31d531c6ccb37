// Which dead letters have been redriven. It is a Kafka topic, so that it lasts as long as the letters do.
// A config without Kafka has none, and needs none: a letter on a queue is removed when it is redriven.
import type { RecordSet } from '../../../workflows/protocol';
import { fromRecordSet } from '../../../workflows/record-set';
import { ConfigError } from '../../core/errors';
import { redriveLogTopic, usesKafka } from '../../core/topics';
import { WireReader } from '../../core/wire';
import { Scanner } from '../scan';
import type { KafkaSession } from '../session';
import { seriesOf, type DeadLetter } from './letter';

/** Written before a workflow is started with these letters. Stored as JSON, as is `Settlement`. */
export interface Claim {
  /** The redrive's id, a dot, and a part of its own. The workflow carries it as `redrive.id`. */
  claim: string;
  by: string;
  workflowId: string;
  /** How many records the workflow gets. */
  records: number;
  /** Original offsets, by series. */
  letters: Record<string, RecordSet>;
}

/** Whether the claim's workflow was started, or another took its id. */
export interface Settlement {
  claim: string;
  started: boolean;
}

const FORMAT = 1;

export class RedriveLog {
  /** Claims that have not been settled. Their letters still count as unresolved. */
  readonly pending = new Map<string, Claim>();
  private readonly resolved = new Map<string, Set<number>>();
  private readonly topic: string;
  private scanner?: Scanner;

  constructor(
    private readonly session: KafkaSession,
    private readonly onStarted: (claim: Claim) => void = () => undefined,
  ) {
    this.topic = redriveLogTopic(session.config.group);
  }

  /** The log as it stands now. */
  static async read(session: KafkaSession, onStarted?: (claim: Claim) => void): Promise<RedriveLog> {
    const log = new RedriveLog(session, onStarted);
    await log.catchUp().finally(() => log.close());
    return log;
  }

  /** It changes whenever the log does. */
  static async endOf({ kafka, config }: KafkaSession): Promise<number> {
    const topic = redriveLogTopic(config.group);
    return (await kafka.describeTopic(topic)) ? (await kafka.bounds(topic, 0)).latest : 0;
  }

  isResolved(letter: DeadLetter): boolean {
    if (this.resolved.size === 0 || !letter.origin) return false;
    return this.resolves(seriesOf(letter), letter.origin.offset);
  }

  resolves(series: string, offset: number): boolean {
    return this.resolved.get(series)?.has(offset) ?? false;
  }

  async create(): Promise<void> {
    if (!usesKafka(this.session.config)) return;
    const config = { 'cleanup.policy': 'delete', 'retention.ms': '-1' };
    const { kafka } = this.session;
    const found = await kafka.describeTopic(this.topic);
    if (!found) return kafka.createTopic(this.topic, { partitions: 1, config });
    if (found.config && (found.config.compacted || found.config.retentionMs < Infinity))
      throw new ConfigError([
        `Topic "${this.topic}" would forget which letters were redriven. Set its retention.ms to -1 and its cleanup.policy to delete.`,
      ]);
  }

  async catchUp(): Promise<void> {
    const { topic } = this;
    const { kafka } = this.session;
    if (!this.scanner && !(await kafka.describeTopic(topic))) return;
    const { earliest, latest } = await kafka.bounds(topic, 0);
    this.scanner ??= new Scanner(kafka, { topic, partition: 0 }, earliest);
    for await (const { data, starts } of this.scanner.upTo(latest)) {
      for (const start of starts) this.apply(this.parse(new WireReader(data, start).message().value));
    }
  }

  async write(entry: Claim | Settlement): Promise<void> {
    if (!usesKafka(this.session.config)) return;
    // Keys of their own, so that compaction would keep both.
    const key = Buffer.from('letters' in entry ? entry.claim : `${entry.claim}.settled`);
    const value = Buffer.from(JSON.stringify({ ackflow: FORMAT, ...entry }));
    await this.session.kafka.publish(this.topic, [{ key, value, headers: [], partition: 0 }]);
  }

  close(): void {
    this.scanner?.close();
  }

  private parse(value: Buffer | null): Claim | Settlement {
    const text = value?.toString() ?? '';
    if (text.startsWith(`{"ackflow":${FORMAT},`)) return JSON.parse(text) as Claim | Settlement;
    throw new Error(`Topic "${this.topic}" holds a record that a newer release of ackflow, or another program, wrote.`);
  }

  /** A write that was retried leaves a copy, which changes nothing: a settlement follows its claim's last copy. */
  private apply(entry: Claim | Settlement): void {
    if ('letters' in entry) return void this.pending.set(entry.claim, entry);
    const claim = this.pending.get(entry.claim);
    this.pending.delete(entry.claim);
    if (!claim || !entry.started) return;
    for (const [series, offsets] of Object.entries(claim.letters)) {
      const known = this.resolved.get(series) ?? new Set();
      for (const offset of fromRecordSet(offsets)) known.add(offset);
      this.resolved.set(series, known);
    }
    this.onStarted(claim);
  }
}
