import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { Activities } from '../../activities';
import { DEAD_LETTERED, type Link, type SignalName } from '../../workflows/protocol';
import { MAX_PACKED_RECORD_BYTES } from '../core/batch';
import { check, duration } from '../core/checks';
import { checkConfig } from '../core/config';
import { ConfigError } from '../core/errors';
import { chainPrefix } from '../core/ids';
import { Bell } from '../core/pause';
import type { Route } from '../core/route';
import type { CheckedRoute } from '../core/route-check';
import { namedTopics, routeOf } from '../core/topics';
import { LinkWatcher } from '../temporal/link-watcher';
import { firstMemo, startLink } from '../temporal/links';
import { Recording } from './recording';
import { batchOf } from './records';
import { END_SIGNAL, type Sighting } from './sighting';
import { PRIVATE_QUEUE, TASK_QUEUE, type Occupant, type Stage } from './stage';
import type { DeliverOptions, Delivery, RunOptions, TestRecord } from './types';

const MAX_SKIPS = 1000;
/** How often `until` is asked while handlers run. */
const LOOK_MS = 10;

type SignalOptions = RunOptions & { offsets?: number[] };

/** One workflow. The server's clock stays locked, and is moved from each of the workflow's timers to the next. */
export class KitDelivery extends Recording implements Delivery, Occupant {
  status: Delivery['status'] = 'running';
  elapsedMs = 0;
  readonly workflowId: string;
  activities: Activities;
  private readonly group: string;
  private readonly topic: string;
  private readonly route: CheckedRoute;
  private readonly news = new Bell();
  private sighting: Sighting = { isClosed: false, isBusy: true, lastSignal: 0 };
  private signals = { sent: 0, seen: 0 };
  private since = 0;
  private isEnded = false;
  private running: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly stage: Stage,
    route: Route,
    private readonly records: readonly TestRecord[],
    { group = 'test', topic, beforePublish }: DeliverOptions,
  ) {
    super(records.length, beforePublish);
    this.group = group;
    this.route = this.checked(route);
    this.topic = topic ?? namedTopics(this.route)[0];
    this.activities = this.activitiesFor(this.route);
    this.workflowId = `${chainPrefix(group, this.topic, 0)}${randomUUID()}/0`;
  }

  async start(): Promise<void> {
    const { stage, workflowId, topic, route } = this;
    const batch = batchOf(this.records, await stage.now());
    const packed = await batch.pack();
    if (packed.length > MAX_PACKED_RECORD_BYTES)
      throw new RangeError('These records do not fit one workflow, even compressed. Deliver fewer at a time.');
    const offsets = { firstOffset: '0', lastOffset: `${batch.count - 1}` };
    const place = { topic, partition: 0, ...offsets, after: [] };
    const link: Link = {
      format: 1,
      ...place,
      ordering: route.ordering,
      batchId: randomUUID(),
      eager: true,
      skipsTime: true,
    };
    this.activities.prime(workflowId, link, batch);
    this.since = await stage.now();
    this.clockShiftMs = -Date.now();
    stage.occupant = this;
    const memo = firstMemo(batch, `${batch.count}`, this.since);
    await startLink(stage.client, { workflowId, taskQueue: TASK_QUEUE, link, packed, memo, eagerStart: false });
  }

  sight(sighting: Sighting): void {
    this.sighting = sighting;
    this.signals.seen = Math.max(this.signals.seen, sighting.lastSignal);
    this.news.ring();
  }

  async resume(options: RunOptions = {}): Promise<void> {
    // In turn, since two skips at once would add up.
    await (this.running = this.running.catch(() => undefined).then(() => this.run(options)));
  }

  cancel(options?: SignalOptions): Promise<void> {
    return this.signal('cancel', options);
  }

  release(options?: SignalOptions): Promise<void> {
    return this.signal('release', options);
  }

  async deploy(route: Route, options?: RunOptions): Promise<void> {
    const next = this.activitiesFor(this.checked(route));
    await this.activities.drain(0);
    this.activities = next;
    await this.resume(options);
  }

  /** Leaves nothing that would wake, or hold the clock, during a later delivery. */
  async end(): Promise<void> {
    this.isEnded = true;
    await this.running.catch(() => undefined);
    const handle = this.stage.client.workflow.getHandle(this.workflowId);
    // It may close by itself meanwhile.
    if (!this.sighting.isClosed) await handle.signal(END_SIGNAL).catch(() => undefined);
    await this.activities.drain(0);
    await this.closed().catch(() => undefined);
  }

  /** The probe sees the end before the server has stored it. */
  private async closed(): Promise<void> {
    try {
      await this.stage.client.workflow.getHandle(this.workflowId).result();
    } catch (error) {
      if ((error as { cause?: { type?: string } }).cause?.type !== DEAD_LETTERED) throw error;
    }
  }

  private async signal(name: SignalName, { offsets, ...options }: SignalOptions = {}): Promise<void> {
    if (this.sighting.isClosed && !this.isEnded)
      throw new Error(`There is nothing to ${name}: the delivery has finished.`);
    if (!this.isEnded)
      await this.stage.client.workflow.getHandle(this.workflowId).signal(name, offsets ?? null, ++this.signals.sent);
    await this.resume(options);
  }

  private async run({ until }: RunOptions): Promise<void> {
    const { stage, signals } = this;
    const isTimed = until !== undefined && typeof until !== 'function';
    const stopsAt = isTimed ? check(z.object({ until: duration(0) }), { until }).until + (await stage.now()) : Infinity;
    this.status = 'running';
    for (let skips = 0, skipped: Sighting | undefined; ;) {
      if (this.isEnded)
        throw new Error('This delivery has been ended, by a later one or by close(). A kit runs one at a time.');
      const { sighting } = this;
      const isIdle = !sighting.isBusy && signals.seen >= signals.sent && sighting !== skipped;
      if (sighting.isClosed) this.status = 'finished';
      else if (isIdle && sighting.wakesAt === undefined) this.status = 'held';
      if (this.status !== 'running' || (typeof until === 'function' && until(this))) break;
      if (!isIdle) {
        await this.news.wait(LOOK_MS);
        continue;
      }
      if (!isTimed && ++skips > MAX_SKIPS) throw this.endless();
      await this.skipTo(Math.min(sighting.wakesAt!, stopsAt));
      if (sighting.wakesAt! > stopsAt) break;
      skipped = sighting;
    }
    if (this.status === 'finished') await this.closed();
    this.elapsedMs = (await stage.now()) - this.since;
  }

  private async skipTo(time: number): Promise<void> {
    const ms = time - (await this.stage.now());
    if (ms <= 0) return;
    // Set first, since the next round can report before the skip has returned.
    this.clockShiftMs = time - this.since - Date.now();
    await this.stage.skip(ms);
  }

  private endless(): Error {
    const { stage, result, error } = this.timeline.at(-1) ?? {};
    const last = `${stage} ${result}${error ? ` with ${error.name}: ${error.message}` : ''}`;
    return new Error(
      `The delivery has waited ${MAX_SKIPS} times and may never end (last: ${last}). Give \`until\` a duration.`,
    );
  }

  private checked(route: Route): CheckedRoute {
    // The servers are named so that the environment's addresses, which are never used here, cannot be at fault.
    const unused = { kafka: { brokers: 'unused:1' }, temporal: { address: 'unused:1' } };
    const [checked] = checkConfig({ group: this.group, routes: [route], ...unused }).routes;
    if (checked.steps[0].kind !== 'workflow') return checked;
    throw new ConfigError(['The kit cannot run a .workflow() route. Test that workflow with @temporalio/testing.']);
  }

  private activitiesFor(route: CheckedRoute): Activities {
    const { group, topic, outbox, logger, observer } = this;
    const { client } = this.stage;
    if (topic === undefined || !routeOf([route], group, topic))
      throw new ConfigError([`Set \`topic\` to a topic that the route "${route.name}" reads.`]);
    const links = new LinkWatcher(client);
    return new Activities({
      group,
      routes: [route],
      client,
      links,
      outbox,
      logger,
      observer,
      privateQueue: PRIVATE_QUEUE,
    });
  }
}
