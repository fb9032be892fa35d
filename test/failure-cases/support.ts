import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, httpSource } from 'rx-pagesync';
import { type Reply, type Seen, serve } from '../support/http.js';
import { type Row, ms } from '../support/lists.js';

export { walk } from '../support/counted-list.js';

export const codesOf = (warnings: readonly string[]) => warnings.map((warning) => warning.split(':')[0]);

/** The rows that an inclusive `since` lets through. */
export const from = (rows: Row[], since?: string) =>
  rows.filter(({ ts }) => since === undefined || Date.parse(ts) >= Date.parse(since));

/** An API at `/items` whose clock, in its `Date` header, reads T1000 until `api.clock` is set. */
export async function itemsApi(handle: (request: Seen) => Reply | Promise<Reply>) {
  const server = await serve(async (request) => {
    const reply = await handle(request);
    return { ...reply, headers: { date: new Date(ms(api.clock)).toUTCString(), ...reply.headers } };
  });
  const api = {
    clock: 1000,
    url: `${server.url}/items`,
    requests: server.requests,
    source: (options = {}) =>
      httpSource<any>({
        url: api.url,
        query: ({ since, cursor }) => ({ since, cursor }),
        records: 'data',
        backoff: 0,
        ...options,
      }),
    /** The plain pipeline: tokens in `next`, and versions by `id` and `ts`. */
    pipeline: (dedupe = {}, source = {}) =>
      pipe(
        cursorPaginate(api.source(source), { next: 'next' }),
        dedupeByWatermark<any>({ id: 'id', time: 'ts', ...dedupe }),
      ),
  };
  return api;
}

/** An API that gives the rows at or after `since` on one page. */
export const filteringApi = (rows: Row[]) => itemsApi(({ query }) => ({ body: { data: from(rows, query.since) } }));
