import { Connection } from '@temporalio/client';
import type { FetchOptions } from './cache';
import { freePort, LOOPBACK } from './ports';
import { startServer, type ServerControls } from './server';
import { findTemporalCli } from './temporal-cli';

const PROBE_TIMEOUT_MS = 2000;

export interface TemporalOptions extends FetchOptions {
  /** Serve the web UI too. Off by default. */
  ui?: boolean;
  /** The server's dynamic configuration, such as `{ 'limit.blobSize.error': 65536 }`. */
  dynamicConfig?: Record<string, unknown>;
}

export interface LocalTemporal extends ServerControls {
  address: string;
  uiUrl?: string;
}

/** Starts a throw-away Temporal dev server with the namespace `default`. */
export async function startTemporal(options: TemporalOptions = {}): Promise<LocalTemporal> {
  const command = await findTemporalCli(options);
  const port = await freePort();
  const address = `${LOOPBACK}:${port}`;
  const uiPort = options.ui ? await freePort() : undefined;
  const uiUrl = uiPort === undefined ? undefined : `http://${LOOPBACK}:${uiPort}`;

  const controls = await startServer({
    name: 'Temporal',
    command,
    args: [
      ...['server', 'start-dev', `--ip=${LOOPBACK}`, `--port=${port}`, '--log-level=warn'],
      uiPort === undefined ? '--headless' : `--ui-port=${uiPort}`,
      // On disk, to survive a restart. SQLite's default journal would halve the server's speed.
      ...['--db-filename=temporal.db', '--sqlite-pragma=journal_mode=WAL', '--sqlite-pragma=synchronous=NORMAL'],
      ...Object.entries(options.dynamicConfig ?? {}).map(
        ([name, value]) => `--dynamic-config-value=${name}=${JSON.stringify(value)}`,
      ),
    ],
    async probe() {
      await probeNamespace(address);
      if (uiUrl !== undefined) await fetch(uiUrl, { method: 'HEAD', signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    },
  });
  return { address, uiUrl, ...controls };
}

async function probeNamespace(address: string): Promise<void> {
  // Without retries or a shared channel, whose backoff would outlast the server's start.
  const connection = Connection.lazy({
    address,
    interceptors: [],
    channelArgs: { 'grpc.use_local_subchannel_pool': 1, 'grpc.enable_http_proxy': 0 },
  });
  try {
    await connection.withDeadline(Date.now() + PROBE_TIMEOUT_MS, () =>
      connection.workflowService.describeNamespace({ namespace: 'default' }),
    );
  } finally {
    await connection.close();
  }
}
