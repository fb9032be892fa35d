import { Redis } from 'ioredis';
import { lastValueFrom, pipe } from 'rxjs';
import { dedupeByWatermark, httpSource, keysetPaginate, pageBudget, rewindOnExpire, sync, traceTap } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';

type Tap = { transaction_id: string; tap_timestamp: string; fare: number };

const api = httpSource<Tap>({
  url: 'https://afc.example/v1/transactions',
  headers: { authorization: `Bearer ${process.env.AFC_TOKEN}` },
  query: ({ after, since }) => ({ limit: 500, from_ts: since, after_ts: after?.[0], after_id: after?.[1] }),
  records: 'transactions',
});

const taps = pipe(
  keysetPaginate(api, { key: ['tap_timestamp', 'transaction_id'] }),
  rewindOnExpire({ maxRewinds: 3 }),
  dedupeByWatermark({ time: 'tap_timestamp', id: 'transaction_id', lookback: '5m' }),
  pageBudget(10_000),
  traceTap('taps.trace.jsonl'),
);

const redis = new Redis();
const report = await lastValueFrom(sync(taps, redisSink(redis, { stream: 'taps' })));
console.log(`${report.delivered} delivered, done: ${report.done}`);
await redis.quit();
