// ackflow seen from outside: its processes, Kafka, Temporal's API, and the ledger that its handler writes.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection, type WorkflowExecutionInfo } from '@temporalio/client';
import { decodeMetadata } from '../../../src/core/commit-metadata';
import { chainPrefix } from '../../../src/core/ids';
import { describeLink } from '../../../src/temporal/links';
import { committedOffsets, createTopic, endOffsets, produce, readAll, withAdmin, type StoredRecord } from '../kafka';
import { startProxy, type TcpProxy } from '../proxy';
import { brokers, temporalAddress, unique } from '../servers';
import { until } from '../wait';
import { DIST, workflowBundle } from './bundle';
import { Ledger, type Entry, type Script } from './ledger';
import { PATIENCE_MS, Subject, type Settings } from './subject';

export interface RigOptions extends Settings {
  partitions?: number;
  topicConfig?: Record<string, string | number>;
}

export type Order = Script & { key?: string; partition?: number };

export interface DeadLetter extends StoredRecord {
  /** The last header of this name, as text. */
  header(name: string): string | undefined;
  source: { partition: number; offset: number };
}

export const range = (count: number, from = 0): number[] => Array.from({ length: count }, (_, at) => from + at);
export const ascending = (numbers: number[]): number[] => numbers.toSorted((a, b) => a - b);

export class Rig {
  readonly dir = mkdtempSync(join(tmpdir(), 'ackflow-rig-'));
  readonly ledger = new Ledger(join(this.dir, 'ledger'));
  readonly subjects: Subject[] = [];
  readonly topic: string;
  readonly group: string;
  readonly deadLetterTopic: string;
  readonly brokers: string[];
  readonly temporalAddress: string;
  readonly client: Client;
  private readonly proxies: TcpProxy[] = [];

  constructor(private readonly options: RigOptions = {}) {
    this.topic = options.topic ?? unique('orders');
    this.group = options.group ?? unique('billing');
    this.deadLetterTopic = `${this.topic}.${this.group}.dlq`;
    this.brokers = options.brokers ?? brokers;
    this.temporalAddress = options.temporalAddress ?? temporalAddress;
    this.client = new Client({ connection: Connection.lazy({ address: this.temporalAddress }) });
  }

  createTopic(): Promise<void> {
    const { partitions, topicConfig: config } = this.options;
    return createTopic(this.topic, { partitions, config }, this.brokers);
  }

  /** Starts `ackflow run`, or another verb. */
  run(settings: Settings = {}, verb?: string[]): Subject {
    const { topic, group, brokers, temporalAddress, dir, options } = this;
    const own = { name: `p${this.subjects.length + 1}`, dir, bundle: workflowBundle() };
    const route = { ...options.route, ...settings.route };
    const all = { dist: DIST, topic, group, brokers, temporalAddress, ...options, ...settings, route, ...own };
    this.subjects.push(new Subject(all, verb));
    return this.subjects.at(-1)!;
  }

  /** Runs a verb to its end, and gives what it printed. */
  async cli(verb: string, settings?: Settings): Promise<string> {
    const subject = this.run(settings, verb.split(' '));
    if ((await subject.ended) !== 0) throw new Error(`ackflow ${verb} ended (${subject.ending}): ${subject.stderr}`);
    return subject.stdout;
  }

  /** Waits until `ackflow status` says this. */
  async statusSays(pattern: RegExp, settings?: Settings): Promise<void> {
    await this.until(async () => pattern.test(await this.cli('status --json', settings)), `status to say ${pattern}`);
  }

  async proxy(target: string): Promise<TcpProxy> {
    const proxy = await startProxy(target);
    this.proxies.push(proxy);
    return proxy;
  }

  send(orders: Order[]): Promise<void> {
    const messages = orders.map(({ key, partition, ...script }) => ({ key, partition, value: JSON.stringify(script) }));
    return produce(this.topic, messages, this.brokers);
  }

  /** For handlers that wait for a flag, and for the faults in sockets.cjs. */
  set(flag: string): void {
    writeFileSync(join(this.dir, flag), '');
  }

  until<T>(condition: () => T | Promise<T>, what?: string, timeoutMs = PATIENCE_MS) {
    const unlessRefused = () => {
      const refused = this.subjects.find(({ ending }) => ending === 2);
      if (refused) throw new Error(refused.stderr);
      return condition();
    };
    return until(unlessRefused, { what: what ?? condition.toString(), timeoutMs });
  }

  /** Waits until the ledger has this many such entries, and gives the last of them. */
  seen(event: Entry['event'], where: Partial<Entry> = {}, count = 1): Promise<Entry> {
    return this.until(() => this.ledger.of(event, where)[count - 1], `${count} × ${event} ${JSON.stringify(where)}`);
  }

  committed(): Promise<number[]> {
    return committedOffsets(this.group, this.topic, this.brokers);
  }

  /** Every run, oldest first. Temporal's list can lag a little. */
  async workflows(status?: 'Running' | 'Completed' | 'Failed'): Promise<WorkflowExecutionInfo[]> {
    const filter = status ? ` AND ExecutionStatus = '${status}'` : '';
    const query = `TaskQueue = '${this.group}' AND WorkflowType = 'ackflowDelivery'${filter}`;
    const found = [];
    for await (const workflow of this.client.workflow.list({ query })) found.push(workflow);
    return found.sort((a, b) => a.startTime.getTime() - b.startTime.getTime());
  }

  async allCommitted(timeoutMs?: number): Promise<void> {
    const ends = (await endOffsets(this.topic, this.brokers)).join();
    await this.until(async () => (await this.committed()).join() === ends || sleep(200), 'the commits', timeoutMs);
  }

  /** Waits until all that was sent is committed and no workflow is open, after which nothing more should happen. */
  async settled(timeoutMs?: number): Promise<void> {
    await this.allCommitted(timeoutMs);
    // The listing can lack a workflow that has just started, but the commits name it.
    for (const workflowId of await this.openAtLastCommit()) {
      const isClosed = async () => (await describeLink(this.client, workflowId))?.status !== 'open' || sleep(200);
      await this.until(isClosed, `${workflowId} to close`, timeoutMs);
    }
    let quiet = 0;
    const staysQuiet = async () => {
      await sleep(400);
      quiet = (await this.workflows('Running')).length > 0 ? 0 : quiet + 1;
      return quiet === 3;
    };
    await this.until(staysQuiet, 'the workflows to close', timeoutMs);
  }

  private async openAtLastCommit(): Promise<string[]> {
    const { group, topic } = this;
    const found = await withAdmin((admin) => admin.fetchOffsets({ groupId: group, topics: [topic] }), this.brokers);
    return found[0].partitions.flatMap(({ partition, offset, metadata }) => {
      const scope = /"scope":"(\w+)"/.exec(metadata ?? '')?.[1];
      const position = scope ? decodeMetadata(scope, { offset: Number(offset), metadata: metadata! }) : undefined;
      return (position?.open ?? []).map((name) => chainPrefix(group, topic, partition) + name);
    });
  }

  /** By the offset that they had. */
  async deadLetters(topic = this.deadLetterTopic): Promise<DeadLetter[]> {
    const letters = (await readAll(topic, this.brokers)).map((record) => {
      const bytes = (name: string) => record.headers.findLast(([each]) => each === name)?.[1];
      const partition = bytes('kafka_dlt-original-partition')!.readInt32BE();
      const offset = Number(bytes('kafka_dlt-original-offset')!.readBigInt64BE());
      return { ...record, header: (name: string) => bytes(name)?.toString(), source: { partition, offset } };
    });
    return letters.sort((a, b) => a.source.offset - b.source.offset);
  }

  /** Lines such as `3 exhausted`, without the duplicates that at-least-once allows. */
  async verdicts(): Promise<string[]> {
    const letters = await this.deadLetters();
    return [...new Set(letters.map(({ source, header }) => `${source.offset} ${header('ackflow-reason')}`))];
  }

  /** For the message of a failure. */
  get lastWords(): string {
    const logs = this.subjects.map(({ name, ending = 'running', stderr }) => {
      const lines = stderr.split('\n').filter((line) => !line.includes('"debug"'));
      return `${name} (${ending}):\n${lines.slice(-8).join('\n').slice(-2500)}`;
    });
    return `${logs.slice(-4).join('\n')}\nThe ledger ends: ${this.ledger.story().slice(-20).join(', ')}`;
  }

  async close(): Promise<void> {
    await Promise.all(this.subjects.map((subject) => subject.kill()));
    await Promise.all([...this.proxies.map((proxy) => proxy.close()), this.client.connection.close()]);
    rmSync(this.dir, { recursive: true, force: true });
  }
}
