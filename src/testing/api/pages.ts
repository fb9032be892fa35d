import type { Collection, ListPosition, Version } from './collection.js';
import type { RequestFault } from './events.js';
import { type RequestedRange, inRange } from './filter.js';
import type { ApiSettings } from './options.js';

/** A request, however it came. Times are epoch milliseconds. */
export interface Query extends RequestedRange {
  readonly limit?: number | undefined;
  readonly after?: ListPosition | undefined;
  readonly cursor?: string | undefined;
  /** How many versions the ledger had when the last walk of a feed ended. */
  readonly syncToken?: number | undefined;
  readonly offset?: number | undefined;
  readonly page?: number | undefined;
}

/** A page, before it is spelled as a response. */
export interface ServedPage {
  readonly rows: readonly Version[];
  readonly more: boolean;
  readonly token?: string | undefined;
  readonly syncToken?: number | undefined;
  readonly total: number;
  /** With keys, offsets and page numbers: every row that the query could reach, on any page. */
  readonly reach?: readonly Version[] | undefined;
  /** The API's clock when it was read. */
  readonly date: number;
  /** Counts the pages that have been read, from 1. */
  readonly serial: number;
  /** The fault that shaped it. */
  readonly fault?: RequestFault['type'] | 'outage' | undefined;
}

export interface ErrorReply {
  readonly status: number | 'reset';
  readonly reason: string;
}

export type SimulatedReply = ServedPage | ErrorReply;

/** What an opaque token holds. It keeps the range of the request that began its pass. */
interface Token extends RequestedRange {
  readonly epoch: number;
  /** Makes each token differ from all others. */
  readonly serial: number;
  /** How many rows its pass has served. */
  readonly served: number;
  readonly after?: ListPosition | undefined;
  /** With `offsetTokens`, in place of `after`. */
  readonly offset?: number | undefined;
  /** After two pages changed places: the rows up to `upTo` are owed, and then the list goes on after `resume`. */
  readonly owed?: { readonly upTo: ListPosition; readonly resume: ListPosition } | undefined;
}

const EXPIRED: ErrorReply = { status: 410, reason: 'the position has expired' };
export const TOO_OLD: ErrorReply = { status: 400, reason: 'since is too old' };
/** How many answers are kept for replays. */
const REMEMBERED = 64;

function placeOf({ time, id, serial }: Version): ListPosition {
  return { time, id, serial };
}

export function isFirstPage({ after, cursor, offset, page }: Query): boolean {
  return after === undefined && cursor === undefined && !offset && (page ?? 1) === 1;
}

/** Cuts the collection into pages, in each style, and applies the faults that are due. */
export class Pages {
  /** How many of the next requests get an empty list. */
  emptyReplies: number = 0;
  readonly #settings: ApiSettings;
  readonly #collection: Collection;
  readonly #faults: RequestFault[] = [];
  /** Recent answers, each with the position that it was for and the one that it led to. */
  readonly #answers: { readonly from: string; readonly to: string; readonly listing: ServedPage }[] = [];
  #epoch: number = 0;
  #tokens: number = 0;
  #reads: number = 0;
  /** A key or an offset cannot show its age, so all are refused from an expiry until a first page is asked for. */
  #refusing: boolean = false;

  constructor(collection: Collection) {
    this.#settings = collection.settings;
    this.#collection = collection;
  }

  expire(): void {
    this.#epoch++;
    this.#refusing = !this.#settings.tokens;
  }

  queueFault(fault: RequestFault): void {
    this.#faults.push(fault);
  }

  clearFaults(): void {
    this.#faults.length = this.emptyReplies = 0;
  }

  answer(requested: Query): SimulatedReply {
    const { broken, filters, order, tokens, since: rules, pageSize = 100 } = this.#settings;
    const failure = this.#take('fail');
    if (failure) return { status: failure.with, reason: 'a simulated failure' };
    if (this.emptyReplies > 0) {
      this.emptyReplies--;
      return { rows: [], more: false, total: 0, ...this.#stamp(), fault: 'outage' };
    }
    let query = filters ? requested : { ...requested, since: undefined, until: undefined };
    const oldest = this.#collection.now - rules.maxAge;
    if (query.since !== undefined && query.since < oldest && query.cursor === undefined) {
      if (rules.tooOld === 'refused') return TOO_OLD;
      query = { ...query, since: oldest, sinceText: undefined };
    }
    if (broken === 'ignoresPosition')
      query = { since: query.since, sinceText: query.sinceText, until: query.until, limit: query.limit };
    if (isFirstPage(query)) this.#refusing = false;
    if (this.#refusing) return EXPIRED;

    const from = nameOf(query, order);
    const replayed = this.#replay(from);
    if (replayed) return replayed;
    const size = Math.min(query.limit ?? Infinity, pageSize);
    const reply = tokens ? this.#byToken(query, size) : this.#byPlace(query, size);
    if ('rows' in reply && reply.more) {
      const to = nameOf({ ...query, cursor: reply.token, after: reply.rows.at(-1) }, order);
      if (this.#answers.unshift({ from, to, listing: reply }) > REMEMBERED) this.#answers.pop();
    }
    return reply;
  }

  #stamp(): Pick<ServedPage, 'date' | 'serial'> {
    return { date: this.#collection.nextDate(), serial: ++this.#reads };
  }

  #list(range: RequestedRange): readonly Version[] {
    const { unstableTies, order } = this.#settings;
    const list = inRange(this.#settings, this.#collection.list(), range);
    if (!unstableTies || order === 'any') return list;
    const rank = ({ serial }: Version): number => Math.sin((serial + 1) * (this.#reads + 1));
    return list.toSorted((a, b) => this.#collection.compare({ time: a.time }, b) || rank(a) - rank(b));
  }

  #take<K extends RequestFault['type']>(type: K): Extract<RequestFault, { type: K }> | undefined {
    const index = this.#faults.findIndex((fault) => fault.type === type);
    return index < 0 ? undefined : (this.#faults.splice(index, 1)[0] as Extract<RequestFault, { type: K }>);
  }

  /** Only an answer that led to this position is replayed: any other would skip rows in a way that no client can see. */
  #replay(position: string): ServedPage | undefined {
    let answer = this.#answers.find(({ to }) => to === position);
    const fault = answer && this.#take('replay');
    if (!fault) return undefined;
    for (let back = 1; back < fault.back; back++)
      answer = this.#answers.find(({ to }) => to === answer!.from) ?? answer;
    return { ...answer!.listing, fault: 'replay' };
  }

  #indexAfter(list: readonly Version[], after: ListPosition | undefined, inclusive: boolean = false): number {
    if (!after) return 0;
    const index = list.findIndex((row) => this.#collection.compare(row, after) >= (inclusive ? 0 : 1));
    return index < 0 ? list.length : index;
  }

  #byPlace(query: Query, size: number): ServedPage {
    const { after, offset = 0, page = 1 } = query;
    const { style, inclusive, broken, cap } = this.#settings;
    const list = this.#list(query).slice(0, cap);
    let start = style === 'keyset' ? this.#indexAfter(list, after, inclusive) : offset;
    if (style === 'page' && page > 1) start = (page - 1) * size;
    if (broken === 'repeatsLastPage' && start >= list.length) start = lastPageOf(list, size);
    // A page that overlaps the one before must hold two records to get anywhere.
    const least = style === 'keyset' && !inclusive ? 1 : 2;
    const short = style !== 'page' && Math.min(size, list.length - start) > least && this.#take('short');
    const rows = list.slice(start, start + (short ? least : size));
    const more = start + rows.length < list.length || (broken === 'repeatsLastPage' && rows.length > 0);
    const fault = short ? 'short' : undefined;
    return { rows, more, total: list.length, reach: list, ...this.#stamp(), fault };
  }

  #byToken({ cursor, since, sinceText, until, syncToken }: Query, size: number): SimulatedReply {
    const { broken, cap, feed, offsetTokens } = this.#settings;
    const after = syncToken === undefined ? undefined : { time: 0, serial: syncToken - 1 };
    const token: Token | undefined =
      cursor === undefined ? { epoch: this.#epoch, serial: 0, served: 0, since, sinceText, until, after } : decodeToken(cursor);
    if (!token) return { status: 400, reason: 'the cursor is not one of this API' };
    if (token.epoch !== this.#epoch) return EXPIRED;
    const list = this.#list(token);
    const give = (found: Version[], next: Partial<Token> | undefined, fault?: ServedPage['fault']): ServedPage => {
      const rows = found.slice(0, cap - token.served);
      const served = cap === Infinity ? 0 : token.served + rows.length;
      const serial = broken === 'cyclesTokens' ? 0 : ++this.#tokens;
      const more = next !== undefined && served < cap;
      return {
        rows,
        more,
        token: more ? encodeToken({ ...token, owed: undefined, ...next, serial, served }) : undefined,
        syncToken: feed && !more ? this.#collection.ledger.length : undefined,
        total: list.length,
        ...this.#stamp(),
        fault,
      };
    };
    if (this.#take('empty')) return give([], token, 'empty');

    let start = token.offset ?? this.#indexAfter(list, token.after);
    if (token.owed)
      return give(list.slice(start, this.#indexAfter(list, token.owed.upTo)), { after: token.owed.resume });
    if (!offsetTokens && start + size < list.length && this.#take('reorder')) {
      const rows = list.slice(start + size, start + 2 * size);
      return give(rows, { owed: { upTo: placeOf(list[start + size - 1]!), resume: placeOf(rows.at(-1)!) } }, 'reorder');
    }
    if (broken === 'repeatsLastPage' && start >= list.length) start = lastPageOf(list, size);
    const short = Math.min(size, list.length - start) > 1 && this.#take('short');
    const rows = list.slice(start, start + (short ? 1 : size));
    const goesOn = start + rows.length < list.length || (broken === 'repeatsLastPage' && rows.length > 0);
    if (goesOn) {
      const next = offsetTokens ? { offset: start + rows.length } : { after: placeOf(rows.at(-1)!) };
      return give(rows, next, short ? 'short' : undefined);
    }
    return give(rows, broken === 'cyclesTokens' ? { after: undefined, offset: undefined } : undefined);
  }
}

function lastPageOf(list: readonly Version[], size: number): number {
  return list.length <= size ? 0 : Math.floor((list.length - 1) / size) * size;
}

/** Equal for two requests at one position of one range. An offset or a page number has no such name. */
function nameOf({ cursor, after, since, until }: Query, order: ApiSettings['order']): string {
  return cursor ?? `${since} ${until} ${order === 'any' || after?.time} ${after?.id}`;
}

function encodeToken(token: Token): string {
  return Buffer.from(JSON.stringify(token)).toString('base64url');
}

function decodeToken(cursor: string): Token | undefined {
  try {
    const token = JSON.parse(Buffer.from(cursor, 'base64url').toString()) as Token;
    return Number.isInteger(token.epoch) ? token : undefined;
  } catch {
    return undefined;
  }
}
