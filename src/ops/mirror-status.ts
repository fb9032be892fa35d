import { readRoundMirror } from '../children/round-mirror.js';
import { type Hold, type Mirror, type ScanCounts, readMirror } from '../core/checkpoint/mirror.js';
import type { Store } from '../core/checkpoint/store.js';
import { readWalk } from '../core/checkpoint/walk.js';
import type { Requests } from '../core/contracts/mirror.js';
import { releasedUpTo } from '../core/reconcile/holds.js';
import { walkStamp } from '../core/reconcile/open-mirror.js';

/** One scan of `reconcile`. Its times are ISO times, by the API's clock. */
export interface ScanStatus {
  /** Scans are numbered from 1. The first walk, which fills the index, is number 0. */
  readonly number: number;
  readonly startedAt: string;
  /** Absent while it is reading the list. */
  readonly endedAt: string | undefined;
  readonly found: number;
  readonly repaired: number;
  /** The rows that it did not find, those that it deleted included. */
  readonly missed: number;
  readonly deleted: number;
  /** The code of the warning for which it counted no row as missing. */
  readonly incomplete: string | undefined;
}

/** Deletes that wait for `releaseDeletes`. */
export interface HeldDeletes {
  readonly count: number;
  /**
   * `empty`: the scan found no row. `limit`: more than `maxDeletes` were due. `unconfirmed`: `confirm` was out of reach.
   * `shared`: another child of `syncChildren` may have the same ids in the same destination.
   */
  readonly reason: 'empty' | 'limit' | 'unconfirmed' | 'shared';
  /** An ISO time. */
  readonly since: string;
  /** Whether they have been released, and wait only for the next scan. */
  readonly released: boolean;
}

/** Where `reconcile` stands. For a `syncChildren` it has only `liveIds` and `held`, which are sums over the children. */
export interface MirrorStatus {
  /** The ids of the index that are not deleted. */
  readonly liveIds: number;
  /** The scan that is under way. */
  readonly scan?: ScanStatus | undefined;
  readonly lastScan?: ScanStatus | undefined;
  /** When `every` makes the next scan due, as an ISO time. Absent before the first, and while one is under way. */
  readonly nextScanAt?: string | undefined;
  /** Whether a `requestScan` waits for its scan to begin. */
  readonly scanRequested?: boolean | undefined;
  /** Set if walks have run without `reconcile` since, so that the index is out of date. */
  readonly outdated?: boolean | undefined;
  readonly held: HeldDeletes | undefined;
}

/** What `Store.read` has loaded. */
export type StateWithRequests = Pick<Store, 'state' | 'requests'>;

function iso(ms: number): string {
  return new Date(ms).toJSON();
}

function toScanStatus(scan: ScanCounts & { endedAt?: number | undefined; doubt?: string | undefined }): ScanStatus {
  const { number, startedAt, endedAt, found, repaired, missed, deleted, doubt } = scan;
  const times = { startedAt: iso(startedAt), endedAt: endedAt === undefined ? undefined : iso(endedAt) };
  return { number, ...times, found, repaired, missed, deleted, incomplete: doubt };
}

function toHeld(hold: Hold | undefined, { release }: Requests): HeldDeletes | undefined {
  if (!hold) return undefined;
  const { count, reason, since, series, number } = hold;
  return { count, reason, since: iso(since), released: releasedUpTo(series, [release]) >= number };
}

function isAnswered({ answered = '' }: Mirror, request: string): boolean {
  return answered.split(' ').includes(request);
}

/** `undefined` if `reconcile` has never run under this name. */
export function mirrorStatus({ state, requests }: StateWithRequests): MirrorStatus | undefined {
  const mirror = readMirror(state);
  if (!mirror) {
    const round = readRoundMirror(state);
    return round && { liveIds: round.live, held: toHeld(round.hold, requests) };
  }
  const { scan, lastScan, rules } = mirror;
  return {
    liveIds: mirror.live,
    scan: scan && toScanStatus(scan),
    lastScan: lastScan && toScanStatus(lastScan),
    nextScanAt: (lastScan && !scan && iso(lastScan.endedAt + rules.every)) || undefined,
    scanRequested: requests.scan !== undefined && !isAnswered(mirror, requests.scan),
    ...(mirror.walk !== undefined && mirror.walk !== walkStamp(readWalk(state)) && { outdated: true }),
    held: toHeld(mirror.hold, requests),
  };
}
