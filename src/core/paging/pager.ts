import type { PageSyncError } from '../values/errors.js';
import type { Untyped } from '../values/field.js';
import { type Duration, badOption, toCount, toMilliseconds } from '../values/options.js';
import type { Attempt } from '../contracts/attempt.js';
import type { PagerInfo } from '../contracts/pager-info.js';
import type { Rejection } from '../pipeline/page.js';
import type { Run } from '../pipeline/run.js';
import type { PageRequest, SourceResponse } from '../contracts/source.js';
import type { Walk } from '../checkpoint/walk.js';

export interface CapOption<Body = Untyped> {
  /**
   * The most rows that the API returns for one query, or a function that says from the body that this limit was hit.
   * The walk then queries again from the last time, which takes `dedupeByWatermark` with an `order`. Default: none.
   */
  readonly cap?: number | ((body: Body) => boolean) | undefined;
}

export function checkCap(owner: string, cap: CapOption['cap']): CapOption['cap'] {
  return cap === undefined || typeof cap === 'function' ? cap : toCount(owner, 'cap', cap, 1);
}

export interface RangeOption {
  /**
   * The longest range that the API takes in one query, at least `'1s'`. Every request then has `since` and `until`, and
   * the walk goes from window to window, through empty ones too. `sync` needs a `since` to start from. Default: no limit.
   */
  readonly maxRange?: Duration | undefined;
}

/** In milliseconds. */
export function toMaxRange(
  owner: string,
  { maxRange, syncToken }: RangeOption & { syncToken?: unknown },
): number | undefined {
  if (maxRange === undefined) return undefined;
  if (syncToken !== undefined)
    throw badOption(owner, 'maxRange', 'left out with syncToken, as a feed has no range', maxRange);
  const ms = toMilliseconds(owner, 'maxRange', maxRange);
  if (ms >= 1000 && ms <= 1e14) return ms;
  throw badOption(owner, 'maxRange', "a duration of at least '1s', such as '30d'", maxRange);
}

/** What a paginator makes of one response. */
export interface Step<T, Position> {
  /** The records to pass on, which may come from `peekRecords`. */
  readonly records: readonly T[];
  /** Where the next request starts, or `undefined` at the confirmed end. It is stored, so it must hold no secret. */
  readonly next: Position | undefined;
  readonly rejected?: readonly Rejection[];
  /** The token that starts the next walk, if this response gave one. */
  readonly syncToken?: unknown;
  /** How many rows into the results this response reached. Default: the sum of the responses' lengths. */
  readonly rows?: number;
  /** What tells this page from any other, as a position does. Default: its length and its two ends, which must be parsed. */
  readonly signature?: unknown;
}

export interface StepContext<Position> {
  /** `undefined` on the first page of a pass. */
  readonly position: Position | undefined;
  readonly walk: Walk;
  /** @internal */
  readonly run: Pick<Run, 'warn' | 'deduplicated' | 'afterSinkCommit'>;
  /** Kept from step to step of one run, for what saves requests but need not be stored. */
  readonly cache: { value?: unknown };
  /** The attempt that gave the response, with its address and redaction. Absent before the request. */
  readonly attempt?: Attempt | undefined;
  /** Whether the response has been found stale so often that it will not be requested again. */
  readonly lastTry?: boolean;
}

/** All that a paginator supplies to the shared loop. It keeps no state outside the position. */
export interface Pager<T, Body, Position> extends Omit<PagerInfo, 'cap'>, CapOption<Body> {
  /** The options that give a stored position its meaning. */
  readonly identity: Readonly<Record<string, unknown>>;
  /** The fields of the request that name this position. They win over the pass's own. */
  request(context: StepContext<Position>): Omit<PageRequest, 'signal'>;
  /** With `stale`, the response is dropped and requested again, twice at most, before that error is raised. */
  step(
    response: SourceResponse<T, Body>,
    context: StepContext<Position>,
  ): Step<T, Position> | { readonly stale: PageSyncError };
}
