import { connect } from 'node:net';
import { LOOPBACK } from './ports';

const FIND_COORDINATOR = 10;
const DESCRIBE_GROUPS = 15;
const GROUP = 'ackflow-probe';
const TIMEOUT_MS = 2000;
const SIZE_AND_CORRELATION_ID_BYTES = 8;

/**
 * Rejects until the broker could serve a consumer group. An open port comes seconds earlier: the offsets topic is only
 * created by the first search for a coordinator, and then has to load. Neither request creates the group.
 */
export async function probeKafka(port: number): Promise<void> {
  // Both replies have four bytes before their error code: a throttle time, and the number of groups.
  const check = async (apiKey: number, version: number, body: Buffer[]): Promise<void> => {
    const errorCode = (await request(port, apiKey, version, body, 6)).readInt16BE(4);
    if (errorCode !== 0) throw new Error(`the group coordinator answers with error code ${errorCode}`);
  };
  await check(FIND_COORDINATOR, 1, [string(GROUP), int(1, 0)]);
  await check(DESCRIBE_GROUPS, 0, [int(4, 1), string(GROUP)]);
}

/** Sends one request, and returns at least the first `wanted` bytes of the reply's body. */
async function request(port: number, apiKey: number, version: number, body: Buffer[], wanted: number): Promise<Buffer> {
  const message = Buffer.concat([int(2, apiKey), int(2, version), int(4, 0), string(GROUP), ...body]);
  const socket = connect({ host: LOOPBACK, port, timeout: TIMEOUT_MS });
  socket.on('timeout', () => socket.destroy(new Error('the broker does not answer')));
  socket.write(Buffer.concat([int(4, message.length), message]));
  let reply = Buffer.alloc(0);
  for await (const chunk of socket) {
    reply = Buffer.concat([reply, chunk as Buffer]);
    if (reply.length >= SIZE_AND_CORRELATION_ID_BYTES + wanted) return reply.subarray(SIZE_AND_CORRELATION_ID_BYTES);
  }
  throw new Error('the broker closed the connection');
}

function int(bytes: number, value: number): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeIntBE(value, 0, bytes);
  return buffer;
}

function string(text: string): Buffer {
  return Buffer.concat([int(2, Buffer.byteLength(text)), Buffer.from(text)]);
}
