import type { CheckOptions } from 'rx-pagesync/trace';
import { describe, expect, test } from 'vitest';
import { BASE, brief, check, failed, line } from './traces.js';

const next = (next_cursor: unknown, more = {}) => ({ next_cursor, ...more });
const link = (address: string) => ({ headers: { Link: `<${address}>; rel="next"` } });
type Case = [what: string, options: CheckOptions, lines: unknown[], findings: string[]];

async function finds(...[, options, lines, findings]: Case) {
  expect(brief(await check(lines, options))).toEqual(findings);
}

test.each<Case>([
  ['a clean walk', {}, [line('', [1], next(5)), line('cursor=5', [2], next(null, { total: 2 }))], []],
  ['another token', {}, [line('', [1], next('a')), line('cursor=b', [2])], ['PROVEN CURSOR_CONTINUATION_MISMATCH 0,1']],
  ['a stall', {}, [line('cursor=a', [1], next('a')), line('cursor=a', [2])], ['PROVEN CURSOR_STALLED 0,1']],
  [
    'a cycle',
    {},
    [line('cursor=a', [1], next('b')), line('cursor=b', [2], next('a')), line('cursor=a', [3])],
    ['PROVEN CURSOR_CYCLE 0,2'],
  ],
  ['a skipped page', { preset: 'page' }, [line('page=1', [1]), line('page=3', [2])], ['PROVEN PAGE_NUMBER_JUMP 0,1']],
  [
    'a first odd offset',
    { preset: 'offset' },
    [line('offset=0', [1]), line('offset=2', [2])],
    ['SUSPICIOUS OFFSET_JUMP 0,1'],
  ],
  [
    '5 and "5"',
    { preset: 'page' },
    [line('page=1', [5]), line('page=2', ['5'])],
    ['PROVEN DUPLICATE_ITEM_ACROSS_PAGES 0,1'],
  ],
  ['two ids with one hash', { preset: 'page' }, [line('page=1', ['costarring']), line('page=2', ['liquid'])], []],
  ['a relative link', { preset: 'link' }, [line('', [1], {}, link('?b=%32&a=1')), line('a=1&b=2', [2])], []],
  [
    'an unused link',
    { preset: 'link' },
    [line('', [1], {}, link(`${BASE}?p=2`))],
    ['PROVEN TRACE_ENDS_WITH_CONTINUATION 0'],
  ],
  ['more at the end', {}, [line('', [1], { has_more: true })], ['PROVEN TRACE_ENDS_WITH_HAS_MORE 0']],
  ['a wrong total', {}, [line('', [1], next(null, { total: 2 }))], ['PROVEN TOTAL_COUNT_DISCREPANCY 0']],
])('%s', finds);

test('ids beyond a double are told apart', async () => {
  const page = (n: number, id: string) => JSON.stringify(line(`page=${n}`, ['ID'])).replace('"ID"', id);
  const trace = [page(1, '9007199254740992'), page(2, '9007199254740993'), page(3, '"9007199254740993"')].join('\n');
  expect(brief(await check(trace, { preset: 'page' }))).toEqual(['PROVEN DUPLICATE_ITEM_ACROSS_PAGES 1,2']);
});

test('a repeat is told from a retry', async () => {
  const lines = [line('', [1], next('a')), failed('cursor=a'), line('cursor=a', [2], next('b')), line('cursor=a', [3])];
  const report = await check(lines, { timeline: true });
  expect(report.timeline!.map(({ marks }) => marks.join())).toEqual(['walk', 'failed', 'retry', 'repeat']);
  expect(brief(report)).toEqual(['PROVEN CURSOR_STALLED 2,3', 'INSUFFICIENT_EVIDENCE REQUESTS_EXCLUDED_FROM_ANALYSIS']);
  expect(report.findings[0]!.message).toContain('The client did not use the token');
});

test('selectors are RFC 9535, and reach into the body of a request', async () => {
  const post = (after: unknown, id: number, end: string | null) => ({
    v: 1,
    request: { method: 'POST', url: BASE, body: { variables: { after } } },
    response: { status: 200, body: { 'a b': [{ edges: [{ node: { id } }] }], links: [{ rel: 'next', end }] } },
  });
  const options = {
    cursor: '$..after',
    next: "$.links[?@.rel == 'next'].end",
    items: "$['a b'][0].edges",
    id: '$.node.id',
  };
  expect(brief(await check([post(null, 1, 'x'), post('y', 1, null)], options))).toEqual([
    'PROVEN CURSOR_CONTINUATION_MISMATCH 0,1',
    'PROVEN DUPLICATE_ITEM_ACROSS_PAGES 0,1',
  ]);
});

test('findings beyond 1,000 of a kind are counted, not listed', async () => {
  const many = Array.from({ length: 1500 }, (_, id) => id);
  const report = await check([line('page=1', many), line('page=2', many.toReversed())], { preset: 'page' });
  expect([report.findings.length, report.summary.proven]).toEqual([1000, 1500]);
  expect(report.omitted).toEqual({ DUPLICATE_ITEM_ACROSS_PAGES: 500 });
});

describe('the keyset preset', () => {
  const keyset = { preset: 'keyset' } as const;
  const byTime = { ...keyset, key: '$.t' };
  const pair = { ...keyset, key: ['$.t', '$.id'], after: ['$.query.t', '$.query.id'] };
  const at = (t: unknown, id: number) => ({ t, id });

  test.each<Case>([
    ['a clean walk', keyset, [line('', [9, 10]), line('after=10', [11]), line('after=11', [])], []],
    ['newest first', keyset, [line('', [10, 9]), line('after=9', [8])], []],
    ['a poll at the end', keyset, [line('after=1', []), line('after=1', []), line('after=1', [2])], []],
    ['a gap', keyset, [line('', [1, 2]), line('after=5', [6])], ['PROVEN KEYSET_GAP 0,1']],
    ['a gap, newest first', keyset, [line('', [9, 8]), line('after=5', [4])], ['PROVEN KEYSET_GAP 0,1']],
    ['a step in an unknown order', keyset, [line('', [1]), line('after=5', [6])], ['SUSPICIOUS KEYSET_GAP 0,1']],
    [
      'a step that depends on the collation',
      keyset,
      [line('', ['0', 'a']), line('after=B', [])],
      ['SUSPICIOUS KEYSET_GAP 0,1'],
    ],
    [
      'an encoded key',
      keyset,
      [line('', [1, 2]), line('after=Mg', [3])],
      ['INSUFFICIENT_EVIDENCE KEYSET_KEY_NOT_OBSERVABLE'],
    ],
    [
      'a gap behind a failed request',
      keyset,
      [line('', [1, 2]), failed('after=2'), line('after=4', [5])],
      ['PROVEN KEYSET_GAP 0,2', 'INSUFFICIENT_EVIDENCE REQUESTS_EXCLUDED_FROM_ANALYSIS'],
    ],
    [
      'a retry',
      keyset,
      [line('', [1, 2]), failed('after=2'), line('after=2', [3])],
      ['INSUFFICIENT_EVIDENCE REQUESTS_EXCLUDED_FROM_ANALYSIS'],
    ],
    ['a repeat', keyset, [line('after=2', [3, 5]), line('after=2', [4])], ['PROVEN REQUEST_REPEATED 0,1']],
    ['a page out of order', keyset, [line('', [1, 3, 2])], ['PROVEN KEYSET_ORDER_BROKEN 0']],
    ['another order than declared', { ...keyset, order: 'desc' }, [line('', [1, 2])], ['PROVEN KEYSET_ORDER_BROKEN 0']],
    ['a page before its key', keyset, [line('', [2, 3]), line('after=3', [1])], ['PROVEN KEYSET_ORDER_BROKEN 1']],
    ['a tie', byTime, [line('', [at(1, 1), at(1, 2)])], ['PROVEN KEYSET_KEY_NOT_UNIQUE 0']],
    [
      'a tie across pages',
      byTime,
      [line('', [at(1, 1)]), line('after=1', [at(1, 2)])],
      ['PROVEN KEYSET_KEY_NOT_UNIQUE 0,1'],
    ],
    [
      'an inclusive filter',
      { ...byTime, inclusive: true },
      [line('', [at(1, 1), at(2, 2)]), line('after=2', [at(2, 2), at(2, 3)])],
      [],
    ],
    [
      'a key of two parts, with a time spelled two ways',
      pair,
      [
        line('', [at('2030-01-01T00:00:00Z', 1), at('2030-01-01T00:00:00Z', 2)]),
        line('t=2030-01-01T01:00:00%2B01:00&id=2', []),
      ],
      [],
    ],
  ])('%s', finds);
});

test.each([
  [{ preset: 'token' }, /preset must be one of/],
  [{ id: 'id' }, /id \('id'\) is not a JSONPath/],
  [{ key: [] }, /key must be at least one JSONPath/],
  [{ has_more: '$.more' }, /no option 'has_more'/],
])('refuses the options %j', async (options, message) => {
  await expect(check([line('')], options as any)).rejects.toMatchObject({
    code: 'BAD_OPTIONS',
    message: expect.stringMatching(message),
  });
});
