import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export interface Reply {
  status?: number;
  headers?: Record<string, string>;
  json?: unknown;
}

/** A stand-in service on a free loopback port. A request for which `reply` returns nothing is never answered. */
export async function serve(reply: (request: IncomingMessage, body: string) => Reply | undefined) {
  const server = createServer(async (request, response) => {
    const answer = reply(request, await text(request).catch(() => ''));
    if (answer) response.writeHead(answer.status ?? 200, answer.headers).end(JSON.stringify(answer.json ?? {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
