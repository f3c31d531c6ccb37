import fc from 'fast-check';
import { parseJson, stringifyJson } from '../../src/core/json';

test.each([
  ['9007199254740991', 9007199254740991],
  ['9007199254740993', 9007199254740993n],
  [' [-9223372036854775808]', [-9223372036854775808n]],
  ['{"a":\n9007199254740993.0}', { a: 9007199254740993n }],
  ['{"a":"x: 9007199254740993","b":0.12345678901234567891}', { a: 'x: 9007199254740993', b: 0.12345678901234568 }],
  ['{"__proto__":[null,9007199254740993]}', { ['__proto__']: [null, 9007199254740993n] }],
  ['["\\" 9007199254740993",1e21]', ['" 9007199254740993', 1e21]],
])('%s is read exactly', (text, value) => {
  expect(parseJson(text)).toEqual(value);
});

test('a 64-bit integer is exact wherever it stands, in both directions', () => {
  const big = fc.bigInt({ min: 2n ** 53n, max: 2n ** 64n }).chain((n) => fc.constantFrom(n, -n));
  fc.assert(
    fc.property(fc.string({ maxLength: 40 }), fc.integer(), big, (text, small, n) => {
      const value = { text, list: [small, n], n };
      expect(parseJson(stringifyJson(value))).toEqual(value);
    }),
    { seed: 5, numRuns: 500 },
  );
});

test('an integer too long to convert quickly is refused', () => {
  expect(() => parseJson('9'.repeat(1001))).toThrow('more than 1000 digits');
});
