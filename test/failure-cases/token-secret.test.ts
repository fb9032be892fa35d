import { inspect } from 'node:util';
import { pipe } from 'rxjs';
import { cursorPaginate, httpSource, memorySink, traceTap } from 'rx-pagesync';
import { expect, test } from 'vitest';
import { serve } from '../support/http.js';
import { ids, row, run } from '../support/lists.js';

test('a key inside a token that is an address is not stored, and the walk resumes with a rotated one', async () => {
  let key = 'fake-123';
  const { url } = await serve(({ query: { api_key, page = 1, sig } }) => {
    if (api_key !== key || (page !== 1 && sig !== 'made-by-api')) return { status: 403 };
    if (page === '3' && key === 'fake-123') return { status: 400, body: { error: `bad call with ${key}` } };
    const next = page === '3' ? null : `/items?page=${Number(page) + 1}&api_key=${key}&sig=made-by-api`;
    return { body: { data: [row(Number(page), 1)], next } };
  });
  const trace: unknown[] = [];
  const pipeline = () =>
    pipe(
      cursorPaginate(httpSource({ url: ({ cursor }) => url + (cursor ?? `/items?api_key=${key}`), records: 'data' }), {
        next: 'next',
      }),
      traceTap((line) => void trace.push(line)),
    );
  const sink = memorySink();
  const { error } = await run(pipeline(), sink);
  expect(error.status).toBe(400);
  expect(inspect([error, trace, await sink.read()], { depth: null, maxStringLength: null })).not.toContain(key);
  key = 'fake-456';
  expect([(await run(pipeline(), sink)).error, ids(sink.records)]).toEqual([undefined, [1, 2, 3]]);
});
