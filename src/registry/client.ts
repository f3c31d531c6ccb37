import type { Agent } from 'node:http';
import { namedError, RetryLaterError } from '../core/errors';
import type { Library } from './library';

export const REGISTRY_UNAUTHORIZED = 'REGISTRY_UNAUTHORIZED';

/** A schema, with all that it refers to. Each reference comes after those that it needs. */
export interface Source {
  type: string;
  text: string;
  references: { name: string; text: string }[];
}

export interface Access {
  url: string;
  auth?: { username: string; password: string };
  headers?: Record<string, string>;
  agent?: Agent;
  timeout: number;
}

interface Stored {
  schema: string;
  schemaType?: string;
  references?: { name: string; subject: string; version: number }[];
}

type Call = (parameters: object) => Promise<{ data(): Stored | null }>;
interface Peer {
  SchemaRegistry: new (options: object) => { api: { Schema: { find: Call }; Subject: { version: Call } } };
}

const wait = (why: string, code: string): Error =>
  Object.assign(new RetryLaterError(`the schema registry ${why}`), { code });

/** The library's messages can quote the registry's address or its answer, so none is passed on. */
function explain(id: number, error: unknown, isOwn: boolean): Error {
  const { status, message = '' } = error as { status?: number; message?: string };
  // A 404 from a proxy or a wrong path says nothing about the record.
  if (isOwn && status === 404 && /schema (\d+ )?not found/i.test(message))
    return namedError('DecodingError', `the schema registry has no schema ${id}`);
  if (status === 401 || status === 403) return wait(`refused the credentials with ${status}`, REGISTRY_UNAUTHORIZED);
  // The library reports trouble with the network as status 400.
  const network = /\bE[A-Z_]{4,}\b|Timeout|certificate/.exec(message)?.[0] ?? 'no usable answer';
  return wait(status && status !== 400 ? `answered ${status}` : `failed: ${network}`, 'REGISTRY_UNAVAILABLE');
}

/** The returned function rejects with a RetryLaterError, unless the registry says that it has no such schema. */
export function connect(library: Library, { url, auth, agent, ...perCall }: Access): (id: number) => Promise<Source> {
  const { api } = new (library.peer as Peer).SchemaRegistry({ host: url, auth, agent, clientId: 'ackflow' });
  return async (id) => {
    const get = async (call: Call, parameters: object): Promise<Stored> => {
      const response = await call({ ...parameters, ...perCall }).catch((error: unknown) => {
        throw explain(id, error, call === api.Schema.find);
      });
      const stored = response.data();
      if (typeof stored?.schema !== 'string') throw wait('answered with no schema', 'REGISTRY_UNAVAILABLE');
      return stored;
    };
    const references: Source['references'] = [];
    const seen = new Set<string>();
    const follow = async (stored: Stored): Promise<void> => {
      for (const { name, subject, version } of stored.references ?? []) {
        if (seen.has(name)) continue;
        seen.add(name);
        const referred = await get(api.Subject.version, { subject, version });
        await follow(referred);
        references.push({ name, text: referred.schema });
      }
    };
    const stored = await get(api.Schema.find, { id });
    await follow(stored);
    return { type: stored.schemaType ?? 'AVRO', text: stored.schema, references };
  };
}
