import { lastValueFrom, tap } from 'rxjs';
import {
  CursorExpiredError,
  type PageRequest,
  type Pipeline,
  type Progress,
  type Sink,
  type SyncOptions,
  sync,
} from 'rx-pagesync';

export interface Row {
  id: string | number;
  ts: string;
  [more: string]: unknown;
}

/** Epoch milliseconds of 2030-01-01T00:00:00Z plus `n` seconds. */
export const ms = (n: number) => Date.UTC(2030, 0, 1) + n * 1000;
export const T = (n: number) => new Date(ms(n)).toISOString();
export const row = (id: string | number, n: number, more = {}): Row => ({ id, ts: T(n), ...more });
export const ids = (records: readonly { id: unknown }[]) => records.map(({ id }) => id);

const compare = (a: readonly any[], b: readonly any[]) =>
  a[0] < b[0] ? -1 : a[0] > b[0] ? 1 : a[1] < b[1] ? -1 : a[1] > b[1] ? 1 : 0;

/** A list that is served by `[ts, id]`, after `request.after` or after a cursor. `before` runs ahead of each request. */
export function listApi(rows: Row[], { size = 2, order = 'asc' } = {}) {
  const sign = order === 'asc' ? 1 : -1;
  const api = {
    rows,
    requests: [] as PageRequest[],
    before: (_count: number, _request: PageRequest): unknown => undefined,
    source: async (request: PageRequest) => {
      api.requests.push(request);
      await api.before(api.requests.length, request);
      const { since, until, cursor } = request;
      const after = request.after ?? (cursor && JSON.parse(cursor));
      const rest = api.rows
        .filter(({ ts }) => (!since || new Date(ts) >= since) && (!until || new Date(ts) < until))
        .filter(({ ts, id }) => !after || sign * compare([ts, id], after) > 0)
        .toSorted((a, b) => sign * compare([a.ts, a.id], [b.ts, b.id]));
      const records = rest.slice(0, size).map((found) => ({ ...found }));
      const last = records.at(-1)!;
      return { records, body: { next: rest.length > size ? JSON.stringify([last.ts, last.id]) : null } };
    },
  };
  return api;
}

/** Fixed pages, linked by the cursors `p1`, `p2` and so on. */
export function pagesApi<R>(pages: R[][]) {
  const api = {
    pages,
    requests: [] as PageRequest[],
    before: (_count: number, _request: PageRequest): unknown => undefined,
    source: async (request: PageRequest) => {
      api.requests.push(request);
      await api.before(api.requests.length, request);
      const index = Number(request.cursor?.slice(1) ?? 0);
      return { records: api.pages[index]!, body: { next: index + 1 < api.pages.length ? `p${index + 1}` : null } };
    },
  };
  return api;
}

/** A `before` hook that throws on the given requests, counted from 1. */
export const failOn =
  (counts: number[], error: () => unknown = () => new CursorExpiredError()) =>
  (count: number) => {
    if (counts.includes(count)) throw error();
  };

/** One `sync`, by default with the clock at T1000. It never throws: see `error`. */
export async function run<R>(pipeline: Pipeline<R>, sink: Sink<any>, options: SyncOptions = {}) {
  const reports: Progress[] = [];
  const progress = sync(pipeline, sink, { now: () => ms(1000), ...options }).pipe(
    tap((report) => reports.push(report)),
  );
  const error: any = await lastValueFrom(progress).then(
    () => undefined,
    (cause: unknown) => cause,
  );
  return { reports, report: reports.at(-1)!, error };
}
