import { isObject } from '../../core/values/is-object.js';
import { isUtf8 } from 'node:buffer';
import type { Untyped } from '../../core/values/field.js';
import { parseInstant } from '../../core/values/time.js';
import { type Exchange, type Receiver, badTrace, linkOf, queryOf, toQuery, tryJson } from './exchange.js';

const MAX_HAR_MIB = 500;

function pairsOf(list: unknown): [string, unknown][] {
  if (!Array.isArray(list)) return [];
  return list.filter((pair: Untyped) => typeof pair?.name === 'string').map((pair: Untyped) => [pair.name, pair.value]);
}

/** `undefined` for a body that was not saved or is not JSON. */
function bodyOf(content: unknown, where: string): unknown {
  if (!isObject(content) || typeof content.text !== 'string') return undefined;
  const text = content.encoding === 'base64' ? Buffer.from(content.text, 'base64').toString() : content.text;
  return tryJson(text.trim(), where);
}

/** Chrome saves the values of `queryString` still percent-encoded, so values that match the URL's text are decoded from the URL. */
function queryIn(url: string, listed: [string, unknown][]): Record<string, unknown> {
  const spelled = new Set(url.split(/[?&#]/));
  return listed.every(([name, value]) => typeof value === 'string' && spelled.has(`${name}=${value}`))
    ? queryOf(url)
    : toQuery(listed);
}

function toExchange(entry: Untyped, line: number, wanted: (url: string) => boolean): Exchange | undefined {
  const { request, response, time, startedDateTime } = entry ?? {};
  if (typeof request?.url !== 'string') throw badTrace(`Entry ${line}: "request.url" must be a string.`);
  if (!Number.isInteger(response?.status)) throw badTrace(`Entry ${line}: "response.status" must be an integer.`);
  if (!wanted(request.url)) return undefined;
  return {
    line,
    request: {
      method: typeof request.method === 'string' ? request.method : 'GET',
      url: request.url,
      query: queryIn(request.url, pairsOf(request.queryString)),
      body: bodyOf(request.postData, `The request of entry ${line}`),
    },
    status: response.status,
    link: linkOf(pairsOf(response.headers)),
    body: bodyOf(response.content, `The response of entry ${line}`),
    startedAt: (typeof startedDateTime === 'string' && Date.parse(startedDateTime)) || undefined,
    durationMs: typeof time === 'number' && time >= 0 ? time : undefined,
  };
}

/**
 * The indexes of the entries by start time, since HAR 1.2 lets a file list them in any order. Entries that start
 * together keep the file's order, and one without a valid time stays after the entry before it.
 */
function inStartOrder(entries: readonly Untyped[]): number[] {
  let previous = 0n;
  const times = entries.map((entry) => {
    const time = typeof entry?.startedDateTime === 'string' && parseInstant(entry.startedDateTime, 'UTC');
    if (typeof time === 'bigint') previous = time;
    return previous;
  });
  return [...entries.keys()].sort((a, b) => Number(times[a]! - times[b]!));
}

/** Reads HAR 1.2, which is one JSON document. Only the bodies of the `wanted` requests are parsed. */
export async function readHar(
  chunks: AsyncIterable<Buffer>,
  to: Receiver,
  wanted: (url: string) => boolean,
): Promise<void> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > MAX_HAR_MIB * 2 ** 20) {
      throw badTrace(`The HAR file is larger than ${MAX_HAR_MIB} MiB, which is the limit. Export fewer requests.`);
    }
    parts.push(chunk);
  }
  const bytes = Buffer.concat(parts.splice(0));
  if (!isUtf8(bytes)) throw badTrace('The HAR file is not UTF-8. Save it in that encoding, uncompressed.');
  const har: Untyped = tryJson(bytes.toString().trim(), 'The HAR file');
  if (har === undefined) throw badTrace('The HAR file is not valid JSON. If it was cut short, export it again.');
  const entries: unknown = har?.log?.entries;
  if (!Array.isArray(entries)) throw badTrace('The HAR file has no "log.entries" array.');
  for (const index of inStartOrder(entries)) {
    const exchange = toExchange(entries[index], index + 1, wanted);
    if (exchange) to.exchange(exchange);
  }
}
