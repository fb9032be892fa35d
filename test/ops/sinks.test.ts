import { pipe } from 'rxjs';
import {
  callbackSink,
  cursorPaginate,
  fileSink,
  listDeadLetters,
  readStatus,
  replayDeadLetters,
  resetState,
} from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import type { SinkFixture } from 'rx-pagesync/testing';
import { expect, onTestFinished, test } from 'vitest';
import { recordsIn, tempFile } from '../sinks/file/support.js';
import { topicFixture } from '../sinks/kafka/fixture.js';
import { schemaFixture } from '../sinks/postgres/fixture.js';
import { kafkaClient, kafkaJars, startKafka } from '../support/kafka.js';
import { T, ids, pagesApi, row, run } from '../support/lists.js';
import { postgresPool, postgresServer, startPostgres } from '../support/postgres.js';
import { connect } from '../support/redis-clients.js';
import { redisServer, startRedis } from '../support/redis.js';
import { refuseBad, stream } from './support.js';

const fix = (record: unknown) => record;

async function operate(fixture: SinkFixture) {
  const { pipeline } = stream([row('a', 100), row('b', 200, { bad: true }), row('c', 300)]);
  const sink = () => fixture.create('main');
  const sync = async (on = sink()) => (await run(pipeline, on, { deadLetters: true })).error?.code;
  expect((await readStatus(sink())).state.keys).toBe(0);

  const writer = sink();
  expect(await sync(writer)).toBeUndefined();
  expect(await readStatus(sink())).toMatchObject({ watermark: T(300), deadLetters: 1, walk: { done: true } });
  expect(await listDeadLetters(sink())).toMatchObject([{ recordId: 'b', cause: 'no fare' }]);
  expect(await sync(writer)).toBeUndefined();

  await resetState(sink(), { to: T(300) });
  expect(await sync(writer)).toBe('FENCED');
  for (const expected of [1, 0]) expect((await replayDeadLetters(sink(), { fix })).replayed).toHaveLength(expected);
  expect(await sync()).toBeUndefined();
  expect(ids(await fixture.records())).toEqual(['a', 'c', 'b', 'c']);

  // As many as maxHeld allows by default go in one commit.
  const many = Array.from({ length: 10_000 }, (_, n) => row(n, 400, { bad: true }));
  const refused = pipe(cursorPaginate(pagesApi([many]).source, { next: 'next' }), refuseBad());
  await resetState(sink());
  await run(refused, sink(), { deadLetters: { maxShare: 1 } });
  expect((await replayDeadLetters(sink(), { fix })).replayed).toHaveLength(10_000);
  expect([(await fixture.records()).length, (await readStatus(sink())).deadLetters]).toEqual([10_004, 0]);
}

test('a file can be operated', () => {
  const path = tempFile();
  return operate({ create: () => fileSink(path), records: () => recordsIn(path) });
});

test('a callback can be operated', () => {
  const [checkpoints, records] = [tempFile(), [] as unknown[]];
  const write = (entries) => records.push(...entries.map(({ record }) => record));
  return operate({ create: () => callbackSink(write, { checkpoints }), records: () => records });
});

test.skipIf(!redisServer)('Redis can be operated', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const redis = connect(server.port);
  await operate({
    create: () => redisSink(redis, { stream: 'taps' }),
    records: async () => (await redis.xrange('taps', '-', '+')).map(([, fields]) => JSON.parse(fields[1]!)),
  });
});

test.skipIf(!postgresServer)('PostgreSQL can be operated', async () => {
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const pool = postgresPool(server.url);
  onTestFinished(() => pool.end());
  await operate(await schemaFixture(pool));
});

test.skipIf(!kafkaJars)('Kafka can be operated', { timeout: 600_000 }, async () => {
  const server = await startKafka();
  onTestFinished(() => server.stop());
  await operate(topicFixture(kafkaClient(server.broker)));
});
