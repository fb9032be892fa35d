import { type Coverage, type Mark, type Order, floorOf, markChange, readMark } from '../checkpoint/watermark.js';
import type { StateChanges } from '../contracts/sink.js';
import type { BuiltInOutput } from '../pipeline/operator-output.js';
import type { BuiltInRun } from '../pipeline/operator-run.js';
import type { AlignedPage, Page } from '../pipeline/page.js';
import { MILLISECOND, MINUTE, SECOND, type Scale, fromMilliseconds, highest, lowest } from '../values/time.js';
import { type Classified, classify, rangeMismatch } from './classify.js';
import { readClocks, warnOfClock, warnOfLowestDate, warnOfOpenDay } from './clocks.js';
import type { MarkDraft } from './draft.js';
import { betweenQueries } from './end-check.js';
import { Evidence, type PageFacts } from './evidence.js';
import { FeedReversions } from './feed-reversions.js';
import { floorAfterPage, floorAfterWalk, reachOf, settledBelow, settledByClock } from './floor.js';
import { finer, isMidnight, isPlainlyCut, precisionOf } from './precision.js';
import { remember, withSpan } from './remember.js';
import { SEEN_PREFIX, SeenVersions, type SeenVersion } from './seen.js';
import type { VersionReader } from './version.js';
import { VolatileFields } from './volatile-fields.js';
import { minuteOf, warnOfOptions } from './warnings.js';

export interface DedupeRules {
  readonly readVersion: VersionReader;
  readonly timed: boolean;
  readonly versioned: boolean;
  /** With `version: 'content'`, the fields that are left out of it. */
  readonly ignored: readonly string[] | undefined;
  readonly maxVersions: number;
  readonly hasLookback: boolean;
  /** In ticks. Throws if the option makes no sense on this scale. */
  lookbackOn(scale: Scale): bigint;
  readonly zone: string | undefined;
  /** A version's time, as the record has it. */
  readonly spellingOf: (version: SeenVersion) => unknown;
}

/** Newest first, a walk stores so many versions before it spends a control request to be able to forget them. */
const MAX_UNPROVEN = 10_000;

function isAbove(floor: bigint | undefined, other: bigint | undefined): boolean {
  return floor !== undefined && (other === undefined || floor > other);
}

/** Drops the versions that were committed before, for one run. It is ahead of the sink by the pages in flight. */
export class Dedupe {
  readonly #rules: DedupeRules;
  readonly #run: BuiltInRun;
  readonly #seen: SeenVersions;
  readonly #mark: MarkDraft;
  /** Absent where no later walk sends the floor as `since`, or the user has turned the check off. */
  readonly #evidence: Evidence | undefined;
  readonly #volatile: VolatileFields | undefined;
  /** The clocks of the walk before, until this walk's first page has been compared with them. */
  #clockBefore: Mark['clock'];
  /** For a feed only. */
  #reversions: FeedReversions | undefined;

  constructor(rules: DedupeRules, order: Order, run: BuiltInRun, first: Page<unknown>) {
    const { walk, origin } = first;
    const stored = readMark(run.committed);
    const floor = rules.timed ? floorOf(stored, run.range.since) : undefined;
    const resumed = stored?.coverage?.walk === walk.id ? stored.coverage : undefined;
    this.#rules = rules;
    this.#run = run;
    this.#seen = new SeenVersions(run.committed);
    this.#mark = {
      ...(rules.timed && stored),
      scale: undefined,
      floor: floor?.ticks,
      until: walk.until?.ticks,
      coverage: { walk: walk.id, pass: walk.pass, order, ...resumed },
    };
    const mark = this.#mark;
    // A pass after a rewind gives the stored keys again, in their order.
    if (origin.pager.feed)
      this.#reversions = new FeedReversions(walk.id, this.#seen.undatedKeys().slice(0, resumed?.undated), rules.timed);
    if (!rules.timed) return;

    if (origin.wasRequested && (!resumed || !mark.clock)) {
      this.#clockBefore = mark.clock;
      mark.clock = readClocks(first, mark.clock);
    }
    if (stored) warnOfOpenDay(first, stored, rules.zone);
    const scale = stored?.scale ?? floor?.scale ?? walk.until?.scale;
    if (scale) this.#useScale(scale, first);
    for (const bound of [run.range.since, run.range.until])
      if (bound && bound.scale !== scale) throw rangeMismatch(scale!);
    // A checkpoint with no clock reading does not record what it has omitted.
    if (resumed?.order === 'desc' && resumed.edge !== undefined && !stored!.clock)
      mark.coverage.omitted = { above: resumed.edge, below: settledBelow(mark, mark.watermark) ?? resumed.edge };
    this.#useOrder(order, resumed, first);
    if (run.isDurable && origin.wasRequested && !origin.pager.feed && !run.accepts('RECORDS_VANISHED'))
      this.#evidence = new Evidence(run, mark, this.#seen, rules.readVersion);
    if (rules.ignored && !run.isSlice) this.#volatile = new VolatileFields(run, rules.ignored, walk.id, mark.watermark);
  }

  /** It returns a promise only if the page calls for control requests. */
  apply<T>(page: AlignedPage<T>, out: BuiltInOutput<T>): void | Promise<void> {
    const mark = this.#mark;
    const { coverage } = mark;
    if (coverage.pass !== page.walk.pass) {
      Object.assign(coverage, { pass: page.walk.pass, last: undefined });
      this.#evidence?.beginPass(page);
      this.#reversions &&= new FeedReversions(page.walk.id, [], this.#rules.timed);
    }
    const classified = classify(page, {
      readVersion: this.#rules.readVersion,
      mark,
      seen: this.#seen,
      committed: this.#run.committed,
      reversions: this.#reversions,
      listsAll: this.#evidence?.isLooking ?? (mark.scale === 'time' && !mark.fractional && !mark.precision),
      useScale: (scale) => this.#useScale(scale, page),
    });
    if (this.#reversions) coverage.undated = this.#reversions.passed;
    if (classified.fresh.length > 0) coverage.delivered = true;
    warnOfClock(page, mark, this.#clockBefore);
    this.#clockBefore = undefined;
    this.#raiseWatermark(classified, page);
    const cutShort = classified.passedRange && !page.last && !page.origin.pager.feed;
    if (cutShort) out.endWalk();
    if (this.#run.holdsFloor()) coverage.doubt ??= 'warning';

    const finish = (): void => this.#finish(page, classified, cutShort, out);
    const review = this.#evidence?.review(page, this.#factsOf(page, classified, page.last || cutShort));
    return review ? review.then(finish) : finish();
  }

  #useScale(scale: Scale, { walk, origin }: Page<unknown>): void {
    const { coverage, clock } = this.#mark;
    this.#mark.scale = scale;
    coverage.lookback = lowest(this.#rules.lookbackOn(scale), coverage.lookback);
    if (scale === 'time')
      coverage.start ??= fromMilliseconds((origin.wasRequested && clock?.trusted) || walk.startedAt!);
    this.#allowForClock();
  }

  /** While a sequence looks like epoch times, the floor stays a minute behind, as it would if `unit` were set. */
  #allowForClock(): void {
    const { scale, watermark, coverage } = this.#mark;
    if (scale !== 'sequence' || watermark === undefined || this.#rules.hasLookback) return;
    if (!this.#run.accepts('EPOCH_AS_SEQUENCE')) coverage.lookback = minuteOf(watermark) ?? coverage.lookback;
  }

  /** Sets the walk's order, which may differ from the one that it began with. */
  #useOrder(declared: Order, resumed: Coverage | undefined, { walk }: Page<unknown>): void {
    const mark = this.#mark;
    const { coverage } = mark;
    // Windows go forward in time, so a walk of several is not newest first, though each of them is.
    const windowOrder = declared === 'desc' && walk.window ? 'desc' : undefined;
    const order = windowOrder ? 'any' : declared;
    if (order !== 'any' && (resumed ? resumed.order === 'any' : walk.pass > 0)) coverage.inherited = this.#seen.size;
    if (resumed && resumed.order !== order) {
      mark.spans = withSpan(mark, coverage.omitted);
      Object.assign(coverage, { edge: undefined, last: undefined, omitted: undefined });
    }
    Object.assign(coverage, { order, windowOrder });
  }

  #raiseWatermark({ fresh, read }: Classified<unknown>, { walk, origin }: Page<unknown>): void {
    const mark = this.#mark;
    const before = mark.watermark;
    for (const { time } of fresh) if (isAbove(time, mark.watermark)) mark.watermark = time;
    if (mark.watermark !== before || (before !== undefined && mark.watermarkSeenLocally === undefined)) {
      mark.watermarkSeenAt = origin.serverTime;
      mark.watermarkSeenLocally = origin.localTime;
    }
    // A sequence has no clock. What was committed or on the first page is all that is known to precede the walk.
    if (mark.scale === 'sequence' && walk.pass === 0 && walk.depth === 1) mark.coverage.start = mark.watermark;
    this.#allowForClock();
    if (mark.scale === 'time') this.#refinePrecision(read ?? fresh, fromMilliseconds(origin.serverTime));
    if (mark.precision === 'month' && fresh.some(({ time }) => time !== (before ?? mark.watermark)))
      mark.severalMonths = true;
  }

  #refinePrecision(versions: readonly SeenVersion[], now: bigint): void {
    const mark = this.#mark;
    const { zone, spellingOf } = this.#rules;
    // As a rule, a round time does not show that times are cut if it is ahead, or the clock is at that very minute.
    const latest = now % MINUTE === 0n ? now - 1n : now;
    const showsCut = (version: SeenVersion): boolean =>
      version.time !== undefined &&
      (version.time <= latest ||
        (isPlainlyCut(version.time, zone, spellingOf(version)) && (version.time > now || !isMidnight(now, zone))));
    const mayBeCut = mark.precision !== undefined || mark.fractional || versions.some(showsCut);
    for (const version of versions) {
      if (mark.fractional) return;
      if (version.time === undefined) continue;
      if (version.time % SECOND !== 0n) Object.assign(mark, { fractional: true, precision: undefined });
      else if (mayBeCut && mark.precision !== 'second')
        mark.precision = finer(
          mark.precision,
          precisionOf(version.time, () => spellingOf(version), zone),
        );
    }
  }

  #factsOf({ walk }: Page<unknown>, { fresh, read, duplicates }: Classified<unknown>, walkEnded: boolean): PageFacts {
    const mark = this.#mark;
    const windowEnd = walk.window?.read ? walk.window.until : undefined;
    const isLarge = this.#seen.size + fresh.length > Math.min(MAX_UNPROVEN, this.#rules.maxVersions / 2);
    return {
      fresh,
      read,
      duplicates,
      ends: walkEnded ? 'walk' : windowEnd === undefined ? undefined : 'window',
      settles: isAbove(floorAfterPage(mark, windowEnd), mark.floor) || (mark.coverage.order === 'desc' && isLarge),
      endSettles: walkEnded ? isAbove(floorAfterWalk(mark, true), floorAfterPage(mark, undefined)) : true,
    };
  }

  /** Moves the floor as far as the evidence allows, and stores the page's state. */
  #finish<T>(page: Page<T>, classified: Classified<T>, cutShort: boolean, out: BuiltInOutput<T>): void {
    const mark = this.#mark;
    const { coverage } = mark;
    const { fresh, rejected, duplicates, belowFloor, nearFloor, pastUntil } = classified;
    const { window } = page.walk;
    const walkEnded = page.last || cutShort;
    const lateness = this.#lateness(fresh);
    const inDoubt = coverage.doubt !== undefined || (!walkEnded && this.#evidence?.isUnproven === true);
    const canBeHeld = walkEnded && !inDoubt && this.#rules.timed && !this.#reversions && !this.#run.isSlice;
    const withFloorHeld = canBeHeld ? this.#holder(fresh) : undefined;
    if (!inDoubt && walkEnded) this.#settleWalk(page);
    else if (!inDoubt) mark.floor = floorAfterPage(mark, window?.read ? window.until : undefined);
    warnOfLowestDate(page, mark);

    remember(page, fresh, { mark, seen: this.#seen, maxVersions: this.#rules.maxVersions, walkEnded, inDoubt }, out);
    this.#evidence?.save(page, walkEnded, out);
    this.#volatile?.observe(fresh, walkEnded, out);
    warnOfOptions(page, classified, mark, this.#rules.versioned);
    if (walkEnded) {
      mark.spans = withSpan(mark, coverage.omitted);
      mark.doubt = coverage.doubt;
      mark.pages = betweenQueries(mark.pages);
    }
    const { until: _, ...stored } = mark;
    out.set(...markChange({ ...stored, coverage: walkEnded ? undefined : coverage } satisfies Mark));
    out.setEntries(
      fresh.map(({ entry }) => entry),
      rejected,
    );
    const counts = { duplicates, belowFloor, nearFloor, pastUntil };
    out.report({ ...counts, coverage: { ...coverage }, lateness, cutShort, withFloorHeld });
  }

  /** Keeps the mark as it is before the walk is settled, for a doubt that only a later operator can raise. */
  #holder(fresh: readonly SeenVersion[]): (changes: StateChanges) => StateChanges {
    const { until: _, coverage, ...mark } = this.#mark;
    const spans = withSpan(this.#mark, coverage.omitted);
    return (changes) => {
      const held = new Map([...changes].filter(([key]) => !key.startsWith(SEEN_PREFIX)));
      this.#seen.add(fresh, held);
      return held.set(...markChange({ ...mark, spans, pages: betweenQueries(mark.pages), doubt: 'warning' }));
    };
  }

  /** Takes in the end of a walk that raised no doubt. */
  #settleWalk(page: Page<unknown>): void {
    const { walk, origin } = page;
    const mark = this.#mark;
    // An empty answer is what an outage gives too, even one that has ended by the next control request.
    if (!this.#evidence || walk.touched) mark.floor = floorAfterWalk(mark, this.#evidence?.mayLift(page) ?? true);
    mark.horizon = reachOf(mark, mark.watermark) ?? mark.horizon;
    if (mark.scale !== 'time' || !origin.wasRequested || origin.pager.feed) return;
    if (this.#evidence?.provesQuiet ?? true) mark.readThrough = highest(settledByClock(mark)!, mark.readThrough);
    const { since } = walk.query;
    mark.sinceAge = since && Math.max(0, Number((mark.coverage.start! - since.ticks) / MILLISECOND));
  }

  #lateness(fresh: readonly SeenVersion[]): number {
    const { horizon, coverage } = this.#mark;
    if (horizon === undefined || !coverage.lookback) return 0;
    let earliest = horizon;
    for (const { time } of fresh) if (time! < earliest) earliest = time!;
    return Number(horizon - earliest) / Number(coverage.lookback);
  }
}
