import { NAMES } from '../conventions.js';
import { valueAt } from '../fields.js';
import { someIds } from '../report.js';
import { type QueryParameters, type Template, fill, showTemplate } from '../template.js';
import type { ProbedList, ListReply, ListedRecord } from './list.js';
import type { SortOrder } from './order.js';
import { type ResponsePlace, moreSignals, readPlace, saysMore, showPlace } from '../signals.js';

/** A way to get from one page to the next. */
export type Paging =
  | { readonly style: 'offset'; readonly parameter: Template; readonly first: number }
  | { readonly style: 'page'; readonly parameter: Template; readonly first: number }
  | { readonly style: 'keyset'; readonly parameter: Template; readonly order: SortOrder; readonly inclusive: boolean }
  /** The last record's id, in a list that is not known to be sorted by it. */
  | { readonly style: 'last-id'; readonly parameter: Template }
  | { readonly style: 'token'; readonly parameter: Template; readonly next: ResponsePlace }
  /** `foreign`: the links name another origin, as behind a proxy, so their path and query are sent to the target's. */
  | { readonly style: 'link'; readonly next: ResponsePlace; readonly foreign: boolean };

export type TokenPaging = Extract<Paging, { next: ResponsePlace }>;

/** What came after the last record. */
export type ListEnding =
  | { readonly by: 'no-token' | 'empty-page' | 'repeat' }
  | { readonly by: 'end-token'; readonly token: string }
  | { readonly by: 'status'; readonly status: number };

/** One reading of the list, from its first page. */
export interface TrialWalk {
  /** The replies that brought records, and those between them. */
  readonly pages: readonly ListReply[];
  /** Those and the ones past the end. */
  readonly replies: readonly ListReply[];
  readonly rows: readonly ListedRecord[];
  /** `undefined` if the walk was cut short. */
  readonly ending?: ListEnding | undefined;
  /** Why this paging does not work. */
  readonly fault?: string | undefined;
}

/** The statuses with which APIs answer a position past the end. */
const PAST_THE_END = new Set([400, 404, 416, 422]);
/** How many empty pages in a row are read while the API says that there is more. */
const EMPTY_PAGES = 4;

export function showPaging(paging: Paging): string {
  if (paging.style === 'link') return `the link in ${showPlace(paging.next)}`;
  const parameter = showTemplate(paging.parameter);
  if (paging.style === 'token') return `the token in ${showPlace(paging.next)}, sent as ${parameter}`;
  const what = { offset: 'an offset', page: 'a page number', keyset: 'the last key', 'last-id': 'the last id' };
  return `${what[paging.style]} in ${parameter}`;
}

export function countsRows(paging: Paging): paging is Extract<Paging, { first: number }> {
  return paging.style === 'offset' || paging.style === 'page';
}

export function hasTokens(paging: Paging): paging is TokenPaging {
  return paging.style === 'token' || paging.style === 'link';
}

/** The parameters that ask for what follows a record. */
export function afterRecord(parameter: Template, key: readonly string[], record: unknown): QueryParameters {
  return fill(parameter, valueAt(record, key.at(-1)!), valueAt(record, key[0]!));
}

/** The request that a token or a link leads to. A link is only ever sent to the target's origin. */
export function follow(
  list: ProbedList,
  paging: TokenPaging,
  query: QueryParameters,
  reply: ListReply,
): QueryParameters | URL {
  const token = readPlace(paging.next, reply)!;
  if (paging.style === 'token') return { ...query, ...fill(paging.parameter, token) };
  const { pathname, search } = URL.parse(token, reply.url.href) ?? reply.url;
  return Object.assign(new URL(list.target.url.origin), { pathname, search });
}

/** What a reply that brought no new record says about the end. `undefined` if the walk should go on. */
function endingOf(paging: Paging, replies: readonly ListReply[], empties: number): ListEnding | undefined {
  const reply = replies.at(-1)!;
  const isBoundary = paging.style === 'keyset' && paging.inclusive && reply.rows.length === 1;
  if (reply.rows.length > 0) return { by: isBoundary ? 'empty-page' : 'repeat' };
  const signals = moreSignals(replies[0]!).filter(({ kind }) => kind !== 'link');
  const said = signals.map((signal) => saysMore(signal, reply));
  const goesOn = hasTokens(paging)
    ? !said.includes(false) &&
      readPlace(paging.next, reply) !== readPlace(paging.next, replies.at(-2) ?? { ...reply, body: {}, headers: {} })
    : paging.style === 'page' && (said.includes(true) || empties === 1);
  return goesOn && empties < EMPTY_PAGES ? undefined : { by: 'empty-page' };
}

/**
 * Reads the list until it ends, or for `maxRequests`. It trusts no flag, so as to see what comes past the end. `guess`
 * says that the API may refuse the query.
 */
export async function walk(
  list: ProbedList,
  paging: Paging,
  query: QueryParameters,
  maxRequests: number,
  guess: boolean = false,
): Promise<TrialWalk> {
  const replies: ListReply[] = [];
  const rows: ListedRecord[] = [];
  const ids = new Set<string>();
  let pages = 0;
  const result = (end: Pick<TrialWalk, 'ending' | 'fault'>): TrialWalk => ({
    pages: replies.slice(0, pages),
    replies,
    rows,
    ...end,
  });
  const position = (): QueryParameters | URL => {
    if (countsRows(paging))
      return {
        ...query,
        ...fill(paging.parameter, paging.first + (paging.style === 'page' ? replies.length : rows.length)),
      };
    if (replies.length === 0) return query;
    if (hasTokens(paging)) return follow(list, paging, query, replies.at(-1)!);
    const key = paging.style === 'keyset' ? paging.order.key : list.shape.id;
    return { ...query, ...afterRecord(paging.parameter, key, rows.at(-1)!.record) };
  };

  while (replies.length < maxRequests) {
    const reply = await (guess && replies.length === 0 ? list.guess(position()) : list.read(position()));
    replies.push(reply);
    if (reply.failure !== undefined) {
      const isEnd = countsRows(paging) && pages > 0 && PAST_THE_END.has(reply.status ?? 0);
      const fault =
        (reply.status ?? 0) >= 400 ? `page ${replies.length} was answered with ${reply.status}` : reply.failure;
      return result(isEnd ? { ending: { by: 'status', status: reply.status! } } : { fault });
    }
    const overlap = paging.style === 'keyset' && paging.inclusive && reply.rows[0]?.id === rows.at(-1)?.id ? 1 : 0;
    const fresh: ListedRecord[] = [];
    const repeated: ListedRecord[] = [];
    for (const row of reply.rows.slice(overlap)) {
      (ids.has(row.id) ? repeated : fresh).push(row);
      ids.add(row.id);
    }
    if (fresh.length > 0) {
      const twice = list.settled(repeated).map(({ id }) => id);
      if (twice.length > 0) return result({ fault: `${someIds(twice)} came twice` });
      if (!hasTokens(paging) && pages < replies.length - 1)
        return result({ fault: 'an empty page came before the end' });
      for (const row of fresh) rows.push(row);
      pages = replies.length;
    }
    if (hasTokens(paging)) {
      const token = readPlace(paging.next, reply);
      if (token === undefined) return result({ ending: { by: 'no-token' } });
      if (NAMES.endToken.test(token)) return result({ ending: { by: 'end-token', token } });
    }
    const ending = fresh.length > 0 ? undefined : endingOf(paging, replies, replies.length - pages);
    if (ending) return result({ ending });
  }
  return result({});
}

export const REORDERED = 'two walks came in different orders';

/** How two walks of one query differ, as far as both went. `undefined` if they do not. */
export function differenceOf(list: ProbedList, first: TrialWalk, second: TrialWalk): string | undefined {
  const [a, b] = [first, second].map(({ rows }) => list.settled(rows).map(({ id }) => id)) as [string[], string[]];
  const length = Math.min(first.ending ? Infinity : a.length, second.ending ? Infinity : b.length);
  const [x, y] = [a.slice(0, length), b.slice(0, length)];
  if (x.length === y.length && x.every((id, index) => id === y[index])) return undefined;
  const [inA, inB] = [new Set(a), new Set(b)];
  const lost = [...x.filter((id) => !inB.has(id)), ...y.filter((id) => !inA.has(id))];
  return lost.length > 0 ? `${someIds(lost)} came in one walk and not in another` : REORDERED;
}
