import { timeSkippingServerPath } from '../../src/dev/time-skipping';

/** Jest's global set-up for tests that use the kit: the first download counts against no test's timeout. */
export default async function nameTheServer() {
  process.env.ACKFLOW_TEST_SERVER ||= await timeSkippingServerPath();
}
