import type { SignalName } from '../../workflows/protocol';
import { findAddressees, sendSignal } from '../ops/signals';
import { confirm, type Confirmable } from './confirm';
import { fullSession, type CommonOptions } from './connect';
import { counted, print, toJson } from './output';
import { positionIn, type PlaceArguments } from './place';

const WORDS: Record<SignalName, { question: (records: string) => string; done: string; none: string }> = {
  retry: { question: (records) => `Try ${records} again now?`, done: 'Retrying', none: 'is waiting to be retried' },
  cancel: {
    question: (records) => `Abort ${records}, undo the finished steps, and write dead letters?`,
    done: 'Cancelling',
    none: 'has a handler or step left to run',
  },
  release: { question: (records) => `Release ${records}, so that later ones run?`, done: 'Releasing', none: 'is held' },
};

export async function signal(
  name: SignalName,
  place: PlaceArguments,
  options: CommonOptions & Confirmable & { key?: string; all?: boolean },
): Promise<void> {
  const { key, all, route } = options;
  const position = positionIn(place, key !== undefined || all === true, '--key, or --all');
  const session = await fullSession(options);
  const addressees = await findAddressees(
    session,
    name,
    position ?? (key === undefined ? { route, all: true } : { route, key }),
  );
  const found = addressees.reduce((sum, { positions }) => sum + positions.length, 0);
  const { question, done, none } = WORDS[name];
  if (found === 0 && !all) throw new Error(`No such record ${none}. \`ackflow inspect\` says how it stands.`);
  if (found > 0) await confirm(options, question(counted(found, 'record')));
  const records = await sendSignal(session, name, addressees);
  await print(
    options.json ? toJson({ records }) : records > 0 ? `${done} ${counted(records, 'record')}.` : `No record ${none}.`,
  );
}
