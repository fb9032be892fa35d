import { pipe } from 'rxjs';
import { dedupeByWatermark, keysetPaginate, listDeadLetters, memorySink, readStatus, resetState } from 'rx-pagesync';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { range } from '../support/counted-list.js';
import { T, ids, ms, row } from '../support/lists.js';
import { codesOf, filteringApi, from, itemsApi, walk } from './support.js';

const FROM_T0 = { since: T(0) };

describe('more records at one time than a page holds', () => {
  const rows = [row('a', 1), row('b', 1), row('c', 1), row('d', 2)];
  const serveRows = () =>
    itemsApi(({ query: { since, after_id } }) => {
      const rest = from(rows, since).filter(({ id, ts }) => !after_id || ts !== since || id > after_id);
      return { body: { data: rest.slice(0, 2) } };
    });
  const dedupe = dedupeByWatermark<any>({ id: 'id', time: 'ts', lookback: 0 });

  test('arrive once with a tie-breaker', async () => {
    const query = ({ after, since }) => ({ since: after?.[0] ?? since, after_id: after?.[1] });
    const pages = keysetPaginate((await serveRows()).source({ query }), { key: ['ts', 'id'] });
    expect((await walk(pipe(pages, dedupe), memorySink(), FROM_T0)).got).toEqual(['a', 'b', 'c', 'd']);
  });

  test('stop the walk by name without one, and the time is never nudged', async () => {
    const api = await serveRows();
    const query = ({ after, since }) => ({ since: after?.[0] ?? since });
    const pages = keysetPaginate(api.source({ query }), { key: 'ts', inclusive: true });
    const { error, report } = await walk(pipe(pages, dedupe), memorySink(), { since: T(1) });
    expect([error.code, report.floor, report.done]).toEqual(['KEY_NOT_UNIQUE', T(1), false]);
    expect(new Set(api.requests.map(({ query }) => query.since))).toEqual(new Set([T(1)]));
  });
});

test("a later record at exactly the watermark's time arrives once, though its id sorts first", async () => {
  const rows = [row('m', 5)];
  const api = await filteringApi(rows);
  const sink = memorySink();
  const poll = async () => (await walk(api.pipeline(), sink, FROM_T0)).report.delivered;
  expect(await poll()).toBe(1);
  rows.unshift(row('b', 5));
  expect([await poll(), await poll(), ids(sink.records)]).toEqual([1, 0, ['m', 'b']]);
});

describe.each(['UTC', 'America/New_York', 'Asia/Tokyo'])('with the process in %s', (zone) => {
  const HOUR = 3600;
  const useZone = () => {
    vi.stubEnv('TZ', zone);
    onTestFinished(() => void vi.unstubAllEnvs());
  };

  test("since names an instant, so the account's zone cannot shift it", async () => {
    useZone();
    const rows = [row('a', 13 * HOUR), row('b', 18 * HOUR)];
    const api = await itemsApi(({ query: { since } }) => ({
      body: { data: from(rows, /(Z|[+-]\d\d:\d\d)$/.test(since!) ? since : `${since}-05:00`) },
    }));
    api.clock = 20 * HOUR;
    expect((await walk(api.pipeline(), memorySink(), { since: T(12 * HOUR) })).got).toEqual(['a', 'b']);
    expect(api.requests[0]!.query.since).toBe('2030-01-01T12:00:00.000Z');
  });

  test('a time with no zone is refused until its zone is named', async () => {
    useZone();
    const api = await itemsApi(() => ({ body: { data: [{ id: 'a', ts: '2030-01-01 08:00:00' }] } }));
    api.clock = 20 * HOUR;
    expect((await walk(api.pipeline())).error).toMatchObject({
      code: 'BAD_RECORD',
      message: expect.stringContaining('zone'),
    });
    expect((await walk(api.pipeline({ zone: 'America/Bogota' }))).report.watermark).toBe(T(13 * HOUR));
    await expect(walk(api.pipeline(), memorySink(), { since: '2030-01-01 12:00' })).rejects.toThrow(/zone/);
  });
});

test('a record dated in the future is reported, delivered once, and hides nothing', async () => {
  const rows = [row('a', 1), { id: 'z', ts: '2031-06-01T00:00:00Z' }];
  const api = await filteringApi(rows);
  const sink = memorySink();
  api.clock = 10;
  const { report } = await walk(api.pipeline({ lookback: '1s' }), sink, FROM_T0);
  expect(codesOf(report.warnings)).toContain('FUTURE_DATED');
  expect(Date.parse(report.floor as string)).toBeLessThanOrEqual(ms(10));
  rows.splice(1, 0, row('b', 20));
  for (api.clock of [30, 5000]) await walk(api.pipeline({ lookback: '1s' }), sink, FROM_T0);
  expect(ids(sink.records)).toEqual(['a', 'z', 'b']);
});

describe('records with a null or missing time', () => {
  const serveNulls = () =>
    itemsApi(({ query: { since, cursor } }) => ({
      body:
        cursor || since !== undefined
          ? { data: [row('c', 3)], next: null }
          : { data: [{ id: 'a', ts: null }, { id: 'b' }], next: 'p2' },
    }));

  test('are seen, as a first walk sends no filter, and stop the run by default', async () => {
    const api = await serveNulls();
    const { error, reports } = await walk(api.pipeline());
    expect([api.requests[0]!.url.search, error.code, reports]).toEqual(['', 'BAD_RECORD', []]);
  });

  test('can be set aside and counted, and neither move the watermark nor end the walk', async () => {
    const sink = memorySink();
    const { got, reports } = await walk((await serveNulls()).pipeline(), sink, { deadLetters: true });
    expect(reports).toMatchObject([
      { deadLettered: 2, watermark: undefined, done: false },
      { deadLettered: 2, watermark: T(3), done: true },
    ]);
    expect([got, (await listDeadLetters(sink)).length]).toEqual([['c'], 2]);
  });
});

describe('a walk that fails on its second page', () => {
  async function failingOnce(first, second, status) {
    const state = { down: true };
    const api = await itemsApi(({ query: { since, cursor } }) => {
      if (!cursor) return { body: { data: from(first, since), next: 'p2' } };
      return state.down ? { status } : { body: { data: from(second, since), next: null } };
    });
    return { api, state };
  }
  const newestFirst = () => failingOnce([row('d', 4), row('c', 3)], [row('b', 2), row('a', 1)], 500);

  test.each(['desc', 'any'])('keeps its floor until the end, newest first, with order %s', async (order) => {
    const { api, state } = await newestFirst();
    const pipeline = api.pipeline({ order, lookback: 0 });
    const sink = memorySink();
    expect(await walk(pipeline, sink, FROM_T0)).toMatchObject({ error: { status: 500 }, report: { floor: T(0) } });
    state.down = false;
    expect(await walk(pipeline, sink, FROM_T0)).toMatchObject({ got: ['d', 'c', 'b', 'a'], report: { floor: T(4) } });
  });

  test('is refused outright if it is newest first and was declared ascending', async () => {
    const { error, got } = await walk((await newestFirst()).api.pipeline({ order: 'asc' }), memorySink(), FROM_T0);
    expect([error.code, got]).toEqual(['ORDER_VIOLATION', []]);
  });

  test('takes neither the time of the failure nor that of the end for its floor', async () => {
    const { api, state } = await failingOnce([row('a', 1)], [row('b', 2)], 503);
    const pipeline = api.pipeline({ order: 'asc', lookback: 0 });
    const sink = memorySink();
    const options = { ...FROM_T0, now: () => ms(100) };
    api.clock = 100;
    expect(await walk(pipeline, sink, options)).toMatchObject({ error: { status: 503 }, report: { floor: T(1) } });
    state.down = false;
    expect(await walk(pipeline, sink, options)).toMatchObject({ got: ['a', 'b'], report: { floor: T(2) } });
  });
});

test.each([
  ['within lookback arrives', '60s', ['a', 'c', 'b']],
  ['later than lookback is missed', '5s', ['a', 'c']],
])('a record that becomes visible %s', async (_when, lookback, expected) => {
  const rows = [row('a', 10), row('c', 30)];
  const api = await filteringApi(rows);
  const sink = memorySink();
  api.clock = 31;
  await walk(api.pipeline({ order: 'asc', lookback }), sink, FROM_T0);
  rows.splice(1, 0, row('b', 20));
  for (api.clock of [40, 50]) await walk(api.pipeline({ order: 'asc', lookback }), sink, FROM_T0);
  expect(ids(sink.records)).toEqual(expected);
});

test.each([
  ['is delivered once when the content is the version', 'content', [2, 1, 0]],
  ['is invisible when id and time are', undefined, [2, 0, 0]],
])('a change inside the overlap that keeps its time %s', async (_what, version, expected) => {
  const rows = [row('a', 100, { cost: null }), row('b', 110)];
  const api = await filteringApi(rows);
  const sink = memorySink();
  const delivered: number[] = [];
  for (const _ of range(1, 3)) {
    delivered.push((await walk(api.pipeline({ version }), sink, FROM_T0)).report.delivered);
    rows[0]!.cost = 3;
  }
  expect([delivered, api.requests[1]!.query.since]).toEqual([expected, T(50)]);
  expect(sink.records.findLast(({ id }) => id === 'a').cost).toBe(version ? 3 : null);
});

describe('200,000 records at one time', () => {
  const serveTies = (extra: unknown[] = []) =>
    itemsApi(({ query: { since, cursor = '0' } }) => {
      const page = Number(cursor);
      if (page === 200 || Date.parse(since!) > ms(1)) return { body: { data: extra } };
      const data = range(1, 1000).map((n) => row(`r${page * 1000 + n}`, 1));
      return { body: { data, next: `${page + 1}` } };
    });

  test('are not doubled, cost each commit only its page, and are forgotten once settled', async () => {
    const extra: unknown[] = [];
    const api = await serveTies(extra);
    const sink = memorySink();
    let largest = 0;
    const measured = {
      ...sink,
      commit(commit) {
        largest = Math.max(largest, JSON.stringify([...commit.state]).length);
        return sink.commit(commit);
      },
    };
    const poll = async () => (await walk(api.pipeline({ order: 'asc' }), measured, FROM_T0)).report.delivered;
    const stored = async () => JSON.stringify([...(await sink.read()).state]).length;
    expect([await poll(), await poll(), await poll()]).toEqual([200_000, 0, 0]);
    expect(largest).toBeLessThan((await stored()) / 100);
    extra.push(row('z', 500));
    expect([await poll(), await poll()]).toEqual([1, 0]);
    expect(await stored()).toBeLessThan(2000);
  });

  test('fail at maxVersions rather than forget one', async () => {
    const { error, got } = await walk((await serveTies()).pipeline({ maxVersions: 2500 }), memorySink(), FROM_T0);
    expect([error.code, got.length]).toEqual(['STATE_LIMIT', 2000]);
  });
});

test("a floor older than the API's retention stops the sync, until an operator skips the gap on record", async () => {
  const api = await itemsApi(({ query: { since } }) =>
    Date.parse(since!) < ms(900) ? { status: 400, body: { error: 'too old' } } : { body: { data: [row('z', 950)] } },
  );
  const sink = memorySink();
  const { error } = await walk(api.pipeline(), sink, FROM_T0);
  expect([error.code, error.retryable, api.requests.length]).toEqual(['SOURCE_TRIMMED', false, 1]);
  expect(error.message).toContain(`from ${T(0)}`);

  await resetState(sink, { to: T(900), now: () => ms(1000) });
  expect((await walk(api.pipeline(), sink.fork(), FROM_T0)).got).toEqual(['z']);
  expect(await readStatus(sink)).toMatchObject({ lastReset: { action: 'time', floor: T(900) } });
});
