import { inspect } from 'node:util';
import { cursorPaginate, dedupeByWatermark, httpSource, keysetPaginate } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { sinkConformance } from 'rx-pagesync/testing';
import { pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { serve } from '../../support/http.js';
import { T, failOn, ids, listApi, ms, pagesApi, row, run } from '../../support/lists.js';
import {
  IOREDIS,
  connect,
  dump,
  ownRedis,
  pagesOf,
  range,
  recordsIn,
  streamFixture,
  suiteRedis,
} from '../../support/redis-clients.js';
import { redisProxy } from '../../support/redis-proxy.js';
import { redisServer } from '../../support/redis.js';

const STATE = '{taps}:pagesync:taps';
type Client = ReturnType<typeof connect>;
const taps = (redis: Client, options = {}) => redisSink(redis, { stream: 'taps', ...options });

describe.skipIf(!redisServer).each(IOREDIS)('redisSink on $name', (client) => {
  const server = suiteRedis();
  /** Commits the first of three pages, and stops. */
  const interrupted = async () => {
    const redis = client.connect(server.port);
    const { api, pipeline } = pagesOf([1, 2], [3, 4], [5]);
    api.before = failOn([2], () => new Error('down'));
    await run(pipeline, taps(redis));
    return { redis, api, pipeline };
  };

  for (const law of sinkConformance(() => streamFixture(client.connect(server.port)))) it(law.name, law.run);

  it('stores the documented layout', async () => {
    const redis = client.connect(server.port);
    const pipeline = pipe(
      keysetPaginate(listApi([row('a', 1)]).source, { key: ['ts', 'id'] }),
      dedupeByWatermark({ time: 'ts', id: 'id' }),
    );
    for (const _walk of [1, 2]) await run(pipeline, taps(redis));
    expect((await redis.keys('*')).toSorted()).toEqual(['taps', STATE]);
    expect(await redis.xrange('taps', '-', '+')).toEqual([
      [expect.any(String), ['data', `{"id":"a","ts":"${T(1)}"}`, 'key', `a@${ms(1)}000000`]],
    ]);
    expect(await redis.hgetall(STATE)).toMatchObject({
      format: '1',
      stream: 'taps',
      epoch: expect.stringMatching(/^\d+$/),
      token: expect.any(String),
      head: expect.stringMatching(/^\d+-/),
      's:meta': expect.stringContaining('"v":1'),
    });
  });

  it.each([
    { keyPrefix: 'app:' },
    { stringNumbers: true },
    { enableAutoPipelining: true },
    { lazyConnect: true },
    { db: 3 },
    { protocol: 2 as const },
    { replyMapping: 'resp3' as const },
  ])('resumes with the client option %j', async (options) => {
    const redis = client.connect(server.port, options);
    const { api, pipeline } = pagesOf([1, 2], [3]);
    api.before = failOn([2], () => new Error('down'));
    await run(pipeline, taps(redis));
    expect((await run(pipeline, taps(redis, { trimAfter: 0 }))).report).toMatchObject({ delivered: 1, done: true });
    expect(ids(await recordsIn(redis))).toEqual([1, 2, 3]);
  });

  it('goes on after the scripts are flushed', async () => {
    const redis = client.connect(server.port);
    const { api, pipeline } = pagesOf([1], [2], [3]);
    api.before = () => redis.script('FLUSH');
    expect((await run(pipeline, taps(redis), { prefetch: 1, sinkRetries: 0 })).error).toBeUndefined();
    expect(ids(await recordsIn(redis))).toEqual([1, 2, 3]);
  });

  it('carries big numbers to the stream, and through the checkpoint to the next request, digit for digit', async () => {
    const redis = client.connect(server.port);
    const record = '{"id":9007199254740993,"n":123456789012345,"fare":12345678.123456789012,"list":[],"map":{}}';
    const replies = [{ body: `[${record}]` }, { status: 400 }, { body: '[]' }];
    const api = await serve(() => replies.shift());
    const source = httpSource({ url: api.url, query: ({ after }) => ({ after: after?.[0] }) });
    expect((await run(keysetPaginate(source, { key: 'id' }), taps(redis))).error).toBeDefined();
    expect((await run(keysetPaginate(source, { key: 'id' }), taps(redis))).error).toBeUndefined();
    expect(api.requests[2]!.query).toEqual({ after: '9007199254740993' });
    expect((await redis.xrange('taps', '-', '+')).map(([, fields]) => fields[1])).toEqual([record]);
  });

  it('commits a page of 150,000 records, and a record of 5 MB', async () => {
    const redis = client.connect(server.port);
    const big = { id: 0, text: 'é'.repeat(2_500_000) };
    const api = pagesApi([range(1, 150_000).map((id) => ({ id })), [big]]);
    expect((await run(cursorPaginate(api.source, { next: 'next' }), taps(redis))).error).toBeUndefined();
    expect(await redis.xlen('taps')).toBe(150_001);
    const newest = await redis.xrevrange('taps', '+', '-', 'COUNT', 2);
    expect(newest.map(([, fields]) => JSON.parse(fields[1]!))).toEqual([big, { id: 150_000 }]);
  });

  it.each([
    ['the client sends it again', {}],
    ['the client gives up', { maxRetriesPerRequest: 0 }],
    ['the client times out', { autoResendUnfulfilledCommands: false, commandTimeout: 1000 }],
  ])('applies a commit once when its reply is dropped and %s', async (_, options) => {
    const proxy = await redisProxy(server.port);
    let commits = 0;
    proxy.drop = (reply) => reply.includes('committed') && [1, 3].includes(++commits);
    const { pipeline } = pagesOf([1, 2], [3, 4], [5], [6]);
    const { report } = await run(pipeline, taps(client.connect(proxy.port, options)), { sinkRetries: 20 });
    expect(report).toMatchObject({ delivered: 6, done: true, warnings: [] });
    expect(proxy.dropped).toBe(2);
    expect(ids(await recordsIn(client.connect(server.port)))).toEqual(range(1, 6));
  });

  it('does not fence itself when the reply to its first open is dropped', async () => {
    const proxy = await redisProxy(server.port);
    proxy.drop = (reply) => reply.includes('epoch') && proxy.dropped === 0;
    const { report } = await run(pagesOf([1], [2]).pipeline, taps(client.connect(proxy.port)));
    expect([report.delivered, proxy.dropped]).toEqual([2, 1]);
  });

  it('refuses the commit of a runner whose response was held while a rival finished', async () => {
    const { api, pipeline } = pagesOf([1, 2]);
    api.before = (count) => count === 1 && run(pipeline, taps(client.connect(server.port)));
    const redis = client.connect(server.port);
    expect((await run(pipeline, taps(redis))).error).toMatchObject({ code: 'FENCED', retryable: false });
    expect(ids(await recordsIn(redis))).toEqual([1, 2]);
  });

  it('takes over from a runner whose clock was ahead', async () => {
    const { redis, pipeline } = await interrupted();
    await redis.hset(STATE, 'epoch', '900000000000001');
    expect((await run(pipeline, taps(redis))).report.done).toBe(true);
    expect(await redis.hget(STATE, 'epoch')).toBe('900000000000002');
  });

  it('names a stream key of the wrong type before any request', async () => {
    const redis = client.connect(server.port);
    await redis.set('taps', 'text');
    const { api, pipeline } = pagesOf([1]);
    const { error } = await run(pipeline, taps(redis));
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: false });
    expect(error.message).toContain('holds a string, not a stream');
    expect([api.requests, await redis.keys('*')]).toEqual([[], ['taps']]);
  });

  it.each<[string, (redis: Client) => Promise<unknown>]>([
    ['WRONGTYPE', (redis) => redis.rpush('taps', 'item')],
    ['EXHAUSTED', (redis) => redis.xadd('taps', '18446744073709551615-18446744073709551614', 'data', '{}')],
  ])('commits nothing of a page that meets %s, and delivers it later', async (reply, spoil) => {
    const redis = client.connect(server.port);
    const { api, pipeline } = pagesOf([1, 2], [3, 4], [5]);
    let before: unknown;
    api.before = async (count) => {
      if (count !== 2) return;
      await redis.rename('taps', 'aside');
      await spoil(redis);
      before = await dump(redis);
    };
    const { error } = await run(pipeline, taps(redis));
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: false, message: expect.stringContaining(reply) });
    expect(await dump(redis)).toEqual(before);
    await redis.rename('aside', 'taps');
    await run(pipeline, taps(redis));
    expect(ids(await recordsIn(redis))).toEqual(range(1, 5));
  });

  it('stops between two pages when the server fills up, and goes on once there is room', async () => {
    const redis = client.connect((await ownRedis()).port);
    const used = Number(/used_memory:(\d+)/.exec(await redis.info('memory'))![1]);
    await redis.config('SET', 'maxmemory', used + 1_500_000);
    const pages = range(0, 29).map((page) => range(1, 100).map((n) => ({ id: page * 100 + n, pad: 'x'.repeat(1000) })));
    const pipeline = cursorPaginate(pagesApi(pages).source, { next: 'next' });
    const { report, error } = await run(pipeline, taps(redis), { sinkRetries: 1, deadLetters: true });
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: true, message: expect.stringContaining('is full') });
    expect(report).toMatchObject({ delivered: await redis.xlen('taps'), deadLettered: 0 });
    await redis.config('SET', 'maxmemory', 1);
    expect((await taps(redis).read()).head).toMatch(new RegExp(`^${report.pages}-`));
    await redis.config('SET', 'maxmemory', 0);
    await run(pipeline, taps(redis));
    expect(ids(await recordsIn(redis))).toEqual(range(1, 3000));
  });

  it.each([
    '-xadd',
    '-hset',
    '-hdel',
    '-xinfo',
    '-evalsha',
    'resetkeys ~taps %R~{taps}:*',
    'resetkeys %R~taps ~{taps}:*',
  ])('commits nothing once the ACL says %s', async (rules) => {
    const admin = client.connect(server.port);
    await admin.acl('SETUSER', 'app', 'reset', 'on', '>pw', '~*', '+@all');
    const { api, pipeline } = pagesOf([1, 2], [3, 4], [5]);
    let before: unknown;
    api.before = async (count) => {
      if (count !== 2) return;
      await admin.acl('SETUSER', 'app', ...rules.split(' '));
      before = await dump(admin);
    };
    const { error } = await run(pipeline, taps(client.connect(server.port, { username: 'app', password: 'pw' })));
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: false });
    expect(error.message).toContain('lists under ACL');
    expect(await dump(admin)).toEqual(before);
    await run(pipeline, taps(admin));
    expect(ids(await recordsIn(admin))).toEqual(range(1, 5));
  });

  it('names a wrong password without showing it', async () => {
    const redis = client.connect(server.port, { username: 'nobody', password: 'fake-123' });
    const { error } = await run(pagesOf([1]).pipeline, taps(redis));
    expect(error).toMatchObject({ code: 'SINK_FAILED', message: expect.stringContaining('username and password') });
    expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('fake-123');
  });

  it('reports a server that is gone as an outage', async () => {
    const gone = await ownRedis();
    const redis = client.connect(gone.port, { maxRetriesPerRequest: 0 });
    const { api, pipeline } = pagesOf([1], [2]);
    api.before = (count) => count === 2 && gone.kill();
    const { report, error } = await run(pipeline, taps(redis), { sinkRetries: 1, deadLetters: true });
    expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: true });
    expect(report).toMatchObject({ delivered: 1, deadLettered: 0, done: false });
  });

  it.each<[string, string, (redis: Client) => Promise<unknown>]>([
    ['is not a hash', 'STATE_CORRUPT', (redis) => redis.set(STATE, 'text')],
    ['has no format', 'STATE_CORRUPT', (redis) => redis.hdel(STATE, 'format')],
    ['has no head', 'STATE_CORRUPT', (redis) => redis.hdel(STATE, 'head')],
    ['has an epoch that is no number', 'STATE_CORRUPT', (redis) => redis.hset(STATE, 'epoch', 'nan')],
    ['has a newer layout', 'STATE_MISMATCH', (redis) => redis.hset(STATE, 'format', '2')],
    ["is another stream's", 'STATE_MISMATCH', (redis) => redis.hset(STATE, 'stream', 'other')],
  ])('leaves a state that %s untouched', async (_, code, spoil) => {
    const { redis, api, pipeline } = await interrupted();
    await spoil(redis);
    const before = await dump(redis);
    const { error } = await run(pipeline, taps(redis));
    expect(error).toMatchObject({ code, message: expect.stringContaining(STATE) });
    await expect(taps(redis).read()).rejects.toMatchObject({ code });
    await expect(taps(redis).remove()).rejects.toMatchObject({ code });
    expect([api.requests.length, await dump(redis)]).toEqual([2, before]);
  });

  it.each([
    ['s:walk', '{"id":', 'STATE_CORRUPT'],
    ['s:meta', '{"v":99}', 'STATE_MISMATCH'],
  ])('leaves the checkpoint untouched when %s is %s', async (field, value, code) => {
    const { redis, api, pipeline } = await interrupted();
    await redis.hset(STATE, field, value);
    const before = await taps(redis).read();
    expect((await run(pipeline, taps(redis))).error).toMatchObject({ code });
    expect([api.requests.length, await taps(redis).read(), await redis.xlen('taps')]).toEqual([2, before, 2]);
  });

  it.each([{ stream: '' }, { stream: undefined }, { name: 5 }, { trimAfter: 'soon' }, { maxlen: 5 }])(
    'refuses %j at once',
    (options) => {
      expect(() => taps(client.connect(server.port), options)).toThrow(/^redisSink: /);
    },
  );

  it('refuses a URL in place of a client, without showing it', () => {
    expect(() => taps('redis://:fake-123@127.0.0.1' as any)).toThrow(/^(?!.*fake-123).*must be an ioredis client/);
  });
});
