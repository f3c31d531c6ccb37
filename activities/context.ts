import { PermanentError } from '../src/core/errors';
import type { HandlerContext, UndoContext } from '../src/core/handlers';
import type { Logger } from '../src/core/logger';
import type { KafkaRecord } from '../src/core/record';
import type { Attempt } from './attempt';

const MAX_CHECKPOINT_BYTES = 16 * 1024;
const FIELDS = ['record', 'attempt', 'idempotencyKey', 'signal', 'log', 'checkpoint', 'resumeFrom', 'results'];

/** Stored values are shared between attempts and records, so user code gets copies. */
const copyOf = <T>(stored: T): T => (stored === undefined ? stored : (JSON.parse(JSON.stringify(stored)) as T));

class Context implements UndoContext<unknown, unknown> {
  readonly #attempt: Attempt;
  readonly #step: string | undefined;
  #record?: KafkaRecord;
  #log?: Logger;

  constructor(attempt: Attempt, step: string | undefined) {
    this.#attempt = attempt;
    this.#step = step;
  }

  get record(): KafkaRecord {
    return (this.#record ??= this.#attempt.copyOfRecord());
  }

  get attempt(): number {
    return this.#attempt.number;
  }

  get stepKey(): string {
    const generation = this.#attempt.setting.ledger.link.redrive?.generation;
    const id = generation ? `${this.#attempt.id}.${generation}` : this.#attempt.id;
    return this.#step === undefined ? id : `${id}-${encodeURIComponent(this.#step)}`;
  }

  get idempotencyKey(): string {
    return this.#attempt.task.progress?.stage === 'undo' ? `undo-${this.stepKey}` : this.stepKey;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get log(): Logger {
    const { topic, partition, offset } = this.#attempt.origin;
    const fields = { topic, partition, offset: `${offset}`, step: this.#step, attempt: this.attempt };
    return (this.#log ??= this.#attempt.setting.runner.services.logger.child(fields));
  }

  get checkpoint(): (value: unknown) => void {
    return (value) => {
      const json = (JSON.stringify(value) as string | undefined) ?? 'null';
      if (Buffer.byteLength(json) > MAX_CHECKPOINT_BYTES) {
        throw new PermanentError(
          'A checkpoint is over 16 KB as JSON. Store the data elsewhere and checkpoint where it is.',
        );
      }
      this.#attempt.checkpoint = JSON.parse(json);
    };
  }

  get resumeFrom(): unknown {
    return copyOf(this.#attempt.task.checkpoint);
  }

  get results(): Record<string, unknown> {
    return copyOf(this.#attempt.results ?? {});
  }

  get result(): unknown {
    const { results } = this;
    return Object.hasOwn(results, this.#step!) ? results[this.#step!] : undefined;
  }
}

/** Getters on a prototype cost nothing until they are read, but `{ ...context }` would miss them. */
const spreadable = (fields: string[]): ProxyHandler<Context> => ({
  get: (context, name) => context[name as keyof Context],
  ownKeys: () => fields,
  getOwnPropertyDescriptor: (context, name) =>
    fields.includes(name as string)
      ? { value: context[name as keyof Context], enumerable: true, configurable: true }
      : undefined,
});

const FOR_HANDLER = spreadable(FIELDS);
const FOR_UNDO = spreadable([...FIELDS, 'result', 'stepKey']);

export function contextOf(attempt: Attempt, step?: string): HandlerContext {
  return new Proxy(new Context(attempt, step), attempt.task.progress?.stage === 'undo' ? FOR_UNDO : FOR_HANDLER);
}
