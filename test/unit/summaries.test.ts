import { asSummary } from '../../workflows/summaries';

test("an error's text stays text in the UI's Markdown", () => {
  expect(asSummary('[x](https://a.example) <img> `b`\n# c')).toBe(
    '\\[x\\](https\\://a.example) \\<img\\> \\`b\\` \\# c',
  );
});

test('a summary stays under 200 bytes', () => {
  for (const character of ['a', '*', 'é', '😀'])
    expect(Buffer.byteLength(asSummary(character.repeat(500)))).toBeLessThan(200);
});
