import avsc from 'avsc';
import { avroDecoder } from '../../src/registry/avro';
import { loadLibrary } from '../../src/registry/library';

const line = { type: 'record', name: 'Line', fields: [{ name: 'sku', type: 'string' }] };
const tree = { type: 'record', name: 'Tree', fields: [{ name: 'below', type: { type: 'array', items: 'Tree' } }] };
const kinds = [
  [line, { sku: 'a' }],
  [tree, { below: [{ below: [] }] }],
  [{ type: 'enum', name: 'Size', symbols: ['S', 'L'] }, 'L'],
  [{ type: 'fixed', name: 'Pair', size: 2 }, Buffer.of(1, 2)],
  [{ type: 'array', items: line }, [{ sku: 'a' }]],
  [{ type: 'map', values: 'long' }, { n: 7 }],
  [['null', line], { sku: 'a' }],
  ['long', 7],
];

test.each(kinds)('arrays and maps of %j are decoded', (kind, item) => {
  for (const [schema, value] of [
    [{ type: 'array', items: kind }, [item, item]],
    [{ type: 'map', values: kind }, { key: item }],
  ]) {
    const decode = avroDecoder({ type: 'AVRO', text: JSON.stringify(schema), references: [] }, loadLibrary());
    expect(decode(avsc.Type.forSchema(schema).toBuffer(value))).toEqual(value);
  }
});
