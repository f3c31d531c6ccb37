// Publishing a handler's result. The first try follows the handler at once; only a failure is stored, with the bytes.
import { describeError } from '../src/core/error-info';
import { isPermanent, namedError } from '../src/core/errors';
import { bytesOf } from '../src/core/formats';
import { pause } from '../src/core/pause';
import { delayAfter, PATIENT_RETRY } from '../src/core/retry';
import type { Outcome } from '../workflows/protocol';
import type { Attempt } from './attempt';
import { forwarded } from './forward';
import { ABORT_GRACE_MS } from './ledger';
import type { Notes } from './notes';
import { condemn, interrupt, postpone, success } from './policy';
import type { Step } from './runner';

const MAX_STORED_BYTES = 192 * 1024;
const STANDING_BYTES = 150;

function publish(attempt: Attempt, value: Buffer | null): Promise<void> {
  const { runner, ledger } = attempt.setting;
  const { output, queue } = runner.route;
  if (!output) throw namedError('StepsChanged', 'the route no longer has an output. Restore it');
  if (queue) return runner.services.outbox.publish(output, forwarded(attempt, value));
  const { key } = ledger.batch.message(attempt.index);
  return runner.services.outbox.publish(output, { key, value, headers: [['ackflow-id', Buffer.from(attempt.id)]] });
}

export async function publishResult(attempt: Attempt, step: Step, result: unknown, notes: Notes): Promise<Outcome> {
  const handled = success(attempt, step);
  if (result === undefined) return handled;
  let value: Buffer | null;
  try {
    value = bytesOf(result);
  } catch (cause) {
    const error = Object.assign(namedError('ResultError', 'the result cannot be published'), { cause });
    return condemn(attempt, 'producing', 'permanent', error, notes);
  }
  const bytes = value?.length ?? 0;
  const mayStore = (): boolean =>
    bytes <= MAX_STORED_BYTES && attempt.setting.load.addOutput((4 * bytes) / 3 + STANDING_BYTES);
  const stored = (error: unknown): Outcome => ({
    result: 'succeeded',
    step: step.name,
    attempt: attempt.number,
    error: describeError(error),
    next: {
      stage: 'publishOutput',
      attempt: 1,
      notes: { ...notes, output: value?.toString('base64') ?? null } satisfies Notes,
    },
    waitMs: delayAfter(PATIENT_RETRY, 1, attempt.setting.luck),
  });
  const putOff = (): Outcome => (mayStore() ? stored(attempt.abortError) : interrupt(attempt));
  // Another worker may have published later results of its key by now.
  if (attempt.abortReason === 'cutOff') return putOff();
  attempt.unlimit(ABORT_GRACE_MS, putOff);
  for (let tries = 1; ; tries++) {
    try {
      await publish(attempt, value);
      return handled;
    } catch (error) {
      if (isPermanent(error)) return condemn(attempt, 'producing', 'permanent', error, notes);
      if (mayStore()) return stored(error);
      // Temporal has no room for it, so it waits here, in memory.
      await pause(delayAfter(PATIENT_RETRY, tries), attempt.signal);
      if (attempt.abortReason) return interrupt(attempt);
    }
  }
}

/** The `publishOutput` stage. */
export async function publishStored(attempt: Attempt): Promise<Outcome> {
  const { output } = attempt.notes;
  if (attempt.task.cancelled) {
    attempt.abortReason = 'cancelled';
    return condemn(attempt, 'producing', 'cancelled', attempt.abortError, attempt.notes);
  }
  try {
    await publish(attempt, output == null ? null : Buffer.from(output, 'base64'));
    return { result: 'handled', attempt: attempt.number };
  } catch (error) {
    return isPermanent(error)
      ? condemn(attempt, 'producing', 'permanent', error, attempt.notes)
      : postpone(attempt, error);
  }
}
