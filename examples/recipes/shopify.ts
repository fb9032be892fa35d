import { pipe } from 'rxjs';
import { dedupeByWatermark, formatTime, httpSource, linkPaginate, rewindOnExpire } from 'rx-pagesync';

export function shopifyOrders(origin: string, token: string) {
  const api = httpSource({
    url: `${origin}/admin/api/2025-01/orders.json?status=any&limit=250`,
    headers: { 'x-shopify-access-token': token },
    query: ({ since }) => ({ updated_at_min: formatTime(since, 'iso-seconds') }),
    records: 'orders',
    classify: ({ body }) => (body.errors?.page_info ? 'expired' : undefined),
  });
  return pipe(
    linkPaginate(api),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'updated_at', id: 'id', version: 'content' }),
  );
}
