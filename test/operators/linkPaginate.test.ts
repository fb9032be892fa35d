import { pipe } from 'rxjs';
import { dedupeByWatermark, httpSource, linkPaginate, memorySink, pageBudget, rewindOnExpire } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { replies } from '../http/support.js';
import { serve } from '../support/http.js';
import { ids, row, run } from '../support/lists.js';
import { paginatorLaws } from '../support/operator-laws.js';

const page = (id, more = {}, link?) => ({ body: { data: id ? [row(id, 1)] : [], ...more }, headers: link && { link } });
const walk = async (list, options = {}) => {
  const [{ url, requests }, sink] = [await replies(...list), memorySink()];
  const result = await run(linkPaginate(httpSource({ url: `${url}/v1/items?a=1`, records: 'data' }), options), sink);
  return { ...result, got: ids(sink.records), paths: requests.map((seen) => seen.url.href.slice(url.length)) };
};

paginatorLaws((source) => linkPaginate(source));

describe('the Link header', () => {
  test.each([
    ['</n>; rel="next"', '/n'],
    ['</n>;rel=next', '/n'],
    ['</n>; REL="Next"', '/n'],
    ['</n> ; rel = "next"', '/n'],
    ['</p>; rel="prev", </n>; rel="next", </l>; rel="last"', '/n'],
    [['</p>; rel="prev"', '</n>; rel="next"'], '/n'],
    ['</n>; rel="last next"', '/n'],
    ['</p>; title="a, b; rel=next"; rel="prev", </n>; rel="next"', '/n'],
    ['</x>; rel="next"; anchor="/other", </n>; rel="next"', '/n'],
    ['</n?f=a,b;c&t=x%2By%3D>; rel="next"', '/n?f=a,b;c&t=x%2By%3D'],
    ['<?after=5>; rel="next"', '/v1/items?after=5'],
    ['<../v2/items>; rel="next"', '/v2/items'],
    ['</n>; rel="next",', '/n'],
  ])('%j leads to %s', async (link, path) => {
    expect(await walk([page('a', {}, link), page('b')])).toMatchObject({
      got: ['a', 'b'],
      paths: ['/v1/items?a=1', path],
    });
  });

  test.each([undefined, '', '</p>; rel="prev"', '</n>; rel="next-archive"', '</p>; title="; rel=next"; rel=prev'])(
    '%j ends the walk',
    async (link) => {
      expect(await walk([page('a', {}, link)])).toMatchObject({ got: ['a'], report: { done: true, warnings: [] } });
    },
  );

  test.each(['/n; rel="next"', '</n; rel="next"', '</p>; rel="prev" </n>; rel="next"', "</n>; rel='next'"])(
    'the malformed %j is never an end',
    async (link) => {
      const { error, got } = await walk([page('a', {}, link), page('b')]);
      expect(error?.code ?? got.join()).toMatch(/^(BAD_RESPONSE|a,b)$/);
    },
  );
});

test('follows a link in the body, over empty pages, from the address that answered', async () => {
  const moved = { status: 307, headers: { location: '/v2/items' } };
  const list = [moved, page('a', { '@odata.nextLink': 'p/2' }), page('', { '@odata.nextLink': '3' }), page('b')];
  expect(await walk(list, { next: '@odata.nextLink' })).toMatchObject({
    got: ['a', 'b'],
    paths: ['/v1/items?a=1', '/v2/items', '/v2/p/2', '/v2/p/3'],
  });
});

test('ends on hasMore although there is a link, and fails on hasMore with none', async () => {
  const options = { next: 'next', hasMore: 'more' };
  expect((await walk([page('a', { next: '/n', more: false })], options)).report.done).toBe(true);
  expect((await walk([page('a', { more: true })], options)).error.code).toBe('BAD_RESPONSE');
});

test.each([5, { href: '/n' }, 'http://['])('fails on the link %j', async (next) => {
  expect((await walk([page('a', { next })], { next: 'next' })).error.code).toBe('BAD_RESPONSE');
});

test('passes on what next throws', async () => {
  const error = new Error('mine');
  const next = () => {
    throw error;
  };
  expect((await walk([page('a')], { next })).error).toBe(error);
});

test('names a cycle of links', async () => {
  const list = [page('a', {}, '</1>; rel=next'), page('b', {}, '</2>; rel=next'), page('c', {}, '</1>; rel=next')];
  expect((await walk(list)).error.code).toBe('PAGINATION_LOOP');
});

test('warns when there is no Link header, but the body has a link', async () => {
  expect((await walk([page('a', { links: { next: '/n' } })])).report.warnings).toEqual([
    expect.stringMatching(/^TOKEN_NOT_FOUND: .*links\.next/),
  ]);
});

test.each([
  ['page=2&per_page=50', 'pageNumberPaginate'],
  ['page%5Bnumber%5D=2', 'pageNumberPaginate'],
  ['page=2&updated_after=2030-01-01', 'pageNumberPaginate'],
  ['page=2&created_after=1893456000', 'pageNumberPaginate'],
  ['page=2&access_token=abc', 'pageNumberPaginate'],
  ['offset=50', 'offsetPaginate'],
  ['$skip=50', 'offsetPaginate'],
  ['page=2&after=Y3Vyc29y', undefined],
  ['page=1&id_after=42', undefined],
  ['page=eyJpZCI6NX0', undefined],
  ['$skiptoken=5', undefined],
])('for a link with %s, the safe paginator to warn of is %s', async (query, safe) => {
  const { report } = await walk([page('a', {}, `</n?${query}>; rel=next`), page('b')]);
  expect(report.warnings).toEqual(safe ? [expect.stringMatching(new RegExp(`^LINK_IS_COUNTER: .*${safe}`))] : []);
});

test('gives a source of your own the link as it came, and reads fetch-style headers', async () => {
  const source = async ({ url }: any) => ({
    records: [{ id: url }],
    headers: new Headers(url ? {} : { Link: '</n>; rel="next"' }),
  });
  const sink = memorySink();
  await run(linkPaginate(source), sink);
  expect(ids(sink.records)).toEqual([undefined, '/n']);
});

describe('a feed', () => {
  async function feed(resync = false) {
    const state = { log: [row('a', 1), row('b', 2)] as any[], dead: '' };
    const { url, requests } = await serve(({ url, query }) => {
      if (url.pathname === state.dead) return { status: 410 };
      const at = Number(query.at ?? 0);
      const link =
        at + 1 < state.log.length ? { next: `/page?at=${at + 1}` } : { delta: `/delta?at=${state.log.length}` };
      return { body: { data: state.log.slice(at, at + 1), ...link } };
    });
    const pipeline = pipe(
      linkPaginate(httpSource({ url, records: 'data' }), { next: 'next', syncToken: 'delta' }),
      rewindOnExpire({ resync }),
      dedupeByWatermark({ id: 'id' }),
    );
    const sink = memorySink();
    await run(pipeline, sink);
    return { state, requests, pipeline, sink };
  }

  test('starts each walk at the last link of the one before, across restarts, and passes tombstones', async () => {
    const { state, requests, pipeline, sink } = await feed();
    state.log.push({ id: 'a', removed: true }, row('c', 3));
    for (let n = 0; n < 3; n++) await run(pipe(pipeline, pageBudget(1)), sink.fork());
    expect(sink.records).toEqual(state.log);
    expect(requests.slice(2).map(({ url }) => url.pathname + url.search)).toEqual([
      '/delta?at=2',
      '/page?at=3',
      '/delta?at=4',
    ]);
  });

  test('stops on a dead token', async () => {
    const { state, pipeline, sink } = await feed();
    state.dead = '/delta';
    expect((await run(pipeline, sink)).error).toMatchObject({
      code: 'CURSOR_EXPIRED',
      message: expect.stringContaining('resync: true'),
    });
  });

  test('reads everything again after a dead token, if told to', async () => {
    const { state, pipeline, sink } = await feed(true);
    state.dead = '/delta';
    expect((await run(pipeline, sink)).report.warnings).toEqual([expect.stringMatching(/^RESYNC/)]);
    expect(ids(sink.records)).toEqual(['a', 'b', 'a', 'b']);
  });
});

test.each([{ next: '' }, { cap: 0 }, { rel: 'next' }])('refuses the option %j at once', (options: any) => {
  expect(() => linkPaginate(async () => ({ records: [] }), options)).toThrow(/^linkPaginate: /);
});
