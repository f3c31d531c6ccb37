import type { TimeSkippingTestWorkflowEnvironmentOptions } from '@temporalio/testing';
import { timeSkippingServerPath } from '../../src/dev/time-skipping';

/** For `TestWorkflowEnvironment.createTimeSkipping(await timeSkippingOptions())`. */
export async function timeSkippingOptions(): Promise<TimeSkippingTestWorkflowEnvironmentOptions> {
  const path = await timeSkippingServerPath();
  // A JVM on a busy machine can miss the SDK's default of five seconds.
  return { server: { executable: { type: 'existing-path', path }, startupTimeout: '60s' } };
}

/** Jest's global set-up for the workflow tests: the first download counts against no test's timeout. */
export default async function fetchServer() {
  await timeSkippingServerPath();
}
