import { namedError } from '../src/core/errors';
import type { BatchHandler, BatchItem, HandlerContext } from '../src/core/handlers';
import type { Logger } from '../src/core/logger';
import type { Call, SharedCall } from './call';

class Item implements BatchItem<unknown> {
  readonly #context: HandlerContext;

  constructor(
    readonly value: unknown,
    context: HandlerContext,
  ) {
    this.#context = context;
  }

  get record(): HandlerContext['record'] {
    return this.#context.record;
  }

  get attempt(): number {
    return this.#context.attempt;
  }

  get idempotencyKey(): string {
    return this.#context.idempotencyKey;
  }
}

interface Waiting {
  value: unknown;
  context: HandlerContext;
  call: Call;
  resolve: (nothing?: undefined) => void;
  reject: (error: unknown) => void;
}

/** One record's cancellation is no reason to abort its neighbours, so this waits for all. */
function whenAllAbort(signals: AbortSignal[]): AbortSignal {
  const controller = new AbortController();
  let left = signals.length;
  for (const signal of signals) {
    const count = (): void => void (--left === 0 && controller.abort(signal.reason));
    if (signal.aborted) count();
    else signal.addEventListener('abort', count);
  }
  return controller.signal;
}

/** One that was aborted as it waited has gone on without this call, and a late write would break its key's order. */
function isStillWanted({ call, reject }: Waiting): boolean {
  if (call.abortReason) reject(call.signal.reason);
  return !call.abortReason;
}

/** Makes a batch handler look like a handler of one record, so that order, retries and dead letters stay the same. */
export class Collector {
  private readonly waiting: Waiting[] = [];
  private calls = 0;
  private isScheduled = false;

  constructor(
    private readonly handler: BatchHandler<unknown>,
    private readonly size: number,
    private readonly concurrency: number,
    private readonly log: Logger,
  ) {}

  readonly run = (value: unknown, context: HandlerContext, call: Call): Promise<undefined> =>
    new Promise((resolve, reject) => {
      this.waiting.push({ value, context, call, resolve, reject });
      this.schedule();
    });

  /** After the records that are ready now have all arrived. It never waits for more. */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      while (this.waiting.length > 0 && this.calls < this.concurrency) {
        const records = this.waiting.splice(0, this.size).filter(isStillWanted);
        if (records.length > 0) void this.call(records);
      }
    });
  }

  private async call(records: Waiting[]): Promise<void> {
    this.calls++;
    const shared: SharedCall = { members: records.map(({ call }) => call), stopped: 0 };
    for (const call of shared.members) call.shared = shared;
    try {
      let signal: AbortSignal | undefined;
      const outcomes: unknown = await this.handler(
        records.map(({ value, context }) => new Item(value, context)),
        {
          log: this.log,
          get signal() {
            return (signal ??= whenAllAbort(records.map(({ context }) => context.signal)));
          },
        },
      );
      if (outcomes !== undefined && !(Array.isArray(outcomes) && outcomes.length === records.length)) {
        throw namedError('ResultError', 'handleBatch must return nothing, or a list with an entry for each item');
      }
      records.forEach(({ resolve, reject }, at) => {
        const error: unknown = outcomes?.[at];
        if (error == null) resolve();
        else reject(error);
      });
    } catch (error) {
      for (const { reject } of records) reject(error);
    }
    this.calls--;
    this.schedule();
  }
}
