import type { Hold, HoldId } from '../checkpoint/mirror.js';
import { type Walk, resumeWalk, walkChange } from '../checkpoint/walk.js';
import type { BuiltInOutput } from '../pipeline/operator-output.js';
import type { BuiltInRun } from '../pipeline/operator-run.js';
import type { Page } from '../pipeline/page.js';
import { DOUBT_KEY, INDEX, type Phase, SCAN_PREFIX, type SharedIds, warnOfUnsplitScan } from '../pipeline/phase.js';
import { fromMilliseconds } from '../values/time.js';
import type { MirrorDraft, ScanDraft, SweepDraft } from './draft.js';
import { exceedsLimit, releasedUpTo } from './holds.js';
import type { RunRules } from './options.js';
import type { RunIndex } from './run-index.js';
import { checkScanEnd } from './scan-end.js';
import { type Removed, type SweepContext, adoptIds, countMisses, deleteMissed } from './sweep.js';

type ScanOutput = Pick<BuiltInOutput<unknown>, 'set' | 'keepAlive'>;

const STARVED =
  'A scan is due, but the poll has spent the whole of pageBudget, so deletes and silent edits go unnoticed. Raise pageBudget, and bound the scan with scanPages.';

/** Takes scans through their stages, for one run. */
export class Scanner {
  readonly #run: BuiltInRun;
  readonly #rules: RunRules;
  readonly #mirror: MirrorDraft;
  readonly #index: RunIndex;
  /** Whether the check of the scan's end has found no room in this session. */
  #isOutOfRequests: boolean = false;

  constructor(run: BuiltInRun, rules: RunRules, mirror: MirrorDraft, index: RunIndex) {
    this.#run = run;
    this.#rules = rules;
    this.#mirror = mirror;
    this.#index = index;
  }

  /** Begins a scan if one is due and none is under way. `now` is the API's clock. */
  beginIfDue(now: number, out: ScanOutput): void {
    const { scan } = this.#mirror;
    const { until } = this.#run.range;
    // A scan that would read past this run's `until`, or that read no list, cannot go on.
    const isVoid = scan && (scan.orphaned || (until && !(scan.until && scan.until.ticks <= until.ticks)));
    if (isVoid || (!scan && (this.#isDue(now) || this.#mirror.lastScan?.orphaned))) this.#begin(now, out);
  }

  /** For a child whose parent has gone: a scan that found nothing, if one is due. */
  beginOrphaned(now: number, out: ScanOutput): void {
    const { scan } = this.#mirror;
    if (scan ? scan.orphaned : !this.#isDue(now)) return;
    Object.assign(this.#begin(now, out), { stage: 'listed', endedAt: now, orphaned: true });
  }

  /** The phase in which the scan goes on, or `'end'` if it has no more to do in this session. */
  nextPhase(): Phase | 'end' {
    const { scan, since, rules } = this.#mirror;
    if (!scan || this.#waitsForRound(scan) || this.#isOutOfRequests) return 'end';
    if (scan.stage !== 'list') return INDEX;
    if (this.#run.isBudgetSpent()) {
      this.#run.warn('SCAN_STARVED', STARVED);
      return 'end';
    }
    const recent = rules.within === undefined ? undefined : fromMilliseconds(scan.startedAt - rules.within);
    const recentSince = recent === undefined ? undefined : ({ scale: 'time', ticks: recent } as const);
    return { kind: 'scan', since, until: scan.until, maxRequests: this.#rules.scanPages, recentSince };
  }

  /** Does one page of work on the index, and returns what it has removed. */
  async work(page: Page<unknown>, out: ScanOutput): Promise<Removed | undefined> {
    const mirror = this.#mirror;
    const { scan } = mirror;
    if (!scan || this.#waitsForRound(scan)) return undefined;
    const { signal } = this.#run;
    const context: SweepContext = {
      mirror,
      scan,
      index: this.#index,
      confirm: this.#rules.confirm,
      maxRange: page.origin.pager.maxRange,
      signal,
      now: this.#run.now(),
      keepAlive: () => out.keepAlive(),
    };
    if (scan.stage === 'adopt') await this.#adopt(context);
    if (scan.stage === 'check') await this.#checkEnd(scan, page, out);
    if (scan.stage === 'listed') this.#judgeList(scan, out);
    else if (scan.stage === 'counted') this.#judgeHold(scan, out);
    else if (scan.stage === 'count' && (await countMisses(context))) this.#endCount(scan, out);
    else if (scan.stage === 'delete') {
      // A sweep that is resumed may meet other children than the one that was judged.
      this.#holdIfShared(scan.sweep!);
      const removed = await deleteMissed(context, this.#sharedIds()?.kept);
      if (removed.last) this.#finish(scan, this.#holdAfter(scan), out);
      return removed;
    }
    return undefined;
  }

  /** The tokens of the latest requests for a scan. */
  #requested(): string | undefined {
    return [this.#run.sink().requests.scan, this.#run.round?.requests.scan].filter(Boolean).join(' ') || undefined;
  }

  #isDue(now: number): boolean {
    const { lastScan, answered, rules } = this.#mirror;
    const requested = this.#requested();
    if (!lastScan || (requested !== undefined && requested !== answered)) return true;
    const age = now - lastScan.endedAt;
    return age >= rules.every || age < -rules.every;
  }

  #begin(now: number, out: ScanOutput, { unsplit }: Pick<Walk, 'unsplit'> = {}): ScanDraft {
    const mirror = this.#mirror;
    const { until } = this.#run.range;
    const number = ++mirror.scans;
    const stage = this.#run.sink().adopt && !mirror.adopted ? 'adopt' : 'list';
    mirror.answered = this.#requested();
    mirror.scan = { number, stage, startedAt: now, until, found: 0, repaired: 0, missed: 0, deleted: 0, met: 0 };
    this.#forgetWalk(out);
    const [key, walk] = walkChange({
      ...resumeWalk(new Map(), { since: mirror.since, until }, undefined),
      id: number,
      unsplit,
    });
    out.set(SCAN_PREFIX + key, walk);
    return mirror.scan;
  }

  #forgetWalk(out: ScanOutput): void {
    for (const key of this.#run.keys()) if (key.startsWith(SCAN_PREFIX)) out.set(key, null);
  }

  async #adopt(context: SweepContext): Promise<void> {
    const { adopt } = this.#run.sink();
    if (adopt && !(await adoptIds(context, adopt))) return;
    this.#mirror.adopted = adopt !== undefined;
    Object.assign(context.scan, { stage: 'list', cursor: undefined });
  }

  /** Whether the next stage needs what only the whole round of `syncChildren` can tell. */
  #waitsForRound(scan: ScanDraft): boolean {
    const step = this.#run.round?.step;
    if (step === undefined) return false;
    if (scan.stage === 'check') return step !== 'read';
    if (scan.stage === 'count') return step !== 'count';
    if (scan.stage === 'counted' || scan.stage === 'delete') return step !== 'delete';
    return scan.stage === 'listed' && scan.needsSweep === true && step !== 'count';
  }

  /** Whether the scan has met every live id, so that nothing can be missed. */
  #hasMetAll({ met }: ScanDraft): boolean {
    return met === this.#mirror.live && !this.#mirror.uncounted;
  }

  /** Checks an empty last page, if rows are about to be counted as missing. With no room, the next run goes on with it. */
  async #checkEnd(scan: ScanDraft, page: Page<unknown>, out: ScanOutput): Promise<void> {
    const run = this.#run;
    const { unsplit, postponed } = scan.end!;
    const isNeeded =
      !run.committed.has(DOUBT_KEY) && !scan.until && !this.#hasMetAll(scan) && !run.accepts('ENDED_EARLY');
    const maxRequests = unsplit ? Infinity : this.#rules.scanPages;
    const verdict = isNeeded ? await checkScanEnd(page, scan, this.#index, maxRequests) : 'whole';
    if (verdict === 'doubtful') this.#finish(scan, this.#mirror.hold, out, 'ENDED_EARLY');
    else if (verdict === 'no room') {
      if (page.run.session.scanRequests === 0) run.warn('SCAN_STARVED', STARVED);
      scan.end = { ...scan.end!, postponed: true };
      this.#isOutOfRequests = true;
    } else if (verdict === 'refused' && postponed) {
      warnOfUnsplitScan(run);
      this.#begin(run.now() + this.#mirror.clockOffset, out, { unsplit: true });
    } else {
      const [next, ...windowEnds] = (isNeeded && scan.windowEnds) || [];
      if (next) Object.assign(scan, { end: { ...next, listsRecords: true, unsplit }, windowEnds });
      else Object.assign(scan, { stage: 'listed', end: undefined, windowEnds: undefined });
    }
  }

  /** Decides, from what was committed of the scan's walk, whether it is evidence that any row is absent. */
  #judgeList(scan: ScanDraft, out: ScanOutput): void {
    const mirror = this.#mirror;
    const { round } = this.#run;
    const doubt = this.#run.committed.get(DOUBT_KEY);
    if (doubt === undefined && scan.found > 0) mirror.learning = undefined;
    if (doubt !== undefined || scan.until) return this.#finish(scan, mirror.hold, out, doubt);
    if (this.#hasMetAll(scan)) {
      mirror.missedTimes = undefined;
      return this.#finish(scan, undefined, out);
    }
    scan.needsSweep = true;
    if (!round) this.#beginCount(scan, { series: mirror.id, number: scan.number }, scan.found === 0);
    else if (round.step === 'count') this.#beginCount(scan, round.hold, round.empty);
  }

  #beginCount(scan: ScanDraft, hold: HoldId, empty: boolean): void {
    const requests = [this.#run.sink().requests.release, this.#run.round?.requests.release];
    scan.stage = 'count';
    scan.sweep = { hold, empty, releasedUpTo: releasedUpTo(hold.series, requests), due: 0, released: 0, live: 0 };
  }

  #endCount(scan: ScanDraft, out: ScanOutput): void {
    const mirror = this.#mirror;
    if (mirror.uncounted) Object.assign(mirror, { live: scan.sweep!.live, uncounted: undefined });
    mirror.missedTimes = scan.sweep!.missedTimes;
    scan.stage = 'counted';
    if (scan.sweep!.due === 0 || !this.#run.round) this.#judgeHold(scan, out);
  }

  /** Whether a row may be deleted only with a `confirm` that this run does not have. */
  #lacksConfirm(): boolean {
    return this.#mirror.rules.confirms && !this.#rules.confirm;
  }

  #judgeHold(scan: ScanDraft, out: ScanOutput): void {
    const { live, rules } = this.#mirror;
    const { round } = this.#run;
    const sweep = scan.sweep!;
    if (sweep.due === 0) return this.#finish(scan, undefined, out);
    if (round && round.step !== 'delete') return;
    const isTooMany = round ? round.holds : exceedsLimit(sweep.due, live, rules.maxDeletes);
    sweep.holds = sweep.empty || isTooMany || this.#lacksConfirm();
    this.#holdIfShared(sweep);
    if (sweep.holds && sweep.released === 0) return this.#finish(scan, this.#holdAfter(scan), out);
    scan.stage = 'delete';
  }

  #sharedIds(): SharedIds | undefined {
    const { round } = this.#run;
    return round?.step === 'delete' ? round.shared : undefined;
  }

  #holdIfShared(sweep: SweepDraft): void {
    if (!sweep.holds && this.#sharedIds()?.isUnsure) Object.assign(sweep, { holds: true, shared: true });
  }

  #holdAfter({ sweep, endedAt }: ScanDraft): Hold | undefined {
    const { holds, due, released, empty, hold, shared } = sweep!;
    if (!holds || due === released) return undefined;
    const { live, hold: before } = this.#mirror;
    const reason = empty ? 'empty' : this.#lacksConfirm() ? 'unconfirmed' : shared ? 'shared' : 'limit';
    return { ...hold, reason, count: due - released, live, since: before?.since ?? endedAt! };
  }

  #finish(scan: ScanDraft, hold: Hold | undefined, out: ScanOutput, doubt?: string): void {
    const { number, startedAt, endedAt, found, repaired, missed, deleted, orphaned } = scan;
    const lastScan = { number, startedAt, endedAt: endedAt!, found, repaired, missed, deleted, doubt, orphaned };
    Object.assign(this.#mirror, { scan: undefined, lastScan, hold });
    this.#forgetWalk(out);
  }
}
