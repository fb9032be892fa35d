import { isObject } from '../../core/values/is-object.js';
import { isUtf8 } from 'node:buffer';
import type { Untyped } from '../../core/values/field.js';
import { LINE_START } from '../format.js';
import type { CheckSettings } from '../options.js';
import { type Exchange, MAX_DEPTH, type Receiver, badTrace, linkOf, queryOf, tryJson } from './exchange.js';
import { readNotes } from './notes.js';
import { PLACEHOLDER, IdScanner } from './id-scanner.js';

const MAX_LINE_MIB = 256;
const NEWLINE = 0x0a;

/** Calls `take` with each line's bytes, and whether a newline ended it. */
async function splitLines(
  chunks: AsyncIterable<Buffer>,
  take: (bytes: Buffer, line: number, ended: boolean) => void,
): Promise<void> {
  let parts: Buffer[] = [];
  let size = 0;
  let line = 1;
  for await (const chunk of chunks) {
    for (let start = 0; start < chunk.length;) {
      const end = chunk.indexOf(NEWLINE, start);
      const part = chunk.subarray(start, end < 0 ? undefined : end);
      parts.push(part);
      size += part.length;
      if (size > MAX_LINE_MIB * 2 ** 20) {
        throw badTrace(`Line ${line} is longer than ${MAX_LINE_MIB} MiB, which is the limit.`);
      }
      if (end < 0) break;
      take(parts.length === 1 ? part : Buffer.concat(parts), line++, true);
      parts = [];
      size = 0;
      start = end + 1;
    }
  }
  if (size > 0) take(Buffer.concat(parts), line, false);
}

function toExchange(
  record: Record<string, unknown>,
  line: number,
  ignoreNotes: boolean,
  scanned: Exchange['scanned'],
): Exchange {
  const { v, request, response, pagesync } = record;
  const bad = (what: string): Error => badTrace(`Line ${line}: ${what}.`);
  if (v !== 1) throw bad('"v" must be 1, the only version of PageTrace JSONL that is known');
  if (!isObject(request) || typeof request.url !== 'string') throw bad('"request.url" must be a string');
  if (!isObject(response) || !Number.isInteger(response.status)) throw bad('"response.status" must be an integer');
  const notes = ignoreNotes || pagesync === undefined ? undefined : readNotes(pagesync, `Line ${line}`);
  const { method, url, query, body } = request;
  return {
    line,
    request: {
      method: typeof method === 'string' ? method : 'GET',
      url,
      query: isObject(query) ? query : queryOf(url),
      body,
    },
    status: response.status as number,
    link: isObject(response.headers) ? linkOf(Object.entries(response.headers)) : undefined,
    body: response.body,
    scanned,
    startedAt: notes?.startedAt,
    durationMs: notes?.durationMs,
    notes,
  };
}

/** Whether invalid JSON is a line truncated by a crash. `traceTap` appends after one, so it need not be the last. */
function isTruncated(text: string, ended: boolean, afterValidLine: boolean): boolean {
  if (text.startsWith(LINE_START)) return true;
  return afterValidLine && (ended ? LINE_START.startsWith(text) : text.startsWith('{'));
}

type LineParser = (text: string, where: string) => { record: unknown; scanned?: Exchange['scanned'] };

/** Parses lines, with `IdScanner` as a fast path when only the id of each item is selected. */
function lineParser({ select, preset, given, ignoreNotes }: CheckSettings): LineParser {
  const { items, id, next, total, hasMore } = select;
  const plain = [items, next, total, hasMore].every(({ names }) => names) && preset !== 'keyset' && !given.key;
  // The nesting of scanned items is not counted, so the array itself must be well within the depth limit.
  const shallow = plain && items.names!.length < MAX_DEPTH / 2;
  const scanner = shallow && id.names?.length === 1 ? new IdScanner(items.names!.at(-1)!, id.names[0]!) : undefined;
  return (text, where) => {
    const scan = ignoreNotes || !text.startsWith(LINE_START) ? scanner?.scan(text) : undefined;
    const record: Untyped = scan && tryJson(scan.rest, where);
    if (!scan || (items(record?.response?.body) as Untyped)?.[0] !== PLACEHOLDER || (record.pagesync && !ignoreNotes))
      return { record: tryJson(text, where) };
    return { record, scanned: { ids: scan.ids, wholeBody: () => (tryJson(text, where) as Untyped).response.body } };
  };
}

/** Reads PageTrace JSONL v1, holding one line at a time. */
export async function readJsonl(chunks: AsyncIterable<Buffer>, to: Receiver, settings: CheckSettings): Promise<void> {
  const parse = lineParser(settings);
  let lastSeq: number | bigint = -Infinity;
  let sawValidLine = false;
  await splitLines(chunks, (bytes, line, ended) => {
    // Trimming removes a byte order mark and a carriage return too.
    const text = bytes.toString().trim();
    if (text === '') return;
    const { record, scanned } = parse(text, `Line ${line}`);
    if (record === undefined && isTruncated(text, ended, sawValidLine)) return to.truncated(line);
    if (!isUtf8(bytes)) throw badTrace(`Line ${line} is not UTF-8. Save the trace in that encoding, uncompressed.`);
    if (!isObject(record)) {
      throw badTrace(
        `Line ${line} is not a JSON object. A trace has one whole object a line, in UTF-8, or is a HAR file.`,
      );
    }
    const exchange = toExchange(record, line, settings.ignoreNotes, scanned);
    const { seq = null } = record;
    if (seq !== null) {
      if (!(typeof seq === 'bigint' || Number.isInteger(seq)) || (seq as number) <= lastSeq) {
        throw badTrace(`Line ${line}: "seq" must be an integer above the one before. Keep the lines in capture order.`);
      }
      lastSeq = seq as number;
    }
    sawValidLine = true;
    to.exchange(exchange);
  });
}
