import { Readable } from 'node:stream';
import { type CheckOptions, type TraceReport, checkTrace } from 'rx-pagesync/trace';

export const BASE = 'https://api.example/items';

/** One line of PageTrace JSONL. Items that are not objects stand for `{ id }`. */
export function line(query: string, items?: unknown[], body: object = {}, response: object = {}): any {
  const records = items?.map((id) => (id instanceof Object ? id : { id }));
  return {
    v: 1,
    request: { method: 'GET', url: query ? `${BASE}?${query}` : BASE },
    response: { status: 200, body: { items: records, ...body }, ...response },
  };
}

export const failed = (query: string, status = 503) => line(query, undefined, {}, { status });
export const jsonl = (lines: readonly unknown[]) => lines.map((one) => `${JSON.stringify(one)}\n`).join('');

export function check(trace: string | Uint8Array | readonly unknown[], options?: CheckOptions) {
  return checkTrace(Readable.from([Array.isArray(trace) ? jsonl(trace) : trace]), options);
}

/** Each finding as `CERTAINTY CODE pages`. */
export function brief({ findings }: Pick<TraceReport, 'findings'>) {
  return findings.map(({ certainty, code, affected_pages: pages }) => `${certainty} ${code} ${pages.join()}`.trim());
}

export function toHar(lines: readonly any[]) {
  const pairs = (entries: Iterable<[string, unknown]>) => [...entries].map(([name, value]) => ({ name, value }));
  const entries = lines.map(({ request, response }, index) => {
    const text = JSON.stringify(response.body) ?? '';
    const content = index % 2 ? { text: Buffer.from(text).toString('base64'), encoding: 'base64' } : { text };
    return {
      startedDateTime: new Date(Date.UTC(2030, 0, 1) + index * 100).toISOString(),
      time: 20 + index,
      request: { ...request, queryString: pairs(new URL(request.url).searchParams) },
      response: {
        status: response.status,
        headers: pairs(Object.entries(response.headers ?? {})),
        content: { mimeType: 'application/json', ...content },
      },
    };
  });
  return JSON.stringify({ log: { version: '1.2', entries } }, null, 2);
}
