import { type ChildrenOptions, readStatus, resetState, syncChildren } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { describe, expect, test } from 'vitest';
import { collect, pipelineOf, sortedIds, spread } from '../backfill/support.js';
import { type Row, T, listApi, ms } from '../support/lists.js';
import { connect, recordsIn, suiteRedis } from '../support/redis-clients.js';
import { redisServer } from '../support/redis.js';

describe.skipIf(!redisServer)('a reset of the name of a syncChildren whose stream was deleted', () => {
  const server = suiteRedis();

  /** Children 0 and 1 have lost their records. Child 2 began afterwards. */
  async function afterLoss(options: Partial<ChildrenOptions<number>> = {}) {
    const redis = connect(server.port);
    const apis = [0, 1, 2].map((n) => listApi(spread(2, 0, 900, 10 * n)));
    const sinkFor = (name = 'all') => redisSink<Row>(redis, { stream: 'rows', name });
    const world = {
      apis,
      sinkFor,
      lose: () => redis.del('rows'),
      ids: async () => sortedIds(await recordsIn(redis, 'rows')),
      /** The codes that are open after a round. */
      round: async (parents = [0, 1, 2]) => {
        const all = { name: 'all', now: () => ms(1000), ...options };
        await collect(syncChildren(parents, (n) => pipelineOf(apis[n]!), sinkFor, all));
        return (await readStatus(sinkFor())).warnings!.map(({ code }) => code);
      },
    };
    await world.round([0, 1]);
    await world.lose();
    expect(await world.round()).toContain('RECORDS_LOST');
    return world;
  }

  test.each([false, true])('delivers the lost records again, and no others (strict: %s)', async (strict) => {
    const { sinkFor, round, ids } = await afterLoss({ strict });
    const { effects } = await resetState(sinkFor());
    expect(effects).toContainEqual(expect.stringMatching(/^2 child\(ren\) .* deliver every record again/));
    expect([await round(), await round()]).toEqual([[], []]);
    expect(await ids()).toEqual([0, 1, 10, 11, 20, 21]);
  });

  test('with accept goes on without them, and does not accept a later loss', async () => {
    const { sinkFor, round, ids, lose } = await afterLoss();
    await resetState(sinkFor(), { accept: true });
    expect([await round(), await ids()]).toEqual([[], [20, 21]]);
    await lose();
    expect([await round(), await round()]).toEqual([['RECORDS_LOST'], ['RECORDS_LOST']]);
  });

  test('waits for a child whose parent is away, through a second reset', async () => {
    const { sinkFor, round, ids } = await afterLoss();
    await resetState(sinkFor());
    await round([0, 2]);
    await resetState(sinkFor(), { accept: true });
    expect([await round(), await ids()]).toEqual([[], [0, 1, 10, 11, 20, 21]]);
  });

  test('leaves a child that has been reset under its own name', async () => {
    const { sinkFor, round, ids } = await afterLoss();
    await resetState(sinkFor('all.child-1'), { to: T(400) });
    await resetState(sinkFor());
    expect([await round(), await ids()]).toEqual([[], [0, 1, 11, 20, 21]]);
  });
});
