import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { brokers, temporalAddress } from '../../test/support/servers';

test('off a terminal, the demo says what became of each order and exits 0', async () => {
  const env = { ...process.env, KAFKA_BROKERS: brokers.join(), TEMPORAL_ADDRESS: temporalAddress };
  const { stdout } = await promisify(execFile)('npx', ['jiti', join(__dirname, 'demo.ts')], { env });
  const fates = stdout.split('What became of each:')[1].match(/(?<=^ {2}\S.{12} )[^:\n]+/gm);
  expect(fates).toEqual([
    'handled on attempt 1',
    'handled on attempt 3',
    'dead-lettered (exhausted)',
    'dead-lettered (permanent)',
    'dead-lettered (invalid)',
    'dead-lettered (invalid)',
  ]);
});
