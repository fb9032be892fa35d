import { pipe } from 'rxjs';
import { CursorExpiredError, cursorPaginate, dedupeByWatermark, memorySink, rewindOnExpire } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { T, failOn, ids, listApi, pagesApi, row, run } from '../support/lists.js';
import { operatorLaws } from '../support/operator-laws.js';

const six = () => [...'abcdef'].map((id, n) => row(id, n * 100));
const pipeline = (source, options?, order?) =>
  pipe(
    cursorPaginate<any>(source, { next: 'next' }),
    rewindOnExpire(options),
    dedupeByWatermark({ time: 'ts', id: 'id', order }),
  );

operatorLaws(() => rewindOnExpire());

test('restarts from the floor, and processes the first page that comes back', async () => {
  const [api, sink] = [listApi(six()), memorySink()];
  api.before = failOn([3]);
  const { report } = await run(pipeline(api.source, {}, 'asc'), sink);
  expect(api.requests[3]).toMatchObject({ since: new Date(T(240)) });
  expect(api.requests[3]!.cursor).toBeUndefined();
  expect([ids(sink.records), report.rewinds]).toEqual([[...'abcdef'], 1]);
});

test('newest first, sends the low end of what it has covered as until', async () => {
  const [api, sink] = [listApi(six(), { order: 'desc' }), memorySink()];
  api.before = failOn([3]);
  await run(pipeline(api.source, {}, 'desc'), sink);
  expect(api.requests[3]!.until).toEqual(new Date(T(201)));
  expect(ids(sink.records)).toEqual([...'fedcba']);
});

test('newest first, doubles nothing when the API ignores until', async () => {
  const [api, sink] = [
    pagesApi(
      six()
        .toReversed()
        .map((one) => [one]),
    ),
    memorySink(),
  ];
  api.before = failOn([5]);
  await run(pipeline(api.source, {}, 'desc'), sink);
  expect(ids(sink.records)).toEqual([...'fedcba']);
});

test.each([0, 1, 3])('gives up after %i rewinds that get no further', async (maxRewinds) => {
  const [api, sink] = [listApi(six()), memorySink()];
  api.before = (_count, { cursor }) => cursor && Promise.reject(new CursorExpiredError());
  const { error } = await run(pipeline(api.source, { maxRewinds }), sink);
  expect([error.code, api.requests.length, ids(sink.records)]).toEqual([
    'CURSOR_EXPIRED',
    2 * (maxRewinds + 1),
    ['a', 'b'],
  ]);
});

test('rewinds any number of times while the walk gets further', async () => {
  const [api, sink] = [listApi(six()), memorySink()];
  api.before = (_count, { cursor }) => cursor && Promise.reject(new CursorExpiredError());
  const { report } = await run(pipeline(api.source, { maxRewinds: 1 }, 'asc'), sink);
  expect(report).toMatchObject({ rewinds: 4, delivered: 6, done: true });
});

test('recovers from a stored position that expired while no process ran', async () => {
  const [api, sink] = [listApi(six()), memorySink()];
  api.before = failOn([2, 3], () => (api.requests.length === 2 ? new Error('down') : new CursorExpiredError()));
  await run(pipeline(api.source), sink);
  await run(pipeline(api.source), sink.fork());
  expect(ids(sink.records)).toEqual([...'abcdef']);
});

test('refuses to rewind over delivered pages with no dedupe, but rewinds over none', async () => {
  const bare = (api) => pipe(cursorPaginate<any>(api.source, { next: 'next' }), rewindOnExpire());
  const [full, empty] = [pagesApi([[row('a', 1)], []]), pagesApi([[], [row('a', 1)]])];
  full.before = empty.before = failOn([2]);
  expect((await run(bare(full), memorySink())).error).toMatchObject({
    code: 'CURSOR_EXPIRED',
    message: expect.stringContaining('dedupeByWatermark'),
  });
  expect((await run(bare(empty), memorySink())).report).toMatchObject({ delivered: 1, done: true });
});

describe('in a feed', () => {
  const start = async (options?) => {
    const [api, sink] = [pagesApi([[row('a', 1)]]), memorySink()];
    const feed = pipe(
      cursorPaginate<any>(api.source, { next: 'next', syncToken: () => 's1' }),
      rewindOnExpire(options),
      dedupeByWatermark({ id: 'id' }),
    );
    await run(feed, sink);
    api.pages = [[row('b', 2)], [row('c', 3)]];
    return { api, sink, again: () => run(feed, sink) };
  };

  test('restarts from the token that the walk began with', async () => {
    const { api, sink, again } = await start();
    api.before = failOn([3]);
    await again();
    expect(api.requests.slice(1).map(({ syncToken }) => syncToken)).toEqual(['s1', 's1', 's1', 's1']);
    expect(ids(sink.records)).toEqual(['a', 'b', 'c']);
  });

  test('a dead token stops the run, unless resync is chosen', async () => {
    const [strict, lenient] = [await start(), await start({ resync: true })];
    strict.api.before = lenient.api.before = (_count, { syncToken }) =>
      syncToken && Promise.reject(new CursorExpiredError());
    expect((await strict.again()).error.message).toContain('resync');
    expect((await lenient.again()).report).toMatchObject({ done: true, warnings: [expect.stringMatching(/^RESYNC/)] });
  });
});

test.each([{ maxRewinds: -1 }, { maxRewinds: 1.5 }, { max: 1 }])('refuses %j', (options) => {
  expect(() => rewindOnExpire(options)).toThrow(/^rewindOnExpire: /);
});
