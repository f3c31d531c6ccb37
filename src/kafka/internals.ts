// THE ONLY FILE THAT REACHES INTO KAFKAJS'S INTERNALS, and the reason its version is pinned.
// It takes one socket's worth of kafkajs (TLS, SASL, framing, throttling) and its request codecs. Nothing shared is
// patched, so the application's own kafkajs clients behave as they always did.
/* eslint-disable @typescript-eslint/no-require-imports */
import type { Socket } from 'node:net';
import type { KafkaConfig } from 'kafkajs';
import type { Logger } from '../core/logger';
import { KafkaError, messageOf } from './errors';

type Versions = Record<number, { minVersion: number; maxVersion: number } | undefined>;

interface Exchange {
  request: { apiVersion: number };
  response: object;
}

interface Definition {
  protocol(options: { version: number }): (args?: object) => Exchange;
}

interface RawConnection {
  socket?: Socket;
  requestQueue: { pending: unknown[]; scheduleCheckPendingRequests(): void };
  processData(chunk: Buffer): void;
  connect(): Promise<unknown>;
  authenticate(): Promise<void>;
  isConnected(): boolean;
  setVersions(versions: Versions): void;
  setSupportAuthenticationProtocol(supported: boolean): void;
  send(exchange: Exchange): Promise<unknown>;
}

const Raw = require('kafkajs/src/network/connection') as new (options: object) => RawConnection;
const Encoder = require('kafkajs/src/protocol/encoder') as new () => { writeBuffer(bytes: Buffer): unknown };
const defaultSocketFactory = require('kafkajs/src/network/socketFactory') as () => unknown;
const apiKeys = require('kafkajs/src/protocol/requests/apiKeys') as Record<string, number>;
const { createErrorFromCode } = require('kafkajs/src/protocol/error') as {
  createErrorFromCode: (code: number) => Error;
};
const { requests, lookup } = require('kafkajs/src/protocol/requests') as {
  requests: Record<string, Definition>;
  lookup: (versions: Versions) => (apiKey: number, definition: Definition) => (args: object) => Exchange;
};

export interface SendOptions<T> {
  /** How long the broker may hold the request on purpose, on top of the request timeout. */
  holdMs?: number;
  timeoutMs?: number;
  /** Returns error codes in the response, where kafkajs would throw the first and drop everything else. */
  keepErrors?: boolean;
  /** These three replace kafkajs's choice of version, its request body and its decoder. */
  version?: number;
  body?: Buffer;
  decode?: (payload: Buffer, version: number) => T;
}

export const errorFromCode = (code: number): KafkaError => translate(createErrorFromCode(code));

/** One socket to one broker. It is never reopened: kafkajs would keep half a response from the socket before. */
export class Connection {
  readonly ready: Promise<void>;
  private readonly raw: RawConnection;
  private readonly waiting = new Set<(error: KafkaError) => void>();
  private versions: Versions = {};
  private state: 'opening' | 'open' | 'closed' = 'opening';

  constructor(
    readonly address: string,
    private readonly options: KafkaConfig,
    logger: Logger,
  ) {
    const colon = address.lastIndexOf(':');
    const connectionTimeout = options.connectionTimeout ?? 5_000;
    this.raw = new Raw({
      host: address.slice(0, colon).replace(/^\[|\]$/g, ''),
      port: Number(address.slice(colon + 1)),
      ssl: options.ssl,
      sasl: options.sasl && { ...options.sasl }, // kafkajs writes to this object
      clientId: options.clientId ?? 'ackflow',
      socketFactory: options.socketFactory ?? defaultSocketFactory(),
      reauthenticationThreshold: options.reauthenticationThreshold,
      connectionTimeout,
      enforceRequestTimeout: false, // it polls ten times a second, and keeps using a socket that has gone silent
      logger: messagesOnly(logger, address),
    });
    // With nothing queued, kafkajs re-arms this timer with a negative delay for ever.
    const queue = this.raw.requestQueue;
    const schedule = queue.scheduleCheckPendingRequests.bind(queue);
    queue.scheduleCheckPendingRequests = () => queue.pending.length > 0 && schedule();
    // This runs in the socket's listener, where an answer that is not Kafka's would be an uncaught exception.
    const processData = this.raw.processData.bind(this.raw);
    this.raw.processData = (chunk) => {
      try {
        processData(chunk);
      } catch {
        this.close("the answer is not in Kafka's protocol");
      }
    };

    const handshakeMs = connectionTimeout + (options.sasl ? (options.authenticationTimeout ?? 10_000) : 0);
    this.ready = this.within(handshakeMs, 'the handshake', this.open());
    this.ready.catch(() => this.close());
  }

  get usable(): boolean {
    return this.state === 'opening' || (this.state === 'open' && this.raw.isConnected());
  }

  supports(api: string, version: number): boolean {
    const range = this.versions[apiKeys[api]];
    return range !== undefined && range.minVersion <= version && version <= range.maxVersion;
  }

  send<T>(api: string, args: object, options: SendOptions<T> = {}): Promise<T> {
    const timeoutMs = (options.timeoutMs ?? this.options.requestTimeout ?? 15_000) + (options.holdMs ?? 0);
    return this.within(timeoutMs, api, this.exchange(api, args, options));
  }

  /** Fails whatever is in flight, at once. */
  close(reason = 'the connection was closed'): void {
    this.state = 'closed';
    const error = new KafkaError(`${this.address}: ${reason}`, 'NETWORK', true);
    for (const fail of this.waiting) fail(error);
    // kafkajs clears its timers and queues on an error event; its own disconnect() would wait out a long poll.
    this.raw.socket?.destroy(new Error(reason));
  }

  private async open(): Promise<void> {
    await this.raw.connect();
    // Or a commit would wait until the one before it was acknowledged. A custom socketFactory may lack the method.
    this.raw.socket?.setNoDelay?.(true);
    const { apiVersions } = (await this.raw.send(requests.ApiVersions.protocol({ version: 0 })())) as {
      apiVersions: { apiKey: number; minVersion: number; maxVersion: number }[];
    };
    this.versions = Object.fromEntries(apiVersions.map((range) => [range.apiKey, range]));
    this.raw.setVersions(this.versions);
    this.raw.setSupportAuthenticationProtocol(apiKeys.SaslAuthenticate in this.versions);
    await this.raw.authenticate();
    if (this.state === 'opening') this.state = 'open';
  }

  private async exchange<T>(api: string, args: object, options: SendOptions<T>): Promise<T> {
    const { body, decode, keepErrors } = options;
    const { request, response } = lookup(this.versions)(apiKeys[api], requests[api])(args);
    const apiVersion = options.version ?? request.apiVersion;
    return (await this.raw.send({
      request: { ...request, apiVersion, ...(body && { encode: () => new Encoder().writeBuffer(body) }) },
      response: {
        ...response,
        ...(decode && { decode: (payload: Buffer) => decode(payload, apiVersion) }),
        ...((decode ?? keepErrors) && { parse: (decoded: unknown) => decoded }),
      },
    })) as T;
  }

  private within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const timer = setTimeout(() => this.close(`no answer to ${what} in ${ms} ms`), ms);
      const settled = (): void => {
        clearTimeout(timer);
        this.waiting.delete(fail);
      };
      const fail = (error: KafkaError): void => {
        settled();
        reject(error);
      };
      this.waiting.add(fail);
      work.then(
        (value) => {
          settled();
          resolve(value);
        },
        (cause: unknown) => {
          const error = translate(cause, this.address);
          fail(error);
          if (error.type === 'NETWORK' || error.type.includes('SASL')) this.close();
        },
      );
    });
  }
}

function translate(cause: unknown, address?: string): KafkaError {
  const { name, type, retriable, code } = cause as { name?: string; type?: string; retriable?: boolean; code?: string };
  const message = messageOf(cause);
  if (type && name?.startsWith('KafkaJS')) {
    // A code newer than kafkajs is as likely to pass as not.
    return new KafkaError(`${message} (${type})`, type, retriable === true || type === 'KAFKAJS_UNKNOWN_ERROR_CODE');
  }
  // kafkajs reports a socket that drops during the login as a failed login.
  if (
    name === 'KafkaJSSASLAuthenticationError' &&
    !/Connection (error|timeout|closed)|Closed conn|Not conn/.test(message)
  ) {
    return new KafkaError(`${address}: ${message}`, 'SASL_AUTHENTICATION_FAILED', false);
  }
  // A name with several addresses fails with an empty message.
  return new KafkaError(`${address}: ${message.endsWith(': ') ? message + code : message}`, 'NETWORK', true);
}

/** kafkajs's debug lines and extra fields hold whole responses, and each of its errors reaches a caller anyway. */
function messagesOnly(logger: Logger, broker: string): object {
  const log = (message: unknown): void => logger.debug({ broker }, `kafkajs: ${messageOf(message)}`);
  const adapter = { debug: (): void => undefined, info: log, warn: log, error: log, namespace: (): object => adapter };
  return adapter;
}
