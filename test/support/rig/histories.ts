// Histories read as any client of Temporal would, with only the reports' encoding borrowed from ackflow.
import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { temporal } from '@temporalio/proto';
import { readReport, type StoredReport } from '../../../workflows/stored-report';

type Event = temporal.api.history.v1.IHistoryEvent;

export interface RecordedAttempt {
  offset: number;
  attempt: number;
  result: string;
  at: number;
  tookMs: number;
  error?: { name: string; message: string };
  waitMs?: number;
}

export interface Run {
  workflowId: string;
  partition: number;
  firstOffset: number;
  lastOffset: number;
  isContinuation: boolean;
  /** Who terminated it. */
  terminatedBy?: string;
  events: number;
  attempts: RecordedAttempt[];
  lostRounds: number;
}

interface Report {
  startedAt: string;
  attempts?: (RecordedAttempt & { records: number[]; startedAfterMs: number[]; tookMs: number[] })[];
}

function jsonOf<T>(payload?: Payload | null): T | undefined {
  return payload?.data?.length ? (JSON.parse(Buffer.from(payload.data).toString()) as T) : undefined;
}

function reportIn(event: Event): Report | undefined {
  const marker = event.markerRecordedEventAttributes;
  const failure = marker?.failure ?? event.activityTaskFailedEventAttributes?.failure;
  const result = marker?.details?.result ?? event.activityTaskCompletedEventAttributes?.result;
  const details = (failure?.applicationFailureInfo ?? failure?.cause?.applicationFailureInfo)?.details;
  const stored = jsonOf<StoredReport>((details ?? result)?.payloads?.[0]);
  return stored?.attempts && readReport(stored);
}

/** It takes the run's offsets to have no gaps. */
export async function readRun(client: Client, { workflowId, runId }: { workflowId: string; runId?: string }) {
  const events = (await client.workflow.getHandle(workflowId, runId).fetchHistory()).events!;
  const start = events[0].workflowExecutionStartedEventAttributes!;
  const link = jsonOf<{ partition: number; firstOffset: string; lastOffset: string }>(start.input!.payloads![0])!;
  const firstOffset = Number(link.firstOffset);
  const attempts = events.flatMap((event) => {
    const report = reportIn(event);
    return (report?.attempts ?? []).flatMap(({ records, startedAfterMs, tookMs, attempt, result, error, waitMs }) =>
      records.map((record, row) => {
        const at = Date.parse(report!.startedAt) + startedAfterMs[row];
        return { offset: firstOffset + record, attempt, result, at, tookMs: tookMs[row], error, waitMs };
      }),
    );
  });
  const run: Run = {
    workflowId,
    partition: link.partition,
    firstOffset,
    lastOffset: Number(link.lastOffset),
    isContinuation: Boolean(start.continuedExecutionRunId),
    terminatedBy: events.at(-1)!.workflowExecutionTerminatedEventAttributes?.identity ?? undefined,
    events: events.length,
    attempts,
    lostRounds: events.filter((event) => event.activityTaskTimedOutEventAttributes).length,
  };
  return run;
}
