import { pipe } from 'rxjs';
import {
  cursorPaginate,
  dedupeByWatermark,
  filterRecords,
  httpSource,
  keysetPaginate,
  mapRecords,
  memorySink,
  offsetPaginate,
  pageBudget,
  pageNumberPaginate,
  rewindOnExpire,
  traceTap,
  verifyTotal,
} from 'rx-pagesync';
import { describe, expect, test, vi } from 'vitest';
import { countedList, range, walk } from '../support/counted-list.js';
import { serve } from '../support/http.js';
import { T, failOn, listApi, pagesApi, row } from '../support/lists.js';
import { operatorLaws } from '../support/operator-laws.js';

const codes = ({ report }) => report.warnings.map((text) => text.split(':')[0]).filter((code) => /TOTAL/.test(code));
const check = (options = {}) => verifyTotal<any>({ id: 'id', total: 'total', ...options });
const once = dedupeByWatermark<any>({ id: 'id' });

/** Fixed pages of ids, each with the total given for it. */
function totalled(pages: number[][], totals: unknown[]) {
  const api = pagesApi(pages.map((page) => page.map((id) => row(id, id))));
  const source = async (request) => {
    const { records, body } = await api.source(request);
    return { records, body: { ...body, total: totals[Number(request.cursor?.slice(1) ?? 0)] } };
  };
  return { api, pages: cursorPaginate<any>(source, { next: 'next' }) };
}

/** A list in time order, whose total is that of the query. */
function timed(count: number, order = 'asc', hidden = 0) {
  const api = listApi(
    range(1, count).map((n) => row(n, n * 100)),
    { order },
  );
  const source = async (request) => {
    const { records, body } = await api.source(request);
    const { since = -Infinity, until = Infinity } = request;
    const total = api.rows.filter(({ ts }) => new Date(ts) >= since && new Date(ts) < until).length + hidden;
    return { records, body: { ...body, total } };
  };
  return { api, pages: cursorPaginate<any>(source, { next: 'next' }) };
}

operatorLaws(() => check());

test('checks an API against its header', async () => {
  const { url } = await serve(({ query }) => ({
    headers: { 'x-total-count': '6' },
    body: [1, 2, 3, 4].slice(Number(query.offset)).map((id) => ({ id, updated_at: T(id) })),
  }));
  const api = httpSource({ url, query: ({ offset, limit }) => ({ offset, limit }) });
  const orders = pipe(
    offsetPaginate(api, { key: 'id', limit: 100 }),
    dedupeByWatermark({ id: 'id', time: 'updated_at' }),
    verifyTotal({ id: 'id', header: 'X-Total-Count' }),
  );
  const { error, report } = await walk(orders);
  expect([error.code, report.done]).toEqual(['TOTAL_MISMATCH', false]);
  expect(error.message).toContain("4 distinct ids were read, but the API's total held at 6");
});

test.each([
  ['agrees', [4, 4], undefined, []],
  ['agrees, as text', ['4', ' 4'], undefined, []],
  ['holds above the count', [5, 5], 'TOTAL_MISMATCH', []],
  ['counts down to the end', [4, 2], undefined, []],
  ['counts down, but not to the end', [7, 5], 'TOTAL_MISMATCH', []],
  ['holds below the count', [3, 3], undefined, ['TOTAL_MISMATCH']],
  ['falls enough to explain the shortfall', [5, 4], undefined, ['TOTAL_UNCHECKED']],
  ['moves, but too little to explain it', [40, 41], undefined, ['TOTAL_MISMATCH']],
  ['is on the first page only', [5, undefined], undefined, ['TOTAL_MISMATCH']],
  ['is never there', [undefined, null], undefined, ['TOTAL_UNCHECKED']],
  ['is not a count', ['many'], 'BAD_RESPONSE', undefined],
  ['is negative', [-1], 'BAD_RESPONSE', undefined],
])('with 4 ids and a total that %s', async (_what, totals, code, warnings) => {
  const result = await walk(pipe(totalled([range(1, 2), range(3, 4)], totals).pages, once, check()));
  expect([result.error?.code, result.report && codes(result)]).toEqual([code, warnings]);
});

test('counts an id once, though the rows add up', async () => {
  const { pages } = totalled([range(1, 2), range(2, 3)], [4, 4]);
  expect((await walk(pipe(pages, once, check()))).error.code).toBe('TOTAL_MISMATCH');
});

test('disregards a total of 0 past the end', async () => {
  expect((await walk(pipe(totalled([[1, 2], []], [3, 0]).pages, once, check()))).error.code).toBe('TOTAL_MISMATCH');
});

test('reads Content-Range', async () => {
  const given = (value) => async () => ({ records: [{ id: 1 }], body: {}, headers: { 'Content-Range': value } });
  const run = (value) =>
    walk(pipe(cursorPaginate(given(value), { next: 'next' }), check({ total: undefined, header: 'content-range' })));
  expect((await run('items 0-0/2')).error.code).toBe('TOTAL_MISMATCH');
  expect(codes(await run('0-0/*'))).toEqual(['TOTAL_UNCHECKED']);
});

test('keeps failing until it is told to warn, and then delivers the last page', async () => {
  const { pages } = totalled([[1, 2], [3]], [5, 5]);
  const sink = memorySink();
  for (const _ of range(1, 2))
    expect(await walk(pipe(pages, once, check()), sink)).toMatchObject({
      got: [1, 2],
      error: { code: 'TOTAL_MISMATCH' },
    });
  const result = await walk(pipe(pages, once, check({ action: 'warn' })), sink);
  expect([result.got, result.report.done, codes(result)]).toEqual([[1, 2, 3], true, ['TOTAL_MISMATCH']]);
});

describe('an insert and a delete that cancel out', () => {
  /** Before each of these requests, a row comes behind the reader and the furthest one goes. */
  function swapping(order, counts: number[]) {
    const { api, pages } = timed(9, order);
    api.before = (count) => {
      if (!counts.includes(count)) return;
      api.rows =
        order === 'asc'
          ? [row(100 + count, 50 - count), ...api.rows.slice(0, -1)]
          : [...api.rows.slice(1), row(100 + count, 950 + count)];
    };
    return { api, pages };
  }
  const dedupe = (order) => dedupeByWatermark<any>({ id: 'id', time: 'ts', order });

  test('are told from a gap by a second reading, and every request is traced', async () => {
    const { api, pages } = swapping('asc', [2]);
    const lines: unknown[] = [];
    const trace = traceTap((line) => void lines.push(line));
    const result = await walk(pipe(pages, dedupe('any'), check(), trace));
    expect([result.error, result.report.rewinds, codes(result)]).toEqual([undefined, 1, []]);
    expect([result.got, lines.length]).toEqual([[...range(1, 6), 102, 7, 8], api.requests.length]);
  });

  test('are a warning if they happen in both readings', async () => {
    const result = await walk(pipe(swapping('asc', [2, 6]).pages, dedupe('any'), check()));
    expect([result.report.done, result.report.rewinds, codes(result)]).toEqual([true, 1, ['TOTAL_MISMATCH']]);
  });

  test.each([
    ['asc', range(1, 8)],
    ['desc', range(2, 9).toReversed()],
  ])('are a warning in %s order, where a rewind reads only the rest', async (order, got) => {
    const result = await walk(pipe(swapping(order, [2]).pages, dedupe(order), check()));
    expect([result.report.done, result.got, codes(result)]).toEqual([true, got, ['TOTAL_MISMATCH']]);
  });

  test('are a warning with no dedupeByWatermark, where a second reading would double records', async () => {
    const result = await walk(pipe(swapping('asc', [2]).pages, check()));
    expect([result.report.done, result.got, codes(result)]).toEqual([true, range(1, 8), ['TOTAL_MISMATCH']]);
  });
});

test('allows for tolerance', async () => {
  expect(codes(await walk(pipe(totalled([[1, 2]], [4]).pages, check({ tolerance: 2 }))))).toEqual([]);
  expect((await walk(pipe(totalled([[1, 2]], [5]).pages, check({ tolerance: 2 })))).error.code).toBe('TOTAL_MISMATCH');
});

test('counts what the API sent, whatever is dropped or changed before it', async () => {
  const reshaped = pipe(
    totalled([[1, 2], [3]], [3, 3]).pages,
    filterRecords<any>(({ id }) => id > 1),
    mapRecords<any, any>(({ ts }) => ({ ts })),
  );
  expect(codes(await walk(pipe(reshaped, check())))).toEqual([]);
});

test('is not misled by overlaps, or by a total of what follows the key', async () => {
  const api = countedList(range(1, 10), 3);
  const after = async ({ after: [last] = [0] }: any) => {
    const rest = range(last + 1, 10).map((id) => ({ id }));
    return { records: rest.slice(0, 3), body: { total: rest.length } };
  };
  for (const pages of [
    offsetPaginate<any>(api.source, { key: 'id', limit: 3 }),
    pageNumberPaginate<any>(api.source, { key: 'id' }),
    keysetPaginate<any>(after, { key: 'id' }),
  ])
    expect(codes(await walk(pipe(pages, check())))).toEqual([]);
});

describe('across runs', () => {
  test.each([
    [5, undefined],
    [6, 'TOTAL_MISMATCH'],
  ])('a walk of 5 ids, one page per run, meets a total of %i', async (total, code) => {
    const { pages } = totalled([[1, 2], [2, 3, 4], [5]], [total, total, total]);
    const sink = memorySink();
    for (const _ of range(1, 2)) await walk(pipe(pages, once, check(), pageBudget(1)), sink);
    let result;
    do result = await walk(pipe(pages, once, check(), pageBudget(1)), sink);
    while (result.error?.code === 'BUDGET_EXCEEDED');
    expect([result.error?.code, result.report ? codes(result) : []]).toEqual([code, []]);
  });

  test('leaves no state once the walk is done', async () => {
    const sink = memorySink();
    await walk(pipe(totalled([[1], [2], [3]], [3, 3, 3]).pages, check()), sink);
    expect([...(await sink.read()).state.keys()].toSorted()).toEqual(['meta', 'walk']);
  });

  test('says so if it joins in the middle of a walk', async () => {
    const { pages } = totalled([[1], [2]], [2, 2]);
    const sink = memorySink();
    await walk(pipe(pages, pageBudget(1)), sink);
    expect(codes(await walk(pipe(pages, check()), sink))).toEqual(['TOTAL_UNCHECKED']);
  });

  test.each([
    ['any', 0, 1, undefined, []],
    ['any', 1, 2, 'TOTAL_MISMATCH', []],
    ['asc', 0, 1, undefined, []],
    ['asc', 1, 1, undefined, ['TOTAL_MISMATCH']],
  ] as const)('a rewind in %s order, with %i hidden', async (order, hidden, rewinds, code, warnings) => {
    const { api, pages } = timed(7, 'asc', hidden);
    api.before = failOn([3]);
    const result = await walk(
      pipe(pages, rewindOnExpire(), dedupeByWatermark<any>({ id: 'id', time: 'ts', order }), check()),
    );
    expect([result.report.rewinds, result.error?.code, codes(result)]).toEqual([rewinds, code, warnings]);
  });

  test('checks each walk against the total of its own query', async () => {
    const { api, pages } = timed(5);
    const pipeline = pipe(pages, dedupeByWatermark<any>({ id: 'id', time: 'ts' }), check());
    const sink = memorySink();
    await walk(pipeline, sink);
    api.rows.push(row(6, 600));
    const result = await walk(pipeline, sink);
    expect([result.got, codes(result)]).toEqual([range(1, 6), []]);
  });
});

describe('a walk that dedupeByWatermark ends early', () => {
  const { pages } = totalled([[9, 8], [2], [1]], [4, 4, 4]);
  const dedupe = dedupeByWatermark<any>({ id: 'id', time: 'ts', order: 'desc' });

  test('is unchecked', async () => {
    expect(codes(await walk(pipe(pages, dedupe, check()), memorySink(), { since: T(5) }))).toEqual(['TOTAL_UNCHECKED']);
  });

  test('is named on the next walk, if the check stands too early to see it', async () => {
    const sink = memorySink();
    await walk(pipe(pages, check(), dedupe), sink, { since: T(5) });
    const { report } = await walk(pipe(pages, check(), dedupe), sink);
    expect(report.warnings).toContainEqual(expect.stringContaining('put verifyTotal after it'));
  });
});

describe('a manifest', () => {
  const against = (manifest, options = {}) =>
    walk(pipe(totalled([[1, 2], [3]], []).pages, check({ total: undefined, manifest })), memorySink(), options);

  test("is asked once, for the walk's range", async () => {
    const manifest = vi.fn(async () => 3);
    expect(codes(await against(manifest, { since: T(0), until: T(9) }))).toEqual([]);
    expect(manifest.mock.calls).toEqual([[{ since: new Date(T(0)), until: new Date(T(9)) }]]);
  });

  test('fails on a higher count, and warns of a lower one', async () => {
    expect((await against(() => 4)).error.code).toBe('TOTAL_MISMATCH');
    expect(codes(await against(() => 2))).toEqual(['TOTAL_MISMATCH']);
  });

  test('names the ids that are missing, though the count agrees', async () => {
    expect((await against(() => new Set(['1', 2, 7]))).error.message).toContain(
      "1 of the manifest's 3 ids were not read: [ '7' ]",
    );
    expect(codes(await against(() => [1, '2', 3n]))).toEqual([]);
  });

  test('is refused if it lists records', async () => {
    expect((await against(() => [{ id: 1 }])).error.code).toBe('BAD_RESPONSE');
  });

  test('passes its own error on, thrown or rejected', async () => {
    const error = new Error('no file');
    const throwing = () => {
      throw error;
    };
    expect((await against(throwing)).error).toBe(error);
    expect((await against(() => Promise.reject(error))).error).toBe(error);
  });
});

test('stops counting at maxIds, and says so', async () => {
  const sink = memorySink();
  const result = await walk(pipe(totalled([[1, 2], [3], [4], [5]], [9, 9, 9, 9]).pages, check({ maxIds: 2 })), sink);
  expect([result.got, codes(result)]).toEqual([range(1, 5), ['TOTAL_UNCHECKED']]);
  expect([...(await sink.read()).state.keys()].toSorted()).toEqual(['meta', 'walk']);
});

test('fails if no record has the id', async () => {
  expect((await walk(pipe(totalled([[1, 2]], [2]).pages, check({ id: 'uid' })))).error.code).toBe('BAD_RECORD');
});

test.each([
  { total: undefined },
  { header: 'x-total' },
  { total: undefined, header: '' },
  { total: undefined, manifest: 5 },
  { id: undefined },
  { tolerance: -1 },
  { action: 'ignore' },
  { maxIds: 0 },
])('refuses %o', (options) => expect(() => check(options)).toThrow(/^verifyTotal: /));

test.each([
  ['is not checked if pages were read without it in between', false, ['TOTAL_UNCHECKED']],
  ['is checked if every run had it', true, []],
])('a walk of several runs %s', async (_, inSecondRun, expected) => {
  const { pages } = totalled(
    [
      [1, 2],
      [3, 4],
      [5, 6],
    ],
    [6, 6, 6],
  );
  const sink = memorySink();
  await walk(pipe(pages, check(), pageBudget(1)), sink);
  await walk(inSecondRun ? pipe(pages, check(), pageBudget(1)) : pipe(pages, pageBudget(1)), sink);
  const last = await walk(pipe(pages, check()), sink);
  expect([last.error, codes(last), last.got]).toEqual([undefined, expected, range(1, 6)]);
});
