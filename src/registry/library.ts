// The optional peer, and the codecs that come with it. Its own decode() is not used: it ignores Protobuf's message
// indexes and well-known types, rounds JSON's integers, and resolves JSON Schema references only by `$id`.
import { createRequire } from 'node:module';
import { ConfigError } from '../core/errors';

const PEER = '@kafkajs/confluent-schema-registry';

export interface Library {
  peer: unknown;
  /** One of the peer's dependencies, at the version that the peer has. */
  codec(name: 'avsc' | 'ajv'): unknown;
}

export function loadLibrary(): Library {
  let path: string;
  try {
    path = require.resolve(PEER);
  } catch {
    throw new ConfigError([`schemaRegistry() needs a package that is not installed. Run: npm install ${PEER}@3`]);
  }
  const load = createRequire(path);
  return { peer: load(path), codec: load };
}

/** As in JSON values: a number where that is exact, and otherwise a BigInt. */
export const exactInteger = (value: bigint): number | bigint =>
  Number.isSafeInteger(Number(value)) ? Number(value) : value;
