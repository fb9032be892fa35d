// What syncWorker must do on every version and backend of BullMQ.
import { readFileSync } from 'node:fs';
import type { Job, Queue } from 'bullmq';
import { expect, onTestFinished, test, vi } from 'vitest';
import { pipe } from 'rxjs';
import {
  HttpError,
  PageSyncError,
  mapRecords,
  readStatus,
  reconcile,
  resetState,
  runStreams,
  statefulOperator,
} from 'rx-pagesync';
import { type SyncTask, syncWorker } from 'rx-pagesync/bullmq';
import { memoryStore, pipelineOf, sortedIds, spread } from '../backfill/support.js';
import { T, listApi, ms, row } from '../support/lists.js';
import { until } from '../support/process.js';
import { tableSink } from '../mirror/support.js';

const unauthorized = () => new HttpError('REQUEST_FAILED', 'The API answered 401.', { status: 401 });
const BACKFILL = { since: T(0), until: T(900) };

export function workerTests(makeQueue: (name: string) => Queue) {
  let queues = 0;
  function setup() {
    const queue = makeQueue(`queue-${++queues}`);
    onTestFinished(() => queue.close());
    const api = listApi(spread(40, 0, 980), { size: 5 });
    const store = memoryStore();
    return {
      queue,
      api,
      store,
      work: (task: Partial<SyncTask> = {}, name = 'taps', concurrency = 1) => {
        const whole = { pipeline: pipelineOf(api), sink: store.sinkFor, now: () => ms(1000), ...task };
        const worker = syncWorker(queue, { [name]: whole }, { concurrency });
        onTestFinished(() => worker.close());
        return worker;
      },
      /** `completed`, or the reason of the failure. */
      ending: async ({ id }: Job) => {
        const job = await until('the job to end', async () => {
          const found = await queue.getJob(id!);
          return found?.finishedOn && found;
        });
        return (await (job as Job).isCompleted()) ? 'completed' : (job as Job).failedReason;
      },
    };
  }

  test.each([
    ['a sync', undefined, 1],
    ['a backfill and its sync', BACKFILL, 1],
    ['a sync on a worker with free slots', undefined, 4],
  ])('a trigger completes after %s', async (_, backfill, concurrency) => {
    const { queue, api, store, work, ending } = setup();
    work({ backfill }, 'taps', concurrency);
    expect(await ending(await queue.add('taps', {}))).toBe('completed');
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
  });

  test.each([
    ['its sync', undefined, 1],
    ['its sync, which another slot runs at once,', undefined, 4],
    ['a slice', BACKFILL, 1],
    ['a slice, which another slot runs at once,', BACKFILL, 4],
  ])('a trigger fails when %s does, and completes when it is retried', async (_, backfill, concurrency) => {
    const { queue, api, store, work, ending } = setup();
    api.before = (count) => count > (backfill ? 1 : 0) && Promise.reject(unauthorized());
    work({ backfill }, 'taps', concurrency);
    const trigger = await queue.add('taps', {});
    expect(await ending(trigger)).toBe('REQUEST_FAILED: The API answered 401.');
    api.before = () => {};
    await trigger.retry();
    expect(await ending(trigger)).toBe('completed');
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
  });

  test("a backfill's jobs fill a mirror's index, and later triggers scan in jobs of two pages", async () => {
    const { queue, api, work, ending } = setup();
    const { sinkFor, take } = tableSink();
    const pipeline = pipe(pipelineOf(api), reconcile({ every: 0, confirm: () => 'gone' }));
    work({ pipeline, sink: sinkFor, backfill: BACKFILL, pagesPerJob: 2 }, 'taps', 4);
    expect(await ending(await queue.add('taps', {}))).toBe('completed');
    expect(take()).toHaveLength(40);
    api.rows.splice(7, 1);
    expect(await ending(await queue.add('taps', {}))).toBe('completed');
    expect(take()).toEqual(['-7']);
  });

  test('a trigger completes though its steps end while they are being linked to it', async () => {
    await Promise.all(
      Array.from({ length: 4 }, async () => {
        const { queue, api, store, work, ending } = setup();
        work({ backfill: BACKFILL }, 'taps', 4);
        expect(await ending(await queue.add('taps', {}))).toBe('completed');
        expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
      }),
    );
  });

  test('the last slice waits, without spinning, for the step that queued it to end', async () => {
    const { queue, api, store, work, ending } = setup();
    const addBulk = queue.addBulk.bind(queue);
    const starts = new Map<string, number[]>();
    const retried = () => [...starts.values()].find((times) => times.length >= 4);
    vi.spyOn(queue, 'addBulk').mockImplementation(async (jobs) => {
      const added = await addBulk(jobs);
      if (jobs[0].data.slice) await until('a slice to come back three times', retried);
      return added;
    });
    work({ backfill: { ...BACKFILL, concurrency: 1, slices: 1 } }, 'taps', 4).on('active', ({ id }) =>
      starts.set(id!, [...(starts.get(id!) ?? []), Date.now()]),
    );
    expect(await ending(await queue.add('taps', {}))).toBe('completed');
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
    expect(retried()![3] - retried()![0]).toBeGreaterThanOrEqual(500);
  });

  test("a scheduler's triggers do not pile up behind a slow sync, and start no second one", async () => {
    const { queue, api, work } = setup();
    api.before = () => new Promise(() => {});
    work({}, 'taps', 4);
    await queue.upsertJobScheduler('taps', { every: 50 });
    await until('more triggers', async () => (await queue.getCompletedCount()) >= 3 && api.requests.length > 0);
    expect([await queue.getWaitingChildrenCount(), api.requests.length]).toEqual([1, 1]);
  });

  test('a stream recurs by its every, takes options, and goes on after a reset to a time', async () => {
    const { api, store, work } = setup();
    work({ every: '100ms', maxLag: '1h', fix: (one) => one, options: { deadLetters: true }, backfill: BACKFILL });
    await until('the first sync', () => store.records.length === 40);
    api.rows.push(row(40, 999));
    await until('the next', () => store.records.length === 41);
    await until('a reset', () => resetState(store.sinkFor('taps'), { to: T(800) }));
    await until('the records since', () => store.records.length === 49);
    expect(sortedIds(store.records.slice(41))).toEqual([33, 34, 35, 36, 37, 38, 39, 40]);
  });

  function withChildren(parents: 'pipeline' | 'array', operator: any = pipe()) {
    const [owners, cards] = [listApi(spread(3)), [0, 1, 2].map((id) => listApi(spread(4, 0, 900, id * 10)))];
    const pipeline = ({ id }) => pipe(pipelineOf(cards[id]), operator);
    const stream: any = {
      parents: parents === 'array' ? owners.rows : pipelineOf(owners),
      id: 'id',
      pipeline,
      options: { deadLetters: true, now: () => ms(1000) },
    };
    return { owners, cards, stream };
  }

  test.each(['pipeline', 'array'] as const)('each child of %s parents is a job that fails alone', async (parents) => {
    const { queue, store, work, ending } = setup();
    const { cards, stream } = withChildren(parents);
    cards[1].before = () => Promise.reject(unauthorized());
    work({ ...stream, pagesPerJob: 1 }, 'taps', 2);
    expect(await ending(await queue.add('taps', {}))).toBe('REQUEST_FAILED: The API answered 401.');
    expect(sortedIds(store.records)).toEqual([0, 1, 2, 3, 20, 21, 22, 23]);
    expect((await queue.getFailed()).flatMap(({ data }) => data.child?.id ?? [])).toEqual(['1']);
    cards[1].before = () => {};
    expect(await ending(await queue.add('taps', {}))).toBe('completed');
    await runStreams({ taps: { ...stream, sink: store.sinkFor } }).forEach(() => {});
    expect(sortedIds(store.records)).toEqual(sortedIds(cards.flatMap(({ rows }) => rows)));
  });

  test.each(['pipeline', 'array'] as const)(
    'a stored job of format 2 syncs the child of %s parents',
    async (parents) => {
      const { queue, store, work, ending } = setup();
      const stored = JSON.parse(readFileSync(new URL('../fixtures/child-jobs-2.json', import.meta.url), 'utf8'))[
        parents
      ];
      const { owners, stream } = withChildren(parents);
      work(stream);
      expect(await ending(await queue.add(stored.name, stored.data))).toBe('completed');
      expect([sortedIds(store.records), owners.requests]).toEqual([[10, 11, 12, 13], []]);
      const { id } = await queue.add('taps', {});
      await ending({ id } as Job);
      const written = (await queue.getCompleted()).find(({ data }) => data.trigger === id && data.child?.id === '1');
      expect(written!.data).toEqual({ ...stored.data, trigger: id });
    },
  );

  test("a status finds the dead letters and warnings of children's jobs", async () => {
    const { queue, store, work, ending } = setup();
    let warns = true;
    const warn = statefulOperator({
      name: 'warn',
      start: (run) => () => (warns ? run.warn('ODD', 'It is odd.') : undefined),
    });
    const refuse = mapRecords((one: any) =>
      one.id % 10 ? one : Promise.reject(new PageSyncError('BAD_RECORD', 'no')),
    );
    work(withChildren('array', pipe(warn, refuse)).stream, 'taps', 3);
    const afterRun = async () => {
      await ending(await queue.add('taps', {}));
      const { deadLetters, warnings } = await readStatus(store.sinkFor('taps'));
      return [deadLetters, warnings!.map(({ code }) => code)];
    };
    expect(await afterRun()).toEqual([3, ['ODD']]);
    warns = false;
    expect(await afterRun()).toEqual([3, []]);
  });

  test("a reset of the stream's name reaches the job of a child whose warning asks for one", async () => {
    const { queue, store, work, ending } = setup();
    let isLost = true;
    const { stream } = withChildren('array');
    const lose = statefulOperator({
      name: 'lose',
      start: (run) => (page) => (isLost && page.records[0]?.id === 10 ? run.warn('RECORDS_LOST', 'Gone.') : undefined),
    });
    work({ ...stream, pipeline: (parent) => pipe(stream.pipeline(parent), lose) });
    await ending(await queue.add('taps', {}));
    isLost = false;
    await resetState(store.sinkFor('taps'));
    for (const _run of [1, 2]) expect(await ending(await queue.add('taps', {}))).toBe('completed');
    expect(sortedIds(store.records.slice(12))).toEqual([10, 11, 12, 13]);
    expect((await readStatus(store.sinkFor('taps'))).warnings).toEqual([]);
  });

  test('children that use reconcile run as one round, which deletes the rows of a parent that has gone', async () => {
    const { queue, store, work, ending } = setup();
    const { owners, stream } = withChildren('pipeline', reconcile({ every: 0, maxDeletes: '100%' }));
    let seconds = 1000;
    work({ ...stream, options: { now: () => ms(seconds) } });
    const { deletes } = store.sinkFor('taps') as any;
    const trigger = async () => ((seconds += 60), await ending(await queue.add('taps', {})));
    await until('every record', async () => (await trigger(), store.records.length >= 12));
    owners.rows.pop();
    await until('the deletes', async () => (await trigger(), deletes.length > 0));
    expect([store.records.length, deletes.toSorted()]).toEqual([12, ['20', '21', '22', '23']]);
  });

  test('a job of an unknown task or a newer format waits, with a warning, for a worker that knows it', async () => {
    const { queue, store, work, ending } = setup();
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const old = work({}, 'fares');
    const [trigger, newer] = [await queue.add('taps', {}), await queue.add('fares', { pagesync: 99 })];
    await until('both to wait', async () => (await trigger.isDelayed()) && newer.isDelayed());
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/but is 'taps'.*waits/), { code: 'UNKNOWN_JOB' });
    await old.close();
    work();
    expect(await ending(trigger)).toBe('completed');
    expect([store.records.length, await queue.getFailedCount()]).toEqual([40, 0]);
  });

  test('a job that no worker has known for a day fails', async () => {
    const { queue, work, ending } = setup();
    work();
    const job = await queue.add('tops', {}, { timestamp: Date.now() - 90_000_000 });
    expect(await ending(job)).toMatch(/^BAD_OPTIONS: .*one of 'taps', but is 'tops'/);
  });

  test("a task's observer sees the commits of its slices and its sync", async () => {
    const { queue, work, ending } = setup();
    const delivered = { slice: 0, sync: 0 };
    work({ backfill: BACKFILL, observer: ({ kind }) => ({ commit: (event) => (delivered[kind] += event.delivered) }) });
    await ending(await queue.add('taps', {}));
    expect(delivered).toEqual({ slice: 37, sync: 3 });
  });

  test('close() sends a running sync back to the queue', async () => {
    const { queue, api, store, work, ending } = setup();
    api.before = (count) => count === 3 && new Promise(() => {});
    const first = work();
    const trigger = await queue.add('taps', {});
    await until('a request to hang', () => api.requests.length === 3);
    await first.close();
    work();
    expect(await ending(trigger)).toBe('completed');
    expect(sortedIds(store.records)).toEqual(sortedIds(api.rows));
  });
}
