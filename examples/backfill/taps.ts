import { pipe } from 'rxjs';
import { dedupeByWatermark, httpSource, keysetPaginate, rateLimiter, rewindOnExpire } from 'rx-pagesync';

export interface Tap {
  id: number;
  updatedAt: string;
}

export function tapsPipeline(url: string) {
  const api = httpSource<Tap>({
    url,
    query: ({ after, since, until }) => ({ since, until, after_ts: after?.[0], after_id: after?.[1] }),
    records: 'items',
    limiter: rateLimiter({ requests: 500, per: '1s' }),
  });
  return pipe(
    keysetPaginate(api, { key: ['updatedAt', 'id'] }),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'updatedAt', id: 'id', lookback: '5m' }),
  );
}
