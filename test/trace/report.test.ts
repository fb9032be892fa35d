import { formatReport } from 'rx-pagesync/trace';
import { expect, test } from 'vitest';
import { check, failed, line } from './traces.js';

const HOSTILE = '</script><img src=x>]]>&"\u001b[2J\u009b\u202e\0\ud800\uffff\nPROVEN';
const hostile = await check(
  [
    line('', [HOSTILE], { next_cursor: HOSTILE }),
    line(`cursor=${encodeURIComponent(`x${HOSTILE.replace('\ud800', '')}`)}`, [HOSTILE]),
  ],
  { timeline: true },
);

test.each(['terminal', 'json', 'junit', 'html'] as const)('%s holds no control character from the trace', (format) => {
  const text = formatReport(hostile, format);
  expect(text).toContain('u001b');
  expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}\p{Cs}\uffff]/u);
  expect(text).not.toMatch(/^PROVEN(?! [EW])/m);
});

test.each(['junit', 'html'] as const)('%s holds no markup from the trace', async (format) => {
  const harmless = await check([line('', ['a'], { next_cursor: 'a' }), line('cursor=b', ['a'])], { timeline: true });
  const tags = (text: string) => text.match(/<\/?\w+/g);
  expect(tags(formatReport(hostile, format))).toEqual(tags(formatReport(harmless, format)));
  expect(formatReport(hostile, format)).not.toContain(format === 'junit' ? ']]>' : '<img');
});

test('JSON keeps each value as it was', () => {
  expect(JSON.parse(formatReport(hostile, 'json')).findings[0].evidence[0].value).toBe(HOSTILE);
});

test('JUnit fails a proven error, skips what was not checked, and passes a warning', async () => {
  const lines = [line('', [1], { next_cursor: 'a' }), line('cursor=b', [1]), failed('')];
  const xml = formatReport(await check(lines), 'junit');
  expect(xml).toContain('tests="12" failures="1" skipped="1" errors="0"');
  expect([...xml.matchAll(/name="(INV[^"]+)"><(\w[\w-]+)/g)].map(([, name, tag]) => `${name} ${tag}`)).toEqual([
    'INV-CURSOR-001 failure',
    'INV-ITEM-001 system-out',
    'INV-TRACE-002 skipped',
  ]);
});

test('the terminal shows five of a kind, errors first', async () => {
  const ids = [1, 2, 3, 4, 5, 6, 7];
  const text = formatReport(
    await check([line('page=1', ids), line('page=2', ids.toReversed()), line('page=4', [])], { preset: 'page' }),
  );
  expect(text.match(/^PROVEN \w+/gm)).toEqual(['PROVEN ERROR', ...Array(5).fill('PROVEN WARNING')]);
  expect(text).toContain('And 2 more of DUPLICATE_ITEM_ACROSS_PAGES');
});

test('the terminal says so when no item was found, as with the wrong selector', async () => {
  const report = await check([line('page=1', undefined, { data: [{ id: 1 }] })], { preset: 'page' });
  expect(formatReport(report)).toContain('no items (see --items)');
});

test('HTML loads nothing, and has no element for each request', async () => {
  const lines = Array.from({ length: 10_000 }, (_, n) => line(`page=${n}`, [n]));
  const html = formatReport(await check(lines, { preset: 'page', timeline: true }), 'html');
  expect(html).not.toMatch(/\b(src|href)=|https?:/);
  expect(html.match(/<\w+/g)!.length).toBeLessThan(100);
  expect(JSON.parse(/id="data">(.*)<\/script>/.exec(html)![1]!)).toHaveLength(10_000);
});

test('HTML asks for the timeline', async () => {
  const report = await check([line('')]);
  expect(() => formatReport(report, 'html')).toThrow(/timeline: true/);
});
