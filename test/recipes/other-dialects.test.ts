import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, httpSource, linkPaginate, rewindOnExpire } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { type Dialect, SIZE, iso, keepsThePromise, pageOf, standIn } from './dialect.js';

describe('GitLab keyset links', () => {
  keepsThePromise({
    pipeline(url) {
      const query = ({ since }) => ({ pagination: 'keyset', order_by: 'id', sort: 'asc', updated_after: since });
      return pipe(linkPaginate(httpSource({ url, query })), dedupeByWatermark({ time: 'updated_at', id: 'id' }));
    },
    answer({ url, query }, world) {
      expect(query).toMatchObject({ pagination: 'keyset', order_by: 'id', sort: 'asc' });
      const rows = world.live().filter(({ updated }) => iso(updated) >= (query.updated_after ?? ''));
      const { page } = pageOf(rows, ({ id }) => id, Number(query.id_after ?? 0));
      if (page.length === 0) return { body: [] };
      const link = `<${url.origin}/?${new URLSearchParams({ ...query, id_after: `${page.at(-1)!.id}` }).toString()}>; rel="next"`;
      return { headers: { link }, body: page.map(({ id, seq, updated }) => ({ id, seq, updated_at: iso(updated) })) };
    },
    seqOf: (issue) => issue.seq,
    throttle: { status: 429, headers: { 'RateLimit-Reset': '1893456000' }, body: 'Retry later' },
    // Only an empty page ends this list, and an insert ahead of every request would never leave one.
    changeEvery: 2,
  });
});

describe('a silent result cap on times in whole minutes, as in Notion', () => {
  const CAP = 4 * SIZE;
  const minute = ({ updated }) => updated - (updated % 60_000);
  const notion: Dialect = {
    pipeline(url) {
      const api = httpSource({
        url,
        body: ({ cursor, since }) => ({
          start_cursor: cursor,
          filter: since && { timestamp: 'last_edited_time', last_edited_time: { on_or_after: since } },
          sorts: [{ timestamp: 'last_edited_time', direction: 'ascending' }],
        }),
        records: 'results',
      });
      return pipe(
        cursorPaginate(api, { next: 'next_cursor', cap: (body) => body.request_status?.type === 'incomplete' }),
        dedupeByWatermark({ time: 'last_edited_time', id: 'id', order: 'asc', version: 'content', lookback: '2m' }),
      );
    },
    answer({ text }, world) {
      const { start_cursor, filter } = JSON.parse(text);
      const { after, served = 0 } = world.open(start_cursor);
      const rows = world.live().filter((row) => iso(minute(row)) >= (filter?.last_edited_time.on_or_after ?? ''));
      const { page, next } = pageOf(rows, (row) => minute(row) + row.id, after, 2 * SIZE);
      const capped = next && served + page.length >= CAP;
      return {
        body: {
          results: page.map((row) => ({ id: row.id, seq: row.seq, last_edited_time: iso(minute(row)) })),
          next_cursor: next && !capped ? world.token({ after: next, served: served + page.length }) : null,
          ...(capped && { request_status: { type: 'incomplete' } }),
        },
      };
    },
    seqOf: (page) => page.seq,
    throttle: { status: 529, headers: { 'retry-after': '0' } },
    changeEvery: 2,
    rows: 80,
  };
  keepsThePromise(notion);

  test('fails by name when one minute fills the cap', async () => {
    const { world, sync } = await standIn({ ...notion, rows: 0 });
    for (let n = 0; n <= CAP; n++) world.insert();
    expect((await sync()).error.code).toBe('KEY_NOT_UNIQUE');
  });
});

test('a list with no time, as in Kubernetes, is one snapshot a walk across an expiry', async () => {
  const { world, hooks, sink, sync } = await standIn({
    pipeline(url) {
      const api = httpSource({ url, query: ({ cursor }) => ({ limit: 500, continue: cursor }), records: 'items' });
      return pipe(
        cursorPaginate(api, { next: 'metadata.continue' }),
        rewindOnExpire(),
        dedupeByWatermark({ id: 'metadata.uid', version: 'metadata.resourceVersion' }),
      );
    },
    answer({ query }, world) {
      const { after, expired } = world.open(query.continue);
      if (expired) return { status: 410, body: { reason: 'Expired' } };
      const { page, next } = pageOf(world.live(), ({ id }) => id, after);
      const items = page.map(({ id, seq }) => ({ metadata: { uid: id, resourceVersion: seq } }));
      return { body: { metadata: { continue: next ? world.token({ after: next }) : '' }, items } };
    },
    seqOf: (item) => item.metadata.resourceVersion,
    throttle: { status: 429 },
  });
  hooks.before = (count) => {
    if (count !== 3) return;
    world.epoch++;
    world.change(world.log[0]);
  };
  expect((await sync()).report).toMatchObject({ done: true, rewinds: 1 });
  expect(sink.records.map(({ metadata }) => metadata.resourceVersion).toSorted((a, b) => a - b)).toEqual(
    world.log.map(({ seq }) => seq),
  );
});
