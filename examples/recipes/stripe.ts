import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, formatTime, httpSource } from 'rx-pagesync';

export function stripeEvents(key: string, origin = 'https://api.stripe.com') {
  const api = httpSource({
    url: `${origin}/v1/events?limit=100`,
    headers: { authorization: `Bearer ${key}` },
    query: ({ cursor, since, until }) => ({
      starting_after: cursor,
      'created[gte]': formatTime(since, 'epoch-seconds'),
      'created[lt]': formatTime(until, 'epoch-seconds', { round: 'up' }),
    }),
    records: 'data',
  });
  return pipe(
    cursorPaginate(api, { next: (body) => body.data.at(-1)?.id, hasMore: 'has_more' }),
    // An event happens once, so its id is its version.
    dedupeByWatermark({ time: 'created', unit: 's', id: 'id', version: 'id', order: 'desc' }),
  );
}
