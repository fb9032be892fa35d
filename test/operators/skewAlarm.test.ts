import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, keysetPaginate, memorySink, skewAlarm } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { range, walk } from '../support/counted-list.js';
import { T, listApi, ms, pagesApi, row } from '../support/lists.js';
import { operatorLaws } from '../support/operator-laws.js';

const alarms = ({ report }) => report.warnings.filter((text) => text.startsWith('CLOCK_SKEW'));
const watched = (api, options = {}, dedupe = {}) =>
  pipe(
    cursorPaginate<any>(api.source, { next: 'next' }),
    dedupeByWatermark<any>({ id: 'id', time: 'ts', ...dedupe }),
    skewAlarm(options),
  );

/** Pages of ten records, of which so many lie far below a floor at T500. */
const lagging = (counts: number[]) =>
  pagesApi(counts.map((count, page) => range(1, 10).map((n) => row(`${page}.${n}`, n <= count ? 100 : 600))));
const fromFloor = (pipeline) => walk(pipeline, memorySink(), { since: T(500) });

operatorLaws(() => pipe(dedupeByWatermark<any>({ id: 'id', time: 'ts' }), skewAlarm()));

describe('records below the floor', () => {
  test('raise a warning once they last', async () => {
    const result = await fromFloor(watched(lagging([1, 0, 1, 1])));
    expect(alarms(result)).toEqual([expect.stringContaining('3 of the 40 records on the last 4 pages (8%)')]);
    expect(result.report).toMatchObject({ delivered: 37, done: true });
  });

  test.each([
    ['on two pages only', [9, 9, 0, 0], {}],
    ['under the share', [1, 1, 1, 1], { belowFloor: 0.1 }],
    ['further apart than the window', [5, 0, 5, 0, 5, 0, 5], { window: 4 }],
    ['with the check switched off', [10, 10, 10], { belowFloor: 1 }],
  ])('raise nothing %s', async (_when, counts, options) => {
    expect(alarms(await fromFloor(watched(lagging(counts), options)))).toEqual([]);
  });

  test('fail the run before the page is committed, if so told', async () => {
    const { error, report } = await fromFloor(watched(lagging([2, 2, 2, 2]), { action: 'fail' }));
    expect([error.code, report.pages]).toEqual(['CLOCK_SKEW', 2]);
  });

  test('are counted across polls and restarts', async () => {
    const sink = memorySink();
    const counts: number[] = [];
    for (const poll of range(1, 3)) {
      const api = pagesApi([[row(`slow${poll}`, 100), row(poll, 600 + poll)]]);
      counts.push(alarms(await walk(watched(api), sink.fork(), { since: T(500) })).length);
    }
    expect(counts).toEqual([0, 0, 1]);
  });

  test.each([
    ['end a newest-first walk', [row('a', 900), row('b', 100)], 'desc'],
    ['come from a filter in whole seconds', [row('a', 900.25)], 'any'],
  ])('raise nothing when they %s', async (_what, rows, order) => {
    const sink = memorySink();
    let result;
    for (const poll of range(1, 6))
      result = await walk(watched(pagesApi([rows]), {}, { order }), sink, { now: () => ms(poll * 1000) });
    expect([result.report.belowFloor, alarms(result)]).toEqual([rows.length, []]);
  });
});

describe('a late record', () => {
  /** The first walk reads up to T900. Then a record appears that is this many seconds older. */
  async function lateBy(seconds: number, options = {}) {
    const list = listApi([row('a', 900)]);
    const api = list.source;
    const sink = memorySink();
    const pages = keysetPaginate(api, { key: ['ts', 'id'] });
    const taps = pipe(pages, dedupeByWatermark({ id: 'id', time: 'ts', lookback: '100s' }), skewAlarm(options));
    await walk(taps, sink);
    list.rows.push(row('late', 900 - seconds));
    return walk(taps, sink);
  }

  test('is delivered with a warning if it comes close to lookback', async () => {
    const result = await lateBy(90);
    expect([result.got, alarms(result)]).toEqual([['a', 'late'], [expect.stringContaining('90% of lookback')]]);
  });

  test('raises nothing within the share', async () => {
    expect([alarms(await lateBy(70)), alarms(await lateBy(99, { lateness: 1 }))]).toEqual([[], []]);
  });

  test('fails the run, if so told', async () => {
    expect(await lateBy(90, { action: 'fail' })).toMatchObject({ got: ['a'], error: { code: 'CLOCK_SKEW' } });
  });
});

test('changes nothing about a healthy sync', async () => {
  const api = listApi([row('a', 1), row('b', 2), row('c', 3)]).source;
  const taps = pipe(
    keysetPaginate(api, { key: ['ts', 'id'] }),
    dedupeByWatermark({ id: 'id', time: 'ts', lookback: '5m' }),
    skewAlarm({ action: 'fail' }),
  );
  const sink = memorySink();
  for (const _ of range(1, 4)) expect(await walk(taps, sink)).toMatchObject({ got: ['a', 'b', 'c'], error: undefined });
});

test('says where it must stand', async () => {
  const pages = cursorPaginate<any>(lagging([0]).source, { next: 'next' });
  const { error, got } = await walk(pipe(pages, skewAlarm(), dedupeByWatermark<any>({ id: 'id', time: 'ts' })));
  expect([error.message, got]).toEqual(['skewAlarm must come after dedupeByWatermark in the pipeline.', []]);
});

test.each([{ belowFloor: 5 }, { lateness: NaN }, { window: 2 }, { window: 1001 }, { action: 'log' }, { rate: 1 }])(
  'refuses %o',
  (options: any) => expect(() => skewAlarm(options)).toThrow(/^skewAlarm: /),
);
