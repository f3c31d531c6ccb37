import { randomBytes } from 'node:crypto';

export const brokers: string[] = fromGlobalSetup('ACKFLOW_TEST_BROKERS').split(',');
export const temporalAddress: string = fromGlobalSetup('ACKFLOW_TEST_TEMPORAL');

/** A name for a topic or group that no other test, and no earlier run on the same servers, has used. */
export function unique(prefix: string): string {
  return `${prefix}-${randomBytes(5).toString('hex')}`;
}

function fromGlobalSetup(name: string): string {
  const value = process.env[name];
  // Outside jest, as in the chaos run, callers pass their own addresses.
  if (!value && typeof jest !== 'undefined')
    throw new Error('No servers were started for this test. Move it to test/scenarios/ or examples/.');
  return value ?? '';
}
