import fc from 'fast-check';
import { CursorExpiredError } from 'rx-pagesync';
import { type ApiOptions, apiEvents, simulatedApi } from 'rx-pagesync/testing';
import { describe, expect, onTestFinished, test } from 'vitest';

const START = Date.UTC(2040, 0, 1, 12);
const { signal } = new AbortController();

/** Records 101 to 105, a second apart, two a page. */
function filled(options: ApiOptions) {
  const api = simulatedApi({ pageSize: 2, ...options });
  for (let n = 0; n < 5; n++) {
    api.apply({ type: 'insert' });
    api.apply({ type: 'tick', ms: 1000 });
  }
  const ask = async (request = {}) => {
    const { records, body, headers } = await api.source({ ...request, signal });
    return { ids: records.map(({ id }) => id), records, body, headers };
  };
  const listen = async (listenOptions = {}) => {
    const server = await api.listen(listenOptions);
    onTestFinished(() => server.close());
    return server.url;
  };
  return { api, ask, listen };
}

const second = (n: number) => new Date(START + 1000 * n);

describe('as a source', () => {
  test('a keyset page follows its key, in each order', async () => {
    const after = [second(2).toISOString(), 103];
    expect((await filled({ style: 'keyset' }).ask({ after })).ids).toEqual([104, 105]);
    expect((await filled({ style: 'keyset', order: 'desc' }).ask({ after })).ids).toEqual([102, 101]);
    expect((await filled({ style: 'keyset', inclusive: true }).ask({ after })).ids).toEqual([103, 104]);
    expect((await filled({ style: 'keyset', order: 'any' }).ask({ after: [101] })).ids).toEqual([102, 103]);
  });

  test('a key that is not the sort key is refused, with the right one named', async () => {
    await expect(filled({ style: 'keyset' }).ask({ after: [103] })).rejects.toMatchObject({
      message: expect.stringContaining('sorted by updatedAt, then id'),
      retryable: false,
    });
  });

  test('a token goes by three names, keeps its range, and is null at the end', async () => {
    const { ask } = filled({ style: 'cursor' });
    const { ids, body } = await ask({ since: second(1), until: second(4) });
    expect([ids, body.next_cursor, body.nextCursor]).toEqual([[102, 103], body.next, body.next]);
    expect(await ask({ cursor: body.next })).toMatchObject({ ids: [104], body: { next: null, hasMore: false } });
  });

  test('offsets and page numbers shift, and limit is capped', async () => {
    const [byOffset, byPage] = [filled({ style: 'offset' }), filled({ style: 'page' })];
    for (const { api } of [byOffset, byPage]) api.apply({ type: 'delete', row: 0 });
    expect((await byOffset.ask({ offset: 1, limit: 50 })).ids).toEqual([103, 104]);
    expect((await byOffset.ask({ offset: 1, limit: 1 })).ids).toEqual([103]);
    expect((await byPage.ask({ page: 2 })).ids).toEqual([104, 105]);
  });

  test('an update moves a record on in time, even if the clock has not moved', () => {
    const api = simulatedApi({ style: 'keyset' });
    api.apply({ type: 'insert' });
    api.apply({ type: 'update', row: 0 });
    expect(api.versions().map(({ updatedAt }) => Date.parse(updatedAt) - START)).toEqual([0, 1]);
    expect(api.records()).toEqual(api.versions().slice(1));
  });

  test('records take the shape that is asked for, and a reader cannot change them', async () => {
    const shape = { fields: { id: 'key', time: 'at' }, times: 's', revision: 'rev', id: (n) => `t${n}` } as const;
    const { ask, api } = filled({ style: 'cursor', ...shape, record: (n) => ({ fare: n }) });
    (await ask()).records[0].fare = 0;
    expect(api.records()[0]).toEqual({ key: 't1', at: START / 1000, rev: 1, fare: 1 });
  });

  test.each(['cursor', 'keyset'] as const)('an expiry kills the %s positions that came before it', async (style) => {
    const { api, ask } = filled({ style });
    const next = async () => ({ cursor: (await ask()).body.next, after: [second(1), 102] });
    const old = await next();
    api.apply({ type: 'expire' });
    await expect(ask(old)).rejects.toBeInstanceOf(CursorExpiredError);
    expect((await ask(await next())).ids).toEqual([103, 104]);
  });

  test.each([
    [{ type: 'short' }, [[101, 102], [103], [104, 105]]],
    [{ type: 'empty' }, [[101, 102], [], [103, 104], [105]]],
    [{ type: 'reorder' }, [[101, 102], [105], [103, 104], []]],
    [{ type: 'replay', back: 1 }, [[101, 102], [101, 102], [103, 104], [105]]],
  ] as const)('%o hits one request', async (event, expected) => {
    const { api, ask } = filled({ style: 'cursor' });
    const pages = [await ask()];
    api.apply(event);
    while (pages.at(-1)!.body.next) pages.push(await ask({ cursor: pages.at(-1)!.body.next }));
    expect(pages.map(({ ids }) => ids)).toEqual(expected);
    expect(api.requests).toBe(expected.length);
  });

  test('a cap ends a query early', async () => {
    const { ask } = filled({ style: 'cursor', cap: 3 });
    expect(await ask({ cursor: (await ask()).body.next })).toMatchObject({ ids: [103], body: { next: null } });
  });

  test('a feed gives the changes since its sync token, deletes too', async () => {
    const { api, ask } = filled({ style: 'cursor', feed: true, pageSize: 9 });
    const { syncToken } = (await ask()).body;
    api.apply({ type: 'update', row: 3, late: 1000 });
    api.apply({ type: 'delete', row: 0 });
    expect((await ask({ syncToken })).records).toMatchObject([{ id: 104 }, { id: 101, deleted: true }]);
  });

  test('the same events give the same answers', () =>
    fc.assert(
      fc.asyncProperty(fc.array(apiEvents({ style: 'link', lateness: '1m' })), async (events) => {
        const [one, other] = [filled({ style: 'link' }), filled({ style: 'link' })];
        for (const event of events) expect(one.api.apply(event)).toEqual(other.api.apply(event));
        expect(await one.ask().catch(String)).toEqual(await other.ask().catch(String));
      }),
      { seed: 1 },
    ));
});

describe('over HTTP', () => {
  const idsAt = async (url: string, init?: RequestInit) =>
    ((await (await fetch(url, init)).json()) as any).records.map(({ id }) => id);

  test('links lead through the list, and Date is the virtual clock', async () => {
    const first = await fetch(await filled({ style: 'link' }).listen());
    expect(first.headers.get('date')).toBe(second(5).toUTCString());
    expect(await idsAt(/<(.*)>/.exec(first.headers.get('link')!)![1])).toEqual([103, 104]);
  });

  test("parameters go by the user's names, in the query or in a JSON body", async () => {
    const url = await filled({ style: 'keyset' }).listen({ parameters: { afterTime: 'ts' } });
    const ts = second(2).toISOString();
    expect(await idsAt(`${url}?ts=${ts}&after_id=103&limit=1`)).toEqual([104]);
    expect(await idsAt(url, { method: 'POST', body: JSON.stringify({ ts, after_id: 102 }) })).toEqual([103, 104]);
  });

  test('faults are statuses and resets', async () => {
    const { api, listen } = filled({ style: 'keyset' });
    const url = await listen();
    for (const how of [429, 503, 'reset'] as const) api.apply({ type: 'fail', with: how });
    api.apply({ type: 'expire' });
    expect((await fetch(url)).headers.get('retry-after')).toBe('0');
    expect((await fetch(url)).status).toBe(503);
    await expect(fetch(url)).rejects.toThrow('fetch failed');
    expect((await fetch(`${url}?after_time=${second(1).toISOString()}`)).status).toBe(410);
  });

  test.each(['?since=soon', '?limit=0', '?cursor=made-up'])('%s is a 400', async (query) => {
    expect((await fetch((await filled({ style: 'cursor' }).listen()) + query)).status).toBe(400);
  });
});

test.each([
  [{}, /simulatedApi: style must be one of/],
  [{ style: 'keyset', lateness: 'soon' }, /lateness must be/],
  [{ style: 'keyset', broken: 'cyclesTokens' }, /broken must be one of/],
  [{ style: 'keyset', cap: 5 }, /cap must be left out/],
  [{ style: 'link', feed: true }, /the style of a feed/],
  [{ style: 'link', pagesize: 5 }, /no option 'pagesize'/],
])('%o is refused', (options, message) => {
  expect(() => simulatedApi(options as any)).toThrow(message);
});

test.each([
  { type: 'nudge' },
  { type: 'tick' },
  { type: 'tick', ms: -1 },
  { type: 'update' },
  { type: 'insert', count: 0.5 },
])('the event %o is refused', (event) => {
  expect(() => simulatedApi({ style: 'link' }).apply(event as any)).toThrow(/^simulatedApi: .* must be/);
});
