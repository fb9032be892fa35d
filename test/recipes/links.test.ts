import { describe, expect } from 'vitest';
import { salesforceAccounts } from '../../examples/recipes/salesforce.js';
import { shopifyOrders } from '../../examples/recipes/shopify.js';
import { SECRET, SIZE, isoSeconds, keepsThePromise, pageOf, secondsFilter } from './dialect.js';

describe('Shopify', () => {
  keepsThePromise({
    pipeline: (origin) => shopifyOrders(origin, SECRET),
    answer({ url, query: { page_info, limit, ...filters }, headers }, world) {
      expect([headers['x-shopify-access-token'], Number(limit) <= 250]).toEqual([SECRET, true]);
      expect(filters).toEqual(page_info ? {} : { status: 'any', updated_at_min: filters.updated_at_min });
      const { after, expired, min = filters.updated_at_min } = world.open(page_info);
      if (expired) return { status: 400, body: { errors: { page_info: 'Invalid value.' } } };
      const rows = world.live().filter(({ updated }) => updated >= secondsFilter(min));
      const { page, next } = pageOf(rows, ({ id }) => -id, after);
      const link = (rel, at) =>
        `<${url.origin}${url.pathname}?limit=${limit}&page_info=${encodeURIComponent(world.token({ after: at, min }))}>; rel="${rel}"`;
      const links = [after && link('previous', 0), next && link('next', next)].filter(Boolean);
      const local = (time) => isoSeconds(time - 5 * 3_600_000).replace('Z', '-05:00');
      const orders = page.map(({ id, seq, updated }) => ({ id, note: seq, updated_at: local(updated) }));
      return { headers: links.length > 0 ? { link: links.join(', ') } : undefined, body: { orders } };
    },
    seqOf: (order) => order.note,
    throttle: { status: 429, headers: { 'retry-after': '0.1' }, body: { errors: 'Exceeded 2 calls per second' } },
    expires: true,
  });
});

describe('Salesforce', () => {
  keepsThePromise({
    pipeline: (origin) => salesforceAccounts(origin, 'app', SECRET),
    answer({ url, query, headers, text }, world) {
      // A session lasts a few changes, and the grant does not say so.
      const session = `${SECRET}!${Math.floor(world.log.length / 20)}`;
      if (url.pathname === '/services/oauth2/token') {
        expect(text).toBe(`grant_type=client_credentials&client_id=app&client_secret=${SECRET}`);
        return { body: { access_token: session } };
      }
      const age = Number(session.split('!')[1]) - Number(headers.authorization!.split('!')[1]);
      if (age > 1) return { status: 401, body: [{ errorCode: 'INVALID_SESSION_ID' }] };

      const locator = /\/query\/(.+)/.exec(url.pathname)?.[1];
      if (locator) expect(query).toEqual({});
      else expect(url.pathname).toBe('/services/data/v60.0/queryAll');
      const matching = () => {
        const from = secondsFilter(/^SELECT .+ FROM Account WHERE SystemModstamp >= (\S+)$/.exec(query.q)![1]);
        return world.latest().flatMap(({ id, updated }) => (updated >= from ? [id] : []));
      };
      // A locator holds ids. The fields are those of the moment.
      const { ids = matching(), expired } = world.open(locator && decodeURIComponent(locator));
      if (expired) return { status: 400, body: [{ errorCode: 'INVALID_QUERY_LOCATOR' }] };
      const records = world
        .latest()
        .filter(({ id }) => ids.slice(0, SIZE).includes(id))
        .map(({ id, seq, updated, deleted }) => ({
          Id: `001${id}`,
          Name: seq,
          IsDeleted: deleted,
          SystemModstamp: isoSeconds(updated).replace('Z', '.000+0000'),
        }));
      const done = ids.length <= SIZE;
      const nextRecordsUrl = `/services/data/v60.0/query/${encodeURIComponent(world.token({ ids: ids.slice(SIZE) }))}`;
      return { body: { done, records, ...(!done && { nextRecordsUrl }) } };
    },
    seqOf: (account) => account.Name,
    throttle: { status: 403, body: [{ errorCode: 'REQUEST_LIMIT_EXCEEDED' }] },
    expires: true,
    tombstones: true,
  });
});
