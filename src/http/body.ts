import { messageOf } from '../core/values/errors.js';
import type { Getter, Untyped } from '../core/values/field.js';
import { parseJson } from '../core/values/json.js';
import { parseLazily } from '../core/values/lazy-json.js';
import { peekItems } from '../core/values/lazy-list.js';
import { show } from '../core/values/show.js';
import type { BodyParser, ResponseHead } from './options.js';

/** How the bytes of a response become its body. With nothing set, they are JSON in UTF-8. */
export interface BodyFormat {
  readonly charset?: string | undefined;
  readonly parse?: BodyParser | undefined;
  /** Finds the records in a body. Without it, as for a single object, NDJSON is not recognised. */
  readonly readRecords?: Getter | undefined;
  /** How many arrays lie around the array of records. */
  readonly recordsLevel?: number | undefined;
  /** Whether to parse the records now, and not as they are read. */
  readonly parseAll?: boolean | undefined;
}

/** Why a body could not be read. */
export interface BodyProblem {
  /** The end of "the body ...". It may hold secrets. */
  readonly what: string;
  /** Absent for an empty body, whose meaning only the caller knows. */
  readonly remedy?: string;
}

export interface ParsedBody {
  /** The parsed value. With a `problem`, the text. */
  readonly body: Untyped;
  /** The decoded text, if a `parse` function made `body`. */
  readonly text?: string;
  /** Whether `body` was read from JSON or NDJSON. */
  readonly isJson?: boolean;
  readonly problem?: BodyProblem;
}

export const CHECK_URL = 'Check the url, and any proxy or login page on the way.';

const NDJSON_TYPE = /^\s*(application|text)\/(x-)?(ndjson|jsonl|json-?lines)\s*(;|$)/i;
const DECLARED_CHARSET = /;\s*charset\s*=\s*"?([\w:.-]+)/i;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Throws on a charset that is unknown, and on bytes that are not valid in it. */
export function decode(bytes: Uint8Array, charset: string | undefined): string {
  if (charset === undefined) return utf8.decode(bytes);
  const decoder = new TextDecoder(charset, { fatal: true });
  // Without `stream`, some versions of Node.js read windows-1252 as ISO 8859-1, which has no euro sign.
  return decoder.decode(bytes, { stream: true }) + decoder.decode();
}

/** The advice to set `charset`, if the response declares another than the one in use. */
function declaredCharsetRemedy({ headers }: ResponseHead, charset: string = 'utf-8'): string | undefined {
  const declared = DECLARED_CHARSET.exec(headers['content-type'] ?? '')?.[1];
  if (declared === undefined || declared.toLowerCase().replace('utf8', 'utf-8') === charset.toLowerCase())
    return undefined;
  return `The response declares the charset ${show(declared)}. To read it so, set charset: ${show(declared)} on httpSource.`;
}

function parseDocument(text: string, head: ResponseHead, { charset }: BodyFormat): ParsedBody {
  try {
    return { body: parseJson(text), isJson: true };
  } catch {
    if (text.trim() === '') return { body: text, problem: { what: 'is empty' } };
    const remedy = [
      CHECK_URL,
      'If the API sends XML, CSV or another format, give httpSource a parse function.',
      declaredCharsetRemedy(head, charset),
    ];
    return { body: text, problem: { what: 'is not JSON, or is cut short', remedy: remedy.filter(Boolean).join(' ') } };
  }
}

function parseLines(text: string): ParsedBody {
  const body: unknown[] = [];
  for (const [index, line] of text.split('\n').entries()) {
    try {
      if (line.trim() !== '') body.push(parseJson(line));
    } catch {
      const what = `is declared as NDJSON, but its line ${index + 1} is not JSON, or is cut short`;
      return { body: text, problem: { what, remedy: CHECK_URL } };
    }
  }
  return { body, isJson: true };
}

/** Whether a JSON document is a whole page, which some APIs label as NDJSON, rather than one record. */
function holdsRecords({ body, problem }: ParsedBody, readRecords: Getter): boolean {
  try {
    const records = problem ? undefined : readRecords(body);
    return (
      Array.isArray(records) && peekItems(records).every((record) => typeof record === 'object' && record !== null)
    );
  } catch {
    return false;
  }
}

const BOM = Buffer.from('\ufeff');

/** Reads a page in UTF-8 without parsing its records. `undefined` if it is not valid, and the full parse must say why. */
function scanPage(bytes: Buffer, isLines: boolean, { readRecords, recordsLevel }: BodyFormat): ParsedBody | undefined {
  const document = { body: parseLazily(bytes, { level: recordsLevel }), isJson: true };
  if (document.body !== undefined && (!isLines || holdsRecords(document, readRecords!))) return document;
  const body = isLines ? parseLazily(bytes, { lines: true }) : undefined;
  return body === undefined ? undefined : { body, isJson: true };
}

/** Decodes and parses a response's bytes. What cannot be read comes back as a `problem`, never as an exception. */
export async function parseBody(bytes: Buffer, head: ResponseHead, format: BodyFormat): Promise<ParsedBody> {
  const { charset, parse, readRecords } = format;
  const isPage = readRecords !== undefined && head.status < 300 && !parse;
  const isLines = isPage && NDJSON_TYPE.test(head.headers['content-type'] ?? '');
  let text: string;
  try {
    if (isPage && !format.parseAll) {
      const start = bytes.subarray(0, BOM.length).equals(BOM) ? BOM.length : 0;
      const page = scanPage(charset ? Buffer.from(decode(bytes, charset)) : bytes.subarray(start), isLines, format);
      if (page) return page;
    }
    text = decode(bytes, charset);
  } catch {
    const remedy =
      declaredCharsetRemedy(head, charset) ??
      "Set charset on httpSource to the API's encoding, such as 'windows-1252'.";
    return { body: '', problem: { what: `is not valid ${charset ?? 'UTF-8'}`, remedy } };
  }
  if (parse) {
    try {
      return { body: (await parse(text, head)) ?? '', text };
    } catch (error) {
      const what = `made the parse function fail (${messageOf(error)})`;
      return { body: text, problem: { what, remedy: `Check parse. ${CHECK_URL}` } };
    }
  }
  const document = parseDocument(text, head, format);
  return isLines && !holdsRecords(document, readRecords) ? parseLines(text) : document;
}
