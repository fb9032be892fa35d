import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipe, repeat, retry } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  ChildFailedError,
  type ChildrenOptions,
  type MemorySink,
  type Pipeline,
  type Sink,
  cursorPaginate,
  fileSink,
  keysetPaginate,
  memorySink,
  pageBudget,
  resetState,
  syncChildren,
} from 'rx-pagesync';
import { collect, fill, inRounds, memoryStore, pipelineOf, sortedIds, spread } from '../backfill/support.js';
import { type Row, T, failOn, listApi, ms, pagesApi, row, run } from '../support/lists.js';
import { tempDir, until } from '../support/process.js';

const OPTIONS = { name: 'issues', concurrency: 3, now: () => ms(1000) };
const down = () => new Error('down');

/** `count` parents, 0 and up. Parent n has six rows, with ids from 100 n. */
function parentsWithLists(count: number) {
  const apis = Array.from({ length: count }, (_, n) => listApi(spread(6, 0, 900, 100 * n)));
  const store = memoryStore();
  const made = {
    apis,
    store,
    parents: apis.map((_, n) => n),
    child: (n: number): Pipeline<Row> => pipelineOf(apis[n]!),
    sinkFor: store.sinkFor as (name: string) => Sink<Row>,
    rows: () => sortedIds(apis.flatMap(({ rows }) => rows)),
    observe: (options: Partial<ChildrenOptions<number>> = {}) =>
      syncChildren(made.parents, (n) => made.child(n), made.sinkFor, { ...OPTIONS, ...options }),
    run: (options?: Partial<ChildrenOptions<number>>) => collect(made.observe(options)),
  };
  return made;
}

test('every child reaches one stream, and goes on from a checkpoint of its own', async () => {
  const { apis, store, rows, run: once } = parentsWithLists(5);
  const { report, reports } = await once();
  expect(report).toMatchObject({ delivered: 30, watermark: T(750), children: { found: 5, finished: 5, failed: 0 } });
  expect(reports.filter(({ done }) => done)).toEqual([report]);
  expect(await store.held()).toEqual(['issues', ...[0, 1, 2, 3, 4].map((n) => `issues.child-${n}`)]);

  apis[3]!.rows.push(row(399, 800));
  expect((await once()).report.delivered).toBe(1);
  expect(sortedIds(store.records)).toEqual(rows());
});

test('as many children run at once as concurrency says', async () => {
  const { apis, run: once } = parentsWithLists(9);
  const { before, sizes } = inRounds();
  for (const api of apis) api.before = before;
  await once();
  expect(sizes).toEqual(Array(12).fill(3));
});

describe('parents', () => {
  const byPages = (pages: { key?: unknown }[][]) => {
    const api = pagesApi(pages);
    const { store, child, apis } = parentsWithLists(4);
    const parents = cursorPaginate(api.source, { next: 'next' });
    const options = { ...OPTIONS, id: 'key' } as const;
    const once = () => collect(syncChildren(parents, ({ key }) => child(Number(key)), store.sinkFor, options));
    return { api, apis, store, once };
  };

  test('come from a pipeline that is read in full every time, and one that is listed twice runs once', async () => {
    const { api, apis, store, once } = byPages([[{ key: 0 }, { key: 1 }], [{ key: '1' }]]);
    expect((await once()).report.children).toEqual({ found: 2, finished: 2, failed: 0 });
    expect(apis[1]!.requests).toHaveLength(4);
    api.pages[0]!.unshift({ key: 2 });
    expect((await once()).report.delivered).toBe(6);
    expect(store.records).toHaveLength(18);
  });

  test('that were read before their list failed are synced, and the failure is passed on', async () => {
    const { api, store, once } = byPages([[{ key: 0 }, { key: 1 }], [{ key: 2 }]]);
    api.before = failOn([2], down);
    expect([(await once()).error.message, store.records.length]).toEqual(['down', 12]);
    expect((await once()).report).toMatchObject({ done: true, delivered: 6 });
  });

  test('with no id are named', async () => {
    const { error } = await byPages([[{}]]).once();
    expect([error.code, error.message]).toEqual(['BAD_RECORD', expect.stringContaining('has no id (key)')]);
  });

  test('may be none', async () => {
    expect((await parentsWithLists(0).run()).reports).toMatchObject([{ done: true, children: { found: 0 } }]);
  });

  test('may be more than are read ahead', async () => {
    const parents = Array.from({ length: 10_500 }, (_, n) => n);
    const store = memoryStore();
    const child = (n: number) => cursorPaginate(pagesApi([[row(n, 1)]]).source, { next: 'next' });
    await collect(syncChildren(parents, child, store.sinkFor, OPTIONS));
    expect(sortedIds(store.records)).toEqual(parents);
  });
});

describe('a child that fails', () => {
  test('is reported at once, stops no other, and is named with every other failure at the end', async () => {
    const made = parentsWithLists(8);
    for (const n of [0, 2, 4, 6]) made.apis[n]!.before = failOn([2], () => new Error(`no access to ${n}`));
    const { error, reports } = await made.run();
    expect(error).toBeInstanceOf(ChildFailedError);
    expect(error).toMatchObject({ code: 'CHILD_FAILED', retryable: false });
    expect(error.message).toMatch(/^4 of 8 children failed.*'0': no access to 0.*and 1 more/s);
    expect(error.failures.map(({ id }: any) => id)).toEqual(['0', '2', '4', '6']);
    expect(reports.flatMap(({ failure }) => failure ?? [])).toEqual(error.failures);
    expect(reports.some(({ done }) => done)).toBe(false);
    expect(made.store.records).toHaveLength(4 * 6 + 4 * 2);

    expect((await made.run()).report.done).toBe(true);
    expect(sortedIds(made.store.records)).toEqual(made.rows());
  });

  test('for good does not hold the others back in later runs', async () => {
    const made = parentsWithLists(2);
    made.apis[0]!.before = () => Promise.reject(down());
    await made.run();
    made.apis[1]!.rows.push(row(199, 800));
    expect((await made.run()).report).toMatchObject({ delivered: 1, children: { finished: 1, failed: 1 } });
  });

  test('in its pipeline factory is one failure like any other', async () => {
    const made = parentsWithLists(3);
    made.parents.unshift(7);
    const { error, report } = await made.run();
    expect([error.failures.length, report.delivered]).toEqual([1, 18]);
  });

  test('on its budget is retryable, and retry() finishes it', async () => {
    const made = parentsWithLists(3);
    made.child = (n) => pipe(pipelineOf(made.apis[n]!), pageBudget(2));
    expect((await made.run()).error.retryable).toBe(true);
    await collect(made.observe().pipe(retry(3)));
    expect(sortedIds(made.store.records)).toEqual(made.rows());
  });
});

test('a stopped run resumes its round, so even snapshots are delivered once a round', async () => {
  const made = parentsWithLists(7);
  const stop = new AbortController();
  made.child = (n) => keysetPaginate(made.apis[n]!.source, { key: ['ts', 'id'] });
  made.apis[4]!.before = (count) => count === 2 && stop.abort();
  expect((await made.run({ signal: stop.signal })).error.code).toBe('ABORTED');
  expect(made.store.records.length).toBeGreaterThan(12);
  expect((await made.run()).report.children.finished).toBe(7);
  expect(sortedIds(made.store.records)).toEqual(made.rows());
  expect((await made.run()).report.delivered).toBe(42);
});

test('it is cold, and unsubscribing aborts its requests and starts no other child', async () => {
  const made = parentsWithLists(5);
  for (const api of made.apis) api.before = () => new Promise(() => {});
  const progress = made.observe();
  expect(made.store.names.size).toBe(0);
  const subscription = progress.subscribe();
  const requests = () => made.apis.flatMap((api) => api.requests);
  await until('three requests', () => requests().length === 3);
  subscription.unsubscribe();
  await new Promise(setImmediate);
  expect(requests().map(({ signal }) => signal.aborted)).toEqual([true, true, true]);
});

test('the newer of two runners gets every child, and the older stays fenced under retry()', async () => {
  for (const child of [0, 2, 4, 7]) {
    const made = parentsWithLists(9);
    const { before } = inRounds();
    let newer: ReturnType<typeof made.run> | undefined;
    for (const api of made.apis) api.before = before;
    made.apis[child]!.before = (count) => {
      if (count === 2) newer = made.run();
      return before();
    };
    const older = await collect(made.observe().pipe(retry(3)));
    expect([older.error.code, (await newer!).report.done]).toEqual(['FENCED', true]);
    expect(sortedIds(made.store.records)).toEqual(made.rows());
  }
});

test('an outage of the store ends the run, and is blamed on no child', async () => {
  const made = parentsWithLists(9);
  made.sinkFor = (name) => {
    const sink = made.store.sinkFor(name);
    return {
      ...sink,
      commit: (commit) => (made.store.records.length > 8 ? Promise.reject(down()) : sink.commit(commit)),
    };
  };
  const { error, report } = await made.run({ sinkRetries: 0 });
  expect([error.code, report.children.failed]).toEqual(['SINK_FAILED', 0]);
});

describe('sinks', () => {
  test('one file, with ids that look like paths', async () => {
    const dir = tempDir();
    onTestFinished(dir.remove);
    const path = join(dir.path, 'issues.jsonl');
    const { child, rows } = parentsWithLists(3);
    const names = ['a/issues.jsonl', 'b/issues.jsonl', 'b%2Fissues.jsonl'];
    const progress = () =>
      syncChildren(
        names,
        (id) => child(names.indexOf(id)),
        (name) => fileSink(path, { name }),
        OPTIONS,
      );
    await collect(progress());
    expect((await collect(progress())).report.done).toBe(true);
    const lines = readFileSync(path, 'utf8').trimEnd().split('\n');
    expect(sortedIds(lines.map((line) => JSON.parse(line)))).toEqual(rows());
  });

  test('a new memory sink for every call, under repeat()', async () => {
    const made = parentsWithLists(3);
    const sinks: MemorySink[] = [];
    made.sinkFor = () => sinks[sinks.push(memorySink()) - 1]!;
    await collect(made.observe().pipe(repeat(3)));
    expect(sortedIds(sinks.flatMap(({ records }) => records))).toEqual(made.rows());
  });

  test.each(['one value', 'one name'])('a factory that gives %s to all is refused before any record', async (kind) => {
    const made = parentsWithLists(5);
    const shared = made.store.sinkFor('issues');
    made.sinkFor = () => (kind === 'one value' ? shared : made.store.sinkFor('issues'));
    expect([(await made.run()).error.message, made.store.records]).toEqual([
      expect.stringMatching(/Pass the name on/),
      [],
    ]);
  });

  test('its name is not shared with a sync or a backfill', async () => {
    const made = parentsWithLists(1);
    await made.run();
    expect((await run(made.child(0), made.sinkFor('issues'))).error.code).toBe('STATE_MISMATCH');
    expect((await fill(made.child(0), made.sinkFor, { name: 'issues' })).error.code).toBe('STATE_MISMATCH');
    await run(made.child(0), made.sinkFor('other'));
    expect((await made.run({ name: 'other' })).error.code).toBe('STATE_MISMATCH');
  });

  test.each([
    ['newer', '{"v":2}', 'STATE_MISMATCH'],
    ['damaged', '{"v":1}', 'STATE_CORRUPT'],
  ])('a round that is %s is left untouched', async (_, text, code) => {
    const made = parentsWithLists(1);
    await made.run();
    const sink = made.sinkFor('issues');
    await sink.commit({
      id: '9-x',
      parent: (await sink.open()).head,
      entries: [],
      state: new Map([['children', text]]),
    });
    expect((await made.run()).error.code).toBe(code);
    expect((await sink.open()).head).toBe('9-x');
  });
});

test.each([
  [{ name: '' }, /syncChildren: name must be/],
  [{ concurrency: 0 }, /syncChildren: concurrency must be/],
  [{ id: [] }, /syncChildren: id must be/],
  [{ prefetch: 0 }, /syncChildren: prefetch must be/],
  [{ parallel: 2 }, /no option 'parallel'/],
])('%o is refused at once', (options, message) => {
  expect(() => parentsWithLists(1).observe(options as any)).toThrow(message);
});

test.each([false, true])(
  'a reset of the round to a time is refused, and the rounds go on (accept: %s)',
  async (accept) => {
    const { sinkFor, run: once } = parentsWithLists(2);
    await once();
    await expect(resetState(sinkFor('issues'), { to: T(0), accept })).rejects.toThrow(
      /no floor to move. Reset each child/,
    );
    expect((await once()).report).toMatchObject({ done: true, delivered: 0 });
  },
);
