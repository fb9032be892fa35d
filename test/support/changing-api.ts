import { once } from 'node:events';
import { createServer } from 'node:http';

export interface Item {
  id: number;
  updatedAt: string;
  revision: number;
}

/** A seeded generator of numbers in [0, 1). */
export function seeded(seed: number) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

const versionOf = ({ id, revision }: Item) => `${id} revision ${revision}`;

/**
 * A keyset API on loopback and on the real clock. Until `freeze()`, every request first inserts, updates and deletes
 * rows. It takes `since`, `until`, `after_ts`, `after_id` and `limit`, and answers `{ items }`.
 * The first rows are spread over the `spanMs` before now, with ties.
 */
export async function changingApi({ rows = 2000, seed = 1, spanMs = 3_600_000, latencyMs = 0 } = {}) {
  const random = seeded(seed);
  const live = new Map<number, Item>();
  const ledger = new Set<string>();
  let nextId = 1;
  let frozen = false;
  const write = (id: number, time: number) => {
    const before = live.get(id);
    const updatedAt = new Date(Math.max(time, before ? Date.parse(before.updatedAt) + 1 : 0)).toISOString();
    const item = { id, updatedAt, revision: (before?.revision ?? 0) + 1 };
    live.set(id, item);
    ledger.add(versionOf(item));
  };
  const start = Date.now() - spanMs;
  for (let n = 0; n < rows; n++) write(nextId++, start + Math.floor(((n - (n % 3)) * spanMs) / rows));

  const change = () => {
    const pick = () => 1 + Math.floor(random() * (nextId - 1));
    write(nextId++, Date.now());
    for (const id of [pick(), pick()]) if (live.has(id)) write(id, Date.now());
    if (random() < 0.5) live.delete(pick());
  };
  const server = createServer((request, response) => {
    if (!frozen) change();
    const query = Object.fromEntries(new URL(request.url!, 'http://127.0.0.1').searchParams);
    const { since = '', until = '9', after_ts: time = '', after_id: after = 0, limit = 20 } = query;
    const items = [...live.values()]
      .filter(
        ({ id, updatedAt }) =>
          updatedAt >= since && updatedAt < until && (updatedAt > time || (updatedAt === time && id > +after)),
      )
      .toSorted((a, b) => (a.updatedAt < b.updatedAt ? -1 : a.updatedAt > b.updatedAt ? 1 : a.id - b.id))
      .slice(0, +limit);
    // Node caches its own Date header, which can then lag behind on a busy machine.
    response.writeHead(200, { 'content-type': 'application/json', date: new Date().toUTCString() });
    setTimeout(() => response.end(JSON.stringify({ items })), latencyMs);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as { port: number }).port}/items`,
    freeze: () => void (frozen = true),
    close: () => server.close().closeAllConnections(),
    /** What is wrong with a sink's records: `FLAWLESS` if nothing is. */
    audit(records: readonly Item[]) {
      const got = new Set<string>();
      const doubled = records.map(versionOf).filter((version) => got.size === got.add(version).size);
      const lost = [...live.values()].map(versionOf).filter((version) => !got.has(version));
      return { lost, doubled, invented: [...got].filter((version) => !ledger.has(version)) };
    },
  };
}

export const FLAWLESS = { lost: [], doubled: [], invented: [] };
