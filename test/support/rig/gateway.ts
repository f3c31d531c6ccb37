// Temporal's dev server has neither TLS nor API keys. This stands in front of it, as Temporal Cloud's gateway does.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer, type Http2Session, type IncomingHttpHeaders } from 'node:http2';
import type { AddressInfo } from 'node:net';

const UNAUTHENTICATED = { ':status': 200, 'content-type': 'application/grpc', 'grpc-status': '16' };
const ignore = () => undefined;

/** It asks for the certificate that it has itself, and for the API key on every call. */
export async function startGateway(target: string, pem: { cert: string; key: string }, apiKey: string) {
  const [cert, key] = [readFileSync(pem.cert), readFileSync(pem.key)];
  const upstream = connect(`http://${target}`).on('error', ignore);
  const sessions = new Set<Http2Session>([upstream]);
  const server = createSecureServer({ cert, key, ca: cert, requestCert: true });
  server.on('session', (session) => sessions.add(session.on('error', ignore)));
  server.on('stream', (stream, { authorization, ...headers }) => {
    stream.on('error', ignore);
    if (authorization !== `Bearer ${apiKey}`)
      return stream.respond({ ...UNAUTHENTICATED, 'grpc-message': 'wrong API key' }, { endStream: true });
    const call = upstream.request({ ...headers, ':scheme': 'http' }).on('error', () => stream.destroy());
    let trailers: IncomingHttpHeaders = {};
    stream.on('close', () => call.close()).pipe(call);
    call.on('trailers', (received: IncomingHttpHeaders) => (trailers = received));
    call.on('response', (response) => {
      if (stream.destroyed) return;
      if ('grpc-status' in response) return stream.respond(response, { endStream: true });
      stream.respond(response, { waitForTrailers: true });
      call.pipe(stream.on('wantTrailers', () => stream.sendTrailers(trailers)));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      for (const session of sessions) session.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
