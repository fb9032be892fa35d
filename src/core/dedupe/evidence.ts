import { RecordEntry } from '../contracts/entry.js';
import type { StateWriter } from '../checkpoint/codec.js';
import { readWarnings } from '../checkpoint/open-warnings.js';
import { type Doubt, queryOrder } from '../checkpoint/watermark.js';
import type { ControlReader } from '../contracts/control.js';
import type { BuiltInRun } from '../pipeline/operator-run.js';
import type { Page } from '../pipeline/page.js';
import { MILLISECOND, type Point, SECOND, fromMilliseconds, windowEnd } from '../values/time.js';
import { CLOCK_SLACK, noteDate } from './clocks.js';
import type { MarkDraft } from './draft.js';
import { type EndFinding, checkEnd, endsShort, firstAnswer, mayBeCutOff, withPage } from './end-check.js';
import type { SeenVersions, SeenVersion } from './seen.js';
import { type QueryRead, WitnessCheck, type WitnessFinding, coveredBy } from './witness-check.js';
import { type Witness, Witnesses } from './witnesses.js';
import type { VersionReader } from './version.js';
import { peekRecords } from '../values/lazy-list.js';

/** Under an hour, so that polls at any usual interval make a control request at least hourly. */
const CHECK_INTERVAL = 50 * 60_000;
/** Candidates become witnesses on each of a walk's first so many pages, every so many after those, and at its end. */
const PAGES_PER_SAVE = 32;
/** A budget below this can be too small for a check. */
const ROOM_FOR_CHECK = 5;
/** Under a budget, a walk of up to so many pages is checked at its end, so that the check takes no page's place. */
const SHORT_WALK = 32;

const MESSAGES = {
  RECORDS_VANISHED:
    'None of the committed records that were asked for comes back, so the API may be answering for another list, or with empty pages as for a dead credential. The floor stays where it was. Check the credentials, the address and the headers: what was missed comes once they are right. If those records were deleted, run "pagesync reset --accept". If the list is another one on purpose, run "pagesync reset".',
  SINCE_MISREAD:
    'A committed record comes back from a wider query, but not from one whose since covers it, so changes are being missed. The floor stays where it was. Send since as the API reads it: in its format, unit and zone (formatTime), for the same field as time, and so that records at exactly since are included. What was missed comes once that is right.',
} as const;

const ENDED_EARLY =
  'The API sent an empty page in the middle of the list, as in an outage, so the walk ended early. The floor stays where it was. Run again to get the rest.';

const CHECK_STARVED =
  'pageBudget leaves too few requests to check that the API still lists the committed records, so a dead credential, another tenant or a misread since could go unnoticed. Raise pageBudget: a check can need 25 requests.';

type Alarm = keyof typeof MESSAGES;

function isAlarm(doubt: Doubt | undefined): doubt is Alarm {
  return doubt !== undefined && doubt in MESSAGES;
}

/** What `dedupeByWatermark` found on a page, and what it is about to do. */
export interface PageFacts {
  /** The new versions that have a time. */
  readonly fresh: readonly SeenVersion[];
  /** All versions that have a time, if `isLooking` was set. */
  readonly read: readonly SeenVersion[] | undefined;
  readonly duplicates: number;
  /** Whether the page is the last of the walk, or of a window. */
  readonly ends: 'walk' | 'window' | undefined;
  /** Whether the page, by itself, would move the floor or let versions be forgotten. */
  readonly settles: boolean;
  /** Whether it would settle more than that if it is truly the end. */
  readonly endSettles: boolean;
}

/**
 * Decides whether a walk is evidence that the floor may move: the API must still list a record that was committed
 * before, and an empty last page must not be an outage. It notes the outcome in the mark's coverage.
 */
export class Evidence {
  readonly #run: BuiltInRun;
  readonly #mark: MarkDraft;
  readonly #readVersion: VersionReader;
  readonly #seen: SeenVersions;
  readonly #witnesses: Witnesses;
  /** The witnesses of which this run has read a newer version. */
  readonly #updated = new Set<Witness>();
  /** Where the last page with records started. */
  #lastFilled: unknown;
  /** The new versions of the page under review, which are not stored yet. */
  #fresh: readonly SeenVersion[] = [];
  #knowsShape: boolean = false;
  /** Whether the walk's last query had records, and did not end as an outage would end it. */
  #endIsSure: boolean = false;
  /** Whether the API has answered a check at the end of the walk. */
  #answeredLast: boolean = false;

  constructor(run: BuiltInRun, mark: MarkDraft, seen: SeenVersions, readVersion: VersionReader) {
    this.#run = run;
    this.#mark = mark;
    this.#seen = seen;
    this.#readVersion = readVersion;
    this.#witnesses = new Witnesses(run.committed, mark.coverage.walk);
    mark.checkedAt ??= run.now();
    if (mark.watermark === undefined) mark.coverage.witnessed = 'yes';
    if (isAlarm(mark.coverage.doubt)) this.#raise(mark.coverage.doubt);
  }

  /** Whether `review` needs all of a page's versions, to look for witnesses among them. */
  get isLooking(): boolean {
    return this.#mark.coverage.witnessed !== 'yes';
  }

  /** Whether the walk may be another list's, for all that is known so far. It then settles nothing. */
  get isUnproven(): boolean {
    const { witnessed, witnessUpdated } = this.#mark.coverage;
    if (witnessed === 'yes' || this.#witnesses.list.length === 0) return false;
    // Under a budget, the check may be pending for want of requests, and an update says nothing of `since`.
    const isAnswered = witnessUpdated && this.#run.requestLimit() === Infinity;
    return witnessed === undefined || isAlarm(this.#mark.doubt) || (witnessed === 'pending' && !isAnswered);
  }

  /** Whether the finished walk shows that the API has nothing more up to its start. */
  get provesQuiet(): boolean {
    return this.#endIsSure || this.#answeredLast || this.#witnesses.reachable(this.#mark.until).length === 0;
  }

  /** Whether the floor may pass the newest records. A small budget keeps them as witnesses, if that costs no request. */
  mayLift({ walk }: Page<unknown>): boolean {
    const isKept = this.#run.requestLimit() < ROOM_FOR_CHECK && walk.pass === 0 && walk.depth === 1 && walk.touched;
    return this.#mark.coverage.witnessed === 'yes' && !isKept;
  }

  /** Oldest first, a pass after a rewind or a result cap has a later `since`, which must bring the witnesses that it covers. */
  beginPass({ walk }: Page<unknown>): void {
    const { coverage } = this.#mark;
    if (coverage.order !== 'asc' || coverage.witnessed !== 'yes' || coverage.doubt) return;
    if (walk.window || !walk.query.since || this.#run.isSlice) return;
    this.#witnesses.adopt();
    if (coveredBy(this.#witnesses.list, { query: walk.query, reached: 'end' }, 'asc').length === 0) return;
    Object.assign(coverage, { witnessed: undefined, witnessUpdated: undefined });
    this.#updated.clear();
  }

  /** Takes note of a page. It returns a promise only if it makes control requests. */
  review(page: Page<unknown>, facts: PageFacts): void | Promise<void> {
    const mark = this.#mark;
    const { coverage } = mark;
    mark.pages = withPage(mark.pages, page);
    this.#fresh = facts.fresh;
    if (peekRecords(page.response).length > 0 || page.origin.position === undefined)
      this.#lastFilled = page.origin.position;
    if (facts.read) this.#lookAmong(facts.read, page, facts);
    this.#consider(page, facts);
    this.#endIsSure = peekRecords(page.response).length > 0 || endsShort(mark.pages);
    this.#answeredLast = false;
    if (coverage.doubt) return undefined;
    if (facts.ends === 'walk' && !page.walk.touched && mark.knownQuery) return this.#checkKnownQuery(page);
    const isSuspect = mayBeCutOff(page, mark) || this.#isEmptyRestart(page);
    this.#endIsSure &&= !isSuspect;
    if (facts.ends && (facts.endSettles || this.#run.isSlice) && isSuspect) return this.#checkEnd(page, facts);
    return this.#checkWitnessesIfDue(page, facts);
  }

  /** Stores the witnesses, on the pages that do so. */
  save(page: Page<unknown>, walkEnded: boolean, changes: StateWriter): void {
    const { walk } = page;
    const runEnds = walkEnded || this.#run.isBudgetSpent();
    if (!runEnds && walk.depth > PAGES_PER_SAVE && walk.depth % PAGES_PER_SAVE !== 0) return;
    const { coverage } = this.#mark;
    if (this.#witnesses.list.length === 0) coverage.witnessed ??= 'unknown';
    if (!isAlarm(coverage.doubt) && coverage.doubt !== 'starved' && !this.isUnproven) this.#witnesses.adopt();
    const future = this.#futureDated(this.#witnesses.list, page);
    if (future.length > 0 && future.length < this.#witnesses.list.length) this.#witnesses.setAside(future);
    if (walkEnded && !coverage.doubt && this.#mark.floor! > this.#mark.watermark!)
      this.#witnesses.notes.future = undefined;
    this.#witnesses.save(changes, walkEnded || isAlarm(coverage.doubt) ? undefined : walk.id);
  }

  /** Whether the first page after a rewind, a result cap or a search is empty, though its query covers records that were read. */
  #isEmptyRestart({ walk, origin, response }: Page<unknown>): boolean {
    if (peekRecords(response).length > 0) return false;
    if (origin.pager.isAtStart?.(origin.position)) return true;
    // A new window, and an unordered slice that has shrunk, ask for a range that may be empty.
    const isNewRange = walk.window
      ? walk.window.since === walk.query.since?.ticks && walk.window.until === walk.query.until?.ticks
      : this.#run.isSlice && this.#mark.coverage.order === 'any';
    return walk.pass > 0 && walk.touched && origin.position === undefined && !isNewRange;
  }

  #lookAmong(versions: readonly SeenVersion[], page: Page<unknown>, { duplicates }: PageFacts): void {
    const { coverage, doubt } = this.#mark;
    const { walk } = page;
    const futureDated = this.#futureDated(versions, page);
    // Any stored version is as good as a witness, unless this walk or a doubtful one may have stored it.
    if (duplicates > futureDated.length && walk.pass === 0 && walk.depth === 1 && !doubt) return this.#confirm();
    if (this.#witnesses.list.length === 0) return;
    for (const version of versions) {
      const witness = this.#witnesses.find(version);
      const isSame = witness?.time === version.time;
      if (isSame && !futureDated.includes(version)) return this.#confirm();
      if (witness && version.time! > witness.time) this.#updated.add(witness);
      if (isSame || this.#witnesses.isFuture(version)) coverage.witnessUpdated = true;
    }
    if (this.#updated.size > 0) coverage.witnessUpdated = true;
    if (this.#updated.size === this.#witnesses.list.length) this.#confirm();
  }

  /** These come back even from an API that reads `since` as hours later, so they are witnesses only for want of others. */
  #futureDated<V extends { readonly time: bigint | undefined }>(list: readonly V[], { origin }: Page<unknown>): V[] {
    const { scale, watermark = 0n } = this.#mark;
    const now = fromMilliseconds(origin.serverTime + CLOCK_SLACK);
    return scale === 'time' && watermark > now ? list.filter(({ time }) => time! > now) : [];
  }

  #confirm(): void {
    this.#mark.coverage.witnessed = 'yes';
    this.#mark.checkedAt = this.#run.now();
  }

  #consider(page: Page<unknown>, { fresh, read }: PageFacts): void {
    const { floor, until } = this.#mark;
    const versions =
      read?.filter(({ time }) => (floor === undefined || time! >= floor) && (until === undefined || time! < until)) ??
      fresh;
    this.#witnesses.consider(versions, this.#mark.coverage.order === 'asc');
    if (this.#knowsShape || versions.length === 0) return;
    this.#knowsShape = true;
    const records = peekRecords(page.response);
    const { entry, key } = versions[0]!;
    const isRaw = records.includes(entry.peek()) || this.#versionsOf(records).some((raw) => raw.key === key);
    this.#witnesses.notes.mapped = isRaw ? undefined : true;
  }

  #versionsOf(records: readonly unknown[]): SeenVersion[] {
    return records.flatMap((record) => {
      try {
        const reading = this.#readVersion(new RecordEntry(record), false);
        return 'reason' in reading || reading.scale !== this.#mark.scale ? [] : reading;
      } catch {
        return []; // A field's function was written for what an earlier operator makes of the record.
      }
    });
  }

  /** The page's control requests, whose `Date` headers are evidence of the API's clock too. */
  #controlOf({ origin }: Page<unknown>): ControlReader {
    const mark = this.#mark;
    return async function* (query, position) {
      for await (const page of origin.control(query, position)) {
        if (page.date !== undefined) noteDate(mark, page.date);
        yield page;
      }
    };
  }

  async #checkEnd(page: Page<unknown>, facts: PageFacts): Promise<void> {
    const { coverage } = this.#mark;
    const check = (): Promise<EndFinding> =>
      checkEnd(page, {
        control: this.#controlOf(page),
        mark: this.#mark,
        isSlice: this.#run.isSlice,
        lastFilled: this.#lastFilled,
        versionsOf: (records) => this.#versionsOf(records),
        wasRead: (version) => this.#wasRead(version),
      });
    let finding = await check();
    if (finding === 'starved' && this.#repeatsEnd) finding = 'confirmed';
    if (finding === 'empty') {
      // An outage, or else the records of this query have just been deleted.
      if (!this.isUnproven) this.#witnesses.adopt();
      coverage.witnessed = undefined;
      await this.#checkWitnesses(page, undefined, true);
      if (!coverage.doubt && (await check()) === 'early') finding = 'early';
    } else {
      this.#endIsSure = finding === 'confirmed';
      await this.#checkWitnessesIfDue(page, facts);
    }
    if (finding === 'early') this.#run.warn('ENDED_EARLY', ENDED_EARLY);
    if (finding === 'unknown') this.#holdOnce();
    else if (finding === 'starved') coverage.doubt ??= 'unchecked';
    else if (finding !== 'confirmed' && !this.#run.accepts('ENDED_EARLY')) coverage.doubt ??= 'retry';
  }

  /**
   * Whether the walk found nothing new and ended where the one before did, which stands in for a check of that end.
   * Oldest first, that place is the watermark, unless times are so coarse that a late record may well tie with it.
   */
  get #repeatsEnd(): boolean {
    const { coverage, doubt, watermark, fractional } = this.#mark;
    const endsAtWatermark = coverage.order === 'asc' && fractional === true && coverage.edge === watermark;
    return !coverage.delivered && (doubt !== undefined || endsAtWatermark);
  }

  /** Whether a version is out of range, or has been delivered. */
  #isKnown(version: SeenVersion): boolean {
    const { floor, until, coverage, spans = [] } = this.#mark;
    const time = version.time!;
    if ((floor !== undefined && time < floor) || (until !== undefined && time >= until)) return true;
    const isInSpan = [...spans, coverage.omitted].some((span) => span && time > span.above && time < span.below);
    return isInSpan || this.#seen.testWith([])(version) || this.#fresh.some(({ key }) => key === version.key);
  }

  /** Whether a version is known, or lies where the walk has been. */
  #wasRead(version: SeenVersion): boolean {
    const { order, edge } = this.#mark.coverage;
    const isBehind = edge !== undefined && (order === 'asc' ? version.time! <= edge : version.time! >= edge);
    return isBehind || this.#isKnown(version);
  }

  /** Tells an empty slice of a backfill from an outage, by a query that is known to have records. */
  async #checkKnownQuery(last: Page<unknown>): Promise<void> {
    const { page, starved } = await firstAnswer(this.#controlOf(last)(this.#mark.knownQuery!), true);
    if (page?.records.length === 0) this.#raise('RECORDS_VANISHED');
    if (starved) this.#run.warn('CHECK_STARVED', CHECK_STARVED);
  }

  /** Makes the next walk read the range again, in place of a check that could not be made. */
  #holdOnce(): void {
    if (this.#mark.doubt !== 'unchecked') this.#mark.coverage.doubt ??= 'unchecked';
  }

  #checkWitnessesIfDue(page: Page<unknown>, { ends, settles }: PageFacts): void | Promise<void> {
    const { coverage, checkedAt, doubt, until } = this.#mark;
    const { witnessed, delivered } = coverage;
    const { query } = page.walk;
    if (witnessed === 'yes' || (witnessed === 'unknown' && !isAlarm(doubt))) return undefined;
    if (ends !== 'walk') {
      const limit = this.#run.requestLimit();
      const canWait = limit !== Infinity && page.walk.depth <= Math.min(limit, SHORT_WALK);
      const isUrgent = doubt === 'starved' || (delivered && settles && !canWait);
      const isNeeded = witnessed === undefined && isUrgent && this.#witnesses.list.length > 0;
      return isNeeded ? this.#checkWitnesses(page, { query, reached: coverage.last }, false) : undefined;
    }
    const elapsed = this.#run.now() - checkedAt!;
    const isDue = elapsed >= CHECK_INTERVAL || elapsed < -CHECK_INTERVAL;
    if (this.#witnesses.list.length === 0) return isDue && !delivered ? this.#findWitnesses(page) : undefined;
    // Future-dated witnesses have come back, but only a query that starts just below them tests `since`.
    const areFuture = coverage.witnessUpdated && this.#futureDated(this.#witnesses.list, page).length > 0;
    const walk = { query, reached: areFuture ? undefined : 'end' } as const;
    const hasMissed = coveredBy(this.#witnesses.list, walk, queryOrder(coverage)).length > 0;
    const isOwed = isDue || delivered || doubt === 'starved';
    if (hasMissed || isAlarm(doubt) || (isOwed && this.#witnesses.reachable(until).length > 0))
      return this.#checkWitnesses(page, walk, true, isDue);
    coverage.witnessed = delivered || this.#witnesses.reachable(until).length === 0 ? 'unknown' : witnessed;
    return undefined;
  }

  async #checkWitnesses(
    page: Page<unknown>,
    walk: QueryRead | undefined,
    isFinal: boolean,
    isDue = false,
  ): Promise<void> {
    const mark = this.#mark;
    const { origin } = page;
    // While an alarm is open, the other queries are tried only now and then.
    const thorough = isDue || !isAlarm(mark.doubt) || mark.coverage.witnessUpdated === true;
    const check = new WitnessCheck({
      control: this.#controlOf(page),
      witnesses: this.#witnesses,
      mark,
      walk,
      progress: page.walk,
      earliest: this.#run.range.since,
      maxRange: origin.pager.maxRange,
      requestLimit: this.#run.requestLimit(),
      thorough,
      isKnown: (version) => this.#isKnown(version),
      versionsOf: (records) => this.#versionsOf(records),
    });
    const finding = await check.run();
    if (finding === 'starved') {
      // One that has had the whole budget would take it again at each page, so it waits for the end of the walk.
      const hadAll = check.requests >= Math.max(ROOM_FOR_CHECK, this.#run.requestLimit()) - 1;
      if (hadAll && mark.coverage.witnessUpdated) mark.coverage.witnessed = 'pending';
      // A later check in this walk might have no room to meet the disputed version again.
      return this.#postpone(check.hasMissed || !walk, isFinal || check.isDisputed);
    }
    if (thorough) mark.checkedAt = this.#run.now();
    this.#conclude(finding, isFinal, thorough);
    if (check.isDisputed && finding !== 'misread') this.#holdOnce();
  }

  /** Holds the floor for a check that `pageBudget` had no room for, so that the next walk starts with it. */
  #postpone(hasMissed: boolean, isFinal: boolean): void {
    const { coverage, doubt } = this.#mark;
    const neverFits = this.#run.requestLimit() === 1 || doubt === 'starved';
    const isSuspect = hasMissed || (coverage.witnessed === 'pending' && !coverage.witnessUpdated);
    if (isFinal || isSuspect) coverage.witnessed = 'pending';
    if (!isFinal) return;
    if (isAlarm(doubt)) return this.#raise(doubt);
    const isOpen = readWarnings(this.#run.committed).some(({ code }) => code === 'CHECK_STARVED');
    if (neverFits || isOpen) this.#run.warn('CHECK_STARVED', CHECK_STARVED);
    // Waiting longer would only make each walk longer, so it takes a missing witness to go on holding the floor.
    const goesOn = this.#run.accepts('CHECK_STARVED') || (neverFits && !isSuspect);
    if (goesOn) coverage.witnessed = 'unknown';
    else coverage.doubt = 'starved';
  }

  #conclude(finding: WitnessFinding, isFinal: boolean, thorough: boolean): void {
    const { coverage, doubt } = this.#mark;
    if (finding === 'found' || finding === 'skipped' || (finding === 'misread' && this.#run.accepts('SINCE_MISREAD'))) {
      this.#confirm();
      this.#answeredLast = isFinal;
      if (finding === 'skipped') coverage.doubt = 'retry';
    } else if (finding === 'misread') {
      this.#raise('SINCE_MISREAD');
    } else if (finding === 'contradicted') {
      this.#raise('RECORDS_VANISHED');
    } else if (finding === 'missing' || (isAlarm(doubt) && !this.#isClearedByUpdate(finding))) {
      // Until the walk ends, all witnesses may yet turn out to have been updated.
      if (!isFinal) coverage.witnessed = 'pending';
      else this.#raise(isAlarm(doubt) && !(thorough && finding === 'missing') ? doubt : 'RECORDS_VANISHED');
    } else if (isAlarm(doubt)) {
      this.#confirm();
    } else {
      coverage.witnessed = 'unknown';
      this.#answeredLast = finding === 'refused';
      if (finding === 'failed' && coverage.delivered) this.#holdOnce();
    }
  }

  /** A newer version of a witness shows that the list is the same, but `since` is cleared only if no query has more. */
  #isClearedByUpdate(finding: WitnessFinding): boolean {
    const { coverage, doubt } = this.#mark;
    return coverage.witnessUpdated === true && (doubt !== 'SINCE_MISREAD' || finding === 'replaced');
  }

  #raise(alarm: Alarm): void {
    this.#mark.coverage.doubt = alarm;
    this.#run.warn(alarm, MESSAGES[alarm]);
  }

  /** Takes witnesses from a query at the watermark, for a state that has none: after a backfill, a reset or an upgrade. */
  async #findWitnesses(last: Page<unknown>): Promise<void> {
    const { scale, watermark, until } = this.#mark;
    const { maxRange } = last.origin.pager;
    const at = (ticks: bigint | undefined): Point | undefined =>
      ticks === undefined ? undefined : { scale: scale!, ticks };
    const since = watermark! - (scale === 'time' ? MILLISECOND : SECOND);
    const end = at(maxRange === undefined ? until : windowEnd(since, maxRange));
    // The watermark's record is gone, or `since` is misread. Whatever a query from the start brings can show which.
    const isWide = this.#mark.missedWatermark === true && maxRange === undefined;
    const query = { since: isWide ? this.#run.range.since : at(since), until: end };
    const { page, starved } = await firstAnswer(this.#controlOf(last)(query));
    if (starved) return;
    this.#mark.checkedAt = this.#run.now();
    this.#mark.missedWatermark = (!isWide && page?.records.length === 0) || undefined;
    this.#witnesses.consider(
      this.#versionsOf(page?.records ?? []).filter(({ time }) => isWide || time! <= watermark!),
      false,
    );
  }
}
