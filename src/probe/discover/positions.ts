import { unescape } from 'node:querystring';
import { NAMES } from '../conventions.js';
import { valueAt } from '../fields.js';
import { Declined, claim } from '../report.js';
import { type TimeField, compareTicks } from '../times.js';
import { type Filter, filterQuery } from './filter.js';
import type { ProbedList, ListReply, ListedRecord } from './list.js';
import { idsCount, rivalTime, sortingTimes } from './order.js';
import type { Start } from './pagings.js';
import { uniqueFields } from './shape.js';
import { sizeQuery } from './size.js';
import { readPlace } from '../signals.js';
import type { VerifiedPaging } from './verify-paging.js';
import { type TokenPaging, type TrialWalk, follow, hasTokens, walk } from './walk.js';

/** One token, with the place in its walk that it stands for. */
interface TokenSample {
  readonly reply: ListReply;
  /** The token's parts, as they are and decoded. */
  readonly texts: readonly string[];
  readonly words: ReadonlySet<string>;
  readonly rowsBefore: number;
  readonly pagesBefore: number;
  /** The last row before the token, and the first after it if that was read. */
  readonly neighbours: readonly ListedRecord[];
}

function decodings(text: string): string[] {
  const decoded = text
    .split('.')
    .flatMap((part) => (['base64', 'hex'] as const).map((encoding) => Buffer.from(part, encoding).toString()))
    .filter((plain) => /^[^\p{C}\ufffd]+$/u.test(plain));
  return [text, ...decoded.map((plain) => unescape(plain))];
}

function samplesOf(paging: TokenPaging, { pages, rows }: TrialWalk): TokenSample[] {
  const asked = pages[0]?.url.searchParams;
  let rowsBefore = 0;
  return pages.flatMap((reply, index) => {
    rowsBefore += reply.rows.length;
    const token = readPlace(paging.next, reply);
    if (token === undefined || reply.rows.length === 0 || NAMES.endToken.test(token)) return [];
    const link = paging.style === 'link' ? URL.parse(token, reply.url.href) : undefined;
    // The parameters that a link only echoes, such as the page size, are no part of its position.
    const parts = link
      ? [...link.searchParams].filter(([name, value]) => asked!.get(name) !== value).map(([, value]) => value)
      : [token];
    const texts = [...parts, ...(link && link.pathname !== reply.url.pathname ? [link.pathname] : [])].flatMap(
      decodings,
    );
    // A time's digits are not a count or an id.
    const untimed = texts.map((text) => text.replace(/\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[ +-]\d\d:?\d\d)?)?/g, ' '));
    const words = new Set(untimed.flatMap((text) => text.split(/[^\p{L}\p{N}]+/u)));
    return {
      reply,
      texts,
      words,
      rowsBefore,
      pagesBefore: index + 1,
      neighbours: rows.slice(rowsBefore - 1, rowsBefore + 1),
    };
  });
}

function counts(samples: readonly TokenSample[]): boolean {
  return (['rowsBefore', 'pagesBefore'] as const).some((count) =>
    [0, 1, -1].some((base) => samples.every((sample) => sample.words.has(String(sample[count] + base)))),
  );
}

/** Whether every token holds a field of the row before it, or every token that of the row after it. */
function holdsField(samples: readonly TokenSample[], path: string): boolean {
  const has = ({ texts, words }: TokenSample, value: string): boolean =>
    /^[\p{L}\p{N}]+$/u.test(value) && value.length < 8 ? words.has(value) : texts.some((text) => text.includes(value));
  return [0, 1].some((side) => {
    const known = samples.filter(({ neighbours }) => neighbours[side]);
    return (
      known.length > 0 && known.every((sample) => has(sample, String(valueAt(sample.neighbours[side]!.record, path))))
    );
  });
}

/** Whether every token holds the time of a neighbouring row, in the record's spelling or a common one. */
function holdsTime(samples: readonly TokenSample[], { read }: TimeField): boolean {
  return samples.every(({ texts, neighbours }) =>
    neighbours.some(({ record }) => {
      const date = new Date(Number((read(record) ?? 0n) / 1_000_000n));
      const marks = [date.toISOString().slice(13, 19), String(Math.floor(date.getTime() / 1000))];
      return texts.some((text) => marks.some((mark) => text.includes(mark)));
    }),
  );
}

/**
 * Sends a token of the whole list together with a filter. A key goes on after its own row, an offset skips as many rows
 * of the shorter list, and a token that holds its query ignores the filter. It needs a bound that tells the three apart.
 */
async function transplant(
  list: ProbedList,
  paging: TokenPaging,
  { reference, query }: VerifiedPaging,
  samples: readonly TokenSample[],
  filter: Filter,
): Promise<{ isKey: boolean; reply: ListReply } | undefined> {
  const { rows } = reference;
  const times = rows.map(({ record }) => filter.time.read(record)!);
  for (const { reply, rowsBefore } of samples.slice(0, 5)) {
    // The filter has to leave out the row after the token, and one before it.
    const [after, before] = [times[rowsBefore], times.slice(0, rowsBefore).reduce((a, b) => (a < b ? a : b))];
    if (after === undefined) continue;
    const floor = times.find((time) => time - filter.margin - filter.spelling.step > (after > before ? after : before));
    if (floor === undefined) continue;
    const bounded = filterQuery(filter, floor);
    const kept = await list.read({ ...query, ...bounded });
    const places = new Map(rows.map(({ id }, index) => [id, index]));
    const byKey = kept.rows.find(({ id }) => places.get(id)! >= rowsBefore);
    if (!byKey || byKey.id === rows[rowsBefore]!.id || byKey === kept.rows[rowsBefore]) continue;
    const next = follow(list, paging, query, reply);
    for (const [name, value] of next instanceof URL ? Object.entries(bounded) : [])
      (next as URL).searchParams.set(name, value);
    const answer = await list.guess(next instanceof URL ? next : { ...next, ...bounded });
    if (answer.failure !== undefined || answer.rows[0]?.id === rows[rowsBefore]!.id) return undefined;
    return { isKey: answer.rows[0]?.id === byKey.id, reply: answer };
  }
  return undefined;
}

/** A walk in which the records have other places, so that an id in a token is not also the count of rows before it. */
async function shiftedWalks(
  list: ProbedList,
  start: Start,
  { paging, reference }: VerifiedPaging,
  filter: Filter | undefined,
): Promise<TrialWalk[]> {
  const { reversed } = start.sorting;
  const times = filter ? reference.rows.map(({ record }) => filter.time.read(record)!).toSorted(compareTicks) : [];
  const bounded = filter && filterQuery({ ...filter, margin: 0n }, times[times.length >> 1]!);
  const size = sizeQuery(start.sizing, Math.min(3, start.sizing.largest));
  const query = reversed ?? (bounded && { ...start.sorting.query, ...bounded });
  return query ? [await walk(list, paging, { ...query, ...size }, 2), ...(filter?.walks ?? [])] : [];
}

async function judgeTokens(
  list: ProbedList,
  start: Start,
  paging: TokenPaging,
  verified: VerifiedPaging,
  filter: Filter | undefined,
): Promise<boolean> {
  const own = verified.walks.flatMap((made) => samplesOf(paging, made));
  const samples = [
    ...own,
    ...(await shiftedWalks(list, start, verified, filter)).flatMap((made) => samplesOf(paging, made)),
  ];
  const evidence = samples.slice(0, 2).map(({ reply }) => reply);
  const conclude = (
    verdict: 'verified' | 'refuted' | 'unknown',
    detail: string,
    shown: ListReply[] = evidence,
  ): boolean => {
    list.claims.push(claim('token', verdict, detail, shown));
    return verdict === 'verified';
  };
  const records = verified.reference.rows.map(({ record }) => record);
  const times = list.timesOf(verified.reference.rows);
  const key = [...list.shape.id.slice(0, list.shape.id.length === 1 ? 1 : 0), ...uniqueFields(records)]
    .filter((path) => !times.some((time) => time.path === path))
    .find((path) => holdsField(samples, path));
  const { ties, total, order, orderProven } = verified;
  const tiesAreOpen = ties && ties.state !== 'survive' && !(orderProven && order?.key.length === list.shape.id.length);
  if (counts(samples) && !key && tiesAreOpen && !total) {
    throw new Declined(
      `The ${paging.style} counts rows in the order of ${ties.path}. Nothing shows that equal times keep their order, and no total would show a loss.`,
      '--sort',
      '--offset',
      '--page',
    );
  }
  if (counts(samples))
    return key
      ? conclude('unknown', `it fits both ${key} and a count`)
      : conclude('refuted', 'it counts rows or pages');
  if (key) return conclude('verified', `it holds a record's ${key}`);

  const tiedTime = times.find(({ path }) => path === ties?.path);
  const isTime = tiedTime !== undefined && holdsTime(samples, tiedTime);
  const countsTies = samples.every(({ texts }) => texts.some((text) => NAMES.tokenThatCountsTies.test(text)));
  if (ties && ties.state !== 'survive' && (isTime || ties.state === 'untested') && !countsTies && !total) {
    throw new Declined(
      `The token seems to hold only ${ties.path}, so a page that ends among equal times would lose the rest, and no total would show it.`,
      '--sort',
      '--after',
    );
  }
  if (isTime)
    return conclude(
      countsTies ? 'refuted' : 'unknown',
      `it holds ${ties!.path} but no id, so it can only count among ties`,
    );
  const moved = filter && !tiesAreOpen && (await transplant(list, paging, verified, own, filter));
  if (!moved) return conclude('unknown', 'it is opaque');
  return moved.isKey
    ? conclude('verified', 'under a filter it goes on after the same record', [moved.reply])
    : conclude('refuted', 'under a filter it skips as many rows', [moved.reply]);
}

/**
 * Why a change of the list during a walk could make the walk skip a row, or `undefined` if it has been shown that it
 * cannot. A watermark would then pass that row for good.
 */
export async function whyPositionsMayShift(
  list: ProbedList,
  start: Start,
  verified: VerifiedPaging,
  filter: Filter | undefined,
): Promise<string | undefined> {
  const { paging, orderProven, reference } = verified;
  if (verified.reordered) return 'the order differs from walk to walk';
  if (hasTokens(paging))
    return (await judgeTokens(list, start, paging, verified, filter))
      ? undefined
      : `the ${paging.style} may count rows, and so shift with the list`;
  if (paging.style === 'keyset') return undefined;
  if (paging.style !== 'last-id') {
    // All that is open of a key of time and id is how ties will be broken. If that goes wrong, the total shows it.
    const { order, total } = verified;
    const isGuarded =
      order?.byTime && !rivalTime(list, list.settled(reference.rows), order) && total && filter?.totalFollows !== false;
    return orderProven || isGuarded ? undefined : 'the key of the order is not proven';
  }
  const rows = list.settled(reference.rows);
  const sortedBy = sortingTimes(list, rows);
  const isFixed = sortedBy.length > 0 && sortedBy.every(({ meaning }) => meaning === 'creation');
  return isFixed && !idsCount(rows) ? undefined : 'the record that marks the position may move';
}
