import { examine } from '../ops/doctor';
import { configOf, type CommonOptions } from './connect';
import { paint, print, safe, toJson } from './output';

const MARKS = { ok: ['green', 'ok     '], warning: ['yellow', 'warning'], problem: ['red', 'problem'] } as const;

export async function doctor(options: CommonOptions): Promise<void> {
  const findings = await examine(await configOf(options), options);
  if (findings.some(({ level }) => level === 'problem')) process.exitCode = 1;
  if (options.json) return print(toJson(findings));
  await print(
    ...findings.map(
      ({ level, subject, text }) =>
        `${paint(MARKS[level][0], MARKS[level][1])}  ${paint('bold', safe(subject))}: ${safe(text)}`,
    ),
  );
}
