import { pipe } from 'rxjs';
import { PageSyncError, dedupeByWatermark, keysetPaginate, mapRecords } from 'rx-pagesync';
import { type Row, listApi, row } from '../support/lists.js';

/** Rows `r1@T100`, `r2@T200` and so on. */
export const hundreds = (count: number) => Array.from({ length: count }, (_, n) => row(`r${n + 1}`, (n + 1) * 100));

export const refuseBad = () =>
  mapRecords((record: Row) => {
    if (record.bad) throw new PageSyncError('BAD_RECORD', 'no fare');
    return record;
  });

/** Two rows a page, with a lookback of a minute. A row marked `bad` is refused after `dedupeByWatermark`. */
export function stream(rows: Row[], order: 'asc' | 'desc' = 'asc') {
  const api = listApi(rows, { order });
  const pipeline = pipe(
    keysetPaginate(api.source, { key: ['ts', 'id'], order }),
    dedupeByWatermark({ time: 'ts', id: 'id' }),
    refuseBad(),
  );
  return { api, pipeline };
}

/** Writes keys behind the library's back. */
export async function tamper(sink: any, changes: Record<string, string | null>) {
  const { head } = await sink.open();
  await sink.commit({
    id: `${parseInt(head ?? '0') + 1}-x`,
    parent: head,
    entries: [],
    state: new Map(Object.entries(changes)),
  });
}
