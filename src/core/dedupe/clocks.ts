import type { ClockReading, Mark } from '../checkpoint/watermark.js';
import { headerOf } from '../contracts/source.js';
import type { Page } from '../pipeline/page.js';
import { DAY, HOUR, MILLISECOND, SECOND, formatPoint, fromMilliseconds, highest, lowest } from '../values/time.js';
import type { MarkDraft } from './draft.js';
import { settledByClock } from './floor.js';
import { earliestTimeAt, isMidnight } from './precision.js';

/** Two readings of one `Date` header can differ by this much, in milliseconds: it has whole seconds, and travels. */
const READING_ERROR = 2000;
/** Clocks that differ by less than this, in milliseconds, agree. */
export const CLOCK_SLACK = 60_000;

function offsetOf({ server, local }: Pick<ClockReading, 'server' | 'local'>): number {
  return server - local;
}

function timeText(ticks: bigint): string | number {
  return formatPoint({ scale: 'time', ticks });
}

/** The clocks at the start of the page's walk. A jump ahead is trusted only once a second walk has seen it. */
export function readClocks({ walk, origin }: Page<unknown>, before: ClockReading | undefined): ClockReading {
  const server = walk.startedAt!;
  const local = origin.localTime - (origin.serverTime - server);
  if (!before) return { server, local, trusted: server };
  const expected = before.server + Math.max(0, local - before.local);
  const offsetBeforeJump = server - expected > CLOCK_SLACK ? offsetOf(before) : before.offsetBeforeJump;
  return { server, local, trusted: server - expected > READING_ERROR ? expected : server, offsetBeforeJump };
}

/**
 * The lowest time that the server's clock may have shown since the walk before. A clock that has been corrected, to
 * agree with ours or with its own earlier readings, may have been so for all of that time.
 */
function lowestReading({ origin }: Page<unknown>, { clock }: MarkDraft, before: ClockReading | undefined): number {
  // The highest offset that fits: a slow response may have been dated as the request left.
  const offset = origin.serverTime - (clock?.local ?? origin.localTime);
  const agrees = (other: number | undefined): boolean => other !== undefined && Math.abs(offset - other) < CLOCK_SLACK;
  const isCorrected = before && offsetOf(before) - offset > CLOCK_SLACK && [0, before.offsetBeforeJump].some(agrees);
  return isCorrected ? Math.min(origin.serverTime, before.local + offset + READING_ERROR) : origin.serverTime;
}

/** With no `Date` header our clock stands in for the API's, so only its own return shows that it was ahead. */
function warnOfOwnClock({ run }: Page<unknown>, mark: MarkDraft, before: ClockReading | undefined): void {
  const { clock, floor } = mark;
  if (!before || !clock || floor === undefined || before.local - clock.local <= CLOCK_SLACK) return;
  const settled = settledByClock(mark)!;
  if (floor <= settled || before.server !== before.local) return;
  run.warn(
    'CLOCK_BEHIND_FLOOR',
    `The API sends no Date header, and our clock, which stands in for it, went back to ${timeText(fromMilliseconds(clock.local))}. It had moved the floor to ${timeText(floor)} too early, so a late record is never read. Run "pagesync reset --to ${timeText(settled)}", or "pagesync reset --accept" to go on as it is.`,
  );
}

/** Keeps the walk's lowest `Date` header, if that is before its start. */
export function noteDate({ clock, coverage }: MarkDraft, date: number): void {
  if (clock && date < (coverage.lowestDate ?? clock.server)) coverage.lowestDate = date;
}

/** The time below which a new record may be dropped: the floor, or the end of a span that passes for delivered. */
function droppedBelow({ floor, spans, coverage }: MarkDraft): bigint | undefined {
  const ends = [floor, ...(spans ?? []).map(({ below }) => below), coverage.omitted?.below].filter(
    (end) => end !== undefined,
  );
  return ends.length === 0 ? undefined : highest(ends[0]!, ...ends);
}

/** Whether a record that is dated by this reading can be dropped. */
function isBehindFloor(reading: bigint, hasGoneBack: boolean, mark: MarkDraft): boolean {
  const floor = hasGoneBack ? droppedBelow(mark) : mark.floor;
  if (floor === undefined) return false;
  // The millisecond takes back the margin that `earliestTimeAt` gives a longer unit, since a record at the floor is read.
  const margin = mark.fractional || (mark.precision ?? 'second') === 'second' ? 0n : MILLISECOND;
  return hasGoneBack ? earliestTimeAt(reading, mark) + margin < floor : reading + SECOND <= floor;
}

function warnOfFloor({ run }: Page<unknown>, reading: bigint, mark: MarkDraft): void {
  run.warn(
    'CLOCK_BEHIND_FLOOR',
    `The API's clock, by its Date header, went back to ${timeText(reading)}, below the floor (${timeText(droppedBelow(mark)!)}). Records that it dates in between are never read. Run "pagesync reset --to <time>" with a time before the first of the two. If only the header was wrong, run "pagesync reset --accept".`,
  );
}

/** Warns of a checkpoint of version 0.1.0, which has no clock reading, whose floor is past a day that is still running. */
export function warnOfOpenDay({ run, origin }: Page<unknown>, stored: Mark, zone: string | undefined): void {
  const { scale, floor, watermark, clock, watermarkSeenAt, fractional } = stored;
  if (clock || watermarkSeenAt === undefined || scale !== 'time' || fractional) return;
  if (watermark === undefined || floor === undefined || floor <= watermark || !isMidnight(watermark, zone)) return;
  if (fromMilliseconds(origin.serverTime) - watermark >= DAY + HOUR) return;
  run.warn(
    'CLOCK_BEHIND_FLOOR',
    `The times look like whole days, and the stored floor is past ${timeText(watermark)}, a day that is still running. Later records of that day are never read. Run "pagesync reset --to ${timeText(watermark)}", which delivers that day again. If the times are finer than days, run "pagesync reset --accept".`,
  );
}

/** Warns if the floor has moved past a clock that went back during the walk. */
export function warnOfLowestDate(page: Page<unknown>, mark: MarkDraft): void {
  const { lowestDate } = mark.coverage;
  if (lowestDate === undefined || mark.scale !== 'time' || mark.watermark === undefined) return;
  const reading = fromMilliseconds(lowestDate);
  if (isBehindFloor(reading, true, mark)) warnOfFloor(page, reading, mark);
}

/** Warns if the API's clock is behind the floor, or behind records that it dated itself. `before` is the last walk's. */
export function warnOfClock(page: Page<unknown>, mark: MarkDraft, before: ClockReading | undefined): void {
  const { scale, watermark, watermarkSeenAt, coverage } = mark;
  const { hasDate, serverTime } = page.origin;
  // A cache's answer keeps the `Date` that it was first sent with.
  if (hasDate && serverTime < (mark.clock?.server ?? 0) && headerOf(page.response.headers, 'age') === undefined)
    noteDate(mark, serverTime);
  if (scale !== 'time' || watermark === undefined) return;
  if (!page.origin.hasDate) return warnOfOwnClock(page, mark, before);
  const reading = lowestReading(page, mark, before);
  const hasGoneBack = reading < ((before ?? mark.clock)?.server ?? 0);
  if (isBehindFloor(fromMilliseconds(reading), hasGoneBack, mark))
    return warnOfFloor(page, fromMilliseconds(reading), mark);
  const dated = lowest(watermark, fromMilliseconds(watermarkSeenAt ?? 0));
  const now = fromMilliseconds(page.origin.serverTime);
  if (dated - now <= highest(fromMilliseconds(CLOCK_SLACK), coverage.lookback)) return;
  page.run.warn(
    'CLOCK_WENT_BACK',
    `The API's clock, by its Date header, went back to ${timeText(now)} after it had dated records up to ${timeText(dated)}. New records are delivered, but a change to one of those gets an older time, which a sink that keeps the newest version refuses. Once the clock has passed that time, run "pagesync reset --to ${timeText(now)}" to repair them, or "pagesync reset --accept" to go on as it is.`,
  );
}
