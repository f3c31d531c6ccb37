// A broker as another client sees it. This is plain rhea, so that ackflow is not its own witness.
import rhea, { type Connection, type ConnectionOptions, type Message } from 'rhea';

export const terminusOf = (url: string) => ({ address: new URL(url).pathname.slice(1), capabilities: ['queue'] });

/** Resolves with what `use` passes to `done`, once the connection has closed. */
export function withBroker<T>(
  url: string,
  use: (connection: Connection, done: (result: T) => void) => void,
  options: object = {},
): Promise<T> {
  const { hostname: host, port } = new URL(url);
  return new Promise((resolve, reject) => {
    const container = rhea.create_container();
    const settings = { host, port: Number(port), reconnect: false, tcp_no_delay: true, ...options };
    const connection = container.connect(settings as ConnectionOptions);
    container.on('error', reject);
    for (const event of ['disconnected', 'rejected']) container.on(event, () => reject(new Error(`${url}: ${event}`)));
    use(connection, (result) => {
      connection.once('connection_close', () => resolve(result));
      connection.close();
    });
  });
}

/** Sends persistent messages. A Buffer is sent as the message's own bytes. */
export function put(url: string, messages: (Message | Buffer)[], options?: object): Promise<void> {
  const send = (connection: Connection, done: () => void) => {
    const sender = connection.open_sender({ target: terminusOf(url) });
    let [sent, accepted] = [0, 0];
    sender.on('accepted', () => ++accepted === messages.length && done());
    sender.on('sendable', () => {
      while (sent < messages.length && sender.sendable()) {
        const message = messages[sent++];
        if (Buffer.isBuffer(message)) sender.send(message, undefined, 0);
        else sender.send({ durable: true, ...message });
      }
    });
  };
  return withBroker<void>(url, send, options);
}

function readAll(url: string, mode: 'copy' | 'move', options?: object): Promise<Message[]> {
  const read = (connection: Connection, done: (messages: Message[]) => void) => {
    const messages: Message[] = [];
    const source = { ...terminusOf(url), distribution_mode: mode };
    const receiver = connection.open_receiver({ source, credit_window: 0 });
    receiver.on('message', ({ message }) => messages.push(message!));
    // Artemis also ends a drain when its socket is full.
    const counts: number[] = [];
    // It also ignores a drain that comes just as it ends the last one.
    const reminder = setInterval(() => receiver.has_credit() && receiver.drain_credit(), 250).unref();
    connection.on('connection_close', () => clearInterval(reminder));
    const drain = () => {
      if (counts.at(-2) === messages.length) return done(messages);
      counts.push(messages.length);
      receiver.add_credit(1_000_000);
      receiver.drain_credit();
    };
    receiver.on('receiver_open', drain).on('receiver_drained', drain);
  };
  return withBroker(url, read, options);
}

/** What waits in a queue. It stays there. */
export const peek = (url: string, options?: object) => readAll(url, 'copy', options);

export const takeAll = (url: string) => readAll(url, 'move');

/** Text messages whose body is their number. */
export const numberedMessages = (count: number, groups = 0): Message[] =>
  Array.from({ length: count }, (_, number) => ({
    message_id: `ID:${number}`,
    group_id: groups > 0 ? `g${number % groups}` : undefined,
    body: `${number}`,
  }));
