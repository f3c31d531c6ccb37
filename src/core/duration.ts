import ms from 'ms';

/** A number and a unit, such as `'250ms'`, `'30s'`, `'5m'`, `'2h'` or `'7d'`. */
export type Duration = string;

/** Undefined without a unit: `'5'` could mean seconds as well as milliseconds. */
export function parseDuration(text: string): number | undefined {
  const trimmed = text.trim();
  const parsed = /^[\d.]+ *[a-z]+$/i.test(trimmed) ? (ms(trimmed as ms.StringValue) as number | undefined) : undefined;
  return parsed === undefined ? undefined : Math.ceil(parsed);
}
