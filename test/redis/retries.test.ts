import { setTimeout as sleep } from 'node:timers/promises';
import { type StreamEntry, consumeBatches, consumeStream, readStreamStatus } from 'rx-pagesync/redis';
import { NEVER, finalize, lastValueFrom, retry, take } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { until } from '../support/process.js';
import { append, connect, range, suiteRedis } from '../support/redis-clients.js';
import { redisServer } from '../support/redis.js';
import { GROUP, RETRIED, add, deadVersions, drained, nameOf, pausable, processWarnings, running } from './support.js';

const versions = (count: number) => range(1, count).map((v) => `${'abcdefg'[v % 7]}${v}`);
const refused = () => Object.assign(new Error('connect ECONNREFUSED 127.0.0.1:5432'), { code: 'ECONNREFUSED' });

const MODES = [
  { consume: consumeStream, options: {} },
  { consume: consumeStream, options: { ordered: true } },
  { consume: consumeStream, options: { ordered: true, id: 'ref', concurrency: 3 } },
  { consume: consumeBatches, options: {} },
  { consume: consumeBatches, options: { ordered: true } },
];

describe.skipIf(!redisServer)('failing entries', () => {
  const server = suiteRedis();

  describe.each(MODES)('in $consume.name with $options', ({ consume, options }) => {
    /** `check` throws for an entry that fails its call. */
    const start = (check: (entry: StreamEntry) => unknown, more = {}, client: any = connect(server.port)) => {
      const handled: string[] = [];
      const handler = async (given: any) => {
        for (const entry of [given].flat()) await check(entry);
        handled.push(...[given].flat().map(nameOf));
      };
      return { handled, ...running((consume as any)(client, { ...RETRIED, limit: 10, ...options, ...more }, handler)) };
    };

    it('gives each attempt a record that no earlier one has changed', async () => {
      const [redis, seen] = [connect(server.port), [] as number[]];
      await add(redis, 'a1');
      start(({ record }) => {
        if (seen.push(record.v++) === 1) throw new Error('no');
      });
      await drained(redis);
      expect(seen).toEqual([1, 1]);
    });

    it.each([[[1]], [[5]], [[10]], [[30]], [[9, 10, 11, 12, 13, 14, 15]], [[28, 29, 30]]])(
      'sets aside %j of 30, and handles the rest once',
      async (bad) => {
        processWarnings();
        const [redis, all] = [connect(server.port), versions(30)];
        await add(redis, ...all);
        const { handled } = start(({ record }) => {
          if (bad.includes(record.v)) throw new Error('no');
        });
        await drained(redis);
        expect((await deadVersions(redis)).toSorted()).toEqual(bad.map((v) => all[v - 1]!).toSorted());
        expect(handled.toSorted()).toEqual(all.filter((_, index) => !bad.includes(index + 1)).toSorted());
        expect((await redis.hkeys('{taps}:pagesync:@group:g')).filter((name) => name.startsWith('a:'))).toEqual([]);
      },
    );

    it.each([
      ['that names no cause', () => new Error('unavailable'), {}],
      ['of the connection', refused, {}],
      ['that isPoison does not blame', () => new Error('unavailable'), { isPoison: () => false }],
    ])('sets nothing aside in an outage %s', async (_, error, more) => {
      const [redis, warnings, all] = [connect(server.port), processWarnings(), versions(30)];
      await add(redis, ...all);
      // The warning comes after a wait, which is where a consumer spends nearly all of an outage.
      const { handled } = start(() => warnings().length === 0 && Promise.reject(error()), more);
      await drained(redis);
      expect([await deadVersions(redis), warnings()]).toEqual([[], ['HANDLER_OUTAGE']]);
      expect(handled.toSorted()).toEqual(all.toSorted());
      if (options.ordered && !options.id) expect(handled).toEqual(all);
    });

    it.each([4, 5, 9])('sets nothing aside if an outage that names no cause ends at call %i', async (last) => {
      processWarnings();
      const [redis, all] = [connect(server.port), versions(7)];
      await add(redis, ...all);
      let calls = 0;
      const { handled } = start(() => ++calls <= last && Promise.reject(new Error('unavailable')), { limit: 1 });
      await drained(redis);
      expect([await deadVersions(redis), handled.toSorted()]).toEqual([[], all.toSorted()]);
    });

    it('sets aside an entry that kills its process, and none beside it', async () => {
      const [redis, all] = [connect(server.port), versions(12)];
      await add(redis, ...all);
      const handled: string[][] = [];
      let deaths = 0;
      const restart = () => {
        const process = pausable(connect(server.port));
        const check = async ({ record }: StreamEntry) => {
          if (record.v === 4) {
            process.pause();
            deaths++;
            setImmediate(restart);
          }
          await process.awake();
        };
        handled.push(start(check, { consumer: 'c' }, process.client).handled);
      };
      restart();
      await drained(redis);
      expect([await deadVersions(redis), deaths]).toEqual([[all[3]], 3]);
      expect(new Set(handled.flat())).toEqual(new Set(all.toSpliced(3, 1)));
    });
  });

  it('gives a bad entry maxAttempts attempts, with growing waits, and keeps its fields and the reason', async () => {
    const redis = connect(server.port);
    const [streamId] = await add(redis, 'a1', 'b1');
    const calls: { attempts: number; at: number }[] = [];
    running(
      consumeStream(redis, { ...RETRIED, retryDelay: 30 }, ({ record, attempts }) => {
        if (record.ref === 'a') throw new Error(`refusal ${calls.push({ attempts, at: performance.now() })}`);
      }),
    );
    await drained(redis);
    expect(calls.map(({ attempts }) => attempts)).toEqual([1, 2, 3]);
    expect(calls[2]!.at - calls[0]!.at).toBeGreaterThan(85);
    const [[, fields]] = (await redis.xrange('{taps}:dead', '-', '+')) as any;
    expect(fields.slice(0, 7)).toEqual([
      'data',
      '{"ref":"a","v":1}',
      'key',
      'a@1000000000',
      'reason',
      'refusal 3',
      'pagesync',
    ]);
    expect(JSON.parse(fields[7])).toEqual({ v: 1, ...GROUP, streamId, origin: streamId, attempts: 3, recordId: 'a' });
  });

  it('sets aside at most three entries that trickle in during an outage', async () => {
    const [redis, warnings] = [connect(server.port), processWarnings()];
    let down = true;
    running(consumeStream(redis, RETRIED, () => down && Promise.reject(new Error('unavailable'))));
    for (const version of ['a1', 'b1', 'c1']) await add(redis, version).then(() => drained(redis));
    await add(redis, 'd1');
    await until('a warning', () => warnings().length > 0);
    const { groups } = await readStreamStatus(redis, { stream: 'taps' });
    expect(groups).toMatchObject([{ pending: 1, deadLetters: 3 }]);
    down = false;
    await drained(redis);
    expect(await deadVersions(redis)).toEqual(['a1', 'b1', 'c1']);
  });

  it('sets aside any number of entries in a row that isPoison blames, or that have no JSON', async () => {
    const redis = connect(server.port);
    await add(redis, ...versions(6));
    for (const _ of range(1, 6)) await redis.xadd('taps', '*', 'data', '{');
    const options = { ...RETRIED, isPoison: (error: any) => error.code === '23502' };
    running(consumeStream(redis, options, ({ record }) => Promise.reject({ record, code: '23502' })));
    await drained(redis);
    expect(await redis.xlen('{taps}:dead')).toBe(12);
  });

  it('keeps the entry pending while its dead letter cannot be written', async () => {
    const redis = connect(server.port);
    await add(redis, 'a1', 'a2');
    const entries = consumeStream(redis, { ...RETRIED, ordered: true }, async ({ record, attempts }) => {
      if (record.v === 1 && attempts === 2) await redis.set('{taps}:dead', 'text');
      if (record.v === 1) throw new Error('no');
    });
    await expect(lastValueFrom(entries)).rejects.toThrow('WRONGTYPE');
    await expect(lastValueFrom(entries)).rejects.toThrow('the key of deadLetterStream holds a string');
    expect((await redis.xpending('taps', 'g'))[0]).toBe(2);
    await redis.del('{taps}:dead');
    await lastValueFrom(entries.pipe(take(1)));
    expect(await deadVersions(redis)).toEqual(['a1']);
  });

  it('fails a call after handlerTimeout, aborts its signal and unsubscribes from its Observable', async () => {
    const redis = connect(server.port);
    await add(redis, 'a1', 'b1');
    const signals: AbortSignal[] = [];
    let unsubscribed = 0;
    const hang = ({ record, signal }: StreamEntry) =>
      record.ref === 'a' && signals.push(signal) && NEVER.pipe(finalize(() => unsubscribed++));
    await expect(lastValueFrom(consumeStream(redis, { ...GROUP, handlerTimeout: 10 }, hang))).rejects.toMatchObject({
      code: 'HANDLER_TIMEOUT',
    });
    running(consumeStream(redis, { ...RETRIED, handlerTimeout: 10 }, hang));
    await drained(redis);
    expect(signals.map(({ reason }) => reason.code)).toEqual(Array(3).fill('HANDLER_TIMEOUT'));
    expect([unsubscribed, await deadVersions(redis)]).toEqual([3, ['a1']]);
  });

  it('stops at once during a wait', async () => {
    const [redis, stopper] = [connect(server.port), new AbortController()];
    await add(redis, 'a1');
    const entries = consumeStream(redis, { ...RETRIED, retryDelay: '1h', signal: stopper.signal }, () => {
      void sleep(20).then(() => stopper.abort());
      throw new Error('no');
    });
    await lastValueFrom(entries, { defaultValue: undefined });
    expect((await readStreamStatus(redis, { stream: 'taps' })).groups).toMatchObject([{ pending: 1, lastError: 'no' }]);
  });

  it('halves a batch until the bad entry stands alone, and without maxAttempts ends with its error', async () => {
    const [redis, batches] = [connect(server.port), [] as number[][]];
    await append(redis, range(1, 8));
    const entries = consumeBatches(redis, GROUP, (batch) => {
      batches.push(batch.map(({ record }) => record.id));
      if (batches.at(-1)!.includes(6)) throw new Error('no');
    });
    await expect(lastValueFrom(entries)).rejects.toThrow('no');
    expect(batches).toEqual([range(1, 8), range(1, 4), range(5, 8), [5, 6], [5], [6]]);
    expect((await redis.xpending('taps', 'g'))[0]).toBe(3);
  });

  it.each([RETRIED, GROUP])('leaks no consumer name under retry, with %j', async (options) => {
    const [redis, handled] = [connect(server.port), new Set<number>()];
    await append(redis, range(1, 500));
    let failures = 0;
    const worker = consumeStream(redis, options, ({ record }) => {
      if (record.id === 150) throw new Error(`failure ${++failures}`);
      handled.add(record.id);
    }).pipe(retry({ delay: 1 }));
    const workers = [1, 2, 3].map(() => running(worker));
    if (options === GROUP) await until('many retries', () => failures > 30);
    else expect(await drained(redis).then(() => handled.size)).toBe(499);
    for (const { stop } of workers) stop();
    const names = async () => ((await redis.xinfo('CONSUMERS', 'taps', 'g')) as unknown[]).length;
    await until('the names to go', async () => (await names()) <= (options === GROUP ? 3 : 0), 20_000);
  });
});
