import type { Agent } from 'node:http';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { check, duration, must, settings } from '../core/checks';
import type { Duration } from '../core/duration';
import { namedError } from '../core/errors';
import type { KafkaRecord } from '../core/record';
import { avroDecoder } from './avro';
import { connect, type Source } from './client';
import { jsonSchemaDecoder } from './json-schema';
import { loadLibrary, type Library } from './library';
import { protobufDecoder } from './protobuf';

export interface SchemaRegistryOptions {
  /** Such as `'http://localhost:8081'`. */
  url: string;
  /** Basic authentication. On Confluent Cloud, the API key and its secret. */
  auth?: { username: string; password: string };
  /** Sent with every request, for a bearer token and the like. */
  headers?: Record<string, string>;
  /** For a private certificate authority or a client certificate. */
  agent?: Agent;
  /** For one request. `'10s'` by default. */
  timeout?: Duration;
}

type Decoder = (bytes: Buffer) => unknown;

const DECODERS = new Map<string, (source: Source, library: Library) => Decoder>([
  ['AVRO', avroDecoder],
  ['PROTOBUF', protobufDecoder],
  ['JSON', jsonSchemaDecoder],
]);
/** A zero, then the schema's id. */
const HEADER_BYTES = 5;
const MAX_SCHEMAS = 1000;
/** So that a backlog does not ask a failing registry once for each record. */
const FAILURE_KEPT_MS = 500;

const URL_RULE = "one http or https URL with no credentials in it, such as 'http://localhost:8081'";
const optionsSchema = z.object({
  schemaRegistry: settings({
    // These messages do not begin with "must", so the value, which may be secret, is not shown.
    url: z.custom<string>(
      (url) => typeof url === 'string' && /^https?:\/\/[^@,\s]+$/.test(url) && URL.canParse(url),
      `has to be ${URL_RULE}.`,
    ),
    auth: z
      .custom<{ username: string; password: string }>(
        (auth) => z.object({ username: z.string(), password: z.string() }).safeParse(auth).success,
        'has to be { username, password }, both text.',
      )
      .optional(),
    headers: z.record(z.string(), z.string('has to be text.'), 'has to be an object.').optional(),
    agent: z.custom<Agent>((agent) => typeof agent === 'object', must('an http.Agent')).optional(),
    timeout: duration().default(10_000),
  }),
});

const undecodable = (why: string, cause?: unknown): Error => Object.assign(namedError('DecodingError', why), { cause });

function compile(id: number, source: Source, library: Library): Decoder {
  let decode: Decoder;
  try {
    const decoderOf = DECODERS.get(source.type);
    if (!decoderOf) throw new Error('it is not Avro, Protobuf or JSON Schema');
    decode = decoderOf(source, library);
  } catch (cause) {
    return () => {
      throw undecodable(`schema ${id} cannot be used`, cause);
    };
  }
  return (bytes) => {
    try {
      return decode(bytes);
    } catch (cause) {
      throw undecodable(`the value does not fit schema ${id}`, cause);
    }
  };
}

/**
 * A `format` for values in Confluent's wire format: Avro, Protobuf or JSON Schema, as each record's schema id says.
 * While the registry cannot be asked, records wait and spend no attempts.
 */
export function schemaRegistry(options: SchemaRegistryOptions): (record: KafkaRecord) => unknown {
  const access = check(optionsSchema, { schemaRegistry: options }).schemaRegistry;
  const library = loadLibrary();
  const fetchSource = connect(library, access);
  const decoders = new LRUCache<number, Decoder | Promise<Decoder>>({ max: MAX_SCHEMAS });

  function load(id: number): Promise<Decoder> {
    const loading = fetchSource(id).then((source) => compile(id, source, library));
    decoders.set(id, loading);
    loading.then(
      (decoder) => decoders.set(id, decoder),
      () => setTimeout(() => decoders.delete(id), FAILURE_KEPT_MS).unref(),
    );
    return loading;
  }

  return ({ value }) => {
    if (value === null) return null;
    if (value.length < HEADER_BYTES || value[0] !== 0)
      throw undecodable("the value does not start with Schema Registry's magic byte and a schema id");
    const id = value.readUInt32BE(1);
    const decoder = decoders.get(id) ?? load(id);
    const payload = value.subarray(HEADER_BYTES);
    return typeof decoder === 'function' ? decoder(payload) : decoder.then((decode) => decode(payload));
  };
}
