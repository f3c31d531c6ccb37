import { startLocalServers, type LocalServers } from '../../src/dev';

/** Jest runs set-up and teardown in one process, and offers them nothing else to share. */
export const shared = globalThis as { ackflowServers?: LocalServers };

export default async function globalSetup() {
  const servers = await startLocalServers();
  shared.ackflowServers = servers;
  // Not KAFKA_BROKERS and TEMPORAL_ADDRESS: the code under test reads those, and so would the next run in watch mode.
  process.env.ACKFLOW_TEST_BROKERS = servers.brokers.join(',');
  process.env.ACKFLOW_TEST_TEMPORAL = servers.temporalAddress;
}
