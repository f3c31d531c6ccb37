// Runs in the workflow's sandbox, around the production workflow, and tells the kit what that is waiting for.
import {
  condition,
  ContinueAsNew,
  defineSignal,
  proxySinks,
  setHandler,
  type Sinks,
  type WorkflowInterceptors,
} from '@temporalio/workflow';
import { END_SIGNAL, type Sighting } from './sighting';

interface KitSinks extends Sinks {
  kit: { sight(sighting: Sighting): void };
}

export function interceptors(): WorkflowInterceptors {
  const { kit } = proxySinks<KitSinks>();
  const timers = new Set<{ due: number }>();
  let calls = 0;
  let lastSignal = 0;
  let isClosed = false;
  let isEnding = false;

  async function counted<Input, Result>(input: Input, next: (input: Input) => Promise<Result>): Promise<Result> {
    if (isEnding) return new Promise(() => undefined);
    calls++;
    try {
      return await next(input);
    } finally {
      calls--;
    }
  }

  return {
    inbound: [
      {
        async execute(input, next) {
          // Not a termination: an activity that outlives its workflow stops the server's clock for good.
          setHandler(defineSignal(END_SIGNAL), () => void (isEnding = true));
          try {
            const result = await Promise.race([next(input), condition(() => isEnding && calls === 0)]);
            isClosed = true;
            return result;
          } catch (error) {
            if (error instanceof ContinueAsNew) calls++;
            else isClosed = true;
            throw error;
          }
        },
        handleSignal(input, next) {
          lastSignal = Number(input.args[1] ?? lastSignal);
          return next(input);
        },
      },
    ],
    outbound: [
      {
        scheduleActivity: counted,
        scheduleLocalActivity: counted,
        continueAsNew: counted,
        async startTimer(input, next) {
          const timer = { due: Date.now() + input.durationMs };
          timers.add(timer);
          await next(input);
          timers.delete(timer);
        },
      },
    ],
    internals: [
      {
        concludeActivation(input, next) {
          const wakesAt = timers.size > 0 ? Math.min(...[...timers].map(({ due }) => due)) : undefined;
          kit.sight({ isClosed, isBusy: calls > 0, wakesAt, lastSignal });
          return next(input);
        },
      },
    ],
  };
}
