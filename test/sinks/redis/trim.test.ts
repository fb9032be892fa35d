import fc from 'fast-check';
import { consumeStream, redisSink } from 'rx-pagesync/redis';
import { lastValueFrom, take } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ids, run } from '../../support/lists.js';
import { IOREDIS, append, ownRedis, pagesOf, range, recordsIn, suiteRedis } from '../../support/redis-clients.js';
import { redisServer } from '../../support/redis.js';

describe.skipIf(!redisServer).each(IOREDIS)('trimAfter on $name', (client) => {
  const server = suiteRedis();
  const setUp = (port = server.port) => {
    const redis = client.connect(port);
    /** Ends with what is left of the stream. */
    const trim = async (trimAfter?: number) => {
      const { error } = await run(pagesOf([]).pipeline, redisSink(redis, { stream: 'taps', trimAfter }));
      expect(error).toBeUndefined();
      return ids(await recordsIn(redis));
    };
    const consume = (count: number) =>
      lastValueFrom(consumeStream(redis, { stream: 'taps', group: 'g' }, () => {}).pipe(take(count)));
    return { redis, trim, consume };
  };

  it('removes nothing by default, or from a stream with no group', async () => {
    const { redis, trim, consume } = setUp();
    await append(redis, range(1, 5));
    expect(await trim(0)).toEqual(range(1, 5));
    await consume(5);
    expect(await trim()).toEqual(range(1, 5));
    expect(await trim(0)).toEqual([5]);
  });

  it('keeps what is younger, though it is acknowledged', async () => {
    const { redis, trim, consume } = setUp();
    for (const [id, hours] of [3, 2, 0.5, 0.1].entries())
      await redis.xadd('taps', `${Date.now() - hours * 3_600_000}-0`, 'data', JSON.stringify({ id }));
    await consume(4);
    expect(await trim(3_600_000)).toEqual([2, 3]);
  });

  it('trims between the commits of one walk', async () => {
    const { redis, consume } = setUp();
    const { api, pipeline } = pagesOf([1, 2, 3], [4]);
    api.before = (count) => count === 2 && consume(2);
    await run(pipeline, redisSink(redis, { stream: 'taps', trimAfter: 0 }));
    expect(ids(await recordsIn(redis))).toEqual([3, 4]);
  });

  it('makes room on a full server', async () => {
    const { redis, trim, consume } = setUp((await ownRedis()).port);
    for (const id of range(1, 100))
      await redis.xadd('taps', '*', 'data', JSON.stringify({ id }), 'pad', 'x'.repeat(1e5));
    await consume(100);
    await redis.config('SET', 'maxmemory', 6_000_000);
    await expect(redis.set('key', 'value')).rejects.toThrow(/^OOM/);
    expect(await trim(0)).toEqual([100]);
  });

  it('removes all that every group is past, and nothing that one has not acknowledged, in any history', async () => {
    const { redis, trim } = setUp();
    const step = fc.tuple(fc.constantFrom('add', 'read', 'ack', 'ack', 'trim'), fc.nat(1), fc.nat(5));
    const history = fc.asyncProperty(fc.array(step, { maxLength: 60, size: 'max' }), async (steps) => {
      await redis.del('taps');
      const groups = ['a', 'b'].map((name) => ({ name, read: 0, pending: [] as number[] }));
      for (const { name } of groups) await redis.xgroup('CREATE', 'taps', name, 0, 'MKSTREAM');
      // Both parts cross from one digit to two, where text and numbers sort differently.
      const streamId = (id: number) => `${8 + Math.floor(id / 4)}-${8 + (id % 4)}`;
      let added = 0;
      for (const [action, which, n] of [...steps, ['trim', 0, 0] as const]) {
        const group = groups[which]!;
        if (action === 'add') {
          for (const id of range(added + 1, (added += n)))
            await redis.xadd('taps', streamId(id), 'data', `{"id":${id}}`);
        } else if (action === 'read') {
          await redis.xreadgroup('GROUP', group.name, `c${n}`, 'COUNT', n + 1, 'STREAMS', 'taps', '>');
          group.pending.push(...range(group.read + 1, (group.read = Math.min(added, group.read + n + 1))));
        } else if (action === 'ack') {
          for (const id of group.pending.splice(n % 2, n + 1)) await redis.xack('taps', group.name, streamId(id));
        } else {
          const oldest = Math.min(...groups.flatMap(({ read, pending }) => [read, ...pending]));
          expect(await trim(0)).toEqual(range(Math.max(1, oldest), added));
        }
      }
    });
    await fc.assert(history, { seed: 1, numRuns: 100 });
  });
});
