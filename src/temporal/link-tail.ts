import type { Client } from '@temporalio/client';
import { statusOf, withDeadline } from './calls';
import { decodePayloads } from './history';
import { finished, type LinkState } from './links';

/** The SDK cannot abort a call, so this is also how long one can outlast a stop. */
const LONG_POLL_MS = 4000;
const CLOSE_EVENT = 2;
const TIMED_OUT = [1, 4];

/**
 * Reads one run's memo changes from its history as they are stored. Polling Describe would do, but the server
 * reads the whole batch from its database for each one.
 */
export class LinkTail {
  private nextPageToken?: Uint8Array | null;

  constructor(
    private readonly client: Client,
    private readonly workflowId: string,
    readonly runId: string,
    /** Waits for the run's last event alone, which spares reading the batch in its first. */
    readonly isClosing: boolean,
  ) {}

  /** Waits a while for events, and applies them. Undefined if the run has closed in a way that Describe must explain. */
  async after(state: LinkState): Promise<LinkState | undefined> {
    const { client, workflowId, runId, nextPageToken } = this;
    const request = {
      namespace: client.options.namespace,
      execution: { workflowId, runId },
      nextPageToken,
      waitNewEvent: true,
      skipArchival: true,
      historyEventFilterType: this.isClosing ? CLOSE_EVENT : undefined,
    };
    let page;
    try {
      page = await withDeadline(
        client,
        () => client.workflowService.getWorkflowExecutionHistory(request),
        LONG_POLL_MS,
      );
    } catch (error) {
      if ((nextPageToken || this.isClosing) && TIMED_OUT.includes(statusOf(error)!)) return state;
      throw error;
    }
    let { memo, historyLength = 0 } = state;
    for (const event of page.history?.events ?? []) {
      if (Number(event.eventId) <= historyLength) continue;
      historyLength = Number(event.eventId);
      if (event.workflowExecutionCompletedEventAttributes) return { ...finished(memo), runId };
      const fields = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields;
      if (!fields) continue;
      const values = await decodePayloads(client, workflowId, Object.values(fields));
      memo = { ...memo, ...Object.fromEntries(Object.keys(fields).map((name, at) => [name, values[at]])) };
    }
    if (!page.nextPageToken?.length) return undefined;
    this.nextPageToken = page.nextPageToken;
    return { ...state, memo, historyLength };
  }
}
