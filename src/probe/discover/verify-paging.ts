import { Declined, type ProbeClaim, claim } from '../report.js';
import { type QueryParameters, showTemplate } from '../template.js';
import { type End, Refuted, classifyEnd, checkPageCount, checkTotal } from './ending.js';
import { jumpToEnd } from './jump.js';
import type { ProbedList, ListedRecord } from './list.js';
import { type SortOrder, isProven, isSorted, ordersOf, rivalTime, sortingTimes } from './order.js';
import { type Start, pagingsOf } from './pagings.js';
import type { ResponsePlace } from '../signals.js';
import { sizeQuery } from './size.js';
import { type Ties, checkTies } from './ties.js';
import {
  type Paging,
  REORDERED,
  type TrialWalk,
  countsRows,
  differenceOf,
  hasTokens,
  showPaging,
  walk,
} from './walk.js';

/** A way of paging that has passed every experiment. */
export interface VerifiedPaging {
  readonly paging: Paging;
  /** The order and the size with which it is used. */
  readonly query: QueryParameters;
  /** The walk that others are compared with: the whole list, or its start if that is all the budget allows. */
  readonly reference: TrialWalk;
  readonly walks: readonly TrialWalk[];
  readonly order: SortOrder | undefined;
  readonly orderProven: boolean;
  /** Whether two walks by token have given the same records in different orders. */
  readonly reordered: boolean;
  readonly ties: Ties | undefined;
  readonly end: End;
  readonly total: ResponsePlace | undefined;
  readonly claims: readonly ProbeClaim[];
}

/** The shares of the remaining budget for the first walk and for each other. */
const FIRST_WALK = 0.5;
const OTHER_WALK = 0.25;

/** Another page size, which cuts the list in other places, and into several pages. */
function secondSize({ sizing: { largest } }: Start, { pages, rows }: TrialWalk): number {
  if (pages.length > 1) return Math.max(2, Math.floor(largest * 0.7));
  return Math.max(Math.min(2, rows.length - 1), Math.floor(rows.length * 0.4), 1);
}

function orderClaim(start: Start, order: SortOrder | undefined, proven: boolean, { replies }: TrialWalk): ProbeClaim {
  if (!order) return claim('order', 'unknown', 'it follows no field of the records', [replies[0]]);
  const by = `${order.key.join(', ')}, ${order.direction === 'asc' ? 'ascending' : 'descending'}`;
  const asked = showTemplate(start.sorting.query);
  const detail = proven ? by + (asked && `, by ${asked}`) : `${by} fits, but so would another order`;
  return claim('order', proven ? 'verified' : 'unknown', detail, [replies[0]]);
}

/**
 * Refutes paging by a record's key where the list may be sorted by something else. The parameter may be a filter, and
 * would then leave out each record that an edit moves. A total would show that, and a hint vouches for the key.
 */
function checkKey(
  list: ProbedList,
  start: Start,
  paging: Paging,
  rows: readonly ListedRecord[],
  order: SortOrder | undefined,
  total: ResponsePlace | undefined,
): void {
  if (!order || start.sorting.byId || !(paging.style === 'keyset' || paging.style === 'last-id')) return;
  const rival = rivalTime(list, rows, order);
  const isTrusted = order.byTime
    ? paging.style === 'last-id' || order.key[0] === list.hints.time
    : total !== undefined || list.hints.after !== undefined;
  if (!rival || isTrusted) return;
  const detail = `${showPaging(paging)} needs the order of ${order.key[0]}, but ${rival.path} fits too; edit an old record and probe again`;
  throw new Refuted('order', detail, [start.head]);
}

async function verify(list: ProbedList, start: Start, paging: Paging): Promise<VerifiedPaging> {
  const { sizing, sorting } = start;
  const name = showPaging(paging);
  const query = { ...sorting.query, ...sizeQuery(sizing) };
  const walks: TrialWalk[] = [];
  let reordered = false;
  const walkAt = async (size: number, requests: number): Promise<TrialWalk> => {
    const made = await walk(list, paging, { ...query, ...sizeQuery(sizing, size) }, Math.max(3, Math.floor(requests)));
    if (made.fault) throw new Refuted('paging', `not by ${name}: ${made.fault}`, made.replies.slice(-2));
    const difference = walks[0] && differenceOf(list, walks[0], made);
    // Where a list is sorted by a time, a changing order means ties that change places, which only luck has spared.
    const isHarmless =
      difference === REORDERED &&
      hasTokens(paging) &&
      made.ending &&
      walks[0]!.ending &&
      sortingTimes(list, made.rows).length === 0;
    if (isHarmless) reordered = true;
    else if (difference)
      throw new Refuted('stable', `with ${name}, ${difference}`, [walks[0]!.replies[0], made.replies[0]]);
    walks.push(made);
    return made;
  };

  const reference = await walkAt(sizing.largest, list.client.remaining * FIRST_WALK);
  const rows = list.settled(reference.rows);
  const order = paging.style === 'keyset' ? paging.order : ordersOf(list, rows)[0];
  if (paging.style === 'keyset' && !isSorted(rows, paging.order))
    throw new Refuted('order', `${name} gave the records out of order`, [reference.replies[0]]);
  const second = await walkAt(secondSize(start, reference), list.client.remaining * OTHER_WALK);
  if (walks.every(({ pages }) => pages.length < 2))
    throw new Refuted('paging', `not by ${name}: no second page came`, second.replies);

  const ties = sorting.byId ? undefined : await checkTies(list, sizing, walks, walkAt);

  const { total, claim: totalClaim } = checkTotal(list, [reference, second]);
  if (countsRows(paging) && !order && !total)
    throw new Refuted('order', `${name} needs a key or a total, and the order follows no field`, [
      reference.replies[0],
    ]);
  checkKey(list, start, paging, rows, order, total);
  if (!total) checkPageCount(list, walks);
  const walked = classifyEnd(paging, walks, total);
  const end = (!reference.ending && !walked.more && (await jumpToEnd(list, paging, query, reference, total))) || walked;
  const orderProven = order !== undefined && isProven(list, rows, order, sorting);
  const sizes = [...new Set([reference, second].map(({ pages }) => pages[0]!.rows.length))];
  const claims = [
    orderClaim(start, order, orderProven, reference),
    claim('paging', 'verified', `by ${name}`, walks.find(({ pages }) => pages.length > 1)!.pages.slice(1, 3)),
    ...(countsRows(paging) ? [claim('first-page', 'verified', `it is ${paging.first}`, [reference.replies[0]])] : []),
    claim(
      'stable',
      reordered ? 'refuted' : 'verified',
      `two walks agree${reordered ? ' but for their order' : ''}, at ${sizes.join(' and ')} a page`,
      [second.replies[0], reference.replies[0]],
    ),
    ...(ties ? [ties.claim] : []),
    end.claim,
    totalClaim,
  ];
  return { paging, query, reference, walks, order, orderProven, reordered, ties, end, total, claims };
}

/** The first way of paging that passes. Each that fails leaves a refuted claim. */
export async function findPaging(list: ProbedList, start: Start): Promise<VerifiedPaging> {
  const refuted: ProbeClaim[] = [];
  for await (const paging of pagingsOf(list, start)) {
    try {
      return await verify(list, start, paging);
    } catch (error) {
      if (!(error instanceof Refuted)) throw error;
      refuted.push(error.claim);
      list.claims.push(error.claim);
    }
  }
  const [first] = refuted;
  const positions = ['--next', '--cursor', '--after', '--offset', '--page'];
  if (!first) {
    const { length } = start.head.rows;
    throw new Declined(
      `Nothing led to a second page, so the ${length} records of the first may not be all, now or later. If they are, probe again when there are more.`,
      ...positions,
      ...(start.sizing.parameter ? [] : ['--size']),
    );
  }
  const isOrder = refuted.some(({ name, detail }) => ['order', 'stable'].includes(name) || detail.endsWith('twice'));
  throw new Declined(
    `No way of paging passed: ${first.detail.replace(/\.$/, '')}.`,
    ...(isOrder ? ['--sort', '--after', '--id', '--time'] : positions),
  );
}
