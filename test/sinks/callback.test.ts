import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import {
  type Entry,
  RejectedEntriesError,
  type Sink,
  callbackSink,
  dedupeByWatermark,
  fileSink,
  keysetPaginate,
  mapRecords,
  memorySink,
  rewindOnExpire,
} from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { exactlyOnce, sinkConformance } from 'rx-pagesync/testing';
import { from, pipe, tap, throwError } from 'rxjs';
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { fold } from '../support/fold.js';
import { commitChanges, drop, put } from './support.js';
import { type Row, ids, listApi, row, run } from '../support/lists.js';
import { tempDir } from '../support/process.js';
import { connect, suiteRedis } from '../support/redis-clients.js';
import { redisServer } from '../support/redis.js';

const rows = (list = ['a', 'b', 'c', 'd'].map((id, n) => row(id, n)), size = 2) =>
  pipe(
    keysetPaginate(listApi(list, { size }).source, { key: ['ts', 'id'] }),
    dedupeByWatermark({ time: 'ts', id: 'id' }),
  );
const batchesOf = (write: { mock: { calls: any[][] } }) => write.mock.calls.map(([entries]) => ids(entries).join(''));

function newPath() {
  const dir = tempDir();
  onTestFinished(dir.remove);
  return join(dir.path, 'state');
}

/** A sink whose commits fail, with nothing applied, while `down()` says so. */
const flaky = (sink: Sink, down: () => boolean): Sink => ({
  ...sink,
  commit: (commit) => (commit.state.size > 0 && down() ? Promise.reject(new Error('down')) : sink.commit(commit)),
});

/** What holds wherever the checkpoints are. `newStore` makes an empty store, and gives sinks on it by name. */
function checkpointLaws(newStore: () => (name: string) => Sink, numRuns: number) {
  const fixture = () => {
    const store = newStore();
    const records: any[] = [];
    const write = (entries: Entry[]) => records.push(...entries.map(({ record }) => record));
    const onDelete = (deletes: Entry[]) => records.push(...deletes.map(({ id }) => id));
    return {
      create: (name: string) => callbackSink(write, { checkpoints: store(name), onDelete }),
      records: () => records,
      liveIds: () => fold(records).keys(),
      atLeastOnce: true,
    };
  };

  for (const law of sinkConformance(fixture)) it(law.name, law.run);

  it(`loses nothing in ${numRuns} fuzzed histories`, async () => {
    const property = exactlyOnce({
      api: { style: 'keyset' },
      pipeline: (source) =>
        pipe(
          keysetPaginate(source, { key: ['updatedAt', 'id'] }),
          rewindOnExpire(),
          dedupeByWatermark({ time: 'updatedAt', id: 'id' }),
        ),
      sink: fixture,
    });
    await fc.assert(property, { seed: 1, numRuns });
  });

  it('writes a page again, with the same keys, when it stopped between the write and the checkpoint', async () => {
    const store = newStore();
    const keys: string[] = [];
    const write = (entries: Entry[]) => keys.push(...entries.map(({ key }) => key));
    let stamp = 0;
    const pipeline = pipe(
      rows([row('a', 1), row('b', 2), row('a', 3), row('c', 4)]),
      mapRecords((record: Row) => ({ ...record, stamp: stamp++ })),
    );
    const dying = callbackSink(write, { checkpoints: flaky(store('main'), () => keys.length > 2) });
    expect((await run(pipeline, dying, { sinkRetries: 0 })).error.code).toBe('SINK_FAILED');
    for (const _walk of [1, 2]) await run(pipeline, callbackSink(write, { checkpoints: store('main') }));
    expect(new Set(keys).size).toBe(4);
    expect(keys.slice(4)).toEqual(keys.slice(2, 4));
  });
}

describe('callbackSink with checkpoints in a file', () => {
  checkpointLaws(() => {
    const path = newPath();
    return (name) => fileSink(path, { name });
  }, 100);

  it('takes a path, and stores no record there', async () => {
    const [checkpoints, write] = [newPath(), vi.fn()];
    for (const _walk of [1, 2]) await run(rows(), callbackSink(write, { checkpoints }));
    expect([batchesOf(write), readFileSync(checkpoints, 'utf8')]).toEqual([['ab', 'cd'], '']);
  });
});

describe.skipIf(!redisServer)('callbackSink with checkpoints in Redis', () => {
  const server = suiteRedis();
  let redis: ReturnType<typeof connect>;
  beforeEach(() => {
    redis = connect(server.port);
  });
  checkpointLaws(() => {
    const stream = randomUUID();
    return (name) => redisSink(redis, { stream, name });
  }, 300);

  it('creates no stream', async () => {
    await run(rows(), callbackSink(vi.fn(), { checkpoints: redisSink(redis, { stream: 'taps' }) }));
    expect(await redis.keys('*')).toEqual(['{taps}:pagesync:taps']);
  });
});

describe('callbackSink', () => {
  it('commits the checkpoint only after the write has finished', async () => {
    const checkpoints = memorySink();
    const heads: unknown[] = [];
    const write = async () => {
      await new Promise(setImmediate);
      heads.push((await checkpoints.read()).head?.split('-')[0]);
    };
    await run(rows(), callbackSink(write, { checkpoints }));
    expect(heads).toEqual([undefined, '1']);
  });

  it('does not write again when only the checkpoint has to be retried', async () => {
    const write = vi.fn();
    let commits = 0;
    const checkpoints = flaky(memorySink(), () => ++commits === 2);
    expect((await run(rows(), callbackSink(write, { checkpoints }))).report.done).toBe(true);
    expect(batchesOf(write)).toEqual(['ab', 'cd']);
  });

  it('takes an error for an outage: it retries, then stops, and sets nothing aside', async () => {
    const cause = new Error('down');
    const write = vi.fn().mockResolvedValueOnce(0).mockRejectedValue(cause);
    const sink = callbackSink(write, { checkpoints: memorySink(), isPoison: (error) => error.status === 422 });
    const { report, error } = await run(rows(), sink, { sinkRetries: 1, deadLetters: true });
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: true, cause });
    expect(report).toMatchObject({ delivered: 2, deadLettered: 0 });
    write.mockResolvedValue(0);
    await run(rows(), sink);
    expect(batchesOf(write)).toEqual(['ab', 'cd', 'cd', 'cd']);
  });

  it('writes nothing once it has been fenced', async () => {
    const checkpoints = memorySink();
    const write = vi.fn();
    const sink = callbackSink(write, { checkpoints });
    const takeOver = mapRecords(async (record: Row) => {
      if (record.id === 'c') await checkpoints.fork().open();
      return record;
    });
    expect((await run(pipe(rows(), takeOver), sink)).error.code).toBe('FENCED');
    expect(batchesOf(write)).toEqual(['ab']);
  });

  const isBad = ({ id }: Entry) => id === 'c' || id === 'h';
  it.each([
    ['isPoison', () => Object.assign(new Error('unprocessable'), { status: 422 })],
    [
      'RejectedEntriesError',
      (bad: Entry[]) => new RejectedEntriesError(bad.map((entry) => ({ entry, cause: 'unprocessable' }))),
    ],
  ])('isolates the records that %s blames, and writes the others once', async (_, refusal) => {
    const written: unknown[] = [];
    const write = (entries: Entry[]) => {
      if (entries.some(isBad)) throw refusal(entries.filter(isBad));
      written.push(...ids(entries));
    };
    const sink = callbackSink(write, { checkpoints: memorySink(), isPoison: (error) => error.status === 422 });
    const pipeline = rows(
      [...'abcdefghi'].map((id, n) => row(id, n)),
      9,
    );
    expect((await run(pipeline, sink)).error).toMatchObject({
      code: 'BAD_RECORD',
      message: expect.stringContaining('unprocessable'),
    });
    expect((await sink.read()).head).toBeUndefined();
    written.length = 0;
    const { report } = await run(pipeline, sink, { deadLetters: true });
    expect(report).toMatchObject({ delivered: 7, deadLettered: 2, done: true });
    expect(written.join('')).toBe('abdefgi');
  });

  it.each<[any, any]>([
    ['write', { checkpoints: 'state' }],
    [vi.fn(), undefined],
    [vi.fn(), {}],
    [vi.fn(), { checkpoints: '' }],
    [vi.fn(), { checkpoints: { get() {} } }],
    [vi.fn(), { checkpoints: 'state', isPoison: true }],
  ])('refuses bad arguments at once (%#)', (write, options) => {
    expect(() => callbackSink(write, options)).toThrow(/^callbackSink: /);
  });
});

it('commits only once an Observable that write returns has completed', async () => {
  const checkpoints = memorySink();
  const failing = callbackSink(() => throwError(() => new Error('down')), { checkpoints });
  expect((await run(rows(), failing, { sinkRetries: 0 })).error.code).toBe('SINK_FAILED');
  const written: Entry[] = [];
  const write = (entries: Entry[]) => from(entries).pipe(tap((entry) => written.push(entry)));
  await run(rows(), callbackSink(write, { checkpoints }));
  expect(ids(written)).toEqual(['a', 'b', 'c', 'd']);
});

describe('callbackSink and deletes', () => {
  it('takes them only with onDelete, and passes none to its checkpoints', async () => {
    const checkpoints = memorySink();
    expect(callbackSink(() => {}, { checkpoints }).takesDeletes).toBe(false);
    await commitChanges(
      callbackSink(() => {}, { checkpoints, onDelete() {} }),
      [drop('a')],
    );
    expect(checkpoints.deletes).toEqual([]);
  });

  it('blames a poison delete, and repeats nothing that was taken', async () => {
    const calls: string[] = [];
    const take = (changes: Entry[]) => {
      if (changes.some(({ id }) => id === 'bad')) throw new Error('refused');
      calls.push(...changes.map(({ key }) => key));
    };
    const sink = callbackSink(take, { checkpoints: memorySink(), onDelete: take, isPoison: () => true });
    const changes = [put({ id: 'a', ts: 1 }), drop('a'), drop('bad'), put({ id: 'a', ts: 2 })];
    const error = await commitChanges(sink, changes).catch((thrown) => thrown);
    expect(error.rejected.map(({ entry }: any) => entry)).toEqual([changes[2]]);
    await commitChanges(sink, changes.toSpliced(2, 1));
    expect(calls).toEqual(['a@1', 'a#deleted', 'a@2']);
  });
});

it('starts no commit that timed out while it waited for another', async () => {
  const commit = vi.fn(() => new Promise<never>(() => {}));
  const sink = callbackSink(() => {}, { checkpoints: { ...memorySink(), commit } });
  const context: any = { signal: AbortSignal.abort(new Error('timed out')) };
  const late = sink.commit({ id: '1', parent: undefined, entries: [], state: new Map(), context });
  await expect(late).rejects.toThrow('timed out');
  expect(commit).not.toHaveBeenCalled();
});
