// Dead letters that the consumer writes, for records that no workflow can finish.
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import type { Notes } from '../../activities/notes';
import type { Outbox } from '../../activities/services';
import type { Progress, Stage } from '../../workflows/protocol';
import type { Batch } from '../core/batch';
import type { DeadLetterFacts, Verdict } from '../core/dead-letter';
import { recordId } from '../core/ids';
import type { Logger } from '../core/logger';
import type { CheckedRoute } from '../core/route-check';
import { deadLetterTopic } from '../core/topics';
import type { LinkState } from '../temporal/links';
import { standingsIn } from '../temporal/standing';

type Letter = [record: number, verdict: Verdict];

const AFTER_THE_LETTER: Stage[] = ['onDeadLetter', 'release'];
const TERMINATED = { name: 'WorkflowTerminated', message: 'the workflow was terminated before this record finished' };

/** A redrive must know whether undos had begun, or it would reuse the keys of steps that were undone. */
function verdictOnTerminated(progress?: Progress): Verdict {
  const { done, verdict, toUndo = [] }: Notes = progress?.notes ?? {};
  const cutOff = progress?.stage === 'undo' ? [progress.step!, ...toUndo] : [];
  const failedUndos = [...(verdict?.failedUndos ?? []), ...cutOff.map((step) => ({ step, error: TERMINATED }))];
  return {
    stage: 'processing',
    reason: 'terminated',
    attempts: 0,
    error: TERMINATED,
    finishedSteps: verdict?.finishedSteps ?? done,
    undoneSteps: verdict?.undoneSteps,
    failedUndos: failedUndos.length > 0 ? failedUndos : undefined,
  };
}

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
    const error = { name: 'RecordTooLarge', message };
    await this.write(batch, [[0, { stage: 'decoding', reason: 'oversize', attempts: 0, error }]]);
  }

  rescue(workflowId: string, { memo }: LinkState): Promise<void> {
    return this.inTurn(async () => {
      const { batch, link, records } = await standingsIn(this.services.client, { workflowId, memo });
      const letters = records
        .filter(({ stage }) => !AFTER_THE_LETTER.includes(stage))
        .map(({ position, progress }): Letter => [position, verdictOnTerminated(progress)]);
      if (letters.length > 0) await this.write(batch, letters, { workflowId, redrive: link.redrive });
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
    letters: Letter[],
    from: Pick<DeadLetterFacts, 'workflowId' | 'redrive'> = {},
  ): Promise<void> {
    const { group, outbox } = this.services;
    const { topic, partition } = this.place;
    const destination = { topic: deadLetterTopic(this.route, group, topic) };
    await Promise.all(
      letters.map(([record, verdict]) => {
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
    const [[first, { error }]] = letters;
    const fields = {
      offset: `${batch.offsets[first]}`,
      records: letters.length,
      error: error.name,
      workflowId: from.workflowId,
    };
    this.logger.error(fields, 'Dead-lettered');
  }
}
