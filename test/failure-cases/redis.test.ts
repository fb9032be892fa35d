import { inspect } from 'node:util';
import { Redis } from 'ioredis';
import { pipe } from 'rxjs';
import { dedupeByWatermark, linkPaginate, traceTap } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { row, run } from '../support/lists.js';
import { launchScript, until } from '../support/process.js';
import { redisProxy } from '../support/redis-proxy.js';
import { redisServer, startRedis } from '../support/redis.js';
import { filteringApi, itemsApi } from './support.js';

describe.skipIf(!redisServer)('with a real Redis', () => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  let redis: Redis;
  const sink = (client = redis) => redisSink(client, { stream: 'items' });
  const entries = async () => (await redis.xrange('items', '-', '+')).map(([, fields]) => fields);
  const delivered = async () => (await entries()).map((fields) => JSON.parse(fields[fields.indexOf('data') + 1]!).id);

  beforeAll(async () => {
    server = await startRedis();
    redis = new Redis(server.url);
  });
  beforeEach(() => redis.flushall());
  afterAll(() => (redis.disconnect(), server.stop()));

  test('a key in the query reaches no error, log, trace, checkpoint or entry, and the walk still resumes', async () => {
    const KEY = 'fake-123';
    const logs = (['log', 'warn', 'error'] as const).map((level) => vi.spyOn(console, level));
    onTestFinished(() => void vi.restoreAllMocks());
    let broken = true;
    const api = await itemsApi(({ query: { api_key, page } }) => {
      if (api_key !== KEY) return { status: 403 };
      if (!page) return { body: { data: [row('a', 1)], next: `/items?page=2&api_key=${KEY}` } };
      return broken ? { status: 400, body: { error: `bad call with ${KEY}` } } : { body: { data: [row('b', 2)] } };
    });
    const trace: unknown[] = [];
    const pipeline = () =>
      pipe(
        linkPaginate(api.source({ query: { api_key: KEY } }), { next: 'next' }),
        dedupeByWatermark<any>({ id: 'id', time: 'ts' }),
        traceTap((line) => void trace.push(line)),
      );

    const { error, reports } = await run(pipeline(), sink());
    const hashes = (await redis.keys('*')).filter((key) => key !== 'items');
    const checkpoint = await Promise.all(hashes.map((key) => redis.hgetall(key)));
    expect([error.status, trace.length, JSON.stringify(checkpoint)]).toEqual([400, 2, expect.stringMatching(/page=2/)]);
    broken = false;
    await run(pipeline(), sink());
    expect([await delivered(), api.requests.at(-1)!.query.page, api.requests.length]).toEqual([['a', 'b'], '2', 3]);

    const everything = [error, reports, trace, checkpoint, await entries(), logs.map((log) => log.mock.calls)];
    const unabridged = { depth: null, showHidden: true, maxStringLength: null, maxArrayLength: null };
    expect(inspect(everything, unabridged)).not.toContain(KEY);
  });

  test('a poller that a newer one has overtaken is refused, and the checkpoint stays', async () => {
    let release!: () => void;
    const held = new Promise<void>((resolve) => (release = resolve));
    const api = await itemsApi(async () => {
      if (api.requests.length === 1) await held;
      return { body: { data: [row('a', 1)], next: null } };
    });
    const stale = run(api.pipeline(), sink());
    await until('the first request', () => api.requests.length === 1);
    expect((await run(api.pipeline(), sink())).report.done).toBe(true);
    const checkpoint = await sink().read();
    release();
    expect([(await stale).error.code, await delivered(), await sink().read()]).toEqual(['FENCED', ['a'], checkpoint]);
  });

  test.each([
    ['before', []],
    ['after', ['a']],
  ])('a process killed just %s its write leaves one entry once it is restarted', async (when, meanwhile) => {
    const api = await filteringApi([row('a', 1)]);
    const env = { REDIS_URL: server.url, API_URL: api.url, DIE: when };
    const worker = launchScript('test/failure-cases/dying-worker.ts', [], env);
    expect([await worker.exited, await delivered()], worker.output()).toEqual([[null, 'SIGKILL'], meanwhile]);
    expect([(await run(api.pipeline(), sink())).report.done, await delivered()]).toEqual([true, ['a']]);
  });

  test('a write whose reply is lost, and which is sent again, leaves one entry', async () => {
    const proxy = await redisProxy(server.port);
    const client = new Redis(proxy.port, '127.0.0.1').on('error', () => {});
    onTestFinished(() => client.disconnect());
    const api = await filteringApi([row('a', 1)]);
    proxy.drop = (reply) => proxy.dropped === 0 && api.requests.length > 0 && !reply.startsWith('-NOSCRIPT');
    const { report } = await run(api.pipeline(), sink(client));
    expect([proxy.dropped, report.delivered, report.done, await delivered()]).toEqual([1, 1, true, ['a']]);
  });
});
