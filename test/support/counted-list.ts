import { type PageRequest, memorySink } from 'rx-pagesync';
import { ids, run } from './lists.js';

export const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** A list of keys, served in the order given, by offset or by page number. `before` runs ahead of each request. */
export function countedList<K = number>(keys: K[], size: number) {
  const api = {
    keys,
    /** The page size, and the cap on `limit`. */
    size,
    /** The offset or page number of each request. */
    asked: [] as number[],
    before: (_count: number, _request: PageRequest): unknown => undefined,
    source: async (request: PageRequest) => {
      api.asked.push(request.offset ?? request.page!);
      api.before(api.asked.length, request);
      const start = request.offset ?? (request.page! - 1) * api.size;
      const end = start + Math.min(api.size, request.limit ?? Infinity);
      const body = { more: end < api.keys.length, total: api.keys.length };
      return { records: api.keys.slice(start, end).map((id) => ({ id })), body };
    },
  };
  return api;
}

/** One `sync`, with the ids that the sink holds after it. */
export async function walk(pipeline, sink = memorySink(), options = {}) {
  return { ...(await run(pipeline, sink, options)), got: ids(sink.records) };
}
