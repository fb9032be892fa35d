import { CursorExpiredError, PageSyncError } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import type { PageRequest, SourceResponse } from '../../core/contracts/source.js';
import type { Collection } from './collection.js';
import type { ApiSettings, SimulatedPage } from './options.js';
import { type ErrorReply, type ServedPage, type Query, type SimulatedReply, TOO_OLD } from './pages.js';
import { fromEpoch } from './times.js';

/** A request parameter that the simulated API reads. */
export type ApiParameter = 'since' | 'until' | 'limit' | 'afterTime' | 'afterId' | 'cursor' | 'syncToken' | 'offset' | 'page';

export const PARAMETERS: readonly ApiParameter[] = [
  'since',
  'until',
  'limit',
  'afterTime',
  'afterId',
  'cursor',
  'syncToken',
  'offset',
  'page',
];


/** Where links point when no server listens. The name is reserved, and never resolves. */
const NOWHERE = 'http://simulated.invalid/records';

/** The values of a request's parameters. */
export type ApiRequest = Partial<Record<ApiParameter, Untyped>>;

/** The furthest from 1970 that a `Date` can be, in milliseconds. */
const MAX_TIME = 8.64e15;

/** Reads `since` as an epoch time in `unit`. A `Date` stands for a number in the unit of the records' times. */
function readEpoch({ times }: Collection, since: unknown, unit: 's' | 'ms' | 'us'): number {
  const sent = since instanceof Date ? Number(times.spell(since.getTime())) || since.getTime() : Number(since);
  return Math.min(fromEpoch(sent, unit), MAX_TIME);
}

/** Reads a request's parameters, which are text over HTTP and values in a `PageRequest`. */
export function toQuery(collection: Collection, given: ApiRequest): Query | ErrorReply {
  const { settings } = collection;
  const { style, order, tokens, since: rules } = settings;
  const time = (value: unknown): number | undefined => (value === undefined ? value : collection.times.read(value));
  const count = (value: unknown, least: number): number | undefined => {
    if (value === undefined) return value;
    return Number.isInteger(Number(value)) && Number(value) >= least ? Number(value) : NaN;
  };
  const { afterId, since } = given;
  const numbers = {
    since: rules.unit && since !== undefined ? readEpoch(collection, since, rules.unit) : time(since),
    until: time(given.until),
    limit: count(given.limit, 1),
    offset: style === 'offset' ? count(given.offset, 0) : undefined,
    page: style === 'page' ? count(given.page, 1) : undefined,
    syncToken: settings.feed ? count(given.syncToken, 0) : undefined,
    afterTime: style === 'keyset' && order !== 'any' ? time(given.afterTime) : undefined,
  };
  for (const name in numbers) {
    if (Number.isNaN(numbers[name as keyof typeof numbers]))
      return { status: 400, reason: `${name} cannot be read; the list is sorted by ${sortKey(settings)}` };
  }
  const { afterTime, ...rest } = numbers;
  const sinceText = rules.asText && since !== undefined ? String(since.toISOString?.() ?? since) : undefined;
  const query = { ...rest, sinceText };
  if (tokens) return { ...query, cursor: given.cursor === undefined ? undefined : String(given.cursor) };
  if (style !== 'keyset' || (afterId ?? afterTime) === undefined) return query;
  const id = afterId === undefined || typeof settings.id(1) === 'string' ? afterId : Number(afterId);
  // An id alone stands for the place of its record, as in Stripe's `starting_after`.
  const place = order === 'any' ? 0 : (afterTime ?? collection.ledger.findLast((row) => row.id === id)?.time);
  if (Number.isNaN(id) || place === undefined)
    return { status: 400, reason: `afterId cannot be read; the list is sorted by ${sortKey(settings)}` };
  return { ...query, after: { time: place, id } };
}

function sortKey({ order, idField, timeField }: ApiSettings): string {
  return order === 'any' ? idField : `${timeField}, then ${idField}`;
}

export function readRequest(collection: Collection, request: Omit<PageRequest, 'signal'>): Query | ErrorReply {
  const { after = [], url, limit, syncToken, offset, page, until } = request;
  const cursor: unknown = url === undefined ? request.cursor : (new URL(url, NOWHERE).searchParams.get('cursor') ?? '');
  const [afterTime, afterId = request.cursor] = collection.settings.order === 'any' ? [undefined, after[0]] : after;
  const since = request.since ?? request.sinceKey;
  return toQuery(collection, { since, until, limit, afterTime, afterId, cursor, syncToken, offset, page });
}

/** Has each name that an API commonly gives its token, or its flag. */
function defaultBody({ records, total, hasMore, cursor, link, syncToken }: SimulatedPage, tokens: boolean): object {
  const token = cursor ?? null;
  return {
    records,
    total,
    hasMore,
    has_more: hasMore,
    ...(tokens && { next: link ?? token, next_cursor: token, nextCursor: token }),
    ...(syncToken !== undefined && { syncToken }),
  };
}

/** A listing as the API spells it. */
export function toResponse(
  collection: Collection,
  { rows, more, token, syncToken, total, date, serial }: ServedPage,
  linkTo: (token: string) => string = (cursor) => `${NOWHERE}?cursor=${cursor}`,
): { records: Untyped[]; body: Untyped; headers: Record<string, string> } {
  const { settings } = collection;
  const records = rows.map((row) => collection.recordOf(row, serial));
  const link = settings.style === 'link' && token !== undefined ? linkTo(token) : undefined;
  const page = { records, total, hasMore: more, cursor: token, link, syncToken: syncToken?.toString() };
  const headers: Record<string, string> = { date: new Date(date).toUTCString() };
  const own = settings.headers ? settings.headers(page) : { link: link && `<${link}>; rel="next"` };
  for (const [name, value] of Object.entries(own)) {
    if (value === undefined) delete headers[name.toLowerCase()];
    else headers[name.toLowerCase()] = value;
  }
  return { records, body: settings.body ? settings.body(page) : defaultBody(page, settings.tokens), headers };
}

/** Converts a reply to a `Source`'s result, or throws its error. */
export function toSourceResponse(collection: Collection, reply: SimulatedReply): SourceResponse<Untyped> {
  if ('rows' in reply) return toResponse(collection, reply);
  const { status, reason } = reply;
  if (status === 410) throw new CursorExpiredError();
  const message = `The simulated API ${status === 'reset' ? 'reset the connection' : `answered ${status}`}: ${reason}.`;
  if (reply === TOO_OLD) throw new PageSyncError('SOURCE_TRIMMED', message);
  throw new PageSyncError('REQUEST_FAILED', message, { retryable: status !== 400 });
}
