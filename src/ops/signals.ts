import { WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { decodeKeys } from '../../workflows/keys';
import { isCancellable, type SignalName } from '../../workflows/protocol';
import { ConfigError } from '../core/errors';
import { hashKey } from '../core/ids';
import { withDeadline } from '../temporal/calls';
import { standingsIn, type Unfinished } from '../temporal/standing';
import { surveyPartition, surveyRoute, type OpenWorkflow } from './chains';
import { checkPlace } from './locate';
import type { Position } from './letters/letter';
import { chosenRoutes, type RouteChoice, type Session } from './session';

const AT_ONCE = 8;

/** One record, the unfinished records of one key, or all of them. */
export type Target = RouteChoice & (Position | { key: string } | { all: true });

/** The records of one workflow that a signal is for. */
export interface Addressees {
  workflowId: string;
  positions: number[];
}

const CONCERNS: Record<SignalName, (record: Unfinished) => boolean> = {
  retry: ({ isWaiting, hold }) => isWaiting && !hold,
  cancel: ({ stage }) => isCancellable(stage),
  release: ({ hold }) => hold !== undefined,
};

async function workflowsOf(session: Session, target: Target): Promise<OpenWorkflow[]> {
  if ('offset' in target) {
    await checkPlace(session, target);
    return (await surveyPartition(session, { topic: target.topic, partition: target.partition })).open;
  }
  if (!('key' in target) && target.all !== true) throw new ConfigError(['Name a record, a key, or all: true.']);
  const surveys = await Promise.all(chosenRoutes(session.config, target).map((route) => surveyRoute(session, route)));
  return surveys.flat().flatMap(({ open }) => open);
}

/** The target's records on which the signal would have an effect. */
export async function findAddressees(session: Session, signal: SignalName, target: Target): Promise<Addressees[]> {
  const key = 'key' in target ? Buffer.from(target.key) : undefined;
  const isMeant = (record: Unfinished): boolean =>
    'offset' in target ? record.offset === target.offset : !key || record.key?.equals(key) === true;
  const candidates = (await workflowsOf(session, target)).filter(
    ({ status, memo }) => status === 'open' && (!key || decodeKeys(memo.keys).has(hashKey(key, 0, key.length))),
  );
  const inTurn = pLimit(AT_ONCE);
  const search = async (workflow: OpenWorkflow): Promise<Addressees> => {
    const { records } = await standingsIn(session.client, workflow);
    const positions = records
      .filter((record) => isMeant(record) && CONCERNS[signal](record))
      .map(({ position }) => position);
    return { workflowId: workflow.workflowId, positions };
  };
  const found = await Promise.all(candidates.map((workflow) => inTurn(() => search(workflow))));
  return found.filter(({ positions }) => positions.length > 0);
}

/** Returns how many records were told. The newest workflows hear first, so that freeing a key cannot start a record that is to be cancelled. */
export async function sendSignal({ client }: Session, signal: SignalName, addressees: Addressees[]): Promise<number> {
  let told = 0;
  for (const { workflowId, positions } of addressees.toReversed()) {
    try {
      await withDeadline(client, () => client.workflow.getHandle(workflowId).signal(signal, positions));
      told += positions.length;
    } catch (error) {
      // It has finished meanwhile.
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
  }
  return told;
}
