import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

export interface TcpProxy {
  /** `host:port`, for the client to use in place of the target's. */
  address: string;
  /** Drops all traffic in silence, like a dead link. Connections stay open and new ones are accepted. */
  stall(): void;
  /** Breaks every connection, and each new one, like a crashed server. */
  cut(): void;
  /** Forwards again. A connection that lost bytes in a stall is broken, since its stream has a hole. */
  heal(): void;
  close(): Promise<void>;
}

/** A loopback proxy to `target` (`host:port`), with faults that a test switches on and off. */
export async function startProxy(target: string): Promise<TcpProxy> {
  const { hostname, port } = new URL(`tcp://${target}`);
  const sockets = new Set<Socket>();
  const damaged = new Set<Socket>();
  let state: 'open' | 'stalled' | 'cut' = 'open';

  function forward(from: Socket, to: Socket) {
    sockets.add(from);
    from.on('data', (chunk) => {
      if (state === 'stalled') damaged.add(from).add(to);
      else if (!to.write(chunk)) from.pause();
    });
    to.on('drain', () => from.resume());
    from.on('error', () => undefined); // 'close' follows.
    from.on('close', () => {
      sockets.delete(from);
      if (state === 'stalled') damaged.add(to);
      else to.end();
    });
  }

  function destroy(all: Set<Socket>) {
    for (const socket of all) socket.destroy();
    all.clear();
  }

  const server = createServer({ noDelay: true }, (client) => {
    if (state === 'cut') return void client.resetAndDestroy();
    const upstream = connect({ host: hostname, port: Number(port), noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  function cut() {
    state = 'cut';
    destroy(sockets);
  }

  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    stall() {
      state = 'stalled';
    },
    cut,
    heal() {
      state = 'open';
      destroy(damaged);
    },
    async close() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
