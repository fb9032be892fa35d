import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pipe } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  RejectedEntriesError,
  cursorPaginate,
  dedupeByWatermark,
  fileSink,
  httpSource,
  listDeadLetters,
  mapRecords,
  memorySink,
} from 'rx-pagesync';
import { serve } from '../support/http.js';
import { ids, pagesApi, row, run } from '../support/lists.js';
import { tempDir } from '../support/process.js';

/** Syncs pages of two rows into a sink so slow that the paginator reads as far ahead as it may. */
async function slowSync({ pages = 40, groupCommit = true, text = '', refuse = '', options = {} } = {}) {
  const rows = Array.from({ length: pages }, (_, n) => [row(`${n}a`, n + 0.1, { text }), row(`${n}b`, n + 0.2)]);
  const api = pagesApi(rows);
  const memory = memorySink<any>();
  const commits: number[] = [];
  let ahead = 0;
  const commit = async (one) => {
    for (let seen = -1; seen !== api.requests.length; await nextTurn()) seen = api.requests.length;
    ahead = Math.max(ahead, api.requests.length - Math.ceil(memory.records.length / 2));
    const entry = one.entries.find(({ id }) => id === refuse);
    if (entry) throw new RejectedEntriesError([{ entry, cause: 'no good' }]);
    commits.push(one.entries.length);
    return memory.commit(one);
  };
  const pipeline = pipe(cursorPaginate(api.source, { next: 'next' }), dedupeByWatermark<any>({ id: 'id', time: 'ts' }));
  const result = await run(pipeline, { ...memory, groupCommit, commit }, options);
  return { ...result, memory, commits, ahead, all: ids(rows.flat()) };
}

test('ready pages share a commit, and each still has its own Progress', async () => {
  const { memory, commits, reports, ahead, all } = await slowSync();
  expect(ids(memory.records)).toEqual(all);
  expect([commits[0], commits.length < 10, ahead]).toEqual([2, true, 16]);
  expect(reports.map(({ pages, delivered, done }) => [pages, delivered, done])).toEqual(
    Array.from({ length: 40 }, (_, n) => [n + 1, 2 * n + 2, n === 39]),
  );
});

test('a sink that has not opted in gets one page at a time, two ahead', async () => {
  const { commits, ahead } = await slowSync({ groupCommit: false });
  expect([commits, ahead]).toEqual([Array(40).fill(2), 2]);
});

test.each([1, 2, 5, 30])('an explicit prefetch of %i holds', async (prefetch) => {
  expect((await slowSync({ options: { prefetch } })).ahead).toBe(prefetch);
});

test('large pages are grouped and read ahead only up to the cap', async () => {
  const { commits, ahead } = await slowSync({ pages: 14, text: 'x'.repeat(1.5 * 2 ** 20) });
  expect([Math.max(...commits), ahead]).toEqual([4, 5]);
});

test('large responses are read ahead only up to the cap, though an operator makes their records small', async () => {
  const text = 'x'.repeat(1.5 * 2 ** 20);
  const { url } = await serve(({ query }) => {
    const id = Number(query.cursor ?? 0);
    return { body: { rows: [{ id, text }], next: id < 11 ? String(id + 1) : null } };
  });
  const api = httpSource({ url, query: ({ cursor }) => ({ cursor }), records: 'rows' });
  const calls: Promise<unknown>[] = [];
  const source = (request) => (calls.push(api(request)), calls.at(-1) as any);
  const memory = memorySink<any>();
  let ahead = 0;
  const commit = async (one) => {
    for (let seen = -1; seen !== calls.length; await nextTurn()) seen = (await Promise.all(calls)).length;
    ahead = Math.max(ahead, calls.length - memory.records.length);
    return memory.commit(one);
  };
  const pipeline = pipe(
    cursorPaginate<any>(source, { next: 'next' }),
    mapRecords(({ id }) => ({ id })),
  );
  await run(pipeline, { ...memory, groupCommit: true, commit });
  expect([memory.records.length, ahead]).toEqual([12, 5]);
});

test('a refused record is set aside alone, with the position of its own page', async () => {
  const { memory, report, all } = await slowSync({ refuse: '9a', options: { deadLetters: true } });
  expect(ids(memory.records)).toEqual(all.filter((id) => id !== '9a'));
  expect(await listDeadLetters(memory)).toMatchObject([{ record: { id: '9a' }, position: 'p9' }]);
  expect(report).toMatchObject({ pages: 40, delivered: 79, deadLettered: 1, done: true });
});

test('with no dead letters, the pages before a refused record are committed', async () => {
  const { memory, error, all } = await slowSync({ refuse: '9b' });
  expect([ids(memory.records), error.code]).toEqual([all.slice(0, 18), 'BAD_RECORD']);
});

test("what a sink's wrapper or function changes in a record is in its JSON, though the record was measured", async () => {
  const memory = memorySink<any>();
  const sent: string[] = [];
  const commit = (one) => {
    for (const { record } of one.entries) delete record.secret;
    sent.push(...one.entries.map(({ json }) => json));
    return memory.commit(one);
  };
  const records = [{ id: 1, secret: 'a' }, Object.assign(new (class Order {})(), { id: 2, secret: 'b' })];
  await run(cursorPaginate(pagesApi([records]).source, { next: 'next' }), { ...memory, groupCommit: true, commit });
  expect(sent).toEqual(['{"id":1}', '{"id":2}']);
});

describe('a file', () => {
  async function linesAfter(records, adapt = (_sink: any) => {}, options = {}) {
    const dir = tempDir();
    onTestFinished(() => dir.remove());
    const path = join(dir.path, 'out.jsonl');
    const sink = fileSink(path);
    adapt(sink);
    const { report } = await run(cursorPaginate(pagesApi([records]).source, { next: 'next' }), sink, options);
    return { report, lines: readFileSync(path, 'utf8').trimEnd().split('\n') };
  }

  test('gets what a commit that was put in front of its own changes in a record', async () => {
    const { lines } = await linesAfter([{ id: 1, secret: 'a' }], (sink) => {
      const { commit } = sink;
      sink.commit = (one) => {
        for (const { record } of one.entries) delete record.secret;
        return commit(one);
      };
    });
    expect(lines).toEqual(['{"id":1}']);
  });

  test('gets a record with many brackets, but not one that nests too deep or has no JSON', async () => {
    const nested = (levels) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));
    const cycle: any = {};
    cycle.self = cycle;
    const good = [nested(1000), { text: '[{'.repeat(2000) }, Array.from({ length: 2000 }, () => ({}))];
    const deadLetters = { maxShare: 1 };
    const { lines, report } = await linesAfter([nested(1001), ...good, cycle], undefined, { deadLetters });
    expect([lines, report.deadLettered]).toEqual([good.map((record) => JSON.stringify(record)), 2]);
  });
});

test.each([
  ['bytes', Buffer.alloc(1.5 * 2 ** 20)],
  ['an instance of a class', Object.assign(new (class Note {})(), { text: 'x'.repeat(1.5 * 2 ** 20) })],
])('%s in a record count towards the cap', async (_, text: any) => {
  expect(Math.max(...(await slowSync({ pages: 6, text })).commits)).toBe(4);
});

test('a spread of a built-in sink has not opted in', () => {
  const sink = fileSink('never-opened.jsonl');
  expect([sink.groupCommit, { ...sink }.groupCommit]).toEqual([true, undefined]);
});
