// A former owner's start can land after the new owner has read the chain, and hold more than that has fetched.
import { route } from 'ackflow';
import { Batch } from '../../src/core/batch';
import { checkConfig } from '../../src/core/config';
import { slabOf } from '../../src/core/slab';
import { encodeBody } from '../../src/core/wire';
import { chainOf } from '../../src/ops/chains';
import { openSession } from '../../src/ops/connect';
import { scenario } from '../support/kit-rig';
import { upTo } from '../support/ops';
import { until } from '../support/wait';

const [SENT, TAKEN] = [20, 16];

scenario('the records of an adopted workflow are not handed over again', async (rig) => {
  const values = upTo(SENT).map((number) => `${number}`.padEnd(900_000));
  const handled: unknown[] = [];
  await rig.start(route({ topic: rig.topic }).handle((value) => handled.push(value)));
  await rig.operate((operations) => operations.pause());
  await until(() => rig.logged('Paused').length);
  for (const value of values) await rig.send(`k:${value}`);

  const session = await openSession(checkConfig(rig.config));
  try {
    const chain = await until(async () => (await chainOf(session, { topic: rig.topic, partition: 0 })).chain);
    const rows = values.slice(0, TAKEN).map((value, offset) => {
      return {
        offset,
        timestamp: 0,
        body: encodeBody({ key: Buffer.from('k'), value: Buffer.from(value), headers: [] }),
      };
    });
    const batch = Batch.of([{ slab: slabOf(rows), from: 0, to: TAKEN }]);
    await chain.append({ batch, packed: await batch.pack(), ordering: 'key', next: `${TAKEN}` });
  } finally {
    await session.close();
  }
  await rig.operate((operations) => operations.resume());
  await until(() => handled.length >= SENT);
  expect(handled).toEqual(upTo(SENT));
});
