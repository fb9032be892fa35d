import type { MonoTypeOperatorFunction } from 'rxjs';
import { Dedupe, type DedupeRules } from '../src/core/dedupe/dedupe.js';
import { type AnyField, type Field, type Fields, fieldList, fieldName, getter } from '../src/core/values/field.js';
import { type Order, readMark } from '../src/core/checkpoint/watermark.js';
import {
  type Duration,
  badOption,
  checkOptions,
  toChoice,
  toCount,
  toMilliseconds,
} from '../src/core/values/options.js';
import type { IdInfo, Page } from '../src/core/pipeline/page.js';
import type { BuiltInRun } from '../src/core/pipeline/operator-run.js';
import { statefulOperator } from '../src/core/pipeline/statefulOperator.js';
import { toIgnoredPaths } from '../src/core/dedupe/content.js';
import { type Scale, checkZone, scaleDecimal } from '../src/core/values/time.js';
import { versionReader } from '../src/core/dedupe/version.js';
import { ScanReader } from '../src/core/dedupe/scan-reader.js';
import { idReader } from '../src/core/values/ids.js';

export interface DedupeOptions<T> {
  /** What identifies a record: one field or several. */
  readonly id: Fields<T>;
  /** A time or a sequence number that grows whenever a record changes. Without it, versions are kept for one walk. */
  readonly time?: Field<T> | undefined;
  /**
   * How long after its own time a record can become visible. Default: `'1m'`. On a sequence it is a count, default 0; in
   * `'asc'` order it must also cover the values written during one walk.
   */
  readonly lookback?: Duration | undefined;
  /** The order of `time` in the list. Default: the paginator's, if its key starts with `time`; else `'any'`. */
  readonly order?: 'asc' | 'desc' | 'any' | undefined;
  /** Reads numbers, and their decimal text, as epoch times. Default: they are a sequence with no clock. */
  readonly unit?: 's' | 'ms' | 'us' | 'ns' | undefined;
  /** The zone of times that name none, such as `'UTC'` or `'America/Chicago'`. Default: such a time is a `BAD_RECORD`. */
  readonly zone?: string | undefined;
  /** What tells two changes with one time apart: fields, or `'content'` for the whole record. Default: nothing. */
  readonly version?: Fields<T> | 'content' | undefined;
  /**
   * Dotted paths to leave out of a record's content, such as a link that is signed anew in each response. A path into an
   * array applies to each item. It needs `version: 'content'`, or a feed. Default: none.
   */
  readonly ignore?: readonly string[] | undefined;
  /** The most versions to remember; the run fails with `STATE_LIMIT` rather than forget one. Default: 2,000,000. */
  readonly maxVersions?: number | undefined;
}

const NAME = 'dedupeByWatermark';

function lookbackReader(lookback: Duration | undefined): (scale: Scale) => bigint {
  const ms = toMilliseconds(NAME, 'lookback', lookback ?? '1m');
  const ticks = scaleDecimal(Math.ceil(ms), 6);
  if (ticks === undefined || ms > 1e14) throw badOption(NAME, 'lookback', 'at most 1e14', lookback);
  return (scale) => {
    if (scale === 'time') return ticks;
    if (typeof lookback !== 'string') return scaleDecimal(lookback ?? 0, 9)!;
    throw badOption(
      NAME,
      'lookback',
      'a count, as the times are a sequence with no clock (for epoch times, set unit)',
      lookback,
    );
  };
}

/**
 * Delivers each version of a record once, across rewinds, crashes and walks, and makes each walk start at the floor.
 *
 * At or above the floor, a record is dropped only if its version (id, time and `version`) was committed. Below the
 * floor it is dropped and counted as `belowFloor`. The floor stays `lookback` behind both the records read and the
 * start of the walk, so ties, late rows, unordered pages and future-dated rows lose nothing.
 *
 * The floor moves only on evidence. Now and then, a control request checks that the API still lists a record that was
 * committed; if it does not, the walk warns and leaves the floor where it was. `docs/guarantees.md` has the rules.
 *
 * A declared order is checked on every page (`ORDER_VIOLATION`). A record with no id or no readable time is a
 * `BAD_RECORD`, or a dead letter. In a sync-token feed, a record with no time is a tombstone and passes.
 *
 * @example
 * pipe(
 *   cursorPaginate(api, { next: 'next_cursor' }),
 *   dedupeByWatermark({ time: 'updatedAt', id: 'id', order: 'asc', lookback: '5m' }),
 * );
 */
export function dedupeByWatermark<T>(options: DedupeOptions<NoInfer<T>>): MonoTypeOperatorFunction<Page<T>> {
  checkOptions(NAME, options, ['id', 'time', 'lookback', 'order', 'unit', 'zone', 'version', 'ignore', 'maxVersions']);
  const { unit, zone, order, maxVersions = 2_000_000 } = options;
  const time: AnyField | undefined = options.time;
  const id = fieldList(NAME, 'id', options.id);
  const given: AnyField | readonly AnyField[] | undefined = options.version;
  const version = given === undefined || given === 'content' ? given : fieldList(NAME, 'version', given);
  if (order !== undefined) toChoice(NAME, 'order', order, ['asc', 'desc', 'any']);
  if (unit !== undefined) toChoice(NAME, 'unit', unit, ['s', 'ms', 'us', 'ns']);
  if (zone !== undefined) checkZone(NAME, zone);
  const ignore = toIgnoredPaths(NAME, options.ignore);
  const refuseIgnore = (): never => {
    throw badOption(NAME, 'ignore', "left out unless version is 'content'", options.ignore);
  };
  if (ignore.length > 0 && typeof version === 'object') refuseIgnore();
  const getTime = time === undefined ? undefined : getter(NAME, 'time', time);
  const rules: DedupeRules = {
    readVersion: versionReader(NAME, { id, time, version, ignore, unit, zone }),
    timed: time !== undefined,
    versioned: version !== undefined,
    ignored: version === 'content' ? ignore : undefined,
    zone,
    spellingOf: ({ entry }) => getTime!(entry.peek()),
    // A Set holds 2^24 entries at most.
    maxVersions: Math.min(toCount(NAME, 'maxVersions', maxVersions, 1), 16_000_000),
    hasLookback: options.lookback !== undefined,
    lookbackOn: lookbackReader(options.lookback),
  };
  const identity = {
    id: id.map(fieldName),
    time: time && fieldName(time),
    version: typeof version === 'object' ? version.map(fieldName) : version,
    unit,
    zone,
  };

  const readId = idReader(NAME, id);
  const ids: IdInfo = {
    timed: rules.timed,
    idOf(record) {
      try {
        return readId(record);
      } catch {
        return undefined;
      }
    },
  };

  const create = (run: BuiltInRun, first: Page<T>): Dedupe | ScanReader | undefined => {
    const { key, direction = 'any', feed } = first.origin.pager;
    if (ignore.length > 0 && version === undefined && !feed) refuseIgnore();
    const walkOrder: Order = time === undefined ? 'any' : (order ?? (key?.[0] === time ? direction : 'any'));
    const describe = (declared: Order): string => JSON.stringify({ ...identity, order: declared });
    // An unordered walk has stored every version, so it can go on in a declared order, as after a STATE_LIMIT.
    if (walkOrder !== 'any' && !run.isSlice && readMark(run.committed)?.coverage?.order === 'any')
      run.allowChange(NAME, describe('any'), describe(walkOrder));
    run.claim(NAME, describe(walkOrder));
    const { kind } = first.origin.phase;
    if (kind === 'scan') return new ScanReader(rules, walkOrder, run, first);
    return kind === 'poll' ? new Dedupe(rules, walkOrder, run, first) : undefined;
  };
  return statefulOperator<T>(
    {
      name: NAME,
      start(run) {
        let hasBegun = false;
        let body: ReturnType<typeof create>;
        return (page, out) => {
          if (!hasBegun) body = create(run, page);
          hasBegun = true;
          out.annotate({ ids });
          return body?.apply(page, out, ids);
        };
      },
    },
    { sequential: true, perWalk: true },
  );
}
