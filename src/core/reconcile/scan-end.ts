/*
 * Tells the end of a list from the empty page of an outage, which would count the rest of the list as missing. It takes
 * two control requests: a query that gave records must give some still, and then the last request must give no more.
 */
import { isLive } from '../checkpoint/index-row.js';
import type { ListEnd, MissedTimes, ScanTail } from '../checkpoint/mirror.js';
import type { ControlPage } from '../contracts/control.js';
import type { Page, PageOrigin } from '../pipeline/page.js';
import { PageSyncError, hasCode } from '../values/errors.js';
import { peekRecords } from '../values/lazy-list.js';
import type { ScanDraft } from './draft.js';
import { mayHoldMissedRow } from './missed-times.js';
import type { RunIndex } from './run-index.js';

/**
 * `doubtful`: the list may go on. `no room`: `scanPages` or `pageBudget` allows no request. `refused`: the API does not
 * take the last position again, as where a token works once or has expired.
 */
export type EndVerdict = 'whole' | 'doubtful' | 'no room' | 'refused';

/** The tail after one more page. */
export function tailAfter(before: ScanTail | undefined, { response, walk }: Page<unknown>): ScanTail | undefined {
  const latest = peekRecords(response).length;
  return latest === 0 ? before : { query: walk.query, longest: Math.max(latest, before?.longest ?? 0) };
}

/** The request of a query's last page, if that was empty. */
function emptyEnd({ response, origin, walk }: Page<unknown>): ListEnd | undefined {
  return peekRecords(response).length === 0 ? { query: walk.query, position: origin.position } : undefined;
}

/** Takes note of a scan's page, and of the end that it is, if that needs the check. */
export function noteScanPage(page: Page<unknown>, scan: ScanDraft, missedTimes: MissedTimes | undefined): void {
  const { last, walk } = page;
  scan.tail = tailAfter(scan.tail, page);
  const end = last || (walk.window?.read && mayHoldMissedRow(missedTimes, walk.query)) ? emptyEnd(page) : undefined;
  if (end) scan.windowEnds = [end, ...(scan.windowEnds ?? [])];
}

/** Ends the reading of the list. One that had no record at all is held, so it needs no check. */
export function closeList(scan: ScanDraft, unsplit: boolean | undefined): void {
  const [end, ...windowEnds] = (scan.tail && scan.windowEnds) ?? [];
  scan.stage = end ? 'check' : 'listed';
  scan.end = end && { ...end, unsplit };
  scan.windowEnds = windowEnds.length > 0 ? windowEnds : undefined;
}

async function firstPage(pages: AsyncIterable<ControlPage>): Promise<ControlPage | undefined> {
  for await (const page of pages) return page;
  return undefined;
}

/** The first request. `undefined` if it shows that the API lists records. */
async function askForStart({ control }: PageOrigin, { query }: ScanTail): Promise<EndVerdict | undefined> {
  try {
    const start = await firstPage(control(query));
    return start?.last && start.records.length === 0 ? 'doubtful' : undefined;
  } catch (error) {
    if (hasCode(error, 'BUDGET_EXCEEDED')) return 'no room';
    return hasCode(error, 'SOURCE_TRIMMED') ? undefined : 'doubtful';
  }
}

/** The second request. It gives its page if that has records. */
async function askAgain(
  { control, pager }: PageOrigin,
  { query, position }: ListEnd,
): Promise<EndVerdict | ControlPage> {
  try {
    const again = await firstPage(control(query, position));
    if (again?.records.length) return again;
    // An empty page with a token is not the end that the same request gave before.
    return again && !again.last && !pager.overlaps ? 'doubtful' : 'whole';
  } catch (error) {
    if (hasCode(error, 'BUDGET_EXCEEDED')) return 'no room';
    if (hasCode(error, 'CURSOR_EXPIRED')) return 'refused';
    const isOutage = error instanceof PageSyncError ? error.retryable : pager.key !== undefined;
    return isOutage ? 'doubtful' : 'refused';
  }
}

/** Makes both requests for a list that has no index, while its last page is held, and says whether it may go on. */
export async function isEndInDoubt(last: Page<unknown>, tail: ScanTail | undefined): Promise<boolean> {
  const end = emptyEnd(last);
  if (!end || !tail) return false;
  const verdict = (await askForStart(last.origin, tail)) ?? (await askAgain(last.origin, end));
  return verdict !== 'whole' && verdict !== 'refused';
}

/** Whether the last request, sent again, gave a row that the scan has not met, or more than a last few new ones. */
async function endedEarly(
  again: ControlPage,
  { origin, ids }: Page<unknown>,
  { tail, number }: ScanDraft,
  index: RunIndex,
): Promise<boolean> {
  // A paginator that searches back for its place ends among rows that it has met.
  if (origin.pager.overlaps) return true;
  // A token promises more even after a short page, where a key is followed only to confirm the end.
  if (!again.last && (!origin.pager.key || again.records.length >= tail!.longest)) return true;
  const rows = await index.get(again.records.flatMap((record) => ids!.idOf(record) ?? []));
  return [...rows.values()].some((row) => isLive(row) && row.seen < number);
}

/** Makes those requests for `scan.end` that the session has room for, and notes in it how far it has come. */
export async function checkScanEnd(
  page: Page<unknown>,
  scan: ScanDraft,
  index: RunIndex,
  maxRequests: number,
): Promise<EndVerdict> {
  const { session } = page.run;
  const counted = async <Answer>(ask: () => Promise<Answer>): Promise<Answer | 'no room'> => {
    const answer = session.scanRequests < maxRequests ? await ask() : 'no room';
    if (answer !== 'no room') session.scanRequests++;
    return answer;
  };
  const verdict = scan.end!.listsRecords ? undefined : await counted(() => askForStart(page.origin, scan.tail!));
  if (verdict) return verdict;
  scan.end = { ...scan.end!, listsRecords: true };
  const again = await counted(() => askAgain(page.origin, scan.end!));
  if (typeof again === 'string') return again;
  return (await endedEarly(again, page, scan, index)) ? 'doubtful' : 'whole';
}
