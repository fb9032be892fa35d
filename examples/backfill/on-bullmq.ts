import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import type { Pipeline } from 'rx-pagesync';
import { syncWorker } from 'rx-pagesync/bullmq';
import { redisSink } from 'rx-pagesync/redis';
import type { Tap } from './taps.js';

export async function startWorker(taps: Pipeline<Tap>, connection: { host: string; port: number }, since: Date) {
  const redis = new Redis(connection);
  const queue = new Queue('ingest', { connection });
  const task = {
    pipeline: taps,
    sink: (name: string) => redisSink<Tap>(redis, { stream: 'taps', name }),
    backfill: { since, concurrency: 16 },
  };
  const worker = syncWorker(queue, { taps: task }, { concurrency: 4 });
  await queue.upsertJobScheduler('taps', { every: 60_000 });

  return async () => {
    await worker.close();
    await queue.close();
    redis.disconnect();
  };
}
