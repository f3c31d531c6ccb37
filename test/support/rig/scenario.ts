import { Rig, type RigOptions } from './rig';

const TIMEOUT_MS = 300_000;

/** A concurrent test with a topic, a group and a ledger of its own. Its processes end with it. */
export function scenario(title: string, options: RigOptions | (() => RigOptions), body: (rig: Rig) => Promise<void>) {
  const run = async () => {
    const rig = new Rig(typeof options === 'function' ? options() : options);
    try {
      await rig.createTopic();
      await body(rig);
    } catch (error) {
      process.stderr.write(`\nWhen "${title}" failed:\n${rig.lastWords}\n`);
      throw error;
    } finally {
      await rig.close();
    }
  };
  test.concurrent(title, run, TIMEOUT_MS);
}
