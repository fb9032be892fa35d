import { type Coverage, type Mark, type Order, markChange, readMark } from '../checkpoint/watermark.js';
import { type RecordEntry, peekEntry } from '../contracts/entry.js';
import type { BuiltInOutput } from '../pipeline/operator-output.js';
import type { BuiltInRun } from '../pipeline/operator-run.js';
import type { AlignedPage, IdInfo, Page, Rejection } from '../pipeline/page.js';
import type { ScanPhase } from '../pipeline/phase.js';
import { peekRecords } from '../values/lazy-list.js';
import { SECOND, type Scale, highest } from '../values/time.js';
import type { VersionReader } from './version.js';

interface ScanRules {
  readonly readVersion: VersionReader;
  lookbackOn(scale: Scale): bigint;
}

/** A scan's own mark. Once a record has been out of order, its edge proves nothing, and a rewind reads everything again. */
interface ScanMark extends Mark {
  readonly disordered?: boolean | undefined;
  readonly mapsIds?: boolean | undefined;
}

/** Whether an earlier operator gives the records their ids. `undefined` if no record of the page has one. */
function mapsIds(page: Page<unknown>, ids: IdInfo): boolean | undefined {
  const passed = peekRecords(page).flatMap((record) => ids.idOf(record) ?? []);
  if (passed.length === 0) return undefined;
  const sent = new Set(peekRecords(page.response).map((record) => ids.idOf(record)));
  return passed.some((id) => !sent.has(id));
}

/** Whether a record was rejected before an earlier operator could give it its id. */
function hidesRejectedId({ rejected, response }: Page<unknown>, ids: IdInfo, isMapped: boolean | undefined): boolean {
  if (isMapped === false) return false;
  return rejected
    .map(({ entry }) => peekEntry(entry))
    .some((record) => ids.idOf(record) === undefined || (isMapped && peekRecords(response).includes(record)));
}

/**
 * What `dedupeByWatermark` does on the pages of a scan, for one run. It reads ids and times, and notes how far the scan
 * has come, for its rewinds and result caps. It drops only what is out of range, and remembers no version.
 */
export class ScanReader {
  readonly #rules: ScanRules;
  readonly #phase: ScanPhase;
  readonly #order: Order;
  readonly #run: BuiltInRun;
  readonly #isSinceMisread: boolean;
  readonly #coverage: { -readonly [K in keyof Coverage]: Coverage[K] };
  #scale: Scale | undefined;
  #disordered: boolean | undefined;
  #mapsIds: boolean | undefined;

  constructor(rules: ScanRules, order: Order, run: BuiltInRun, { walk, origin }: Page<unknown>) {
    const stored: ScanMark | undefined = readMark(run);
    this.#rules = rules;
    this.#phase = origin.phase as ScanPhase;
    this.#order = order;
    const polled = readMark(run.committed);
    this.#run = run;
    this.#isSinceMisread = polled?.doubt === 'SINCE_MISREAD';
    this.#scale = stored?.scale ?? polled?.scale;
    this.#disordered = stored?.disordered;
    this.#mapsIds = stored?.mapsIds;
    // Windows go from old to new, so only the records within each are newest first.
    const orders = order === 'desc' && walk.window ? ({ order: 'any', windowOrder: order } as const) : { order };
    this.#coverage = { walk: walk.id, pass: walk.pass, ...stored?.coverage, ...orders };
  }

  apply<T>(page: AlignedPage<T>, out: BuiltInOutput<T>, ids: IdInfo): void {
    const { since, until } = this.#phase;
    if (this.#coverage.pass !== page.walk.pass)
      Object.assign(this.#coverage, { pass: page.walk.pass, last: undefined });
    const entries: RecordEntry<T>[] = [];
    const rejected: Rejection[] = [];
    const outOfRange: string[] = [];
    let passed = 0;
    for (const listed of page.entries) {
      const reading = this.#rules.readVersion(listed, false);
      const { entry } = reading;
      if ('reason' in reading) {
        rejected.push(reading);
        continue;
      }
      const { time, scale } = reading;
      if (time !== undefined && scale !== (this.#scale ??= scale)) {
        rejected.push({ entry, reason: `its time is a ${scale}, where earlier records had a ${this.#scale}` });
        continue;
      }
      if (time !== undefined && !page.origin.repeat) this.#follow(time);
      const isBelow = time !== undefined && since !== undefined && time < since.ticks;
      const isAbove = time !== undefined && until !== undefined && time >= until.ticks;
      if (this.#order === 'desc' ? isBelow : isAbove) passed++;
      if (isBelow || isAbove) outOfRange.push(entry.id!);
      else entries.push(entry);
    }
    // One stray record must not end a scan, so it takes a whole page beyond the range.
    const hasPassedRange = passed > 1 && passed === page.entries.length;
    if (hasPassedRange && this.#coverage.order !== 'any' && !this.#disordered && !page.last) out.endWalk();
    // A pass that starts in mid-list relies on since, which the polls have found the API to misread.
    if (this.#isSinceMisread && page.walk.query.since?.ticks !== since?.ticks) this.#run.raiseDoubt('SINCE_MISREAD');
    this.#mapsIds ??= mapsIds(page, ids);
    // Without its id, a rejected record's row cannot be told from one that has gone.
    if (hidesRejectedId(page, ids, this.#mapsIds)) this.#run.raiseDoubt('BAD_RECORD');
    const mark: ScanMark = {
      scale: this.#scale,
      floor: this.#floor(),
      coverage: this.#coverage,
      disordered: this.#disordered,
      mapsIds: this.#mapsIds,
    };
    out.set(...markChange(mark));
    out.setEntries(entries, rejected);
    out.annotate({ ids: { ...ids, outOfRange } });
  }

  #follow(time: bigint): void {
    if (this.#order === 'any') return;
    const coverage = this.#coverage;
    const isBehind = (other: bigint | undefined): boolean =>
      other !== undefined && (this.#order === 'asc' ? time < other : time > other);
    if (isBehind(coverage.last)) this.#disordered = true;
    coverage.last = time;
    if (this.#disordered) coverage.edge = undefined;
    else if (!isBehind(coverage.edge)) coverage.edge = time;
  }

  /** Where a rewind starts. It reaches back, because an API may leave out the records at `since` itself. */
  #floor(): bigint | undefined {
    const { order, edge } = this.#coverage;
    if (order !== 'asc' || edge === undefined) return undefined;
    return highest(edge - highest(this.#rules.lookbackOn(this.#scale!), SECOND), this.#phase.since?.ticks);
  }
}
