import { pipe } from 'rxjs';
import {
  cursorPaginate,
  dedupeByWatermark,
  httpSource,
  keysetPaginate,
  memorySink,
  offsetPaginate,
  pageNumberPaginate,
  verifyTotal,
} from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { serve } from '../support/http.js';
import { type Row, T, row } from '../support/lists.js';
import { from, itemsApi, walk } from './support.js';

describe('an API that ignores the paging parameter', () => {
  const query = ({ offset, page, cursor, after }) => ({ skip: offset ?? page ?? cursor ?? after?.[0], limit: 2 });

  test.each([
    ['offsetPaginate', (api) => offsetPaginate<any>(api, { key: 'id', limit: 2 })],
    ['pageNumberPaginate', (api) => pageNumberPaginate<any>(api, { key: 'id' })],
    ['keysetPaginate', (api) => keysetPaginate<any>(api, { key: 'id' })],
    ['cursorPaginate', (api) => cursorPaginate<any>(api, { next: 'next' })],
  ])('is a loop to %s within a few requests, though dedupe hides the repeats', async (_name, paginator) => {
    const api = await itemsApi(({ query: { skip = 0 } }) => ({
      body: { data: [{ id: 1 }, { id: 2 }], total: 3, next: Number(skip) + 2 },
    }));
    const { error, got, report } = await walk(
      pipe(paginator(api.source({ query })), dedupeByWatermark<any>({ id: 'id' })),
    );
    expect([error.code, got, report.done]).toEqual(['PAGINATION_LOOP', [1, 2], false]);
    expect(api.requests.length).toBeLessThanOrEqual(5);
  });
});

describe('an API that shows only the first four results of a query', () => {
  const letters = ['a', 'b', 'c', 'd', 'e', 'f'];
  const spread = letters.map((id, index) => row(id, index + 1));
  const tied = letters.map((id) => row(id, 1));

  async function windowed(rows: Row[]) {
    const api = await itemsApi(({ query: { since, after_id = '', offset = 0 } }) => {
      const found = from(rows, since).filter(({ id }) => id > after_id);
      const end = Number(offset) + 2;
      const next = end < Math.min(4, found.length) ? end : null;
      return end > 4 ? { status: 400 } : { body: { data: found.slice(end - 2, end), total: found.length, next } };
    });
    return api.source({
      query: ({ since, offset, cursor, after }) => ({ since, offset: offset ?? cursor, after_id: after?.[0] }),
    });
  }
  const dedupe = dedupeByWatermark<any>({ id: 'id', time: 'ts', order: 'asc' });
  const total = verifyTotal<any>({ id: 'id', total: 'total' });
  const run = (pipeline) => walk(pipeline, memorySink(), { since: T(0) });
  const capped = [
    ['offsets', (api) => offsetPaginate<any>(api, { key: ['ts', 'id'], limit: 2, cap: 4 })],
    ['tokens', (api) => cursorPaginate<any>(api, { next: 'next', cap: 4 })],
  ] as const;

  test.each(capped)('gives all six by %s, once the cap is declared', async (_name, paginator) => {
    const { got, report } = await run(pipe(paginator(await windowed(spread)), dedupe, total));
    expect([got, report.done, report.warnings.join()]).toEqual([letters, true, expect.not.stringContaining('TOTAL')]);
  });

  test('fails on 4 of 6 if it is not', async () => {
    const api = await windowed(spread);
    const byToken = await run(pipe(cursorPaginate(api, { next: 'next' }), dedupe, total));
    expect(byToken.error).toMatchObject({ code: 'TOTAL_MISMATCH', message: expect.stringMatching(/ 4 .* 6\./) });
    const byOffset = await run(pipe(offsetPaginate(api, { key: ['ts', 'id'], limit: 2 }), dedupe));
    expect([byOffset.error.status, byOffset.report.done]).toEqual([400, false]);
  });

  test.each(capped)('fails by name by %s when one time fills the window', async (_name, paginator) => {
    expect((await run(pipe(paginator(await windowed(tied)), dedupe))).error.code).toBe('KEY_NOT_UNIQUE');
  });

  test('gives six records of one time when it is walked by id', async () => {
    expect((await run(pipe(keysetPaginate(await windowed(tied), { key: 'id' }), dedupe, total))).got).toEqual(letters);
  });
});

describe('GraphQL errors beside partial data', () => {
  async function items(options = {}) {
    let tries = 0;
    const { url } = await serve(({ text }) => {
      const page = (nodes, hasNextPage) => ({ items: { nodes, pageInfo: { hasNextPage, endCursor: 'p2' } } });
      if (!JSON.parse(text).variables.after) return { body: { data: page([row('a', 1)], true) } };
      if (tries++ === 0)
        return { body: { data: page([row('b', 2), null], false), errors: [{ message: 'timed out' }] } };
      return { body: { data: page([row('b', 2), row('c', 3)], false) } };
    });
    const api = httpSource({
      url: `${url}/graphql`,
      body: ({ cursor }) => ({ query: '{ items }', variables: { after: cursor } }),
      records: 'data.items.nodes',
      backoff: 0,
      ...options,
    });
    return cursorPaginate(api, { next: 'data.items.pageInfo.endCursor', hasMore: 'data.items.pageInfo.hasNextPage' });
  }

  test('are tried again with no option set', async () => {
    expect(await walk(await items())).toMatchObject({ got: ['a', 'b', 'c'], report: { retries: 1, done: true } });
  });

  test('commit nothing of their page when no retry is left', async () => {
    const pipeline = await items({ retries: 0 });
    const sink = memorySink();
    expect(await walk(pipeline, sink)).toMatchObject({ got: ['a'], error: { code: 'BAD_RESPONSE' } });
    expect((await walk(pipeline, sink)).got).toEqual(['a', 'b', 'c']);
  });
});
