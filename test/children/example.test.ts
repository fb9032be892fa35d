import { expect, test } from 'vitest';
import { memorySink } from 'rx-pagesync';
import { syncIssues } from '../../examples/children/issues.js';
import { collect } from '../backfill/support.js';
import { serve } from '../support/http.js';

test('the example syncs the issues of every repository that it may read', async () => {
  const issue = { number: 1, updatedAt: '2024-05-01T10:00:00.500Z' };
  const api = await serve(({ url, query }) => {
    if (url.pathname === '/repos') return { body: query.after ? [] : [{ id: 1 }, { id: 2 }, { id: 3 }] };
    if (url.pathname === '/repos/2/issues') return { status: 404, body: { message: 'Not Found' } };
    return { body: query.after_ts ? [] : [issue] };
  });
  const sink = memorySink();
  const { error } = await collect(syncIssues(api.url, (name) => sink.fork(name)));
  expect(error.failures).toMatchObject([{ id: '2', error: { status: 404 } }]);
  expect(sink.records.toSorted((a, b) => a.repo - b.repo)).toEqual([1, 3].map((repo) => ({ ...issue, repo })));
});
