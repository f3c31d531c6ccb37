// The pieces of which the config's zod schemas are made, and their problems as sentences.
import { z } from 'zod';
import { parseDuration } from './duration';
import { ConfigError } from './errors';

const MAX_DURATION_MS = 3650 * 86_400_000;
const SECRET = /sasl|ssl|tls|apiKey|metadata|password|brokers|address|^amqp/;

/** Completes "retry.delay is 5, but …". */
export const must = (what: string): { error: string } => ({ error: `must be ${what}` });

export const callback = <F>(): z.ZodType<F> => z.custom<F>((value) => typeof value === 'function', must('a function'));

export const text = (what: string): z.ZodString => z.string(must(what)).trim().min(1, must(what));

export const whole = (least: number, most: number): z.ZodType<number> =>
  z.custom<number>(
    (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
    must(`a whole number from ${least} to ${most.toLocaleString('en-US')}`),
  );

export const oneOf = <const Words extends string[]>(...words: Words): z.ZodType<Words[number]> =>
  z.enum(words, must(`one of ${words.map((word) => `'${word}'`).join(', ')}`));

/** Either of two shapes. Unlike a union, it reports the problems of the shape that the value was meant to have. */
export function either<A, B>(
  isFirst: (value: unknown) => boolean,
  first: z.ZodType<A>,
  second: z.ZodType<B>,
): z.ZodType<A | B> {
  return z.unknown().transform((value, context) => {
    const result = (isFirst(value) ? first : second).safeParse(value, { reportInput: true });
    if (result.success) return result.data;
    context.issues.push(...(result.error.issues as z.core.$ZodRawIssue[]));
    return z.NEVER;
  });
}

export const callbackOr = <F, T>(other: z.ZodType<T>): z.ZodType<F | T> =>
  either((value) => typeof value === 'function', callback<F>(), other);

export function duration(leastMs = 1): z.ZodType<number> {
  const fits = (value: unknown): boolean => {
    const ms = typeof value === 'string' ? parseDuration(value) : undefined;
    return ms !== undefined && ms >= leastMs && ms <= MAX_DURATION_MS;
  };
  return z
    .custom<string>(
      fits,
      must(`a duration with one unit, such as '500ms', '30s' or '2h', from ${leastMs}ms to 10 years`),
    )
    .transform((value) => parseDuration(value)!);
}

/** An object whose unknown keys are problems. `refused` explains those that people try on purpose. */
export function settings<Shape extends z.ZodRawShape>(
  shape: Shape,
  refused: (key: string) => string | undefined = () => undefined,
): z.ZodObject<Shape, z.core.$strict> {
  const explain = (key: string): string =>
    refused(key) ??
    `is not an option. The options are ${Object.keys(shape)
      .filter((name) => name !== 'kind')
      .join(', ')}.`;
  return z.strictObject(shape, {
    error: (issue) => (issue.code === 'unrecognized_keys' ? issue.keys.map(explain).join('\n') : 'must be an object'),
  });
}

function show(value: unknown): string {
  if (value === undefined) return 'missing';
  // A URL can hold a login, before its host or in its query.
  if (typeof value === 'string')
    return JSON.stringify(
      value
        .replace(/^.*@/s, '…@')
        .replace(/(:\/\/.*?[?;]).*/s, '$1…')
        .slice(0, 80),
    );
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null)
    return Array.isArray(value) ? `a list of ${value.length}` : 'an object';
  return `${value as number}`;
}

function sentences(issue: z.core.$ZodIssue): string[] {
  // A route's options are written as if they were the route's own.
  const path = issue.path.filter((part) => part !== 'options');
  if (issue.code === 'unrecognized_keys') {
    return issue.message.split('\n').map((why, at) => `${z.core.toDotPath([...path, issue.keys[at]])} ${why}`);
  }
  const place = z.core.toDotPath(path) || 'The config';
  if (!issue.message.startsWith('must ')) return [`${place} ${issue.message}`];
  return [
    SECRET.test(place) ? `${place} ${issue.message}.` : `${place} is ${show(issue.input)}, but ${issue.message}.`,
  ];
}

export function check<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  throw new ConfigError(result.error.issues.flatMap(sentences));
}
