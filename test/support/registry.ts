// Confluent Schema Registry's REST API, as far as a consumer uses it.
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface StoredSchema {
  schema: string;
  schemaType?: 'PROTOBUF' | 'JSON';
  references?: { name: string; subject: string; version: number }[];
}

export async function startRegistry() {
  const byPath = new Map<string, StoredSchema>();
  const server = createServer(({ url = '', headers }, response) => {
    const { fault } = registry;
    registry.requests.push({ url, headers });
    if (fault === 'hang') return;
    if (fault) return void response.writeHead(fault.status, { 'content-type': fault.type }).end(fault.body);
    const stored = byPath.get(url);
    const missing = url.startsWith('/schemas/')
      ? { error_code: 40403, message: `Schema ${url.split('/').pop()} not found` }
      : { error_code: 40401, message: 'Subject not found.' };
    response.writeHead(stored ? 200 : 404, { 'content-type': 'application/vnd.schemaregistry.v1+json' });
    response.end(JSON.stringify(stored ?? missing));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const registry = {
    url: `http://127.0.0.1:${port}`,
    requests: [] as { url: string; headers: IncomingHttpHeaders }[],
    fault: undefined as { status: number; type: string; body: string } | 'hang' | undefined,
    /** Returns the schema's id. Under `subject` it is version 1. */
    add(stored: StoredSchema, subject?: string): number {
      const id = byPath.size + 1;
      byPath.set(`/schemas/ids/${id}`, stored);
      if (subject) byPath.set(`/subjects/${encodeURIComponent(subject)}/versions/1`, stored);
      return id;
    },
    async stop() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
    restart: () => once(server.listen(port, '127.0.0.1'), 'listening'),
  };
  return registry;
}

export const answer = (status: number, message = 'refused') => ({
  status,
  type: 'application/json',
  body: JSON.stringify({ error_code: status, message }),
});

/** Confluent's wire format. */
export function framed(id: number, ...payload: (Uint8Array | number[] | string)[]): Buffer {
  const header = Buffer.alloc(5);
  header.writeUInt32BE(id, 1);
  return Buffer.concat([header, ...payload.map((part) => Buffer.from(part as Uint8Array))]);
}
