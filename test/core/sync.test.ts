import { setTimeout as sleep } from 'node:timers/promises';
import {
  EMPTY,
  catchError,
  concat,
  concatMap,
  filter,
  firstValueFrom,
  lastValueFrom,
  map,
  merge,
  mergeMap,
  pipe,
  repeat,
  retry,
  take,
  tap,
} from 'rxjs';
import { RejectedEntriesError, cursorPaginate, dedupeByWatermark, memorySink, sync } from 'rx-pagesync';
import { describe, expect, test, vi } from 'vitest';
import { T, failOn, ids, pagesApi, row, run } from '../support/lists.js';

const ALL = [...'abcd'];
const four = () => pagesApi(ALL.map((id, n) => [row(id, n)]));
const paginate = (api = four()) => cursorPaginate<any>(api.source, { next: 'next' });
const dedupe = (options = {}) => dedupeByWatermark<any>({ time: 'ts', id: 'id', ...options });

/** A memory sink whose commits, counted from 1, go through `around`. */
function sinkWith(around: (count: number, apply: () => Promise<any>, commit: any) => Promise<any>) {
  const inner = memorySink();
  let count = 0;
  return { ...inner, commit: (commit) => around(++count, () => inner.commit(commit), commit) };
}

test('is cold, and reports once per commit with done on the last', async () => {
  const api = four();
  sync(paginate(api), memorySink());
  await sleep(1);
  expect(api.requests).toEqual([]);
  const { reports } = await run(paginate(api), memorySink());
  expect(reports.map(({ pages, done }) => [pages, done])).toEqual([
    [1, false],
    [2, false],
    [3, false],
    [4, true],
  ]);
});

test('repeat() polls, and with no dedupe each walk is a full snapshot', async () => {
  for (const [pipeline, walks] of [
    [paginate(), 2],
    [pipe(paginate(), dedupe()), 1],
  ] as const) {
    const sink = memorySink();
    await lastValueFrom(sync(pipeline, sink).pipe(repeat(2)));
    expect(sink.records).toHaveLength(4 * walks);
  }
});

describe('backpressure', () => {
  test.each([1, 2, 3])('keeps at most %i pages uncommitted, and one before the first commit', async (prefetch) => {
    const api = pagesApi(Array.from({ length: 8 }, (_, n) => [row(n, n)]));
    const ahead: number[] = [];
    const sink = sinkWith(async (count, apply) => {
      await sleep(1);
      ahead.push(api.requests.length - count + 1);
      return apply();
    });
    await run(paginate(api), sink, { prefetch });
    expect([ahead[0], Math.max(...ahead)]).toEqual([1, prefetch]);
  });

  test("an error never overtakes the pages in a user's slow operator", async () => {
    const [api, sink] = [four(), memorySink()];
    api.before = failOn([4], () => new Error('down'));
    const { error } = await run(
      pipe(
        paginate(api),
        concatMap((page) => sleep(2, page)),
      ),
      sink,
      { prefetch: 4 },
    );
    expect([error.message, ids(sink.records)]).toEqual(['down', ['a', 'b', 'c']]);
  });

  test('an endless list in memory leaves timers their turn', async () => {
    const endless = async ({ cursor = 0 }: any) => ({ records: [cursor], body: { next: cursor + 1 } });
    expect(
      (await run(paginate({ source: endless } as any), memorySink(), { signal: AbortSignal.timeout(5) })).error.code,
    ).toBe('ABORTED');
  });
});

describe('pages that do not reach the sink whole', () => {
  test.each([
    ['a dropped page', filter((page: any) => page.index !== 1), 'PAGE_SEQUENCE', 1],
    ['a dropped last page', filter((page: any) => !page.last), 'PAGE_SEQUENCE', 3],
    ['every page swallowed', filter(() => false), 'PAGE_SEQUENCE', 0],
    ['reordered pages', mergeMap((page: any) => (page.index === 1 ? sleep(20, page) : [page])), 'PAGE_SEQUENCE', 1],
    ['a doubled page', concatMap((page: any) => [page, page]), 'PAGE_SEQUENCE', 1],
    ['records in place of pages', map((page: any) => page.records), 'PAGE_SEQUENCE', 0],
    ['take', take(2), 'INCOMPLETE', 2],
  ])('%s', async (name, operator: any, code, committed) => {
    const sink = memorySink();
    const { error, reports } = await run(
      pipe(paginate(), operator),
      sink,
      name.includes('swallowed') ? { stallTimeout: 5 } : {},
    );
    expect([error.code, ids(sink.records), reports.some(({ done }) => done)]).toEqual([
      code,
      ALL.slice(0, committed),
      false,
    ]);
    expect(error.message).toMatch(code === 'INCOMPLETE' ? /pageBudget/ : /filterRecords/);
  });

  test('a swallowed error is INCOMPLETE', async () => {
    const api = four();
    api.before = failOn([2]);
    expect(
      (
        await run(
          pipe(
            paginate(api),
            catchError(() => EMPTY),
          ),
          memorySink(),
        )
      ).error.code,
    ).toBe('INCOMPLETE');
  });

  test('a slow source or sink is no stall', async () => {
    const api = four();
    api.before = () => sleep(10);
    expect(
      (
        await run(
          paginate(api),
          sinkWith((_count, apply) => sleep(10).then(apply)),
          { stallTimeout: 1 },
        )
      ).report.done,
    ).toBe(true);
  });

  test('two paginators in one pipeline never end as done with one of them unread', async () => {
    const other = cursorPaginate(Object.assign(four().source, { identity: 'other' }), { next: 'next' });
    expect((await run((runs) => merge(paginate()(runs), other(runs)), memorySink())).error.code).toBe('BAD_OPTIONS');
    expect((await run((runs) => concat(paginate()(runs), other(runs)), memorySink())).error.code).toBe(
      'STATE_MISMATCH',
    );
  });
});

describe('retry()', () => {
  const failOnce = () => {
    let failed = false;
    return tap((page: any) => page.index === 2 && !failed && ((failed = true), JSON.parse('{')));
  };
  const slow = () => concatMap((page) => sleep(2, page));

  test.each([
    ['after dedupe', () => [dedupe(), failOnce(), retry(1)]],
    ['before dedupe', () => [failOnce(), retry(1), dedupe()]],
    ['before a slow operator', () => [failOnce(), retry(1), slow(), dedupe()]],
    ['after a slow operator', () => [dedupe(), slow(), failOnce(), retry(1)]],
    ['with no dedupe', () => [failOnce(), retry(1), slow()]],
  ])('is safe %s', async (_name, operators) => {
    const sink = memorySink();
    const { error } = await run((pipe as any)(paginate(), ...operators()), sink, { prefetch: 3 });
    expect([error, ids(sink.records)]).toEqual([undefined, ALL]);
  });
});

describe('stopping', () => {
  test('a signal lets the commit in flight finish, reports it, and closes the sink', async () => {
    const controller = new AbortController();
    const sink = {
      ...sinkWith(async (count, apply) => (count === 2 && controller.abort(), sleep(2).then(apply))),
      close: vi.fn(),
    };
    const { error, report } = await run(paginate(), sink, { signal: controller.signal });
    expect([error.code, report.pages, ids(sink.records), sink.close.mock.calls.length]).toEqual([
      'ABORTED',
      2,
      ['a', 'b'],
      1,
    ]);
  });

  test.each(['a signal', 'unsubscribing'])('%s ends the tries on a sink that is down', async (how) => {
    const controller = new AbortController();
    const stop = () => (how === 'a signal' ? controller.abort() : subscription.unsubscribe());
    const around = vi.fn((count) => (count === 2 && setImmediate(stop), Promise.reject(new Error('refused'))));
    let sink;
    const closed = new Promise((close: any) => (sink = { ...sinkWith(around), close }));
    const options = { sinkRetries: Infinity, signal: controller.signal };
    const subscription = sync(paginate(), sink, options).subscribe({ error: () => {} });
    await closed;
    expect(around.mock.calls.length).toBeLessThanOrEqual(3);
  });

  test('a signal that has already fired opens nothing', async () => {
    const sink = { ...memorySink(), open: vi.fn() };
    expect((await run(paginate(), sink, { signal: AbortSignal.abort() })).error.code).toBe('ABORTED');
    expect(sink.open).not.toHaveBeenCalled();
  });

  test('subscribing again while a commit is in flight doubles nothing', async () => {
    const sink = sinkWith((_count, apply) => sleep(2).then(apply));
    const subscription = sync(paginate(), sink).subscribe(() => setImmediate(() => subscription.unsubscribe()));
    await vi.waitFor(() => expect(subscription.closed).toBe(true), { interval: 1, timeout: 30_000 });
    await run(paginate(), sink);
    expect(ids(sink.records)).toEqual(ALL);
  });
});

describe('the sink', () => {
  test.each([
    ['before it is applied', (apply) => Promise.reject(new Error('lost', { cause: apply }))],
    ['after it is applied', (apply) => apply().then(() => Promise.reject(new Error('lost')))],
  ])('a commit that fails %s ends up applied once', async (_name, fail) => {
    const sink = sinkWith((count, apply) => (count === 2 ? fail(apply) : apply()));
    expect((await run(paginate(), sink)).report).toMatchObject({ delivered: 4, done: true });
    expect(ids(sink.records)).toEqual(ALL);
  });

  test('an outage is retried, then named, and is never a dead letter', async () => {
    const cause = new Error('refused');
    const around = vi.fn(() => Promise.reject(cause));
    const { error } = await run(paginate(), sinkWith(around), { sinkRetries: 1, deadLetters: true });
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: true, cause });
    expect(around).toHaveBeenCalledTimes(2);
  });

  test('a store that has lost its last commits is filled again', async () => {
    const [primary, replica] = [memorySink(), memorySink()];
    let count = 0;
    const current = () => (count > 3 ? replica : primary);
    const commit = async (next) => (++count === 1 && (await replica.commit(next)), current().commit(next));
    const { report } = await run(pipe(paginate(), dedupe()), { ...primary, open: () => current().open(), commit });
    expect(ids(replica.records)).toEqual(ALL);
    expect(report.warnings).toContainEqual(expect.stringMatching(/^STATE_RELOADED/));
  });

  test('the newest runner wins, and the older one stays fenced', async () => {
    const [api, older] = [four(), memorySink()];
    api.before = (count) => count === 2 && run(paginate(), older.fork());
    await expect(lastValueFrom(sync(paginate(api), older, { prefetch: 1 }).pipe(retry(2)))).rejects.toMatchObject({
      code: 'FENCED',
      retryable: false,
    });
    expect(ids(older.records)).toEqual(ALL);
  });
});

describe('dead letters', () => {
  const refusing = (bad: (record: any) => boolean) =>
    sinkWith(async (_count, apply, { entries }) => {
      const entry = entries.find(({ record }) => bad(record));
      if (entry) throw new RejectedEntriesError([{ entry, cause: new Error('too long') }]);
      return apply();
    });
  const many = (length) => paginate(pagesApi(Array.from({ length }, (_, n) => [row(n, n)])));

  test('without the option, a refused record stops the run with the checkpoint intact', async () => {
    const sink = refusing(({ id }) => id === 'c');
    expect((await run(paginate(), sink)).error).toMatchObject({
      code: 'BAD_RECORD',
      message: expect.stringContaining('too long'),
    });
    await run(paginate(), sink.fork());
    expect(ids(sink.records)).toEqual(ALL);
  });

  test('with it, the record is stored with its cause and position, and the rest is delivered', async () => {
    const sink = refusing(({ id }) => id === 'c');
    expect((await run(paginate(), sink, { deadLetters: true })).report).toMatchObject({
      delivered: 3,
      deadLettered: 1,
      done: true,
    });
    const letters = [...(await sink.read()).state]
      .filter(([key]) => key.startsWith('dead:'))
      .map(([, text]) => JSON.parse(text));
    expect(letters).toMatchObject([{ json: JSON.stringify(row('c', 2)), cause: 'too long', position: 'p2' }]);
  });

  test('a record with no JSON form is set aside', async () => {
    const loop: any = { id: 'loop' };
    loop.self = loop;
    const sink = sinkWith((_count, apply, { entries }) => (entries.map(({ json }) => json), apply()));
    expect((await run(paginate(pagesApi([[loop, row('a', 1)]])), sink, { deadLetters: true })).report).toMatchObject({
      delivered: 1,
      deadLettered: 1,
    });
  });

  test('a run in which everything fails is stopped, and so is one that would hold too many', async () => {
    const all = await run(
      many(50),
      refusing(() => true),
      { deadLetters: true },
    );
    expect([all.error.code, all.report.deadLettered]).toEqual(['DEAD_LETTER_LIMIT', 10]);
    const some = await run(
      many(50),
      refusing(({ id }) => id % 10 === 9),
      { deadLetters: { maxHeld: 2 } },
    );
    expect([some.error.code, some.report.deadLettered]).toEqual(['DEAD_LETTER_LIMIT', 2]);
  });
});

describe('stored state', () => {
  const stored = async (change = {}) => {
    const sink = memorySink();
    await run(pipe(paginate(), dedupe()), sink);
    await sink.commit({
      id: '9-x',
      parent: (await sink.read()).head,
      entries: [],
      state: new Map(Object.entries<any>(change)),
    });
    return sink;
  };
  const elsewhere = { source: Object.assign(four().source, { identity: 'status=all' }) } as any;

  test.each([
    ['another source', {}, pipe(paginate(elsewhere), dedupe()), 'STATE_MISMATCH'],
    ['another id', {}, pipe(paginate(), dedupe({ id: 'ts' })), 'STATE_MISMATCH'],
    ['another order', {}, pipe(paginate(), dedupe({ order: 'asc' })), 'STATE_MISMATCH'],
    ['a dedupe that has left', {}, paginate(), 'STATE_MISMATCH'],
    ['a newer format', { meta: '{"v":2}' }, pipe(paginate(), dedupe()), 'STATE_MISMATCH'],
    ['no format', { meta: null }, pipe(paginate(), dedupe()), 'STATE_CORRUPT'],
    ['a torn walk', { walk: '{"id"' }, pipe(paginate(), dedupe()), 'STATE_CORRUPT'],
    ['an empty walk', { walk: '{}' }, pipe(paginate(), dedupe()), 'STATE_CORRUPT'],
    ['a floor that is no number', { mark: '{"floor":"x"}' }, pipe(paginate(), dedupe()), 'STATE_CORRUPT'],
    ['torn versions', { 'seen:0': '[' }, pipe(paginate(), dedupe()), 'STATE_CORRUPT'],
  ])('of %s is refused and left untouched', async (_name, change, pipeline, code) => {
    const sink = await stored(change);
    const before = await sink.read();
    expect((await run(pipeline, sink)).error.code).toBe(code);
    expect(await sink.read()).toEqual(before);
  });

  test('survives a change of lookback', async () => {
    expect((await run(pipe(paginate(), dedupe({ lookback: '2h' })), await stored())).report).toMatchObject({
      delivered: 0,
      done: true,
    });
  });
});

test.each([
  ['a source in place of the pipeline', four().source, {}],
  ['a clock that gives no number', paginate(), { now: () => new Date() }],
])('names %s', async (_, pipeline: any, options: any) => {
  expect((await run(pipeline, memorySink(), options)).error.code).toBe('BAD_OPTIONS');
});

test('warns that a range cannot be enforced with no time field', async () => {
  const { warnings } = await firstValueFrom(sync(paginate(), memorySink(), { since: T(0) }));
  expect(warnings).toEqual([expect.stringMatching(/^RANGE_NOT_ENFORCED/)]);
});

test.each([
  { prefetch: 0 },
  { since: 'yesterday' },
  { since: '2030-01-01T00:00' },
  { since: T(2), until: T(1) },
  { now: 5 },
  { signal: new AbortController() },
  { deadLetters: { maxShare: 2 } },
  { snice: 1 },
])('refuses %j at once', (options) => {
  expect(() => sync(paginate(), memorySink(), options as any)).toThrow(/^sync: /);
});
