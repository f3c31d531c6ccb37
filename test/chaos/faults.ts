import { setTimeout as sleep } from 'node:timers/promises';
import type { ServerControls } from '../../src/dev';
import { withAdmin } from '../support/kafka';
import type { TcpProxy } from '../support/proxy';
import type { Rig } from '../support/rig/rig';
import type { Fault } from './evidence';
import type { Seat } from './fleet';
import { PARTITIONS } from './workload';

export interface Stage {
  rig: Rig;
  seats: Seat[];
  /** Absent when the servers are not ours to crash. */
  servers?: { kafka: ServerControls[]; temporal: ServerControls };
}

/** Drawn from the seed before a fault begins, so that timing cannot change what later faults draw. */
export interface Draw {
  seat: Seat;
  ms: number;
  pick: number;
}

interface Kind {
  /** Faults with the same target take turns. */
  target: 'seat' | 'servers' | 'workflow';
  /** How many of it go into each shuffled deck. */
  weight: number;
  silences?: 'seat' | 'all';
  inflict(stage: Stage, draw: Draw, fault: Fault): Promise<unknown>;
}

async function sever(proxies: TcpProxy[], how: 'cut' | 'stall', ms: number): Promise<void> {
  for (const proxy of proxies) proxy[how]();
  await sleep(ms);
  for (const proxy of proxies) proxy.heal();
}

const link = (server: 'kafka' | 'temporal', how: 'cut' | 'stall'): Kind => ({
  target: 'seat',
  weight: 1,
  silences: server === 'temporal' ? 'seat' : undefined,
  inflict: (_, { seat, ms }) => sever([seat[server]].flat(), how, ms),
});

const end = (how: 'terminate' | 'cancel'): Kind => ({
  target: 'workflow',
  weight: 1,
  async inflict({ rig }, { pick }, fault) {
    // The workflow may close first, or Temporal may be down.
    for (let tries = 0; tries < 100; tries++, await sleep(200)) {
      try {
        const open = await rig.workflows('Running');
        fault.workflowId = open[pick % open.length].workflowId;
        return await rig.client.workflow.getHandle(fault.workflowId)[how]();
      } catch {
        continue;
      }
    }
    throw new Error('no workflow was open');
  },
});

/** Takes a partition from its leader, then gives that broker a replica again. */
function moveLeader({ topic, brokers }: Rig, partition: number): Promise<void> {
  return withAdmin(async (admin) => {
    const leader = async () => {
      const [{ partitions }] = (await admin.fetchTopicMetadata({ topics: [topic] })).topics;
      return partitions.find(({ partitionId }) => partitionId === partition)!.leader;
    };
    const assign = (replicas: number[]) =>
      admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment: [{ partition, replicas }] }] });
    const former = await leader();
    const others = [1, 2, 3].filter((id) => id !== former);
    await assign(others);
    for (let tries = 0; tries < 100 && (await leader()) === former; tries++) await sleep(200);
    await assign([...others, former]);
  }, brokers);
}

export const KINDS = {
  kill: { target: 'seat', weight: 3, silences: 'seat', inflict: (_, { seat }) => seat.replace('kill') },
  'kill before commit': {
    target: 'seat',
    weight: 1,
    silences: 'seat',
    async inflict({ rig }, { seat }) {
      rig.set(`drop-commits-of-${seat.subject.name}`);
      const calls = () => rig.ledger.of('begin', { by: seat.subject.name }).length;
      const before = calls();
      // A process without partitions starts nothing, however long it is given.
      for (let waits = 0; waits < 3 || (waits < 10 && calls() === before); waits++) await sleep(1000);
      await seat.replace('kill');
    },
  },
  // It leaves the group and its successor joins: two rebalances.
  redeploy: { target: 'seat', weight: 3, inflict: (_, { seat }) => seat.replace('stop') },
  freeze: {
    target: 'seat',
    weight: 2,
    silences: 'seat',
    async inflict(_, { seat: { subject }, ms }) {
      subject.freeze();
      await sleep(ms + 5000);
      subject.thaw();
    },
  },
  'cut Temporal': link('temporal', 'cut'),
  'stall Temporal': link('temporal', 'stall'),
  'cut Kafka': link('kafka', 'cut'),
  'stall Kafka': link('kafka', 'stall'),
  terminate: end('terminate'),
  cancel: end('cancel'),
  'restart a broker': {
    target: 'servers',
    weight: 1,
    inflict: ({ servers }, { pick }) => servers!.kafka[pick % servers!.kafka.length].restart(),
  },
  'restart Temporal': {
    target: 'servers',
    weight: 1,
    silences: 'all',
    inflict: ({ servers }) => servers!.temporal.restart(),
  },
  'move a leader': { target: 'servers', weight: 1, inflict: ({ rig }, { pick }) => moveLeader(rig, pick % PARTITIONS) },
} satisfies Record<string, Kind> as Record<string, Kind>;
