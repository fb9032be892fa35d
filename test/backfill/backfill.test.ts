import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pipe, retry } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  type MemorySink,
  backfill,
  cursorPaginate,
  dedupeByWatermark,
  fileSink,
  keysetPaginate,
  memorySink,
  pageBudget,
} from 'rx-pagesync';
import { backfillStatus } from '../../src/backfill/plan.js';
import { resetState } from '../../src/ops/reset.js';
import { type Row, T, failOn, listApi, ms, row, run } from '../support/lists.js';
import { tempDir, until } from '../support/process.js';
import { OPTIONS, collect, fill, inRounds, memoryStore, pipelineOf, sortedIds, spread } from './support.js';

const down = () => new Error('down');
const codes = (warnings: readonly string[]) => warnings.map((warning) => warning.split(':')[0]);

/** A backfill of 200 rows that has failed on its 12th request. */
async function interrupted() {
  const api = listApi(spread(200), { size: 5 });
  const store = memoryStore();
  const { before } = inRounds();
  api.before = (count) => before().then(() => failOn([12], down)(count));
  expect((await fill(pipelineOf(api), store.sinkFor)).error.message).toBe('down');
  expect(store.records.length).toBeGreaterThan(0);
  return { api, store, pipeline: pipelineOf(api) };
}

describe.each(['asc', 'desc', 'any'] as const)('in %s order', (order) => {
  const apiOf = (rows: Row[], size = 5) => listApi(rows, { size, order: order === 'desc' ? order : 'asc' });

  test('delivers [since, until) once, leaves one state, and sync delivers the rest', async () => {
    const rows = [...spread(200), row(200, -0.001), row(201, 900), row(202, 950)];
    const pipeline = pipelineOf(apiOf(rows), order);
    const store = memoryStore();
    const { report, reports } = await fill(pipeline, store.sinkFor);
    expect(sortedIds(store.records)).toEqual(sortedIds(rows.slice(0, 200)));
    expect(report).toMatchObject({ delivered: 200, floor: T(900), watermark: T(895.5), share: 1, warnings: [] });
    expect(reports.filter(({ done }) => done)).toEqual([report]);
    expect(await store.held()).toEqual(['taps']);

    expect((await run(pipeline, store.sinkFor('taps'))).report).toMatchObject({ delivered: 2, done: true });
    expect(sortedIds(store.records.slice(200))).toEqual([201, 202]);
  });

  test('rows that are updated meanwhile arrive through sync', async () => {
    const api = apiOf(spread(200));
    const store = memoryStore();
    api.before = (count) => void (api.rows[(count * 37) % 200] = row((count * 37) % 200, 995 + count / 100));
    await fill(pipelineOf(api, order), store.sinkFor, { until: undefined });
    api.before = () => {};
    await run(pipelineOf(api, order), store.sinkFor('taps'));
    const versions = store.records.map(({ id, ts }) => `${id} ${ts}`);
    expect(new Set(versions).size).toBe(versions.length);
    expect(store.records).toEqual(expect.arrayContaining(api.rows));
  });

  test('resumes after a failure at any request', async () => {
    const rows = [...spread(20), ...spread(80, 400, 445, 20)];
    for (let failAt = 1; failAt <= 20; failAt++) {
      const api = apiOf(rows);
      const store = memoryStore();
      api.before = failOn([failAt], down);
      expect((await fill(pipelineOf(api, order), store.sinkFor)).error.message).toBe('down');
      expect((await fill(pipelineOf(api, order), store.sinkFor)).report.done).toBe(true);
      expect(sortedIds(store.records)).toEqual(sortedIds(rows));
      expect(await store.held()).toEqual(['taps']);
    }
  });

  test('ties on a cut, and more of them than a page holds, belong to one slice', async () => {
    const rows = Array.from({ length: 240 }, (_, n) => row(n, Math.floor(n / 20)));
    const store = memoryStore();
    await fill(pipelineOf(apiOf(rows), order), store.sinkFor, { until: T(12), slices: 12 });
    expect(sortedIds(store.records)).toEqual(sortedIds(rows));
  });

  test('an API that ignores the range is slow but right, and is named', async () => {
    const api = apiOf(spread(100));
    const source: typeof api.source = (request) => api.source({ ...request, since: undefined, until: undefined });
    const store = memoryStore();
    const { report } = await fill(pipelineOf({ source }, order), store.sinkFor);
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
    expect(codes(report.warnings)).toEqual(['RANGE_IGNORED']);
  });

  test('an expired position rewinds one slice', async () => {
    const api = apiOf(spread(200));
    const store = memoryStore();
    api.before = failOn([14, 23]);
    expect((await fill(pipelineOf(api, order), store.sinkFor)).report).toMatchObject({ rewinds: 2, done: true });
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
  });

  test.each([
    ['even', spread(1600), 6],
    ['skewed', [...spread(320), ...spread(1280, 400, 445, 320)], 4],
  ])('eight requests at a time, and no more, drain %s data in a fraction of the rounds', async (_, rows, factor) => {
    const api = apiOf(rows, 10);
    const { before, sizes } = inRounds();
    const store = memoryStore();
    api.before = before;
    await fill(pipelineOf(api, order), store.sinkFor, { concurrency: 8 });
    expect(sortedIds(store.records)).toEqual(sortedIds(rows));
    expect(Math.max(...sizes)).toBe(8);
    expect(sizes.length).toBeLessThan(160 / factor);
    expect(api.requests.length).toBeLessThan(160 * 1.4);
  });

  test.each([0, 180, 297, 360, 540, 810, 855])('so they do on 100 pages, with 80 of them from T%i', async (from) => {
    const api = apiOf([...spread(200), ...spread(800, from, from + 45, 200)], 10);
    const { before, sizes } = inRounds();
    const store = memoryStore();
    api.before = before;
    await fill(pipelineOf(api, order), store.sinkFor, { concurrency: 8 });
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
    expect(Math.max(...sizes)).toBe(8);
    expect(sizes.length).toBeLessThan(100 / (order === 'any' ? 4 : 5));
  });
});

test.each([
  ['asc', 1.4],
  ['any', 10],
] as const)('an API that knows only since, in %s order, costs under %d times the requests', async (order, factor) => {
  const api = listApi([...spread(100), ...spread(400, 360, 405, 100)], { size: 5 });
  const source: typeof api.source = (request) => api.source({ ...request, until: undefined });
  const store = memoryStore();
  api.before = inRounds().before;
  const { report } = await fill(pipelineOf({ source }, order), store.sinkFor, { concurrency: 8 });
  expect(codes(report.warnings)).toEqual(order === 'any' ? ['RANGE_IGNORED'] : []);
  expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
  expect(api.requests.length).toBeLessThan(100 * factor);
});

describe('the cut', () => {
  test('is lookback behind the clock at the latest, so that a late row is not lost', async () => {
    const api = listApi([row(1, 10), row(2, 999)]);
    const store = memoryStore();
    const { report } = await fill(pipelineOf(api), store.sinkFor, { until: T(5000) });
    expect(report).toMatchObject({ floor: T(990), delivered: 1 });
    expect(codes(report.warnings)).toEqual(['EARLY_CUT']);
    api.rows.push(row(3, 991));
    await run(pipelineOf(api), store.sinkFor('taps'));
    expect(sortedIds(store.records)).toEqual([1, 2, 3]);
  });

  test("follows the server's clock, where ours is ahead", async () => {
    const api = listApi(spread(10));
    const source: typeof api.source = async (request) => ({
      ...(await api.source(request)),
      headers: { date: new Date(ms(500)).toUTCString() },
    });
    expect((await fill(pipelineOf({ source }), memoryStore().sinkFor)).report.floor).toBe(T(490));
  });

  test('keeps the fraction of a second that until has', async () => {
    const store = memoryStore();
    const pipeline = pipelineOf(listApi([row(1, 5.249), row(2, 5.25)]));
    expect((await fill(pipeline, store.sinkFor, { until: T(5.25) })).report).toMatchObject({
      floor: T(5.25),
      delivered: 1,
    });
  });

  test.each([
    ['an empty list', [], {}, T(900)],
    ['an empty range', spread(5), { until: T(0) }, T(0)],
    ['a range that has not settled', [row(1, 996)], { since: T(995), until: T(999) }, T(995)],
  ])('%s is handed over too', async (_, rows, options, floor) => {
    const store = memoryStore();
    const pipeline = pipelineOf(listApi(rows));
    expect((await fill(pipeline, store.sinkFor, options)).report).toMatchObject({ done: true, delivered: 0, floor });
    await run(pipeline, store.sinkFor('taps'));
    expect(store.records).toEqual(rows);
  });
});

describe('the stored plan', () => {
  test('gives a share that only grows, and counts earlier runs', async () => {
    const { store, pipeline } = await interrupted();
    const { reports } = await fill(pipeline, store.sinkFor);
    const shares = reports.map(({ share }) => share);
    expect(shares).toEqual(shares.toSorted((a, b) => a - b));
    expect(shares[4]).toBeGreaterThan(0.2);
    expect(shares[4]).toBeLessThan(0.5);
    expect(shares.at(-1)).toBe(1);
  });

  test('can be read for a status', async () => {
    const { store } = await interrupted();
    const status = backfillStatus((await store.sinkFor('taps').read()).state)!;
    expect(status).toMatchObject({ done: false, since: T(0), until: T(900) });
    expect(status.slices.map(({ until }) => until)).toEqual([T(225), T(449), T(674), T(900)]);
  });

  test('keeps its cut when until has moved on', async () => {
    const { store, pipeline } = await interrupted();
    const { report } = await fill(pipeline, store.sinkFor, { until: T(950), concurrency: 1 });
    expect([report.floor, codes(report.warnings)]).toEqual([T(900), ['EARLY_CUT']]);
    expect(sortedIds(store.records)).toEqual(sortedIds(spread(200)));
  });

  test('once done, makes no request and leaves the sync running', async () => {
    const api = listApi(spread(20, 0, 980));
    const store = memoryStore();
    await fill(pipelineOf(api), store.sinkFor);
    const sink = store.sinkFor('taps');
    await run(pipelineOf(api), sink);
    api.requests.length = 0;
    expect((await fill(pipelineOf(api), store.sinkFor)).reports).toMatchObject([
      { done: true, delivered: 0, share: 1 },
    ]);
    expect(api.requests).toEqual([]);
    expect((await run(pipelineOf(api), sink)).error).toBeUndefined();
    expect(store.records).toHaveLength(20);
  });

  test('while unfinished, refuses a sync, a wider range and a narrower one', async () => {
    const { store, pipeline } = await interrupted();
    const before = store.records.length;
    for (const { error } of [
      await run(pipeline, store.sinkFor('taps')),
      await fill(pipeline, store.sinkFor, { since: T(-1) }),
      await fill(pipeline, store.sinkFor, { until: T(800) }),
    ])
      expect(error.code).toBe('STATE_MISMATCH');
    expect(store.records).toHaveLength(before);
  });

  test('is not made over a state that has been synced', async () => {
    const store = memoryStore();
    const pipeline = pipelineOf(listApi(spread(5)));
    await run(pipeline, store.sinkFor('taps'));
    expect((await fill(pipeline, store.sinkFor)).error.message).toMatch(/synced already/);
  });

  test.each([
    ['newer', '{"v":2}', 'STATE_MISMATCH'],
    ['damaged', '{"v":1,"done":false}', 'STATE_CORRUPT'],
  ])('is left untouched if it is %s', async (_, text, code) => {
    const { store, pipeline } = await interrupted();
    const sink = store.sinkFor('taps');
    const { head } = await sink.open();
    await sink.commit({ id: '99-x', parent: head, entries: [], state: new Map([['backfill', text]]) });
    expect((await fill(pipeline, store.sinkFor)).error.code).toBe(code);
    expect((await sink.open()).head).toBe('99-x');
  });

  test("after a reset, a new one adopts none of the old slices' state", async () => {
    const { store, pipeline } = await interrupted();
    await resetState(store.sinkFor('taps'));
    expect((await fill(pipeline, store.sinkFor)).report.delivered).toBe(200);
  });

  test('after a reset to a time, a new one may not start before it', async () => {
    const { store, pipeline } = await interrupted();
    await resetState(store.sinkFor('taps'), { to: T(450) });
    expect((await fill(pipeline, store.sinkFor)).error.message).toMatch(/was reset to 2030-01-01T00:07:30/);
    expect((await fill(pipeline, store.sinkFor, { since: T(450) })).report.delivered).toBe(100);
  });

  test('refuses another paginator until the change is accepted, and then doubles nothing', async () => {
    const { api, store } = await interrupted();
    const byCursor = (id: 'id' | 'ts') =>
      pipe(
        cursorPaginate(api.source, { next: 'next' }),
        dedupeByWatermark({ time: 'ts', id, order: 'asc', lookback: '10s', version: 'content' }),
      );
    expect((await fill(byCursor('id'), store.sinkFor)).error.code).toBe('STATE_MISMATCH');
    await resetState(store.sinkFor('taps'), { accept: true });
    expect((await fill(byCursor('ts'), store.sinkFor)).error.message).toMatch(/cannot change/);
    expect((await fill(byCursor('id'), store.sinkFor)).report.done).toBe(true);
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
    expect((await run(byCursor('id'), store.sinkFor('taps'))).report.done).toBe(true);
  });
});

describe('sinks', () => {
  const rows = [...spread(40), ...spread(160, 400, 445, 40)];
  const flaky = () => Object.assign(listApi(rows, { size: 5 }), { before: failOn([9, 20], down) });

  test('a Map of memory sinks', async () => {
    const sinks = new Map<string, MemorySink>();
    const sinkFor = (name: string) => sinks.get(name) ?? sinks.set(name, memorySink()).get(name)!;
    const pipeline = pipelineOf(flaky());
    for (let tries = 0; tries < 3; tries++) await fill(pipeline, sinkFor);
    expect((await run(pipeline, sinkFor('taps'))).report).toMatchObject({ done: true, floor: T(900) });
    expect(sortedIds([...sinks.values()].flatMap(({ records }) => records))).toEqual(sortedIds(rows));
  });

  test('a new memory sink for every call, under retry()', async () => {
    const sinks: MemorySink[] = [];
    const sinkFor = () => sinks[sinks.push(memorySink()) - 1]!;
    const { report } = await collect(backfill(pipelineOf(flaky()), sinkFor, OPTIONS).pipe(retry(2)));
    expect(report.done).toBe(true);
    expect(sortedIds(sinks.flatMap(({ records }) => records))).toEqual(sortedIds(rows));
  });

  test('one file', async () => {
    const dir = tempDir();
    onTestFinished(dir.remove);
    const path = join(dir.path, 'taps.jsonl');
    const api = flaky();
    for (let tries = 0; tries < 3; tries++) await fill(pipelineOf(api), (name) => fileSink(path, { name }));
    api.rows = [...rows, row(200, 950)];
    await run(pipelineOf(api), fileSink(path, { name: 'taps' }));
    const lines = readFileSync(path, 'utf8').trimEnd().split('\n');
    expect(sortedIds(lines.map((line) => JSON.parse(line)))).toEqual(sortedIds(api.rows));
    expect(readdirSync(dir.path).filter((file) => file.includes('slice'))).toEqual([]);
  });

  test('a factory that ignores the name is refused before any record', async () => {
    const store = memoryStore();
    const { error } = await fill(pipelineOf(listApi(rows)), () => store.sinkFor('taps'));
    expect([error.code, store.records]).toEqual(['BAD_OPTIONS', []]);
    expect(error.message).toMatch(/Pass the name on/);
  });

  test('dead letters move to the state that is handed over, each once', async () => {
    const store = memoryStore();
    const api = listApi(spread(100).map((one, n) => ({ ...one, code: n % 25 === 0 ? null : n })));
    const pipeline = pipe(
      keysetPaginate(api.source, { key: ['ts', 'id'] }),
      dedupeByWatermark({ time: 'ts', id: 'code' }),
    );
    expect((await fill(pipeline, store.sinkFor, { deadLetters: true })).report.delivered).toBe(96);
    const { state } = await store.sinkFor('taps').read();
    expect([...state.keys()].filter((key) => key.startsWith('dead:'))).toHaveLength(4);
  });
});

describe('as an Observable', () => {
  test('it is cold, and unsubscribing aborts its requests', async () => {
    const api = listApi(spread(200));
    const store = memoryStore();
    api.before = (count) => count > 5 && new Promise(() => {});
    const progress = backfill(pipelineOf(api), store.sinkFor, OPTIONS);
    expect([api.requests.length, store.names.size]).toEqual([0, 0]);
    const subscription = progress.subscribe();
    await until('every slice to hang', () => api.requests.length === 9);
    subscription.unsubscribe();
    expect(api.requests.slice(5).map(({ signal }) => signal.aborted)).toEqual([true, true, true, true]);
    api.before = () => {};
    await collect(progress);
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
  });

  test('its signal stops it', async () => {
    const api = listApi(spread(200));
    const stop = new AbortController();
    api.before = (count) => count === 9 && stop.abort();
    expect((await fill(pipelineOf(api), memoryStore().sinkFor, { signal: stop.signal })).error.code).toBe('ABORTED');
  });

  test('a signal that has fired already fences nobody', async () => {
    const { store, pipeline } = await interrupted();
    const holder = store.sinkFor('taps');
    await holder.open();
    expect((await fill(pipeline, store.sinkFor, { signal: AbortSignal.abort() })).error.code).toBe('ABORTED');
    await expect(holder.open()).resolves.toBeDefined();
  });

  test('a budget bounds each slice, and retry() goes on', async () => {
    const store = memoryStore();
    const pipeline = pipe(pipelineOf(listApi(spread(100))), pageBudget(3));
    expect((await fill(pipeline, store.sinkFor)).error.code).toBe('BUDGET_EXCEEDED');
    await collect(backfill(pipeline, store.sinkFor, OPTIONS).pipe(retry(50)));
    expect(sortedIds(store.records)).toEqual(sortedIds(spread(100)));
  });

  test('the newer of two runners wins, and the older stays fenced under retry()', async () => {
    const api = listApi(spread(400));
    const store = memoryStore();
    const { before } = inRounds();
    let newer: ReturnType<typeof fill> | undefined;
    api.before = (count) => {
      if (count === 10) newer = fill(pipelineOf(api), store.sinkFor);
      return before();
    };
    const older = await collect(backfill(pipelineOf(api), store.sinkFor, OPTIONS).pipe(retry(3)));
    expect([older.error.code, (await newer!).report.done]).toEqual(['FENCED', true]);
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
    expect(await store.held()).toEqual(['taps']);
  });
});

describe('refuses', () => {
  const pipeline = pipelineOf(listApi([]));

  test.each([
    [{ name: '' }, /name must be/],
    [{ since: undefined }, /since/],
    [{ since: 5, until: 9 }, /since must be a Date/],
    [{ until: T(-1) }, /until must be/],
    [{ concurrency: 0 }, /concurrency must be/],
    [{ concurrency: 1001 }, /concurrency must be at most 1000/],
    [{ slices: 1.5 }, /slices must be/],
    [{ concurency: 2 }, /no option 'concurency'/],
  ])('%o at once', (options, message) => {
    expect(() => backfill(pipeline, memoryStore().sinkFor, { ...OPTIONS, ...options } as any)).toThrow(message);
  });

  test('a sink in place of a factory', () => {
    expect(() => backfill(pipeline, memorySink() as any, OPTIONS)).toThrow(/\(name\) => sink/);
  });

  test('a pipeline that cannot keep to a range, and stores nothing', async () => {
    const store = memoryStore();
    const { error } = await fill(keysetPaginate(listApi(spread(5)).source, { key: ['ts', 'id'] }), store.sinkFor);
    expect(error.message).toMatch(/needs dedupeByWatermark/);
    expect([store.records, await store.held()]).toEqual([[], []]);
  });
});
