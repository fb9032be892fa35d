import type { Redis } from 'ioredis';
import { lastValueFrom, tap } from 'rxjs';
import { type Pipeline, backfill, sync } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import type { Tap } from './taps.js';

export async function backfillThenSync(taps: Pipeline<Tap>, redis: Redis, since: Date, log: (line: string) => void) {
  const sinkFor = (name: string) => redisSink<Tap>(redis, { stream: 'taps', name });

  const history = backfill(taps, sinkFor, { name: 'taps', since, concurrency: 8 });
  await lastValueFrom(history.pipe(tap(({ share }) => log(`${Math.floor(share * 100)}%`))));

  await lastValueFrom(sync(taps, sinkFor('taps')));
}
