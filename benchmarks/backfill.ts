import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { lastValueFrom, pipe } from 'rxjs';
import { type PageRequest, backfill, dedupeByWatermark, httpSource, keysetPaginate, sync } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { launch, until } from '../test/support/process.js';
import { startRedis } from '../test/support/redis.js';

const RECORDS = 30_000;
const PAGE_SIZE = 100;
const LATENCY_MS = 50;
const CONCURRENCY = 8;
const RANGE = { since: new Date('2024-01-01T00:00:00Z'), until: new Date('2024-01-31T00:00:00Z') };

const CASES = [
  { label: 'Even', path: 'even', order: 'asc', target: '6x' },
  { label: '80% of the rows in 5% of the range', path: 'skewed', order: 'asc', target: '4x' },
  { label: 'The same, with no order declared', path: 'skewed', order: 'any', target: '4x' },
] as const;

interface Measurement {
  readonly ms: number;
  readonly requests: number;
}

async function measure(redis: Redis, url: string, order: 'asc' | 'any', sliced: boolean): Promise<Measurement> {
  await redis.flushall();
  let requests = 0;
  const query = ({ after, since, until: end }: PageRequest) => ({ since, until: end, after: after?.[1] });
  const api = httpSource<{ id: number; at: string }>({ url, query });
  const counted = (request: PageRequest) => (requests++, api(request));
  const pipeline = pipe(
    keysetPaginate(counted, { key: ['at', 'id'] }),
    dedupeByWatermark({ time: 'at', id: 'id', order }),
  );
  const sinkFor = (name: string) => redisSink(redis, { stream: 'rows', name });

  const start = performance.now();
  if (sliced) await lastValueFrom(backfill(pipeline, sinkFor, { name: 'rows', ...RANGE, concurrency: CONCURRENCY }));
  else await lastValueFrom(sync(pipeline, sinkFor('rows'), RANGE));
  const ms = performance.now() - start;

  const ids = (await redis.xrange('rows', '-', '+')).map(([, fields]): number => JSON.parse(fields[1]!).id);
  if (ids.length !== RECORDS || ids.toSorted((a, b) => a - b).some((id, index) => id !== index))
    throw new Error(`${sliced ? 'backfill' : 'sync'} did not deliver each of ${RECORDS} records once`);
  return { ms, requests };
}

const median = (runs: readonly Measurement[]) => runs.toSorted((a, b) => a.ms - b.ms)[runs.length >> 1]!;

/** `backfill` against one walk, into Redis, with the API and Redis in their own processes. */
export async function backfillSpeed(rounds: number = 3): Promise<void> {
  const script = fileURLToPath(new URL('backfill-api.mjs', import.meta.url));
  const api = launch(process.execPath, [
    script,
    ...[RECORDS, PAGE_SIZE, LATENCY_MS, +RANGE.since, +RANGE.until].map(String),
  ]);
  const server = await startRedis();
  const redis = new Redis(server.port, '127.0.0.1');
  try {
    const [, port] = (await until('the API', () => /port (\d+)/.exec(api.output())))!;
    console.log(
      `Backfill: ${RECORDS} records, ${PAGE_SIZE} a page, ${LATENCY_MS} ms of latency, median of ${rounds}\n`,
    );
    console.log(`| Data | One walk | Concurrency ${CONCURRENCY} | Requests | Speed | Target |`);
    console.log('| --- | --- | --- | --- | --- | --- |');
    for (const { label, path, order, target } of CASES) {
      const [walks, fills]: [Measurement[], Measurement[]] = [[], []];
      for (let round = 0; round < rounds; round++) {
        walks.push(await measure(redis, `http://127.0.0.1:${port}/${path}`, order, false));
        fills.push(await measure(redis, `http://127.0.0.1:${port}/${path}`, order, true));
      }
      const [walk, fill] = [median(walks), median(fills)];
      const times = [walk, fill].map(({ ms }) => `${Math.round(ms)} ms`);
      const speed = `${(walk.ms / fill.ms).toFixed(1)}x`;
      console.log(`| ${[label, ...times, `${walk.requests} and ${fill.requests}`, speed, target].join(' | ')} |`);
    }
    console.log();
  } finally {
    redis.disconnect();
    await Promise.all([api.stop(), server.stop()]);
  }
}
