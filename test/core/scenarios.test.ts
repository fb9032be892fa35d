import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, keysetPaginate, memorySink, pageBudget, rewindOnExpire } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { T, failOn, ids, listApi, ms, pagesApi, row, run } from '../support/lists.js';

const byCursor = (source, order?) =>
  pipe(
    cursorPaginate<any>(source, { next: 'next' }),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'ts', id: 'id', order }),
  );

test('rides 105..100, newest first, survive an insert and a delete after the first page', async () => {
  const api = listApi(
    [100, 101, 102, 103, 104, 105].map((id) => row(id, id)),
    { size: 3, order: 'desc' },
  );
  api.before = (count) => count === 2 && (api.rows = [...api.rows.filter(({ id }) => id !== 104), row(106, 106)]);
  const sink = memorySink();
  const { report } = await run(keysetPaginate(api.source, { key: ['ts', 'id'], order: 'desc' }), sink);
  expect(ids(sink.records)).toEqual([105, 104, 103, 102, 101, 100]);
  expect(report).toMatchObject({ pages: 3, delivered: 6, done: true });
});

test('an endless API under pageBudget(5) sees five requests, and the next run continues', async () => {
  let requests = 0;
  const endless = async ({ after }: any) => (requests++, { records: [{ id: (after?.[0] ?? 0) + 1 }] });
  const pipeline = pipe(keysetPaginate(endless, { key: 'id' }), pageBudget(5));
  const sink = memorySink();
  const { error, report } = await run(pipeline, sink);
  expect(error).toMatchObject({ code: 'BUDGET_EXCEEDED', retryable: true });
  expect([requests, report.done]).toEqual([5, false]);
  await run(pipeline, sink.fork());
  expect(ids(sink.records)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
});

describe.each([undefined, 'asc'])('three one-row pages arrive once, order %s', (order) => {
  const three = () => pagesApi([[row('a', 1)], [row('b', 2)], [row('c', 3)]]);

  test('cold, and replayed', async () => {
    const sink = memorySink();
    await run(byCursor(three().source, order), sink);
    const { report } = await run(byCursor(three().source, order), sink);
    expect(ids(sink.records)).toEqual(['a', 'b', 'c']);
    expect(report).toMatchObject({ delivered: 0, duplicates: 3, watermark: T(3), floor: T(-57), done: true });
  });

  test('resumed midway', async () => {
    const [api, sink] = [three(), memorySink()];
    api.before = failOn([3], () => new Error('down'));
    expect((await run(byCursor(api.source, order), sink)).error.message).toBe('down');
    await run(byCursor(api.source, order), sink.fork());
    expect(ids(sink.records)).toEqual(['a', 'b', 'c']);
    expect(api.requests.map(({ cursor }) => cursor)).toEqual([undefined, 'p1', 'p2', 'p2']);
  });

  test('with the second cursor expiring', async () => {
    const [api, sink] = [three(), memorySink()];
    api.before = failOn([3]);
    const { report } = await run(byCursor(api.source, order), sink);
    expect(ids(sink.records)).toEqual(['a', 'b', 'c']);
    expect(report).toMatchObject({ rewinds: 1, duplicates: 2, done: true });
  });
});

describe.each(['asc', 'desc', 'any'])('nothing is lost in order %s', (order) => {
  const start = (rows) => {
    const [api, sink] = [listApi(rows, { order: order === 'asc' ? 'asc' : 'desc' }), memorySink()];
    const walkAt = (n) => run(byCursor(api.source, order), sink, { now: () => ms(n) });
    return { api, walkAt, got: () => ids(sink.records).join('').split('').toSorted().join('') };
  };

  test('to ties that are longer than a page, or that arrive a walk later', async () => {
    const { api, walkAt, got } = start([row('m', 5), row('n', 5), row('o', 5)]);
    await walkAt(6);
    api.rows.push(row('b', 5));
    await walkAt(7);
    await walkAt(8);
    expect(got()).toBe('bmno');
  });

  test('to a row that becomes visible late', async () => {
    const { api, walkAt, got } = start([row('a', 10), row('c', 30)]);
    await walkAt(31);
    api.rows.push(row('b', 20));
    await walkAt(41);
    expect(got()).toBe('abc');
  });

  test('to a future-dated row', async () => {
    const { api, walkAt, got } = start([row('a', 1), row('z', 40_000_000)]);
    const { report } = await walkAt(10);
    expect(report.floor).toBe(T(-50));
    expect(report.warnings).toContainEqual(expect.stringMatching(/^FUTURE_DATED/));
    api.rows.push(row('b', 20));
    await walkAt(500);
    await walkAt(5000);
    expect(got()).toBe('abz');
  });
});

test('pages out of order lose nothing', async () => {
  const sink = memorySink();
  await run(byCursor(pagesApi([[row('c', 900)], [row('a', 1)], [row('b', 500)]]).source), sink);
  expect(ids(sink.records)).toEqual(['c', 'a', 'b']);
});
