import { isDeepStrictEqual } from 'node:util';
import { BUILT_IN_FORMATS, valueOrThrow } from '../core/formats';
import type { Source } from './client';
import type { Library } from './library';

interface Validate {
  (value: unknown): boolean;
  errors: { keyword: string; dataPath: string; message: string }[];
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
    // Or 19.99 would be no multiple of 0.01.
    multipleOfPrecision: 6,
  });
  for (const reference of references) ajv.addSchema(JSON.parse(reference.text), reference.name);
  let validate: Validate;
  try {
    validate = ajv.compile(schema);
  } catch (error) {
    // A `pattern` in Java's dialect.
    if ((error as Error).name === 'SyntaxError') return BUILT_IN_FORMATS.json;
    throw error;
  }
  return (bytes) => {
    const value = BUILT_IN_FORMATS.json(bytes);
    // To ajv a BigInt is no integer, so it checks a rounded copy.
    const rounded: unknown = JSON.parse(new TextDecoder().decode(bytes));
    if (validate(rounded)) return value;
    // Rounding can make two ids equal.
    if (validate.errors[0].keyword === 'uniqueItems' && !isDeepStrictEqual(value, rounded)) return value;
    const issues = validate.errors.map(({ dataPath, message }) => ({ message, path: dataPath.split('/').slice(1) }));
    return valueOrThrow({ issues });
  };
}
