import type { SinkIndex } from '../contracts/mirror.js';
import { type IndexRow, decodeRow, idOfRow, isLive } from './index-row.js';

/** Lists a whole index, about `limit` rows at a time. A key may come twice, and a batch may be empty. */
export async function* listIndex(
  index: Pick<SinkIndex, 'list'>,
  limit: number,
): AsyncIterable<readonly (readonly [key: string, value: string])[]> {
  let cursor: string | undefined;
  do {
    const listing = await index.list(cursor, limit);
    yield listing.items;
    ({ cursor } = listing);
  } while (cursor !== undefined);
}

/** The live rows of an index that pass a test, by id. */
export async function listLive(
  index: Pick<SinkIndex, 'list'>,
  limit: number,
  test: (row: IndexRow, id: string) => boolean,
): Promise<Map<string, IndexRow>> {
  const rows = new Map<string, IndexRow>();
  for await (const batch of listIndex(index, limit)) {
    for (const [key, value] of batch) {
      const [id, row] = [idOfRow(key, value), decodeRow(key, value)];
      if (isLive(row) && test(row, id)) rows.set(id, row);
    }
  }
  return rows;
}
