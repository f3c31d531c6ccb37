import { duration, plural } from '../../workflows/summaries';
import { delayAfter, type RetryPolicy } from '../core/retry';
import type { CheckedRoute } from '../core/route-check';

const LISTED = 12;
const SUMMED = 10_000;

function describe(policy: RetryPolicy | false): string {
  if (!policy || policy.attempts === 1) return 'no retry';
  const { attempts, jitter } = policy;
  const delays = Array.from({ length: Math.min(attempts - 1, SUMMED) }, (_, at) => delayAfter(policy, at + 1));
  const listed =
    delays.slice(0, LISTED).map(duration).join(', ') + (delays.length > LISTED ? ` … ${duration(delays.at(-1)!)}` : '');
  const spread = jitter ? ` (±${Math.round(jitter * 100)}%)` : '';
  if (attempts === Infinity) return `waits ${listed}${spread}, for ever`;
  const total = delays.reduce((sum, ms) => sum + ms, 0) + (attempts - 1 - delays.length) * delays.at(-1)!;
  return `${plural(attempts, 'attempt')}, waits ${listed}${spread}, ${duration(total)} in all`;
}

/** The waits that a route's failures get: its own, and those of each step and error rule that has others. */
export function retryPlans({ retry, steps, errors }: CheckedRoute): string[] {
  const plans = [describe(retry)];
  for (const step of steps) {
    if (step.kind === 'step' && step.retry) plans.push(`step "${step.name}": ${describe(step.retry)}`);
    if (step.kind === 'step' && step.undoRetry) plans.push(`undo of "${step.name}": ${describe(step.undoRetry)}`);
  }
  return [...plans, ...errors.map((rule, at) => `errors[${at}]: ${describe(rule.retry)}`)];
}
