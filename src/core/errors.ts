import type { Duration } from './duration';

// `instanceof` fails across jest's realms and between two copies of the package.
const KIND = Symbol.for('ackflow.error');
const MAX_CAUSES = 10;

/** Retrying cannot help: the record goes to its dead letter at once. */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

export interface RetryLaterOptions extends ErrorOptions {
  /** A duration, a date, or a Retry-After header as it came. Without a usable one, the wait backs off from 1 s. */
  after?: Duration | Date | null;
}

/** The record is fine, but now is not the time. Spends no attempt. */
export class RetryLaterError extends Error {
  override name = 'RetryLaterError';
  readonly after: RetryLaterOptions['after'];

  constructor(message: string, options: RetryLaterOptions = {}) {
    super(message, options);
    this.after = options.after;
  }
}

/** The config, or what it expects of the servers, is wrong. Starting again unchanged will not help. */
export class ConfigError extends Error {
  override name = 'ConfigError';

  constructor(readonly problems: string[]) {
    super(
      problems.length === 1 ? problems[0] : `The config has ${problems.length} problems:\n- ${problems.join('\n- ')}`,
    );
  }
}

Object.defineProperty(PermanentError.prototype, KIND, { value: 'permanent' });
Object.defineProperty(RetryLaterError.prototype, KIND, { value: 'later' });
Object.defineProperty(ConfigError.prototype, KIND, { value: 'config' });

/** Anything can be thrown, even an object whose getters throw. */
function fieldOf(error: unknown, name: PropertyKey): unknown {
  try {
    return (error as Record<PropertyKey, unknown> | null | undefined)?.[name];
  } catch {
    return undefined;
  }
}

const kindOf = (error: unknown): unknown => fieldOf(error, KIND);

export const isPermanent = (error: unknown): error is PermanentError => kindOf(error) === 'permanent';
export const isRetryLater = (error: unknown): error is RetryLaterError => kindOf(error) === 'later';
export const isConfigError = (error: unknown): error is ConfigError => kindOf(error) === 'config';

/** The error itself, then its causes, outermost first. */
export function withCauses(error: unknown): unknown[] {
  const chain = [error];
  for (let cause = causeOf(error); cause != null && chain.length < MAX_CAUSES; cause = causeOf(cause))
    chain.push(cause);
  return chain;
}

const causeOf = (error: unknown): unknown => fieldOf(error, 'cause');

export function namedError(name: string, message: string): Error {
  return Object.assign(new Error(message), { name });
}
