import { pipe } from 'rxjs';
import {
  RejectedEntriesError,
  cursorPaginate,
  dedupeByWatermark,
  keysetPaginate,
  listDeadLetters,
  mapRecords,
  memorySink,
  readStatus,
} from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { hundreds, refuseBad, stream } from '../ops/support.js';
import { T, failOn, ids, ms, pagesApi, row, run } from '../support/lists.js';

const ON = { deadLetters: true };
const bad = (id: string, n: number) => row(id, n, { bad: true });
const fixed = (...pages: any[][]) => cursorPaginate<any>(pagesApi(pages).source, { next: 'next' });
const held = async (sink) => (await listDeadLetters(sink)).map(({ record }) => record.id);

test('the failing record is stored with its cause and position, and the rest is delivered', async () => {
  const sink = memorySink();
  const { report } = await run(
    stream([row('a', 1), row('b', 2), bad('c', 3), row('d', 4), row('e', 5)]).pipeline,
    sink,
    ON,
  );
  expect(ids(sink.records)).toEqual(['a', 'b', 'd', 'e']);
  expect(report).toMatchObject({ delivered: 4, deadLettered: 1, done: true });
  const [letter, ...others] = await listDeadLetters(sink);
  expect(letter).toMatchObject({
    record: bad('c', 3),
    recordId: 'c',
    time: T(3),
    cause: 'no fare',
    at: T(1000),
    walk: 1,
    superseded: false,
    refusedBy: 'pipeline',
  });
  expect([JSON.stringify(letter!.position), others]).toEqual([expect.stringContaining(`["${T(2)}","b"]`), []]);
});

test('the letter, the records and the checkpoint are one commit', async () => {
  const { pipeline } = stream([row('a', 1), row('b', 2), bad('c', 3), row('d', 4)]);
  for (const failing of [1, 2, 3]) {
    const sink = memorySink();
    let commits = 0;
    const crashing = {
      ...sink,
      commit: (commit) => (++commits === failing ? Promise.reject(new Error('crash')) : sink.commit(commit)),
    };
    await run(pipeline, crashing, { ...ON, sinkRetries: 0 });
    expect([ids(sink.records), await held(sink)]).toEqual(
      [
        [[], []],
        [['a', 'b'], []],
        [['a', 'b', 'd'], ['c']],
      ][failing - 1],
    );
    await run(pipeline, sink.fork(), ON);
    expect([ids(sink.records), await held(sink)]).toEqual([['a', 'b', 'd'], ['c']]);
  }
});

test('without the option the run stops with its checkpoint intact, and goes on once the record is mended', async () => {
  const { api, pipeline } = stream([row('a', 1), row('b', 2), bad('c', 3), row('d', 4)]);
  const sink = memorySink();
  const { error } = await run(pipeline, sink);
  expect(error).toMatchObject({
    code: 'BAD_RECORD',
    retryable: false,
    message: expect.stringMatching(/"c" on page 2 .*no fare.*deadLetters/),
  });
  const checkpoint = await sink.read();
  expect((await run(pipeline, sink)).error.code).toBe('BAD_RECORD');
  expect([await sink.read(), ids(sink.records), await held(sink)]).toEqual([checkpoint, ['a', 'b'], []]);
  api.rows[2] = row('c', 3);
  await run(pipeline, sink);
  expect(ids(sink.records)).toEqual(['a', 'b', 'c', 'd']);
});

test('a page on which every record fails does not end the walk', async () => {
  const sink = memorySink();
  await run(stream([bad('a', 1), bad('b', 2), row('c', 3)]).pipeline, sink, ON);
  expect([ids(sink.records), await held(sink)]).toEqual([['c'], ['a', 'b']]);
});

describe('a record with no id or time', () => {
  const pipeline = () =>
    pipe(
      fixed([{ ts: T(1) }, { id: 'a', ts: null }, { id: 'b' }, null], [{ id: 'c', ts: 'soon' }, row('d', 3)]),
      dedupeByWatermark({ time: 'ts', id: 'id' }),
    );

  test('is set aside by name, once however often it is read, and moves no watermark', async () => {
    const sink = memorySink();
    expect((await run(pipeline(), sink, ON)).report).toMatchObject({ delivered: 1, deadLettered: 5, watermark: T(3) });
    expect((await run(pipeline(), sink, ON)).report).toMatchObject({ delivered: 0, deadLettered: 0, done: true });
    expect((await listDeadLetters(sink)).map(({ cause }) => cause)).toEqual(
      [
        /id \(id\) is missing/,
        /time \(ts\) is missing/,
        /time \(ts\) is missing/,
        /id \(id\) is missing/,
        /'soon'/,
      ].map((cause) => expect.stringMatching(cause)),
    );
  });

  test('stops the run without the option', async () => {
    const sink = memorySink();
    expect([(await run(pipeline(), sink)).error.code, (await sink.read()).head]).toEqual(['BAD_RECORD', undefined]);
  });

  test('is set aside by a paginator that needs its key', async () => {
    const sink = memorySink();
    const source = async ({ after }: any) => ({ records: after ? [] : [row('a', 1), { id: 'b' } as any, row('c', 3)] });
    await run(keysetPaginate(source, { key: ['ts', 'id'] }), sink, ON);
    expect([ids(sink.records), await held(sink)]).toEqual([['a', 'c'], ['b']]);
  });
});

describe('limits', () => {
  const allBad = (count: number) => hundreds(count).map((one) => ({ ...one, bad: true }));

  test('a run in which everything fails stops after the grace', async () => {
    const sink = memorySink();
    const { error } = await run(stream(allBad(40)).pipeline, sink, ON);
    expect(error).toMatchObject({
      code: 'DEAD_LETTER_LIMIT',
      retryable: false,
      message: expect.stringMatching(/12 of 12 .*no fare/),
    });
    expect(await held(sink)).toHaveLength(10);
  });

  test.each([
    [0.25, undefined],
    [0.2, 'DEAD_LETTER_LIMIT'],
  ])('one in four against maxShare %s gives %s', async (maxShare, code) => {
    const rows = hundreds(8).map((one, n) => ({ ...one, bad: n % 4 === 3 }));
    expect((await run(stream(rows).pipeline, memorySink(), { deadLetters: { maxShare, grace: 0 } })).error?.code).toBe(
      code,
    );
  });

  test('maxHeld counts the letters of earlier runs', async () => {
    const { api, pipeline } = stream([bad('a', 1), bad('b', 2)]);
    const sink = memorySink();
    expect((await run(pipeline, sink, { deadLetters: { maxHeld: 2 } })).error).toBeUndefined();
    api.rows.push(bad('c', 3));
    expect((await run(pipeline, sink, { deadLetters: { maxHeld: 2 } })).error.message).toMatch(
      /3 dead letters .*maxHeld/,
    );
    expect(await held(sink)).toEqual(['a', 'b']);
  });

  test.each([{ maxShare: 50 }, { grace: -1 }, { maxHeld: 0 }, { share: 1 }, 'yes'])(
    '%j is refused',
    async (deadLetters: any) => {
      await expect(run(fixed([]), memorySink(), { deadLetters })).rejects.toMatchObject({ code: 'BAD_OPTIONS' });
    },
  );
});

describe('an outage is never poison', () => {
  test('of the API', async () => {
    const { api, pipeline } = stream(hundreds(4));
    api.before = failOn([2], () => new Error('503'));
    const sink = memorySink();
    expect([(await run(pipeline, sink, ON)).error.message, await held(sink)]).toEqual(['503', []]);
    await run(pipeline, sink, ON);
    expect(ids(sink.records)).toEqual(ids(hundreds(4)));
  });

  test('of the sink, whose retries are capped', async () => {
    const sink = memorySink();
    let tries = 0;
    const down = { ...sink, commit: () => (tries++, Promise.reject(new Error('ECONNRESET'))) };
    const { error } = await run(stream(hundreds(4)).pipeline, down, { ...ON, sinkRetries: 2 });
    expect([error.code, error.retryable, tries, (await readStatus(sink)).state.keys]).toEqual([
      'SINK_FAILED',
      true,
      3,
      0,
    ]);
  });

  test('of a service that mapRecords calls', async () => {
    const sink = memorySink();
    const { error } = await run(
      pipe(
        fixed([row('a', 1)]),
        mapRecords(() => Promise.reject(new Error('timeout'))),
      ),
      sink,
      ON,
    );
    expect([error.message, await held(sink)]).toEqual(['timeout', []]);
  });
});

test('records that the sink refuses are set aside in the commit that delivers the rest', async () => {
  const sink = memorySink();
  const picky = {
    ...sink,
    commit: async (commit) => {
      const entry = commit.entries.find(({ record }) => record.huge);
      if (entry) throw new RejectedEntriesError([{ entry, cause: new Error('too large') }]);
      return sink.commit(commit);
    },
  };
  const { reports } = await run(
    fixed([row('a', 1, { huge: true }), row('b', 2), row('c', 3, { huge: true })]),
    picky,
    ON,
  );
  expect(reports).toMatchObject([{ delivered: 1, deadLettered: 2 }]);
  expect(await listDeadLetters(sink)).toMatchObject([{ cause: 'too large' }, { cause: 'too large' }]);
  expect([ids(sink.records), (await sink.read()).head]).toEqual([['b'], expect.stringMatching(/^1-/)]);
});

test('a letter keeps numbers that a double cannot hold', async () => {
  const sink = memorySink();
  await run(pipe(fixed([{ id: 2n ** 63n, bad: true }]), refuseBad()), sink, ON);
  expect(await held(sink)).toEqual([2n ** 63n]);
});

test('a letter is superseded by a later version of its record, and not by an earlier one', async () => {
  const api = pagesApi([[bad('a', 980), bad('b', 980)]]);
  const pipeline = pipe(
    cursorPaginate<any>(api.source, { next: 'next' }),
    dedupeByWatermark({ time: 'ts', id: 'id' }),
    refuseBad(),
  );
  const sink = memorySink();
  await run(pipeline, sink, ON);
  api.pages[0] = [row('a', 990), row('b', 970)];
  await run(pipeline, sink, { now: () => ms(1001) });
  expect(ids(sink.records)).toEqual(['a', 'b']);
  expect((await listDeadLetters(sink)).map(({ superseded }) => superseded)).toEqual([true, false]);
});
