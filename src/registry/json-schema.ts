import { BUILT_IN_FORMATS, valueOrThrow } from '../core/formats';
import type { Source } from './client';
import type { Library } from './library';

interface Validate {
  (value: unknown): boolean;
  errors: { dataPath: string; message: string }[];
}

interface Ajv {
  default: new (options: object) => {
    addSchema(schema: unknown, name: string): void;
    compile(schema: unknown): Validate;
  };
}

/** What this version of ajv implements. It would misread the other drafts, and refuse good records. */
const KNOWN_DRAFT = /draft-0[67]/;

export function jsonSchemaDecoder({ text, references }: Source, library: Library): (bytes: Buffer) => unknown {
  const schema = JSON.parse(text) as { $schema?: string };
  if (schema.$schema && !KNOWN_DRAFT.test(schema.$schema)) return BUILT_IN_FORMATS.json;
  // Not strict, since Kafka Connect and others add keywords of their own.
  const ajv = new (library.codec('ajv') as Ajv).default({
    strict: false,
    validateSchema: false,
    validateFormats: false,
  });
  for (const reference of references) ajv.addSchema(JSON.parse(reference.text), reference.name);
  const validate = ajv.compile(schema);
  return (bytes) => {
    const value = BUILT_IN_FORMATS.json(bytes);
    // To ajv a BigInt is no integer, so it checks a rounded copy.
    if (validate(JSON.parse(new TextDecoder().decode(bytes)))) return value;
    const issues = validate.errors.map(({ dataPath, message }) => ({ message, path: dataPath.split('/').slice(1) }));
    return valueOrThrow({ issues });
  };
}
