import { lastValueFrom, pipe, repeat, tap } from 'rxjs';
import { type Sink, dedupeByWatermark, httpSource, keysetPaginate, rewindOnExpire, sync } from 'rx-pagesync';
import type { Item } from './changing-api.js';

/** The pipeline that reads `changingApi`. */
export function itemsPipeline(url: string) {
  const api = httpSource<Item>({
    url,
    query: ({ after, since, until }) => ({ limit: 20, since, until, after_ts: after?.[0], after_id: after?.[1] }),
    records: 'items',
  });
  return pipe(
    keysetPaginate(api, { key: ['updatedAt', 'id'] }),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'updatedAt', id: 'id', lookback: '2s' }),
  );
}

/** The body of a worker script for `killRepeatedly`: it polls until it is killed, or walks once if `ONCE` is set. */
export async function work(sink: Sink<Item>) {
  const walk = sync(itemsPipeline(process.env.API_URL!), sink).pipe(tap(() => console.log('committed')));
  await lastValueFrom(process.env.ONCE ? walk : walk.pipe(repeat()));
  process.exit(0);
}
