import { type State, readMeta } from '../checkpoint/codec.js';
import { queryOrder, readMark } from '../checkpoint/watermark.js';
import type { RecordEntry } from '../contracts/entry.js';
import type { AlignedPage, Page, Rejection } from '../pipeline/page.js';
import { PageSyncError } from '../values/errors.js';
import { SECOND, type Scale, formatPoint, roundDown } from '../values/time.js';
import type { MarkDraft } from './draft.js';
import type { FeedReversions } from './feed-reversions.js';
import { settledBelow } from './floor.js';
import type { SeenVersions, SeenVersion } from './seen.js';
import type { VersionReader } from './version.js';

/** What became of one page's records. */
export interface Classified<T> {
  readonly fresh: (SeenVersion & { readonly entry: RecordEntry<T> })[];
  /** All versions that have a time, new or not, if they were asked for. */
  readonly read: SeenVersion[] | undefined;
  readonly rejected: Rejection[];
  duplicates: number;
  belowFloor: number;
  nearFloor: number;
  pastUntil: number;
  /** Whether the order proves that no later page can be in range. */
  passedRange: boolean;
  /** The time that all of the page's records have, if there is one and some of them are new. */
  tied?: { readonly time: bigint; readonly lastId: string } | undefined;
}

export interface ClassifyContext {
  readonly readVersion: VersionReader;
  readonly mark: MarkDraft;
  readonly seen: SeenVersions;
  readonly committed: State;
  readonly reversions: FeedReversions | undefined;
  /** Whether to fill `read`. */
  readonly listsAll: boolean;
  /** Called with the first time that the list has ever shown. */
  useScale(scale: Scale): void;
}

export function rangeMismatch(scale: Scale): PageSyncError {
  const remedy =
    scale === 'time'
      ? 'Pass them as a Date or an ISO string.'
      : 'Pass them as numbers, or set unit if the records hold epoch times.';
  return new PageSyncError(
    'BAD_OPTIONS',
    `since and until do not fit the records, whose time field is a ${scale}. ${remedy}`,
  );
}

/** Throws unless the record is to blame for a scale that differs: that takes records of this pipeline to compare with. */
function checkScale(scale: Scale, { committed, mark }: ClassifyContext): void {
  const stored = readMark(committed)?.scale;
  if (stored && !readMeta(committed)?.identity) {
    throw new PageSyncError(
      'STATE_MISMATCH',
      `The stored floor is a ${stored}, but the records' times are a ${scale}. Run "pagesync reset", or "pagesync reset --accept --to" with a ${scale}.`,
    );
  }
  if (mark.watermark === undefined && (mark.floor ?? mark.until) !== undefined) throw rangeMismatch(scale);
}

/** Checks the declared order, and moves the edge. Only a record that is known to be a repeat may be out of order. */
function follow({ coverage, scale }: MarkDraft, time: bigint, isRepeat: boolean, page: Page<unknown>): boolean {
  const { last, edge } = coverage;
  const ascending = coverage.order === 'asc';
  if (last !== undefined && (ascending ? time < last : time > last)) {
    if (isRepeat) return false;
    const [found, before] = [time, last].map((ticks) => formatPoint({ scale: scale!, ticks }));
    throw new PageSyncError(
      'ORDER_VIOLATION',
      `On page ${page.walk.depth} of the walk, a record at ${found} came after one at ${before}, though the order is '${queryOrder(coverage)}'. Make the API sort by that time, or give dedupeByWatermark order: 'any'.`,
    );
  }
  coverage.last = time;
  if (coverage.order !== 'any' && (edge === undefined || (ascending ? time > edge : time < edge))) coverage.edge = time;
  return true;
}

/** A test of whether a time lies where every version has been delivered, though none is stored. */
function deliveredTest(mark: MarkDraft): ((time: bigint) => boolean) | undefined {
  const { order, edge } = mark.coverage;
  // Newest first, every version between the edge and the settled time has been read.
  const below = order === 'desc' && edge !== undefined ? settledBelow(mark, mark.watermark) : undefined;
  const spans = [...(mark.spans ?? []), ...(below === undefined ? [] : [{ above: edge!, below }])];
  return spans.length === 0 ? undefined : (time) => spans.some((span) => time > span.above && time < span.below);
}

/** Sorts a page's records into new versions and those that are dropped, and follows their order in the mark. */
export function classify<T>(page: AlignedPage<T>, context: ClassifyContext): Classified<T> {
  const { mark, reversions, readVersion } = context;
  const { floor, until } = mark;
  const { order } = mark.coverage;
  const isSorted = queryOrder(mark.coverage) !== 'any';
  const classified: Classified<T> = {
    fresh: [],
    read: context.listsAll ? [] : undefined,
    rejected: [],
    duplicates: 0,
    belowFloor: 0,
    nearFloor: 0,
    pastUntil: 0,
    passedRange: false,
  };
  const isKnown = context.seen.testWith(classified.fresh);
  const wasDelivered = deliveredTest(mark);
  const feed = page.origin.pager.feed === true;
  let endsBehind: bigint | undefined;
  let firstTime: bigint | undefined;
  let lastId: string | undefined;
  let isTied = true;

  for (const entry of page.entries) {
    const reading = readVersion(entry, feed);
    if ('reason' in reading) {
      classified.rejected.push(reading);
      continue;
    }
    const version = reversions?.number(reading) ?? reading;
    const { time, scale } = version;
    let known = isKnown(version);
    if (time !== undefined) {
      if (mark.scale === undefined) context.useScale(scale!);
      if (scale !== mark.scale) {
        checkScale(scale!, context);
        classified.rejected.push({
          entry: version.entry,
          reason: `its time is a ${scale}, where earlier records had a ${mark.scale}; for epoch times, set unit`,
        });
        continue;
      }
      classified.read?.push(version);
      lastId = version.entry.id;
      isTied &&= time === (firstTime ??= time);
      const inOrder = isSorted && follow(mark, time, known || page.origin.repeat, page);
      endsBehind = inOrder || !isSorted ? undefined : time;
      if (until !== undefined && time >= until) {
        classified.passedRange ||= inOrder && order === 'asc';
        classified.pastUntil++;
        continue;
      }
      if (floor !== undefined && time < floor) {
        classified.passedRange ||= inOrder && order === 'desc';
        classified.belowFloor++;
        if (scale === 'time' && time >= roundDown(floor, SECOND)) classified.nearFloor++;
        continue;
      }
      known ||= wasDelivered?.(time) ?? false;
    }
    if (known) classified.duplicates++;
    else classified.fresh.push(version);
  }
  // A page of old records that ends behind the pass is a replay, whose token may lead back there. The order goes on from it.
  if (endsBehind !== undefined && classified.fresh.length === 0) mark.coverage.last = endsBehind;
  if (isTied && firstTime !== undefined && classified.fresh.length > 0 && page.entries.length > 1)
    classified.tied = { time: firstTime, lastId: lastId! };
  return classified;
}
