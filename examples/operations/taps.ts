// A module for the pagesync command: pagesync run examples/operations/taps.ts --every 30s
import { Redis } from 'ioredis';
import { pipe } from 'rxjs';
import { dedupeByWatermark, httpSource, keysetPaginate, validateRecords } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import { z } from 'zod';

const Tap = z.object({ id: z.number(), updatedAt: z.string(), fare: z.number() });

const api = httpSource<{ id: number; updatedAt: string }>({
  url: process.env.API_URL!,
  query: ({ after, since }) => ({ since, after_ts: after?.[0], after_id: after?.[1] }),
  records: 'items',
});

export const pipeline = pipe(
  keysetPaginate(api, { key: ['updatedAt', 'id'] }),
  dedupeByWatermark({ time: 'updatedAt', id: 'id' }),
  validateRecords(Tap),
);
export const sink = redisSink(new Redis(process.env.REDIS_URL!), { stream: 'taps' });
export const options = { deadLetters: true };

export function fix(record: { fare: unknown }) {
  const fare = typeof record.fare === 'string' ? Number(record.fare) : record.fare;
  return Tap.safeParse({ ...record, fare }).data;
}
