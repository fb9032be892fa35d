import { setTimeout as sleep } from 'node:timers/promises';
import { pipe, tap } from 'rxjs';
import { expect, test } from 'vitest';
import { cursorPaginate, dedupeByWatermark, httpSource, keysetPaginate, memorySink, pageBudget } from 'rx-pagesync';
import { serve } from '../support/http.js';
import { T, ids, row, run } from '../support/lists.js';

const ROWS = Array.from({ length: 14 }, (_, n) => row(n, n));

/** A slow API with one row a page, which ignores `until`. `ahead` is how many later requests had begun as each page passed. */
async function slowList({ failAt = -1 } = {}) {
  const api = await serve(async ({ query }) => {
    const next = Number(query.after ?? -1) + 1;
    await sleep(15);
    return next === failAt ? { status: 400 } : { body: ROWS.slice(next, next + 1) };
  });
  let begun = 0;
  const ahead: number[] = [];
  const source = httpSource({ url: api.url, query: ({ after }) => ({ after: after?.[0] }) });
  const pipeline = pipe(
    keysetPaginate((request) => (begun++, source(request)), { key: 'id' }),
    tap(({ index }) => ahead.push(begun - index - 1)),
    dedupeByWatermark<any>({ id: 'id', time: 'ts', order: 'asc' }),
  );
  return { api, ahead, pipeline, sink: memorySink<any>() };
}

test('in a long walk of a slow API, the next request leaves before the operators get a page', async () => {
  const { ahead, pipeline, sink } = await slowList();
  await run(pipeline, sink);
  expect(ids(sink.records)).toEqual(ids(ROWS));
  expect([ahead.slice(0, 8), ahead.slice(10)]).toEqual([Array(8).fill(0), [1, 1, 1, 1, 0]]);
});

test('a walk that may end at its bound wastes no request', async () => {
  const { ahead, pipeline, sink } = await slowList();
  await run(pipeline, sink, { until: T(12) });
  expect([sink.records.length, ahead]).toEqual([12, Array(13).fill(0)]);
});

test('a failure of that request does not overtake the page', async () => {
  const { pipeline, sink } = await slowList({ failAt: 12 });
  expect((await run(pipeline, sink)).error).toMatchObject({ code: 'REQUEST_FAILED' });
  expect(sink.records).toHaveLength(12);
});

test('a budget holds', async () => {
  const { api, pipeline, sink } = await slowList();
  expect((await run(pipe(pipeline, pageBudget(12)), sink)).error).toMatchObject({ code: 'BUDGET_EXCEEDED' });
  expect([sink.records.length, api.requests.length]).toEqual([12, 12]);
});

test('a source may refill one array for each request', async () => {
  const { api, sink } = await slowList();
  const source = httpSource({ url: api.url, query: ({ cursor }) => ({ after: cursor }) });
  const records: any[] = [];
  const refilling = async (request) => {
    records.length = 0;
    records.push(...(await source(request)).records);
    return { records, body: { next: records[0] && String(records[0].id) } };
  };
  await run(cursorPaginate(refilling, { next: 'next' }), sink);
  expect(ids(sink.records)).toEqual(ids(ROWS));
});
