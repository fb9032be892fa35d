import { ExactNumber, keysetPaginate, memorySink } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { T, failOn, ids, listApi, row, run } from '../support/lists.js';
import { paginatorLaws } from '../support/operator-laws.js';

/** Answers with these pages in turn, whatever is asked, and with empty ones after them. */
function scripted(pages: any[][], bodies: unknown[] = []) {
  const requests: any[] = [];
  const source = async (request: any) => ({
    records: pages[requests.push(request) - 1] ?? [],
    body: bodies[requests.length - 1],
  });
  return { source, requests };
}
const keyed = (...keys: unknown[]) => keys.map((id) => ({ id }));
const walk = async (source, options, syncOptions = {}) => {
  const sink = memorySink();
  return { ...(await run(keysetPaginate<any>(source, options), sink, syncOptions)), got: ids(sink.records) };
};

paginatorLaws((source) => keysetPaginate<any>(source, { key: 'id' }));

test('goes on after a short page, and ends on an empty one', async () => {
  const api = scripted([keyed(1, 2, 3), keyed(4), keyed(5, 6)]);
  expect((await walk(api.source, { key: 'id' })).got).toEqual([1, 2, 3, 4, 5, 6]);
  expect(api.requests.map(({ after }) => after)).toEqual([undefined, [3], [4], [6]]);
});

test('ends on a has-more flag, and keeps that page', async () => {
  const api = scripted([keyed(1), keyed(2), keyed(3)], [{ more: true }, { more: 'False' }]);
  expect((await walk(api.source, { key: 'id', hasMore: 'more' })).got).toEqual([1, 2]);
  expect(api.requests).toHaveLength(2);
});

test('never takes a missing has-more flag, or an empty page that promises more, for the end', async () => {
  expect((await walk(scripted([keyed(1)], [{}]).source, { key: 'id', hasMore: 'more' })).error.code).toBe(
    'BAD_RESPONSE',
  );
  const promising = async () => ({ records: [], body: { more: true } });
  expect((await walk(promising, { key: 'id', hasMore: 'more' })).error.code).toBe('PAGINATION_LOOP');
});

test.each([
  ['a time with its offset', '2030-01-01T05:30:00.123456789+05:30'],
  ['a bigint', 9007199254740993n],
  ['a small bigint', 5n],
  ['a long decimal', new ExactNumber('12345678.123456789012')],
  ['a Date', new Date(5)],
])('resumes from %s exactly as it was given', async (_name, id) => {
  const sink = memorySink();
  const first = async ({ after }: any) => (after ? Promise.reject(new Error('down')) : { records: [{ id }] });
  await run(keysetPaginate<any>(first, { key: 'id' }), sink);
  const second = scripted([]);
  await run(keysetPaginate(second.source, { key: 'id' }), sink.fork());
  expect(second.requests[0].after).toStrictEqual([id]);
});

test('takes a field that holds an array as several key values', async () => {
  const api = scripted([[{ sort: [1, 'a'] }, { sort: [1, 'b'] }]]);
  await walk(api.source, { key: 'sort' });
  expect(api.requests[1].after).toEqual([1, 'b']);
});

test.each([
  ['numbers as text', ['9', '10', '11']],
  ['digits in text order', ['10', '11', '9']],
  ['a case-blind collation', ['a', 'B', 'c']],
  ['a binary collation', ['B', 'a', 'c']],
  ['times across a change of offset', ['2030-10-27T02:59:00+02:00', '2030-10-27T02:01:00+01:00']],
  ['times with and without a fraction', ['2030-01-01T00:00:00Z', '2030-01-01T00:00:00.5Z']],
  ['integers past 2^53', [9007199254740992n, 9007199254740993n]],
])('accepts %s', async (_name, keys) => {
  expect((await walk(scripted([keyed(...keys)]).source, { key: 'id' })).got).toEqual(keys);
});

test.each([
  ['ORDER_VIOLATION', [2, 1], 'asc'],
  ['ORDER_VIOLATION', [1, 2], 'desc'],
  ['ORDER_VIOLATION', ['b', 'a'], 'asc'],
  ['ORDER_VIOLATION', ['2030-01-01T01:00:00+00:00', '2030-01-01T02:00:00+05:00'], 'asc'],
  ['KEY_NOT_UNIQUE', [1, 1], 'asc'],
  ['KEY_NOT_UNIQUE', ['2030-01-01T00:00:00Z', '2030-01-01T01:00:00+01:00'], 'asc'],
  ['BAD_RECORD', [1, null, 3], 'asc'],
  ['BAD_RECORD', [undefined], 'asc'],
])('fails with %s on %j in order %s, delivering nothing', async (code, keys, order) => {
  expect(await walk(scripted([keyed(...keys)]).source, { key: 'id', order })).toMatchObject({
    error: { code },
    got: [],
  });
});

test.each([[[1, 2]], [[1]], [['a', 'B']]])('names an API that ignores the key, with %j', async (keys) => {
  let requests = 0;
  const { error, got } = await walk(async () => (requests++, { records: keyed(...keys) }), { key: 'id' });
  expect([error.code, got, requests]).toEqual(['PAGINATION_LOOP', keys, 4]);
});

test('asks again when one page is replayed', async () => {
  expect((await walk(scripted([keyed(1, 2), keyed(1, 2), keyed(3)]).source, { key: 'id' })).got).toEqual([1, 2, 3]);
});

test('sets a record with no key aside, and goes on from the last good one', async () => {
  const { got, report } = await walk(scripted([keyed(1, null), keyed(2)]).source, { key: 'id' }, { deadLetters: true });
  expect([got, report.deadLettered]).toEqual([[1, 2], 1]);
});

test('passes on the error of a key function, with earlier pages committed', async () => {
  const api = listApi([row('a', 1), row('b', 2), row('c', 3)]);
  const key = ({ ts, id }) => (failOn([3], () => new Error('mine'))((Date.parse(ts) % 10_000) / 1000), [ts, id]);
  expect(await walk(api.source, { key })).toMatchObject({ error: { message: 'mine' }, got: ['a', 'b'] });
});

test.each([{}, { key: [] }, { key: 'id', order: 'DESC' }, { key: 'id', keys: 'x' }, { key: 'id', limit: 1 }])(
  'refuses %j',
  (options) => {
    expect(() => keysetPaginate(scripted([]).source, options as any)).toThrow(/^keysetPaginate: /);
  },
);

describe('inclusive', () => {
  const fromTime =
    (rows, size) =>
    async ({ after }: any) => {
      const rest = rows.filter(({ ts }) => !after || ts >= after[0]);
      return { records: rest.slice(0, size), body: { more: rest.length > size } };
    };
  const options = { key: 'ts', inclusive: true };

  test('passes each record once across ties that straddle pages', async () => {
    const rows = [row('a', 1), row('b', 2), row('c', 2), row('d', 3), row('e', 3), row('f', 4)];
    expect(await walk(fromTime(rows, 3), options)).toMatchObject({ error: undefined, got: [...'abcdef'] });
  });

  test('fails when one time fills a page, and never nudges past it', async () => {
    const { error, got } = await walk(fromTime([row('a', 1), row('b', 1), row('c', 1), row('d', 2)], 2), options);
    expect([error.code, got]).toEqual(['KEY_NOT_UNIQUE', ['a', 'b']]);
    expect(error.message).toContain(T(1));
  });

  test.each([{ limit: 5 }, { hasMore: 'more' }])('knows from %j that a page of ties was not full', async (more) => {
    expect(await walk(fromTime([row('a', 1), row('b', 1)], 5), { ...options, ...more })).toMatchObject({
      error: undefined,
      got: ['a', 'b'],
    });
  });

  test('ends when a coarser filter gives only earlier records, as the one at the key is gone', async () => {
    const rows = [row('a', 1), row('b', 61), row('c', 62)];
    const byMinute = async ({ after }: any) => ({ records: after ? [rows[1]] : rows });
    expect(await walk(byMinute, options)).toMatchObject({ error: undefined, got: [...'abc'] });
  });

  test('takes no text for the flag', () => {
    expect(() => keysetPaginate(fromTime([], 2), { key: 'ts', inclusive: 'false' as any })).toThrow('true or false');
  });

  test('names an API that ignores the time', async () => {
    expect((await walk(async () => ({ records: [row('a', 1), row('b', 2)] }), options)).error.code).toBe(
      'PAGINATION_LOOP',
    );
  });
});
