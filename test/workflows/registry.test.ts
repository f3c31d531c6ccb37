import { route, schemaRegistry } from 'ackflow';
import { useKit } from '../support/kit';
import { answer, framed, startRegistry } from '../support/registry';

const kit = useKit();

test('a registry outage is a wait, its 401 is an alert, and a wrong magic byte is a dead letter', async () => {
  const registry = await startRegistry();
  try {
    const id = registry.add({ schema: '"int"' });
    const effects: unknown[] = [];
    const avro = route({ topic: 't', format: schemaRegistry({ url: registry.url }), retry: { attempts: 1 } });
    const records = Array.from({ length: 50 }, (_, value) => ({ key: `${value}`, value: framed(id, [2 * value]) }));
    const after = (text: string) => ({
      until: ({ attempts }: { attempts: { error?: { message: string } }[] }) =>
        attempts.some(({ error }) => error?.message.includes(text)),
    });

    await registry.stop();
    const delivery = await kit.deliver(
      avro.handle((value) => effects.push(value)),
      [...records, { key: 'bad', value: Buffer.from([1, 0, 0, 0, id, 2]) }],
      after('ECONNREFUSED'),
    );
    registry.fault = answer(503);
    await registry.restart();
    await delivery.resume(after('503'));
    registry.fault = answer(401);
    await delivery.resume(after('401'));
    expect([delivery.status, effects]).toEqual(['running', []]);
    expect(delivery.logs).toContainEqual(expect.objectContaining({ level: 'error', code: 'REGISTRY_UNAUTHORIZED' }));
    registry.fault = undefined;
    await delivery.resume();

    expect(effects.toSorted((a, b) => Number(a) - Number(b))).toEqual([...records.keys()]);
    expect(delivery.deadLetters).toMatchObject([{ offset: 50, stage: 'decoding' }]);
    expect(registry.requests.length).toBeLessThan(records.length);
  } finally {
    await registry.stop();
  }
});
