// Dead letters that the consumer writes, for records that no workflow can finish.
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import type { Outbox } from '../../activities/services';
import { fromRecordSet } from '../../workflows/record-set';
import type { Batch } from '../core/batch';
import type { DeadLetterFacts, Verdict } from '../core/dead-letter';
import { recordId } from '../core/ids';
import type { Logger } from '../core/logger';
import type { CheckedRoute } from '../core/route-check';
import { deadLetterTopic } from '../core/topics';
import { readLink } from '../temporal/history';
import type { LinkState } from '../temporal/links';

export class LastResort {
  /** One history at a time: an operator can terminate every workflow at once. */
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly services: { group: string; client: Client; outbox: Outbox },
    private readonly route: CheckedRoute,
    private readonly place: { topic: string; partition: number },
    private readonly logger: Logger,
  ) {}

  async refuseOversize(batch: Batch): Promise<void> {
    const message = `the record's ${batch.body(0).length} bytes do not fit a Temporal payload, even compressed`;
    await this.write(batch, [0], {
      stage: 'decoding',
      reason: 'oversize',
      attempts: 0,
      error: { name: 'RecordTooLarge', message },
    });
  }

  rescue(workflowId: string, { runId, memo }: LinkState): Promise<void> {
    return this.inTurn(async () => {
      const { batch, link } = await readLink(this.services.client, workflowId, runId);
      const error = {
        name: 'WorkflowTerminated',
        message: 'the workflow was terminated before this record finished; no undo has run',
      };
      await this.write(
        batch,
        fromRecordSet(memo.unfinishedRecords),
        { stage: 'processing', reason: 'terminated', attempts: 0, error },
        { workflowId, redrive: link.redrive },
      );
    });
  }

  /** A deleted workflow takes its history with it, so there is nothing left to make a dead letter of. */
  reportDeleted(workflowId: string, records: number): void {
    this.logger.error(
      { workflowId, records },
      'A workflow was deleted from Temporal with records unfinished. To run them, reset the group to the offset that ends its id',
    );
  }

  private async write(
    batch: Batch,
    records: number[],
    verdict: Verdict,
    from: Pick<DeadLetterFacts, 'workflowId' | 'redrive'> = {},
  ): Promise<void> {
    const { group, outbox } = this.services;
    const { topic, partition } = this.place;
    const destination = { topic: deadLetterTopic(this.route, group, topic) };
    await Promise.all(
      records.map((record) => {
        const origin = { group, topic, partition, offset: batch.offsets[record], timestamp: batch.timestamps[record] };
        const facts = {
          ...origin,
          id: recordId(origin, batch.body(record)),
          logAppendTime: batch.logAppendTime,
          verdict,
          ...from,
        };
        return outbox.deadLetter(destination, batch.message(record), facts);
      }),
    );
    const fields = {
      offset: `${batch.offsets[records[0]]}`,
      records: records.length,
      error: verdict.error.name,
      workflowId: from.workflowId,
    };
    this.logger.error(fields, 'Dead-lettered');
  }
}
