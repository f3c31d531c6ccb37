import {
  CancellationScope,
  condition,
  defineSignal,
  makeContinueAsNewFunc,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { Dispatcher, type Watch } from './dispatcher';
import { keysOfBatch } from './keys';
import { currentMemo, MemoKeeper } from './memo';
import { SIGNALS, SLICE_MS, type Link, type Report, type SignalName } from './protocol';
import { Schedule } from './schedule';
import type { SavedStandings } from './standings';
import { addToTally, conclude, type Endings, type Tally } from './tally';

// Temporal terminates a run at 51,200 events or 50 MiB, and refuses an input over 2 MiB.
const MAX_HISTORY_EVENTS = 2000;
const MAX_HISTORY_BYTES = 8 * 1024 * 1024;
const MAX_INPUT_BYTES = 1.9 * 1024 * 1024;

/** What one run hands to the next when it continues as new. */
export interface Carried {
  standings: SavedStandings;
  watches: Watch[];
  tally: Tally;
  everLost: boolean;
  losses: number;
}

/** Holds one or many records of one partition until each is handled or dead-lettered. */
export async function ackflowDelivery(link: Link, batch: Uint8Array, carried?: Carried): Promise<Endings> {
  const keys = keysOfBatch(batch);
  const schedule = new Schedule(keys, link.ordering, carried?.standings);
  const memo = new MemoKeeper(schedule, keys);
  const tally = carried?.tally ?? { endings: {} };
  const onReport = (report: Report): void => {
    memo.note(report);
    for (const attempts of report.attempts) addToTally(tally, attempts);
  };
  const { everLost = false, losses = 0 } = carried ?? {};
  const dispatcher = new Dispatcher(link, currentMemo().since, schedule, onReport, everLost, losses);

  // The SDK hands over a task's signals before its reports, so they wait here for the failures that they are about.
  const orders: [SignalName, number[]?][] = [];
  const hear = (signal: SignalName, records?: unknown): void => {
    // Anyone can type a signal into the UI, and an error here would stall the workflow.
    if (records == null) orders.push([signal]);
    else if (Array.isArray(records)) orders.push([signal, records.filter(Number.isInteger)]);
    // It also tests conditions after each signal. Its next test comes once every pending promise has run.
    void Promise.resolve().then(() => dispatcher.heardFromServer());
  };
  for (const signal of SIGNALS) setHandler(defineSignal<[unknown?]>(signal), (records) => hear(signal, records));
  CancellationScope.current().cancelRequested.catch(() => hear('cancel'));

  const historyIsLong = (): boolean =>
    workflowInfo().historyLength > MAX_HISTORY_EVENTS || workflowInfo().historySize > MAX_HISTORY_BYTES;
  const stateFits = (): boolean =>
    batch.length + schedule.standings.size + 6 * schedule.standings.unfinished.length < MAX_INPUT_BYTES;

  // Cancelling the workflow cancels its records, whose undos and dead letters must still run.
  await CancellationScope.nonCancellable(async () => {
    for (const watch of carried?.watches ?? []) void dispatcher.watch(watch);
    while (schedule.standings.unfinished.length > 0) {
      dispatcher.hasNews = false;
      for (const order of orders.splice(0)) schedule.obey(...order);
      memo.publish();
      if (!historyIsLong() || !stateFits()) {
        dispatcher.startRounds(historyIsLong());
        dispatcher.startTimer();
        dispatcher.abortCancelled();
      } else if (dispatcher.roundsOut === 0) {
        const { watches, everLost, losses } = dispatcher;
        const next: Carried = { standings: schedule.standings.save(), watches: [...watches], tally, everLost, losses };
        // Bytes made outside the sandbox fail the converter's `instanceof`, and would be stored as JSON.
        await makeContinueAsNewFunc({ memo: workflowInfo().memo })(link, new Uint8Array(batch), next);
      }
      await condition(() => dispatcher.hasNews);
    }
  });

  // Completed says by itself that nothing is left, which saves most links a history event.
  if (tally.firstDeadLetter || memo.knownPaceMs > SLICE_MS) memo.publish();
  return conclude(tally);
}
