import type { CheckpointKey } from '../checkpoint/keys.js';
import { mirrorChange } from '../checkpoint/mirror.js';
import { readMark } from '../checkpoint/watermark.js';
import type { BuiltInOutput } from '../pipeline/operator-output.js';
import type { BuiltInRun } from '../pipeline/operator-run.js';
import type { AlignedPage, Page } from '../pipeline/page.js';
import { INDEX, POLL, type Phase } from '../pipeline/phase.js';
import { PageSyncError } from '../values/errors.js';
import { comparePage } from './compare-page.js';
import type { MirrorDraft } from './draft.js';
import { describeHold } from './holds.js';
import { openMirror, walkStamp } from './open-mirror.js';
import { NAME, type ReconcileRules, type RunRules } from './options.js';
import { RunIndex } from './run-index.js';
import { closeList, noteScanPage } from './scan-end.js';
import { Scanner } from './scanner.js';
import type { StateWriter } from '../checkpoint/codec.js';
import type { Entry } from '../contracts/sink.js';
import { parentIds } from '../values/ids.js';

const DROPPED_SLICES: CheckpointKey = 'dropped-slices';
const SLICES_DROPPED =
  'A reset dropped an unfinished backfill, and only a backfill can reach the ids that its slices delivered. Those whose rows have gone since are never deleted, unless you reset again and run the backfill.';

function refuse(why: string): never {
  throw new PageSyncError('BAD_OPTIONS', `${NAME}: ${why}`);
}

/** Throws unless the operators before `reconcile` give it what it needs. */
function checkPipeline({ ids, mirror, origin }: Page<unknown>, { within }: ReconcileRules, run: BuiltInRun): void {
  if (origin.pager.feed)
    refuse('a feed with a syncToken cannot be read again. It lists its own deletes: pass them on with markDeletes.');
  if (mirror) refuse('a pipeline can have only one.');
  if (!ids)
    refuse(
      'it must come after dedupeByWatermark, which reads the ids. For a list with no time, use dedupeByWatermark({ id }).',
    );
  if (run.round && run.sink().adopt)
    refuse(
      "adopt says that the table is one sync's alone, but each child of syncChildren is a sync, and would delete the rows of the others. Leave adopt out.",
    );
  if (within !== undefined && (!ids.timed || readMark(run)?.scale === 'sequence'))
    refuse(
      'within needs records with a clock time. Give dedupeByWatermark a time, and a unit if it is an epoch number.',
    );
}

/** `reconcile`, for one run. */
export class Reconciler {
  readonly #run: BuiltInRun;
  readonly #rules: RunRules;
  readonly #mirror: MirrorDraft;
  readonly #index: RunIndex;
  readonly #scanner: Scanner;

  constructor(run: BuiltInRun, rules: RunRules, mirror: MirrorDraft) {
    this.#run = run;
    this.#rules = rules;
    this.#mirror = mirror;
    this.#index = new RunIndex(run, mirror);
    this.#scanner = new Scanner(run, rules, mirror, this.#index);
  }

  static async open(run: BuiltInRun, rules: ReconcileRules, first: Page<unknown>): Promise<Reconciler> {
    checkPipeline(first, rules, run);
    return new Reconciler(run, rules, await openMirror(run, rules, first));
  }

  async apply<T>(page: AlignedPage<T>, out: BuiltInOutput<T>): Promise<void> {
    const { kind } = page.origin.phase;
    const indexRows = this.#index.beginPage(page.index);
    const unchanged = kind === 'poll' || kind === 'scan' ? await this.#compare(page, out) : 0;
    const next = kind === 'index' ? await this.#workOnIndex(page, out) : this.#phaseAfter(page, out);
    if (next === 'end') this.#warnOfLastScan();
    out.set(...mirrorChange(this.#mirror));
    out.annotate({ mirror: { indexRows, unchanged }, deletedBy: NAME, next });
  }

  /** Leaves only the changes on the page, and returns how many of its items were none. */
  async #compare<T>(page: AlignedPage<T>, out: BuiltInOutput<T>): Promise<number> {
    const mirror = this.#mirror;
    const { origin } = page;
    const isScan = origin.phase.kind === 'scan';
    const learning = mirror.learning === true;
    const learns = learning && !this.#run.sink().upserts && (isScan || (mirror.filling === true && !mirror.timed));
    const context = {
      isScan,
      now: this.#run.now(),
      scan: mirror.scans,
      generation: mirror.generation,
      misses: mirror.rules.misses,
      learning,
      learns,
    };
    const { entries, deletes, rejected, found, unchanged } = await comparePage(
      page,
      this.#index,
      context,
      this.#rules.digestOf,
    );
    out.setEntries(entries, []);
    out.annotate({ deletes, rejected });
    if (origin.wasRequested) mirror.clockOffset = origin.serverTime - origin.localTime;
    if (learning && (isScan || !mirror.timed)) this.#warnOfHistory();
    if (mirror.filling && this.#run.committed.has(DROPPED_SLICES)) this.#run.warn('INDEX_LEARNED', SLICES_DROPPED);
    if (!isScan) mirror.walk = walkStamp(page.walk);
    else {
      mirror.scan!.found += found;
      mirror.scan!.repaired += entries.length;
      noteScanPage(page, mirror.scan!, mirror.missedTimes);
      this.#forgetWitnesses(entries, out);
    }
    return unchanged;
  }

  async #workOnIndex<T>(page: Page<T>, out: BuiltInOutput<T>): Promise<Phase | 'end' | undefined> {
    const { round } = this.#run;
    if (round?.step === 'void') return this.#voidDigests(round.ids);
    if (round?.step === 'orphan' && this.#run.committedPages() === 0)
      this.#scanner.beginOrphaned(round.now ?? this.#estimateApiClock(), out);
    const { deletes = [], moved = [] } = (await this.#scanner.work(page, out)) ?? {};
    out.annotate({ deletes });
    this.#forgetWitnesses([...deletes, ...moved.map((id) => ({ id }))], out);
    const next = this.#scanner.nextPhase();
    // A later step of a round reads no list.
    if (next !== INDEX) return round && round.step !== 'read' ? 'end' : next;
    return undefined;
  }

  async #voidDigests(ids: readonly string[]): Promise<'end'> {
    for (const [id, row] of await this.#index.get(ids))
      this.#index.set(id, row, { ...row, digest: '', checksum: undefined });
    return 'end';
  }

  /** What follows a page of a walk, or an opening page. */
  #phaseAfter<T>({ origin, last, next, walk }: Page<T>, out: BuiltInOutput<T>): Phase | 'end' | undefined {
    const mirror = this.#mirror;
    const { kind } = origin.phase;
    const now = origin.wasRequested ? origin.serverTime : this.#estimateApiClock();
    if (kind === 'opening' ? mirror.timed : !last || this.#run.isSlice) return kind === 'opening' ? POLL : next;
    if (kind === 'scan') {
      Object.assign(mirror.scan!, { endedAt: now, readUntil: walk.window?.until });
      closeList(mirror.scan!, walk.unsplit);
      return INDEX;
    }
    if (mirror.filling) {
      const counts = { found: walk.touched ? mirror.live : 0, repaired: 0, missed: 0, deleted: 0 };
      mirror.lastScan = { number: mirror.scans, startedAt: walk.startedAt ?? now, endedAt: now, ...counts };
      mirror.filling = undefined;
      if (!mirror.timed && walk.touched) mirror.learning = undefined;
      if (mirror.learning) mirror.lastScan = undefined;
      return 'end';
    }
    this.#scanner.beginIfDue(now, out);
    return this.#scanner.nextPhase();
  }

  #estimateApiClock(): number {
    return this.#run.now() + this.#mirror.clockOffset;
  }

  #forgetWitnesses(changes: readonly Partial<Pick<Entry, 'id' | 'time'>>[], out: StateWriter): void {
    if (changes.length === 0 || !this.#mirror.timed) return;
    const ids = changes.flatMap(({ id, time }) => [id!, ...parentIds(id!)].map((one) => ({ id: one, time })));
    this.#rules.forgetWitnesses(this.#run, out, ids);
  }

  #warnOfHistory(): void {
    const { upserts, adopt } = this.#run.sink();
    const records = upserts
      ? 'so this scan delivers every record again'
      : 'so this scan takes the list as delivered. Rows and edits that were missed before stay missed until "pagesync reset" (resetState) delivers everything again';
    const deletes = adopt ? '' : ' Rows that were deleted before the index knew them are never found.';
    this.#run.warn(
      'INDEX_LEARNED',
      `Records were delivered without reconcile, or under another ignore, ${records}.${deletes}`,
    );
  }

  /** Repeats, at the end of each session, what the last scan has left open. */
  #warnOfLastScan(): void {
    const { hold, lastScan } = this.#mirror;
    // `syncChildren` reports the holds of all children as one.
    if (hold && !this.#run.round) this.#run.warn('DELETES_HELD', describeHold(hold));
    if (lastScan?.doubt === undefined) return;
    this.#run.warn(
      'SCAN_INCOMPLETE',
      `The last scan raised ${lastScan.doubt}, so it may not have read the whole list, and it counted no row as missing. No delete is found until a scan ends without that. Fix its cause, then run "pagesync scan" (requestScan).`,
    );
  }
}
