import { pipe } from 'rxjs';
import { dedupeByWatermark, httpSource, keysetPaginate, rateLimiter } from 'rx-pagesync';

export function hubspotDeals(token: string, origin = 'https://api.hubapi.com', limiter = rateLimiter({ requests: 4 })) {
  const api = httpSource({
    url: `${origin}/crm/v3/objects/deals/search`,
    headers: { authorization: `Bearer ${token}` },
    body: ({ after, since }) => {
      const filters = [
        { propertyName: 'hs_object_id', operator: 'GT', value: after?.[0] ?? 0 },
        { propertyName: 'hs_lastmodifieddate', operator: 'GTE', value: since?.getTime() ?? 0 },
      ];
      return {
        limit: 200,
        filterGroups: [{ filters }],
        sorts: [{ propertyName: 'hs_object_id', direction: 'ASCENDING' }],
      };
    },
    records: 'results',
    limiter,
  });
  return pipe(
    keysetPaginate(api, { key: 'id' }),
    dedupeByWatermark({ time: 'properties.hs_lastmodifieddate', id: 'id', lookback: '10m' }),
  );
}
