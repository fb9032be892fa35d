import fc from 'fast-check';
import { cursorPaginate, dedupeByWatermark, keysetPaginate, rewindOnExpire } from 'rx-pagesync';
import { exactlyOnce } from 'rx-pagesync/testing';
import { pipe } from 'rxjs';
import { describe, it } from 'vitest';
import { IOREDIS, streamFixture, suiteRedis } from '../../support/redis-clients.js';
import { redisServer } from '../../support/redis.js';

describe.skipIf(!redisServer).each(IOREDIS)('redisSink on $name', (client) => {
  const server = suiteRedis();

  it.each([
    ['keyset', 'asc'],
    ['cursor', 'desc'],
  ] as const)('delivers exactly once in 100 fuzzed histories of a %s API in %s order', async (style, order) => {
    const redis = client.connect(server.port);
    const property = exactlyOnce({
      api: { style, order },
      pipeline: (source) =>
        pipe(
          style === 'keyset'
            ? keysetPaginate(source, { key: ['updatedAt', 'id'] })
            : cursorPaginate(source, { next: 'next' }),
          rewindOnExpire(),
          dedupeByWatermark({ time: 'updatedAt', id: 'id', order }),
        ),
      sink: () => streamFixture(redis),
    });
    await fc.assert(property, { seed: IOREDIS.indexOf(client), numRuns: 100 });
  });
});
