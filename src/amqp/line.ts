// The only importer of rhea, an optional peer. Its own reconnecting is off: it forgets the sends that were under way.
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type * as Rhea from 'rhea';
import { ConfigError } from '../core/errors';
import { after } from '../core/pause';
import { parseQueue, type Brokers } from '../core/queues';

const CONNECT_MS = 8000;
const CLOSE_MS = 3000;
/** A broker that has been silent for twice this long is taken for dead. */
const IDLE_MS = 15_000;
/** The most deliveries that may be unsettled at once. */
const SESSION_CAPACITY = 16_384;
/** rhea hands over the bytes of any format but the standard one, which is 0. */
const UNDECODED_FORMAT = 1;

/** The broker is away, or has refused something. */
export class BrokerError extends Error {
  override readonly name = 'BrokerError';

  constructor(
    message: string,
    /** AMQP's name for the refusal, or the socket's for its failure. */
    readonly code?: string,
  ) {
    super(message);
  }

  /** Waiting will not mend it. */
  get isMisconfigured(): boolean {
    return /unauthorized-access|not-found|CERT|SIGNATURE/.test(this.code ?? '');
  }
}

export function brokerError(what: string, cause: unknown): BrokerError {
  const { description, message, condition, code } = (cause ?? {}) as Record<string, string | undefined>;
  const reason = description || message || condition || code || 'the broker closed the connection';
  return new BrokerError(`${what}: ${reason}`, condition ?? code);
}

export function loadRhea(): typeof Rhea {
  try {
    require.resolve('rhea');
  } catch {
    throw new ConfigError(['A route with a queue needs a package that is not installed. Run: npm install rhea']);
  }
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an optional peer, and import() needs a flag under jest
  return require('rhea') as typeof Rhea;
}

/** One connection for one link, so that a full queue holds up no other. After any failure it is dead for good. */
export class Line {
  failure?: BrokerError;
  /** Resolves when the line has ended, for whatever reason. */
  readonly ended: Promise<BrokerError>;
  private announceEnd!: (failure: BrokerError) => void;
  private readonly name: string;
  private readonly connection: Rhea.Connection;
  private readonly session: Rhea.Session;
  private socket!: Socket;
  private keepAwake?: NodeJS.Timeout;

  constructor(
    brokers: Brokers,
    readonly url: string,
  ) {
    const { broker, isTls, host, port, name } = parseQueue(url)!;
    const { username = 'anonymous', password, tls } = brokers[broker] ?? {};
    this.name = name;
    this.ended = new Promise((resolve) => (this.announceEnd = resolve));
    const connect = (_port: number, _host: string, _options: unknown, onConnect: () => void): Socket =>
      (this.socket = isTls
        ? connectTls({ servername: isIP(host) ? undefined : host, ...tls, host, port }, onConnect)
        : connectTcp({ host, port }, onConnect));
    const container = loadRhea().create_container();
    const login = { username, password, enable_sasl_external: !password && tls?.cert !== undefined, cert: tls?.cert };
    const tuning = { reconnect: false, tcp_no_delay: true, idle_time_out: IDLE_MS };
    this.connection = container.connect({ host, hostname: host, port, connect, ...login, ...tuning } as never);
    for (const event of ['error', 'protocol_error']) container.on(event, (error) => this.fail(error));
    for (const event of ['disconnected', 'connection_close', 'session_close', 'sender_close', 'receiver_close']) {
      container.on(event, ({ error, sender, receiver, session }: Rhea.EventContext) =>
        this.fail(error ?? (sender ?? receiver ?? session)?.error),
      );
    }
    this.socket.on('close', () => this.fail(undefined));
    this.session = (this.connection.create_session as (capacity: number) => Rhea.Session).call(
      this.connection,
      SESSION_CAPACITY,
    );
    this.session.begin();
  }

  sender(): Promise<Rhea.Sender> {
    return this.attached(this.session.open_sender({ target: this.terminus, snd_settle_mode: 0 }), 'sender_open');
  }

  /** It gets nothing until it is given credit, and settles nothing by itself. */
  receiver(onMessage: (bytes: Buffer, delivery: Rhea.Delivery) => void, source: object = {}): Promise<Rhea.Receiver> {
    const session = this.session as unknown as { on_transfer(frame: { performative: object }): void };
    const onTransfer = session.on_transfer.bind(session);
    session.on_transfer = (frame) => {
      Object.assign(frame.performative, { message_format: UNDECODED_FORMAT });
      onTransfer(frame);
    };
    const manual = { credit_window: 0, autoaccept: false, snd_settle_mode: 0 } as const;
    const link = this.session.open_receiver({ source: { ...this.terminus, ...source }, ...manual });
    link.on('message', ({ message, delivery }: Rhea.EventContext) =>
      onMessage((message as Buffer | undefined) ?? Buffer.alloc(0), delivery!),
    );
    return this.attached(link, 'receiver_open');
  }

  /** rhea writes each frame by itself. This makes one system call of those that it writes in this turn. */
  gatherWrites(): void {
    if (this.socket.writableCorked) return;
    this.socket.cork();
    setImmediate(() => this.socket.uncork());
  }

  setReading(isOn: boolean): void {
    const { socket } = this;
    clearInterval(this.keepAwake);
    if (isOn || this.failure) return void socket.resume();
    socket.pause();
    // rhea would take our own deafness for the broker's silence.
    this.keepAwake = setInterval(() => socket.emit('data', Buffer.alloc(0)), IDLE_MS).unref();
  }

  fail(cause: unknown): void {
    if (this.failure) return;
    clearInterval(this.keepAwake);
    this.announceEnd((this.failure = brokerError(`Cannot use queue ${this.url}`, cause)));
    // With an error, since only that makes rhea stop its timers. Later, since rhea may be in the middle of a frame.
    setImmediate(() => this.socket.destroy(this.failure).emit('end'));
  }

  /** The broker answers a close only after all that was sent before it, acknowledgements included. */
  async close(): Promise<void> {
    if (this.failure) return;
    this.connection.close();
    this.setReading(true);
    await this.ended.finally(after(CLOSE_MS, () => this.fail(undefined)));
  }

  /** Without the capability, Artemis would create a topic, which drops what nobody has subscribed to. */
  private get terminus(): { address: string; capabilities: string[] } {
    return { address: this.name, capabilities: ['queue'] };
  }

  private attached<Link extends Rhea.Sender | Rhea.Receiver>(link: Link, event: string): Promise<Link> {
    return new Promise<Link>((resolve, reject) => {
      // A refusal is an attach with no terminus, and then a detach with the reason.
      link.once(event, () => (link.is_receiver() ? link.source : link.target)?.address && resolve(link));
      void this.ended.then(reject);
    }).finally(after(CONNECT_MS, () => this.fail(new Error(`no answer in ${CONNECT_MS / 1000} s`))));
  }
}

/** Rejects unless the queue can be used that way. It moves no message. */
export async function tryQueue(brokers: Brokers, url: string, use: 'read' | 'write'): Promise<void> {
  const line = new Line(brokers, url);
  await (use === 'read' ? line.receiver(() => undefined) : line.sender());
  await line.close();
}
