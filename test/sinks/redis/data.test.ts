import fc from 'fast-check';
import { pipe, tap } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, httpSource, markDeletes } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { describe, expect, test } from 'vitest';
import { serve } from '../../support/http.js';
import { run } from '../../support/lists.js';
import { IOREDIS, connect, connectNodeRedis, suiteRedis } from '../../support/redis-clients.js';
import { redisServer } from '../../support/redis.js';

const CLIENTS = [...IOREDIS, { name: 'node-redis', connect: connectNodeRedis }];

const kinds = fc.record({
  padding: fc.constantFrom(0, 975, 976, 977, 978, 979, 3000),
  fate: fc.constantFrom('unread', 'unread', 'read', 'deleted'),
});

describe.skipIf(!redisServer).each(CLIENTS)('on $name', (client) => {
  const server = suiteRedis();

  test('small and large records, read or not, and deletes reach the stream whole and in order', async () => {
    const [redis, reader] = [await client.connect(server.port), connect(server.port)];
    let body = '';
    const { url } = await serve(() => ({ body }));
    const check = async (rows) => {
      const texts = rows.map(
        ({ padding, fate }, id) =>
          `{"id":${id},"gone":${fate === 'deleted'},"fare":2.50,"text":"é${'x'.repeat(padding)}"}`,
      );
      body = `{"rows":[${texts.join()}]}`;
      const pipeline = pipe(
        cursorPaginate(httpSource({ url, records: 'rows' }), { next: 'next' }),
        dedupeByWatermark({ id: 'id' }),
        tap((page) => rows.forEach(({ fate }, at) => fate === 'read' && page.records[at])),
        markDeletes('gone'),
      );
      await reader.flushall();
      expect((await run(pipeline, redisSink(redis, { stream: 'taps' }))).error).toBeUndefined();
      const stored = (await reader.xrange('taps', '-', '+')).map(([, fields]) => fields[1]);
      const forms = (text) => ({ unread: text, read: text.replace('2.50', '2.5'), deleted: 'delete' });
      expect(stored).toEqual(rows.map(({ fate }, at) => forms(texts[at])[fate]));
    };
    await fc.assert(fc.asyncProperty(fc.array(kinds, { maxLength: 12 }), check), { seed: 1, numRuns: 40 });
  });
});
