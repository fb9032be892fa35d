import { pipe } from 'rxjs';
import {
  CursorExpiredError,
  rewindOnExpire,
  cursorPaginate,
  dedupeByWatermark,
  memorySink,
  pageBudget,
} from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { T, ids, pagesApi, row, run } from '../support/lists.js';
import { paginatorLaws } from '../support/operator-laws.js';

const dedupe = (order?) => dedupeByWatermark<any>({ time: 'ts', id: 'id', order });
const walk = async (source, options = {}, ...operators) => {
  const sink = memorySink();
  const pipeline = (pipe as any)(cursorPaginate<any>(source, { next: 'next', ...options }), ...operators);
  return { ...(await run(pipeline, sink)), got: ids(sink.records) };
};
const once = (body) => async () => ({ records: [row('a', 1)], body });

paginatorLaws((source) => cursorPaginate(source, { next: 'next' }));

test('goes on over empty pages, and ends on the token', async () => {
  expect((await walk(pagesApi([[], [row('a', 1)], [], [row('b', 2)]]).source)).got).toEqual(['a', 'b']);
});

test.each([{}, { next: null }, { next: '' }, { next: false }])('ends on %j', async (body) => {
  expect(await walk(once(body))).toMatchObject({ got: ['a'], report: { done: true, warnings: [] } });
});

test('takes 0 for a token, and endToken for the end', async () => {
  const source = async ({ cursor }: any) => ({ records: [{ id: cursor }], body: { next: cursor === 0 ? '-1' : 0 } });
  expect((await walk(source, { endToken: -1 })).got).toEqual([undefined, 0]);
});

test('prefers a literal key with dots to a split', async () => {
  const source = async ({ cursor }: any) => ({
    records: [{ id: cursor }],
    body: cursor ? {} : { '@odata.next': 'literal', '@odata': { next: 'split' } },
  });
  expect((await walk(source, { next: '@odata.next' })).got).toEqual([undefined, 'literal']);
});

test('ends on hasMore although there is a token, and fails on hasMore with none', async () => {
  expect((await walk(once({ next: 'x', more: false }), { hasMore: 'more' })).report.done).toBe(true);
  expect((await walk(once({ more: true }), { hasMore: 'more' })).error.code).toBe('BAD_RESPONSE');
});

test('fails when the source gives no body, and warns when next looks mistyped', async () => {
  expect((await walk(once(undefined))).error.code).toBe('BAD_RESPONSE');
  expect((await walk(once({ meta: { next_cursor: 'x' } }))).report.warnings).toEqual([
    expect.stringContaining('meta.next_cursor'),
  ]);
});

describe('loops', () => {
  const cycling = (length: number) => {
    let requests = 0;
    return async ({ cursor = -1 }: any) => ({ records: [{ id: requests++ }], body: { next: (cursor + 1) % length } });
  };

  test.each([1, 2, 7, 5000])('a cycle of %i tokens is named', async (length) => {
    const { error, got } = await walk(cycling(length));
    expect(error.code).toBe('PAGINATION_LOOP');
    expect(got.length).toBeLessThanOrEqual(3 * length);
  });

  test('a cycle is named even if no process lives for one lap', async () => {
    const [sink, pipeline] = [memorySink(), pipe(cursorPaginate(cycling(7), { next: 'next' }), pageBudget(2))];
    const codes = [];
    for (let n = 0; n < 12; n++) codes.push((await run(pipeline, sink.fork())).error.code);
    expect(codes).toContain('PAGINATION_LOOP');
  });

  test('a page that repeats under new tokens is named, with or without dedupe', async () => {
    const stuck = async ({ cursor = 0 }: any) => ({ records: [row('a', 1), row('b', 2)], body: { next: cursor + 1 } });
    for (const operators of [[], [dedupe('asc')]]) {
      expect(await walk(stuck, {}, ...operators)).toMatchObject({
        error: { code: 'PAGINATION_LOOP' },
        got: ['a', 'b'],
      });
    }
  });

  test('endless empty pages are named', async () => {
    expect((await walk(async ({ cursor = 0 }: any) => ({ records: [], body: { next: cursor + 1 } }))).error.code).toBe(
      'PAGINATION_LOOP',
    );
  });

  test('a cursor that moves on the server is never asked again, which would skip its pages', async () => {
    const pages = [[row('a', 1)], [row('b', 2)], []];
    const scroll = async () => ({ records: pages.shift()!, body: { next: pages.length > 0 ? 'same' : null } });
    expect((await walk(scroll)).error.code).toBe('PAGINATION_LOOP');
  });
});

describe('sync tokens', () => {
  const feed =
    (log: any[], requests: any[] = []) =>
    async (request: any) => {
      requests.push(request);
      const from = request.cursor ?? request.syncToken ?? 0;
      return {
        records: log.slice(from, from + 2),
        body: from + 2 < log.length ? { next: from + 2 } : { delta: log.length },
      };
    };

  test('the last token starts the next walk, on every page, and tombstones pass', async () => {
    const [log, requests, sink] = [[row('a', 1)] as any[], [] as any[], memorySink()];
    const pipeline = pipe(cursorPaginate(feed(log, requests), { next: 'next', syncToken: 'delta' }), dedupe());
    await run(pipeline, sink);
    log.push(row('b', 2), { id: 'a', removed: true }, row('c', 3));
    await run(pipeline, sink.fork());
    expect(sink.records).toEqual(log);
    expect(requests.map(({ syncToken, since }) => [syncToken, since])).toEqual([
      [undefined, undefined],
      [1, undefined],
      [1, undefined],
    ]);
  });

  test('with no time, two changes of one id in a walk both pass, and a repeat does not', async () => {
    const log = [
      { id: 'a', n: 1 },
      { id: 'a', n: 2 },
      { n: 2, id: 'a' },
    ];
    const { report } = await walk(feed(log), { syncToken: 'delta' }, dedupeByWatermark<any>({ id: 'id' }));
    expect(report).toMatchObject({ delivered: 2, duplicates: 1 });
  });

  test.each([
    ['in one run', undefined],
    ['across a restart', new Error('down')],
    ['across a rewind', new CursorExpiredError()],
  ])('a change back to earlier content passes %s', async (_, failure) => {
    const log = [1, 2, 1, 1, 2, 1, 1].map((n) => ({ id: 'a#~', n }));
    for (const failing of [2, 3, 4]) {
      const [requests, sink] = [[] as any[], memorySink()];
      const source = async (request) => {
        const page = await feed(log, requests)(request);
        if (failure && requests.length === failing) throw failure;
        return page;
      };
      const paginator = cursorPaginate(source, { next: 'next', syncToken: 'delta' });
      const pipeline = pipe(paginator, rewindOnExpire(), dedupeByWatermark<any>({ id: 'id' }));
      await run(pipeline, sink);
      await run(pipeline, sink.fork());
      expect(sink.records.map(({ n }) => n)).toEqual([1, 2, 1, 2, 1]);
    }
  });

  test('a change back to earlier content passes across a rewind and then a restart', async () => {
    const log = [1, 2, 1, 1, 2, 1, 1, 2].map((n) => ({ id: 'a', n }));
    for (const expiring of [2, 3, 4]) {
      for (const later of [2, 3, 4]) {
        const [requests, sink] = [[] as any[], memorySink()];
        const source = async (request) => {
          const page = await feed(log, requests)(request);
          if (requests.length === expiring) throw new CursorExpiredError();
          if (requests.length === expiring + later) throw new Error('down');
          return page;
        };
        const paginator = cursorPaginate(source, { next: 'next', syncToken: 'delta' });
        const pipeline = pipe(paginator, rewindOnExpire(), dedupeByWatermark<any>({ id: 'id' }));
        expect((await run(pipeline, sink)).error.message).toBe('down');
        await run(pipeline, sink.fork());
        expect(sink.records.map(({ n }) => n)).toEqual([1, 2, 1, 2, 1, 2]);
      }
    }
  });

  test('a change that is older than the floor warns, also after a rewind', async () => {
    const [log, requests, sink] = [[row('a', 500)], [] as any[], memorySink()];
    const source = async (request) => {
      const page = await feed(log, requests)(request);
      if (requests.length === 3) throw new CursorExpiredError();
      return page;
    };
    const pipeline = pipe(cursorPaginate(source, { next: 'next', syncToken: 'delta' }), rewindOnExpire(), dedupe());
    await run(pipeline, sink);
    log.push(row('b', 501), row('c', 502), row('old', 1));
    const { report } = await run(pipeline, sink.fork());
    expect(report).toMatchObject({ rewinds: 1, belowFloor: 1 });
    expect(report.warnings).toContainEqual(expect.stringMatching(/^FEED_BELOW_FLOOR/));
  });

  test('a record that is removed, restored and removed ends removed', async () => {
    const log = [{ id: 'a', removed: true }, row('a', 2), { id: 'a', removed: true }];
    expect((await walk(feed(log), { syncToken: 'delta' }, dedupe())).report.delivered).toBe(3);
  });

  test('a feed that ends with no token fails, and until is refused', async () => {
    expect((await walk(once({}), { syncToken: 'delta' })).error.code).toBe('BAD_RESPONSE');
    const { error } = await run(cursorPaginate(feed([]), { next: 'next', syncToken: 'delta' }), memorySink(), {
      until: T(5),
    });
    expect(error.code).toBe('BAD_OPTIONS');
  });
});

describe('result caps', () => {
  /** Two rows a page, and nothing past the fourth row of a query. */
  const windowed =
    (rows: any[]) =>
    async ({ cursor = 0, since, until }: any) => {
      if (cursor >= 4) throw new Error('past the window');
      const found = rows.filter(({ ts }) => !(new Date(ts) < since) && !(new Date(ts) >= until));
      const more = cursor + 2 < found.length;
      return {
        records: found.slice(cursor, cursor + 2),
        body: { next: more && cursor < 2 ? cursor + 2 : null, cut: more && cursor === 2 },
      };
    };
  const nine = [...'abcdefghi'].map((id, n) => row(id, n - (n % 2)));

  test.each([
    ['asc', 4],
    ['desc', 4],
    ['asc', (body) => body.cut],
  ])('the query starts again from the last time, in order %s', async (order, cap) => {
    const rows = order === 'asc' ? nine : nine.toReversed();
    expect(await walk(windowed(rows), { cap }, dedupe(order))).toMatchObject({
      got: ids(rows),
      report: { done: true },
    });
  });

  test.each(['asc', 'desc'])('one time that fills the cap is named, in order %s', async (order) => {
    expect((await walk(windowed([...'abcdef'].map((id) => row(id, 1))), { cap: 4 }, dedupe(order))).error.code).toBe(
      'KEY_NOT_UNIQUE',
    );
  });

  test('with no order to go on from, the cap is an error and never an end', async () => {
    expect(await walk(windowed(nine), { cap: 4 }, dedupe())).toMatchObject({
      error: { code: 'INCOMPLETE' },
      report: { done: false },
    });
  });
});
