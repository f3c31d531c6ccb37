import { namedError } from '../src/core/errors';
import { BUILT_IN_FORMATS, valueOrThrow } from '../src/core/formats';
import { AMQP, headerOf } from '../src/core/queues';
import type { Attempt } from './attempt';

export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';

/** The handler's argument. It comes as a promise only if the format or the schema is asynchronous. */
export function decode(attempt: Attempt): unknown {
  const { runner, ledger } = attempt.setting;
  const { format, schema, queue } = runner.route;
  const flaw = queue && headerOf(ledger.batch.message(attempt.index), AMQP.unreadable);
  if (flaw) throw namedError('DecodingError', `the message is not valid AMQP: ${flaw.toString()}`);
  let decoded: unknown;
  if (typeof format === 'function') decoded = format(attempt.copyOfRecord());
  else {
    const bytes = ledger.batch.value(attempt.index);
    decoded = bytes && BUILT_IN_FORMATS[format](bytes);
  }
  if (!schema) return decoded;
  const { validate } = schema['~standard'];
  if (isThenable(decoded)) return Promise.resolve(decoded).then(validate).then(valueOrThrow);
  const validated = validate(decoded);
  return isThenable(validated) ? Promise.resolve(validated).then(valueOrThrow) : valueOrThrow(validated);
}
