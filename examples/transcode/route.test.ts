import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startTestKit, type TestKit } from 'ackflow/testing';
import { transcoder } from './route';

let kit: TestKit;
let folder: string;
beforeAll(async () => void (kit = await startTestKit()));
beforeEach(() => void (folder = mkdtempSync(join(tmpdir(), 'transcode-'))));
afterEach(() => rmSync(folder, { recursive: true }));
afterAll(() => kit.close());

const film = [{ key: 'film', value: { id: 'film', seconds: 1000 } }];
const routeWith = (mishap: string) =>
  transcoder({ folder, command: [process.execPath, join(__dirname, 'fake-encoder.cjs'), mishap] });

/** Each run of the encoder so far. */
function runs() {
  const journal = join(folder, 'film', 'journal');
  const text = existsSync(journal) ? readFileSync(journal, 'utf8') : '';
  return [...text.matchAll(/(\d+) (\d+)\n/g)].map(([, pid, from]) => ({ pid: Number(pid), from: Number(from) }));
}

test('a retry resumes at the segment that failed', async () => {
  const { output, attempts } = await kit.deliver(routeWith('crash:600'), film);
  expect(runs().map(({ from }) => from)).toEqual([0, 300, 600, 600, 900]);
  expect(attempts.map(({ result }) => result)).toEqual(['failed', 'handled']);
  expect(JSON.parse(`${output[0].value}`)).toEqual({ id: 'film', segments: 4 });
});

test('a deploy kills the encoder, keeps the finished segments and spends no attempt', async () => {
  const delivery = await kit.deliver(routeWith('hang:300'), film, { until: () => runs().length === 2 });
  await delivery.deploy(routeWith('hang:300'));
  expect(runs().map(({ from }) => from)).toEqual([0, 300, 300, 600, 900]);
  expect(() => process.kill(runs()[1].pid, 0)).toThrow('ESRCH');
  expect(delivery.attempts.at(-1)).toMatchObject({ attempt: 1, result: 'handled' });
});

test('an id that would leave the folder is a dead letter', async () => {
  const { deadLetters } = await kit.deliver(routeWith('none'), [{ value: { id: '../film', seconds: 1 } }]);
  expect(deadLetters).toMatchObject([{ reason: 'invalid' }]);
});
