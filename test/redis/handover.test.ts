import { setTimeout as sleep } from 'node:timers/promises';
import { consumeBatches, consumeStream, readStreamStatus } from 'rx-pagesync/redis';
import { lastValueFrom, retry, take, takeWhile, tap, toArray } from 'rxjs';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { until } from '../support/process.js';
import { append, connect, range, suiteRedis } from '../support/redis-clients.js';
import { redisServer } from '../support/redis.js';
import {
  GROUP,
  RETRIED,
  add,
  deadVersions,
  drained,
  gate,
  nameOf,
  pausable,
  processWarnings,
  running,
} from './support.js';

describe.skipIf(!redisServer)('entries that change hands', () => {
  const server = suiteRedis();

  it.each([{}, { consumer: 'c' }, { ordered: true }])('come first after take, with %j', async (options) => {
    await append(connect(server.port), range(1, 300));
    const seen: number[][] = [];
    for (const _ of range(1, 3)) {
      const redis = connect(server.port);
      const entries = consumeStream(redis, { ...GROUP, ...options }, ({ record, attempts }) =>
        seen.push([record.id, attempts]),
      );
      await lastValueFrom(entries.pipe(take(2)));
      await redis.quit();
    }
    expect(seen).toEqual(range(1, 6).map((id) => [id, 1]));
  });

  it.each([{}, { id: 'id', concurrency: 3 }])(
    'are left alone by a member that wakes from a pause, with %j',
    async (options: any) => {
      const [redis, process, late] = [connect(server.port), pausable(connect(server.port)), [] as number[]];
      await append(redis, range(1, 100));
      const inHand = range(1, options.concurrency ?? 1);
      running(
        consumeStream(process.client, { ...GROUP, claimAfter: 100, ...options }, ({ record }) => {
          if (late.push(record.id) === inHand.length) process.pause();
          return sleep(1).then(process.awake);
        }),
      );
      await until('its pause', process.isPaused);
      await lastValueFrom(consumeStream(redis, { ...GROUP, claimAfter: 100 }, () => {}).pipe(take(100)));
      process.resume();
      await append(redis, [101]);
      await drained(redis);
      expect(late).toEqual([...inHand, 101]);
    },
  );

  it.each([{}, { ordered: true }])('come first after consumeBatches has read ahead, with %j', async (options) => {
    const [redis, pending] = [connect(server.port), [] as unknown[]];
    await append(redis, range(1, 100));
    const batches = consumeBatches(redis, { ...GROUP, limit: 10, ...options }, async () => {
      pending.push((await redis.xpending('taps', 'g'))[0]);
    }).pipe(take(3), toArray());
    const entries = [await lastValueFrom(batches), await lastValueFrom(batches)].flat(2);
    expect(entries.map(({ record, attempts }) => [record.id, attempts])).toEqual(range(1, 60).map((id) => [id, 1]));
    expect(pending).toEqual([10, 20, 20, 10, 20, 20]);
  });

  it.each([{}, { ordered: true }])('are dropped when Redis has lost the group, with %j', async (options) => {
    const [redis, handled] = [connect(server.port), [] as number[]];
    await append(redis, range(1, 3));
    const entries = consumeStream(redis, { ...GROUP, ...options }, async ({ record }) => {
      if (handled.push(record.id) === 1) await redis.flushall().then(() => append(redis, [9]));
    });
    const member = running(entries);
    await until('the new entry', () => handled.length === 2);
    expect([handled, member.error.mock.calls]).toEqual([[1, 9], []]);
  });

  it('let timers run while a consumer on a closed client is retried', async () => {
    const redis = connect(server.port);
    await redis.quit();
    await until('its end', () => redis.status === 'end');
    let errors = 0;
    const entries = consumeStream(redis, GROUP, () => {}).pipe(tap({ error: () => errors++ }), retry(100_000));
    const member = running(entries);
    await until('some retries', () => errors > 2);
    expect(member.error).not.toHaveBeenCalled();
  });

  it('are shared, not doubled, by subscriptions under one name on one client', async () => {
    const [redis, handled] = [connect(server.port), [] as number[]];
    await append(redis, range(1, 300));
    const entries = consumeStream(redis, { ...GROUP, consumer: 'c' }, ({ record }) => handled.push(record.id));
    for (const _ of range(1, 3)) running(entries);
    await drained(redis);
    expect(handled.toSorted((a, b) => a - b)).toEqual(range(1, 300));
  });

  it.each([consumeStream, consumeBatches])(
    'end a member of $name whose name another process took',
    async (consume: any) => {
      const [redis, slow] = [connect(server.port), gate()];
      await append(redis, range(1, 5));
      let calls = 0;
      const start = () =>
        running(consume(connect(server.port), { ...GROUP, consumer: 'c' }, () => ++calls && slow.opened));
      const older = start();
      await until('a call', () => calls === 1);
      const newer = start();
      await until('another call', () => calls === 2);
      slow.open();
      await drained(redis);
      const [error] = await until('an error', () => older.error.mock.calls[0] ?? newer.error.mock.calls[0]);
      expect(error).toMatchObject({ code: 'FENCED', message: expect.stringContaining('its own name') });
    },
  );
});

describe.skipIf(!redisServer)('an unordered member between two checks of its entries', () => {
  const server = suiteRedis();
  // The clocks stand still, so that no check falls due by itself.
  beforeEach(() => void vi.useFakeTimers({ toFake: ['Date', 'performance'] }));
  afterEach(() => void vi.useRealTimers());

  /** Consumes ten entries, and an eleventh that comes later. `during` runs in the handler of the third. */
  async function consumeTen(options: object, during: (streamIds: string[]) => unknown) {
    const [redis, handled] = [connect(server.port), [] as number[]];
    const streamIds = (await append(redis, range(1, 10))) as string[];
    const call = vi.spyOn(redis, 'call');
    const entries = consumeStream(redis, { ...GROUP, ...options }, async ({ record }) => {
      if (handled.push(record.id) !== 3) return;
      await during(streamIds);
      await append(redis, [11]);
    });
    await lastValueFrom(entries.pipe(takeWhile(({ record }) => record.id !== 11)));
    return { handled, commands: call.mock.calls.map(([name]) => name) };
  }

  it.each([{}, { consumer: 'c' }, RETRIED])('sends only XACK, with %j', async (options) => {
    const { handled, commands } = await consumeTen(options, () => {});
    expect(handled).toEqual(range(1, 11));
    // A read, the first entry with its check, nine entries, a read, the last entry, and leaving.
    expect(commands.filter((name) => name !== 'eval').join(' ')).toBe(
      `evalsha evalsha ${'xack '.repeat(9)}evalsha xack evalsha`,
    );
  });

  it('stops at an entry that another has finished, and warns if they may share a name', async () => {
    const [other, warnings] = [connect(server.port), processWarnings()];
    const { handled } = await consumeTen({ consumer: 'c' }, (ids) => other.xack('taps', 'g', ...ids));
    expect([handled, warnings()]).toEqual([[1, 2, 3, 11], ['CONSUMER_SHARED']]);
  });

  it.each([10, -10])('finds a claim before claimAfter once the time of day has moved by %i ms', async (ms) => {
    const other = connect(server.port);
    const { handled } = await consumeTen({}, async (ids) => {
      await other.xclaim('taps', 'g', 'other', 0, ...ids);
      vi.setSystemTime(Date.now() + ms);
    });
    expect(handled).toEqual([1, 2, 3, 11]);
  });

  it('starts no other entry after a pause past claimAfter while its XACK was on the way', async () => {
    const [redis, process, handled] = [connect(server.port), pausable(connect(server.port)), [] as number[]];
    const streamIds = (await append(redis, range(1, 10))) as string[];
    const call = vi.spyOn(process.client, 'call');
    const entries = consumeStream(process.client, GROUP, ({ record }) => {
      if (handled.push(record.id) === 3) process.pause();
    });
    const emitted = lastValueFrom(entries.pipe(take(4), toArray()));
    await until('its pause', process.isPaused);
    expect(call.mock.lastCall![0]).toBe('xack');
    vi.advanceTimersByTime(31_000);
    await redis.xclaim('taps', 'g', 'other', 0, ...streamIds);
    await append(redis, [11]);
    process.resume();
    expect((await emitted).map(({ record }) => record.id)).toEqual([1, 2, 3, 11]);
  });
});

describe.skipIf(!redisServer)('a group that was made by hand', () => {
  const server = suiteRedis();
  const next = (redis: ReturnType<typeof connect>) =>
    lastValueFrom(consumeStream(redis, GROUP, () => {}).pipe(take(1)));

  it.each([
    ['0', 0],
    ['$', 0],
    ['$', 20],
  ])('at %s, after %i entries, reports a trim before its first read, once', async (start, before) => {
    const redis = connect(server.port);
    await append(redis, range(1, before));
    await redis.xgroup('CREATE', 'taps', 'g', start, 'MKSTREAM');
    await append(redis, range(before + 1, 100));
    await redis.xtrim('taps', 'MAXLEN', 40);
    expect((await readStreamStatus(redis, { stream: 'taps' })).groups).toMatchObject([{ lag: 40 }]);
    await expect(next(redis)).rejects.toMatchObject({ code: 'SOURCE_TRIMMED' });
    expect((await next(redis)).record.id).toBe(61);
  });

  it('raises no alarm for a trim that stopped short of it', async () => {
    const redis = connect(server.port);
    await append(redis, range(1, 20));
    await redis.xgroup('CREATE', 'taps', 'g', '$');
    await append(redis, [21]);
    await redis.xtrim('taps', 'MAXLEN', 2);
    expect((await next(redis)).record.id).toBe(21);
    await redis.xtrim('taps', 'MAXLEN', 0);
    await append(redis, [22]);
    expect((await next(redis)).record.id).toBe(22);
  });
});

describe.skipIf(!redisServer)('deletes', () => {
  const server = suiteRedis();
  const versions = ['a1', 'b1', 'a-', 'b-', 'a2'];

  it('go to onDelete in their place among the changes, and are not emitted', async () => {
    const [redis, calls] = [connect(server.port), [] as unknown[]];
    const streamIds = await add(redis, ...versions);
    const log = (given: any) =>
      calls.push(Array.isArray(given) ? given.map(nameOf) : given.record ? nameOf(given) : given);
    const options = { ...GROUP, ordered: true, onDelete: log };
    const emitted = await lastValueFrom(consumeStream(redis, options, log).pipe(take(3), toArray()));
    await lastValueFrom(consumeBatches(redis, { ...options, group: 'batches' }, log).pipe(take(2)));
    const deleted = (id: string, at: number) => ({
      id,
      key: `${id}#delete`,
      streamId: streamIds[at],
      fields: { op: 'delete', id, key: `${id}#delete` },
    });
    expect(emitted.map(nameOf)).toEqual(['a1', 'b1', 'a2']);
    expect(calls).toEqual(['a1', 'b1', deleted('a', 2), deleted('b', 3), 'a2', ['a1', 'b1'], ['a-', 'b-'], ['a2']]);
  });

  it.each([consumeStream, consumeBatches])(
    'stop $name until it has onDelete, even under maxAttempts',
    async (consume: any) => {
      const [redis, calls] = [connect(server.port), [] as string[]];
      await add(redis, ...versions);
      const log = (given: any) => calls.push(...[given].flat().map(nameOf));
      for (const _ of range(1, 4)) {
        await expect(lastValueFrom(consume(redis, RETRIED, log))).rejects.toMatchObject({
          code: 'BAD_OPTIONS',
          message: expect.stringContaining('Add the option onDelete'),
        });
      }
      running(consume(redis, { ...RETRIED, onDelete: log }, log));
      await drained(redis);
      expect([calls, await deadVersions(redis)]).toEqual([versions, []]);
    },
  );
});
