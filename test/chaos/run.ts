import { setTimeout as sleep } from 'node:timers/promises';
import { startTemporal } from '../../src/dev';
import { endOffsets, withAdmin } from '../support/kafka';
import { startCluster } from '../support/kafka-peers/cluster';
import { range, Rig } from '../support/rig/rig';
import { until } from '../support/wait';
import { judge, type Judgement } from './checker';
import { gather, type Fault } from './evidence';
import { KINDS, type Draw, type Stage } from './faults';
import { Seat } from './fleet';
import { orders, PARTITIONS, ROUTE, seeded, type Random } from './workload';

const FAULT_EVERY_MS = 3000;
const FEEDS_PER_FAULT = 6;
const SETTLE_MS = 600_000;

export interface Plan {
  /** Records for each workflow, in place of 'auto'. */
  batch?: number;
  seed: number;
  records: number;
  faults: number;
  /** All kinds, by default. */
  kinds?: string[];
  /** Two whole processes, a consumer and a worker, by default. */
  halves?: ('consumer' | 'worker' | undefined)[];
  dist?: string;
  say?: (line: string) => void;
}

export interface Servers extends Pick<Stage, 'servers'> {
  brokers: string[];
  temporalAddress: string;
}

export async function withOwnServers<T>(use: (servers: Servers) => Promise<T>): Promise<T> {
  const settings = {
    'default.replication.factor': 3,
    // The first broker counts as started once it is the groups' coordinator again.
    'leader.imbalance.check.interval.seconds': 5,
    'min.insync.replicas': 2,
    'auto.create.topics.enable': false,
    'broker.heartbeat.interval.ms': 500,
    'broker.session.timeout.ms': 6000,
    'log.cleaner.dedupe.buffer.size': 2 << 20,
  };
  const [kafka, temporal] = await Promise.all([startCluster(...range(3).map(() => ({ settings }))), startTemporal()]);
  try {
    const brokers = kafka.flatMap((node) => node.brokers);
    // That topic was made before the other brokers were up.
    const topics = [{ topic: '__consumer_offsets', partitionAssignment: [{ partition: 0, replicas: [1, 2, 3] }] }];
    await withAdmin(async (admin) => {
      await admin.alterPartitionReassignments({ topics });
      await until(async () => (await admin.listPartitionReassignments({})).topics.length === 0);
    }, brokers);
    return await use({ brokers, temporalAddress: temporal.address, servers: { kafka, temporal } });
  } finally {
    await Promise.all([...kafka, temporal].map((server) => server.stop()));
  }
}

/** Shuffled decks, each of which opens with one of every kind. */
function deal({ faults, kinds = Object.keys(KINDS) }: Plan, random: Random): string[] {
  const shuffled = (cards: string[]) => range(cards.length).map(() => cards.splice(random(cards.length), 1)[0]);
  const extras = kinds.flatMap((kind) => range(KINDS[kind].weight - 1).map(() => kind));
  const hand: string[] = [];
  while (hand.length < faults) hand.push(...shuffled([...kinds]), ...shuffled([...extras]));
  return hand.slice(0, faults);
}

async function inflictAll(stage: Stage, plan: Plan, feed: (share: number) => Promise<void>): Promise<Fault[]> {
  const random = seeded(plan.seed);
  const faults: Fault[] = [];
  const underWay = new Map<unknown, Promise<unknown>>();
  const feedUntil = async (done?: Promise<unknown>): Promise<void> => {
    let isDone = false;
    void Promise.resolve(done).then(() => (isDone = true));
    // A trickle, so that there is always something to lose.
    while ((await sleep(0), !isDone)) await Promise.all([feed(0), sleep(FAULT_EVERY_MS / FEEDS_PER_FAULT)]);
  };
  for (const [at, kind] of deal(plan, random).entries()) {
    const { target, silences, inflict } = KINDS[kind];
    const seats = stage.seats.filter((seat) => seat.consumes || kind !== 'kill before commit');
    const draw: Draw = { seat: seats[random(seats.length)], ms: 1000 + random(14_000), pick: random(1000) };
    const lock = target === 'seat' ? draw.seat : target;
    await feedUntil(underWay.get(lock));
    const { name } = draw.seat.subject;
    const fault: Fault = { kind, from: Date.now(), to: Infinity, silenced: silences === 'seat' ? name : silences };
    plan.say?.(`${new Date().toISOString()} ${at + 1}/${plan.faults} ${kind} ${target === 'seat' ? name : ''}`);
    const inflicted = inflict(stage, draw, fault).then(
      () => faults.push(Object.assign(fault, { to: Date.now() })),
      (error: Error) => plan.say?.(`Could not ${kind}: ${error.message}`),
    );
    underWay.set(lock, inflicted);
    for (let step = 1; step <= FEEDS_PER_FAULT; step++)
      await Promise.all([feed((at + step / FEEDS_PER_FAULT) / plan.faults), sleep(FAULT_EVERY_MS / FEEDS_PER_FAULT)]);
  }
  await Promise.all(underWay.values());
  return faults;
}

export async function runChaos(plan: Plan, { servers, ...addresses }: Servers): Promise<Judgement> {
  const rig = new Rig({
    ...addresses,
    partitions: PARTITIONS,
    route: { ...ROUTE, batch: plan.batch },
    ...(plan.dist && { dist: plan.dist }),
  });
  const { halves = [undefined, undefined, 'consumer', 'worker'] } = plan;
  const [seats, commits]: [Seat[], number[][]] = [[], []];
  const random = seeded(~plan.seed);
  let sent = 0;

  async function stored(): Promise<number> {
    const ends = await rig.until(() => endOffsets(rig.topic, rig.brokers).catch(() => undefined), 'the end offsets');
    return ends.reduce((sum, end) => sum + end);
  }

  async function feed(share: number): Promise<void> {
    const count = Math.min(Math.max(Math.round(share * plan.records) - sent, 10), plan.records - sent);
    const batch = orders(count, random, true);
    sent += count;
    // A send that is repeated may store its records twice. The checker goes by what the topic holds.
    await rig.until(
      () =>
        rig.send(batch).then(
          () => true,
          () => false,
        ),
      'Kafka to take the records',
    );
    await rig.committed().then(
      (offsets) => commits.push(offsets),
      () => undefined,
    );
  }

  try {
    await rig.createTopic();
    for (const only of halves) seats.push(await Seat.take(rig, { only }));
    await Promise.all(seats.map(({ subject }) => subject.started()));
    await rig.allCommitted();
    const faults = await inflictAll({ rig, seats, servers }, plan, feed);
    // kafkajs's producer can report success for records that it dropped while a leader moved.
    while ((sent = await stored()) < plan.records) await feed(1);
    plan.say?.('Waiting for the last records');
    await rig.settled(SETTLE_MS);
    // Terminated workflows are closed already, and their owners look at them every ten seconds.
    const ended = faults.filter(({ kind }) => kind === 'terminate');
    await sleep(Math.max(0, ...ended.map(({ to }) => to + 25_000 - Date.now())));
    await Promise.all(seats.map((seat) => seat.vacate('stop')));
    const [surprise] = seats.flatMap(({ surprises }) => surprises);
    const judgement = judge(await gather(rig, faults, commits));
    if (surprise) {
      plan.say?.(JSON.stringify(judgement));
      throw new Error(`${surprise.name} ended by itself (${surprise.ending}):\n${surprise.stderr.slice(-2000)}`);
    }
    return judgement;
  } catch (error) {
    plan.say?.(rig.lastWords);
    throw error;
  } finally {
    await Promise.all(seats.map((seat) => seat.vacate('kill')));
    await rig.close();
  }
}
