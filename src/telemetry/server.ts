import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';
import type { Health } from './health';

type Answer = [status: number, body: string, type?: string];

const verdict = (problems: string[]): Answer =>
  problems.length > 0 ? [503, `${problems.join('\n')}\n`] : [200, 'ok\n'];

export async function serve(
  { port, host }: { port: number; host: string },
  registry: Registry,
  health: Health,
): Promise<Server> {
  const answer = async (path?: string): Promise<Answer> => {
    if (path === '/metrics') return [200, await registry.metrics(), registry.contentType];
    if (path === '/livez') return verdict(await health.whyNotLive());
    if (path === '/readyz') return verdict(await health.whyNotReady());
    return [404, 'Try /metrics, /livez or /readyz.\n'];
  };
  const server = createServer((request, response) => {
    void answer(request.url?.split('?')[0])
      .catch((error: Error): Answer => [500, `${error.name}\n`])
      .then(([status, body, type = 'text/plain; charset=utf-8']) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  });
  await once(server.listen(port, host), 'listening').catch((error: NodeJS.ErrnoException) => {
    throw new Error(`Cannot listen on ${host}:${port} (${error.code}). Change telemetry.port or telemetry.host.`);
  });
  return server;
}
