// A user's own workflows, beside ackflow's.
import {
  ApplicationFailure,
  CancellationScope,
  condition,
  defineSignal,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import type { WorkflowSource } from 'ackflow';

export * from '../../workflows';

const { note } = proxyActivities<{ note(text: string): Promise<void> }>({ startToCloseTimeout: '1m' });

/** The value says what to do. */
export async function obey(value: string, { offset, attempt }: WorkflowSource): Promise<string> {
  let mayEnd = value !== 'wait';
  setHandler(defineSignal('go'), () => void (mayEnd = true));
  try {
    await note(`${offset} ${value} ${attempt}`);
    if (value === 'refuse') throw ApplicationFailure.nonRetryable('refused');
    if (value === 'flaky' && attempt === 1) throw ApplicationFailure.retryable('flaky');
    await condition(() => mayEnd);
    return `${value} done`;
  } finally {
    if (CancellationScope.current().consideredCancelled)
      await CancellationScope.nonCancellable(() => note(`${offset} cleaned up`));
  }
}
