import { concatMap, of, pipe, retry } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, memorySink, pageBudget, rewindOnExpire } from 'rx-pagesync';
import { expect, test } from 'vitest';
import { failOn, ids, pagesApi, row, run } from '../support/lists.js';
import { operatorLaws } from '../support/operator-laws.js';

const six = () => pagesApi([...'abcdef'].map((id, n) => [row(id, n)]));
const paginate = (api) => cursorPaginate<any>(api.source, { next: 'next' });

operatorLaws(() => pageBudget(3));

test.each([1, 2, 5])('allows %i requests, behind a slow operator and with a long prefetch', async (pages) => {
  const [api, sink] = [six(), memorySink()];
  const slow = concatMap((page: any) => new Promise<any>((resolve) => setTimeout(resolve, 2, page)));
  const { error } = await run(pipe(paginate(api), slow, pageBudget(pages)), sink, { prefetch: 10 });
  expect([error.code, api.requests.length, sink.records.length]).toEqual(['BUDGET_EXCEEDED', pages, pages]);
});

test('is not spent by a list that ends on its last page', async () => {
  expect((await run(pipe(paginate(six()), pageBudget(6)), memorySink())).report.done).toBe(true);
});

test('counts across rewinds, also from inside them', async () => {
  const api = six();
  api.before = failOn([3]);
  const { error } = await run(
    pipe(paginate(api), pageBudget(5), rewindOnExpire(), dedupeByWatermark({ id: 'id' })),
    memorySink(),
  );
  expect([error.code, api.requests.length]).toEqual(['BUDGET_EXCEEDED', 6]);
});

test('starts no request after its duration', async () => {
  const [api, sink] = [six(), memorySink()];
  const { error } = await run(pipe(paginate(api), pageBudget({ duration: '30s' })), sink, {
    now: () => api.requests.length * 10_000,
  });
  expect([error.code, ids(sink.records)]).toEqual(['BUDGET_EXCEEDED', ['a', 'b', 'c']]);
});

test('is renewed for a retry() inside the pipeline', async () => {
  const sink = memorySink();
  await run(pipe(paginate(six()), pageBudget(2), retry(2)), sink);
  expect(ids(sink.records)).toEqual([...'abcdef']);
});

test('does not spend a renewed duration on the wait before a retry()', async () => {
  const [api, sink] = [six(), memorySink()];
  let waited = 0;
  const later = retry<any>({ count: 2, delay: () => of((waited += 60_000)) });
  await run(pipe(paginate(api), pageBudget({ duration: '20s' }), later), sink, {
    now: () => waited + api.requests.length * 10_000,
  });
  expect([ids(sink.records), waited]).toEqual([[...'abcdef'], 120_000]);
});

test.each([0, -1, 1.5, NaN, '5', {}, { duration: '5 minutes' }, null])('refuses %j', (limit) => {
  expect(() => pageBudget(limit as any)).toThrow(/^pageBudget: /);
});
