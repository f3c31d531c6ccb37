// What a delivery workflow's history says about its records.
import type { Client } from '@temporalio/client';
import { tsToMs, type Payload } from '@temporalio/common';
import type { temporal } from '@temporalio/proto';
import type { Carried } from '../../workflows/delivery';
import {
  ATTEMPT_FAILED,
  STAGES,
  WAIT_ACTIVITY,
  type Link,
  type Report,
  type RoundRequest,
  type Stage,
  type WatchRequest,
} from '../../workflows/protocol';
import { fromRecordSet } from '../../workflows/record-set';
import type { SavedStandings } from '../../workflows/standings';
import { readReport, type StoredReport } from '../../workflows/stored-report';
import { Batch } from '../core/batch';
import { withDeadline } from './calls';
import { decodePayloads } from './history';

/** For all the pages of a run. */
const FETCH_MS = 60_000;

type HistoryEvent = temporal.api.history.v1.IHistoryEvent;
type Failure = temporal.api.failure.v1.IFailure;

export type Happening = { time: number } & (
  | { kind: 'report'; stage?: Stage; report: Report }
  | { kind: 'lost'; records: number[] }
  /** Without `records`, it is about all of them. */
  | { kind: 'signal'; name: string; by: string; records?: number[] }
  | { kind: 'terminated'; by: string }
);

export interface Story {
  link: Link;
  batch: Batch;
  /** How the records stood before the first happening, if some earlier run was left unread. */
  before: SavedStandings;
  happenings: Happening[];
  /** Earlier runs were left unread, or are past Temporal's retention. */
  isPartial: boolean;
  /** Why the workflow's own code cannot run, if that is so now. */
  fault?: string;
}

/** Reads the latest run, and up to `maxRuns` in all of those that it continues. */
export async function readStory(client: Client, workflowId: string, maxRuns: number): Promise<Story> {
  const decode = (payloads?: Payload[] | null): Promise<unknown[]> =>
    decodePayloads(client, workflowId, payloads ?? []);
  const fetch = async (runId?: string): Promise<HistoryEvent[]> =>
    (await withDeadline(client, () => client.workflow.getHandle(workflowId, runId).fetchHistory(), FETCH_MS)).events ??
    [];
  const earlierThan = (events: HistoryEvent[]): string | undefined =>
    events[0].workflowExecutionStartedEventAttributes?.continuedExecutionRunId || undefined;

  let events = await fetch();
  const inputOf = ([first]: HistoryEvent[]): Payload[] =>
    first.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  const [link, packed] = (await decode(inputOf(events).slice(0, 2))) as [Link, Uint8Array];
  const fault = faultIn(events);
  let happenings = await happeningsIn(events, decode);
  for (let runs = 1; runs < maxRuns && earlierThan(events); runs++) {
    const earlier = await fetch(earlierThan(events)).catch((error: Error) => {
      if (!/not found|retention/i.test(error.message)) throw error;
    });
    if (!earlier) break;
    happenings = [...(await happeningsIn((events = earlier), decode)), ...happenings];
  }
  const [carried] = (await decode(inputOf(events).slice(2))) as [Carried?];
  const before = carried?.standings ?? [];
  return {
    link,
    batch: await Batch.unpack(packed),
    before,
    happenings,
    isPartial: earlierThan(events) !== undefined,
    fault,
  };
}

function faultIn(events: HistoryEvent[]): string | undefined {
  const last = events.findLast(
    (each) => each.workflowTaskFailedEventAttributes ?? each.workflowTaskCompletedEventAttributes,
  );
  return last?.workflowTaskFailedEventAttributes?.failure?.message ?? undefined;
}

function reportPayloadsOf(failure?: Failure | null): Payload[] | null | undefined {
  if (!failure) return undefined;
  const { type, details } = failure.applicationFailureInfo ?? {};
  return type === ATTEMPT_FAILED ? details?.payloads : reportPayloadsOf(failure.cause);
}

async function happeningsIn(
  events: HistoryEvent[],
  decode: (payloads?: Payload[] | null) => Promise<unknown[]>,
): Promise<Happening[]> {
  const happenings: Happening[] = [];
  const scheduling = (id: unknown): HistoryEvent['activityTaskScheduledEventAttributes'] =>
    events[Number(id) - 1].activityTaskScheduledEventAttributes;
  for (const event of events) {
    const time = tsToMs(event.eventTime);
    const addReport = async (type: unknown, payloads?: Payload[] | null): Promise<void> => {
      const [report] = (await decode(payloads)) as [StoredReport?];
      if (report?.attempts)
        happenings.push({
          time,
          kind: 'report',
          stage: STAGES.find((stage) => stage === type),
          report: readReport(report),
        });
    };
    const {
      activityTaskCompletedEventAttributes: completed,
      activityTaskFailedEventAttributes: failed,
      activityTaskTimedOutEventAttributes: timedOut,
      markerRecordedEventAttributes: marker,
      workflowExecutionSignaledEventAttributes: signal,
      workflowExecutionCancelRequestedEventAttributes: cancel,
      workflowExecutionTerminatedEventAttributes: terminated,
    } = event;
    if (completed)
      await addReport(scheduling(completed.scheduledEventId)?.activityType?.name, completed.result?.payloads);
    if (failed)
      await addReport(scheduling(failed.scheduledEventId)?.activityType?.name, reportPayloadsOf(failed.failure));
    if (marker?.markerName === 'core_local_activity') {
      // The SDK writes this part itself, as plain JSON.
      const facts = JSON.parse(Buffer.from(marker.details!.data.payloads![0].data!).toString()) as {
        activity_type: string;
      };
      await addReport(facts.activity_type, marker.details!.result?.payloads ?? reportPayloadsOf(marker.failure));
    }
    if (timedOut && scheduling(timedOut.scheduledEventId)?.activityType?.name !== WAIT_ACTIVITY) {
      const [request] = (await decode(scheduling(timedOut.scheduledEventId)?.input?.payloads)) as [
        RoundRequest | WatchRequest,
      ];
      const records = 'work' in request ? request.work.flatMap((work) => fromRecordSet(work.records)) : request.records;
      happenings.push({ time, kind: 'lost', records });
    }
    if (signal) {
      // Anyone can send a signal, in any encoding.
      const [records] = await decode(signal.input?.payloads).catch(() => [[]]);
      const about = records == null ? undefined : Array.isArray(records) ? (records as number[]) : [];
      happenings.push({
        time,
        kind: 'signal',
        name: signal.signalName ?? '',
        by: signal.identity ?? '',
        records: about,
      });
    }
    if (cancel) happenings.push({ time, kind: 'signal', name: 'cancel', by: cancel.identity ?? '' });
    if (terminated) happenings.push({ time, kind: 'terminated', by: terminated.identity ?? '' });
  }
  return happenings;
}
