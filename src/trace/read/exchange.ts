import { PageSyncError } from '../../core/values/errors.js';
import { parseJson } from '../../core/values/json.js';
import type { TraceNotes } from '../format.js';
import type { Ids } from '../ids.js';

/** The maximum nesting depth of a line or a body. */
export const MAX_DEPTH = 500;

/** One request and its response, from either input format. */
export interface Exchange {
  /** The line of a JSONL file, or the entry of a HAR file, from 1. */
  readonly line: number;
  /** What request selectors are applied to. */
  readonly request: {
    readonly method: string;
    readonly url: string;
    readonly query: unknown;
    readonly body?: unknown;
  };
  readonly status: number;
  readonly link: string | undefined;
  readonly body: unknown;
  /** Present if `IdScanner` read the ids. `body` then has a placeholder in place of its items. */
  readonly scanned?: { readonly ids: Ids; wholeBody(): unknown } | undefined;
  readonly durationMs?: number | undefined;
  /** Epoch milliseconds. */
  readonly startedAt?: number | undefined;
  readonly notes?: TraceNotes | undefined;
}

/** Receives what a reader parses. */
export interface Receiver {
  exchange(exchange: Exchange): void;
  /** A line that was cut short, and is skipped. */
  truncated(line: number): void;
}

export function badTrace(message: string): PageSyncError {
  return new PageSyncError('BAD_TRACE', message);
}

function nestsDeeper(value: object, levels: number): boolean {
  if (levels === 0) return true;
  const deeper = (child: unknown): boolean =>
    typeof child === 'object' && child !== null && nestsDeeper(child, levels - 1);
  if (Array.isArray(value)) return value.some(deeper);
  for (const key in value) if (deeper((value as Record<string, unknown>)[key])) return true;
  return false;
}

/** `undefined` if the text is not JSON. The parser's own message is not passed on, as it quotes the text. */
export function tryJson(text: string, where: string): unknown {
  try {
    const value = parseJson(text);
    // Each level takes two characters.
    if (text.length <= 2 * MAX_DEPTH || !nestsDeeper([value], MAX_DEPTH + 1)) return value;
  } catch (error) {
    if (!(error instanceof RangeError)) return undefined;
  }
  throw badTrace(`${where} nests more than ${MAX_DEPTH} levels deep, which is the limit.`);
}

/** A name that is given more than once has a list of values. */
export function toQuery(pairs: Iterable<readonly [string, unknown]>): Record<string, unknown> {
  const query: Record<string, unknown> = Object.create(null);
  for (const [name, value] of pairs) {
    const earlier = query[name];
    if (Array.isArray(earlier)) earlier.push(value);
    else query[name] = earlier === undefined ? value : [earlier, value];
  }
  return query;
}

export function queryOf(url: string): Record<string, unknown> {
  return toQuery(new URLSearchParams(/^[^?#]*\?([^#]*)/.exec(url)?.[1]));
}

export function linkOf(headers: Iterable<readonly [string, unknown]>): string | undefined {
  const links = [...headers].filter(([name]) => name.toLowerCase() === 'link').flatMap(([, value]) => value);
  return links.filter((link) => typeof link === 'string').join(', ') || undefined;
}
