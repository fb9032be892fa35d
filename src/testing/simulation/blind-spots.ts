import { isDeepStrictEqual } from 'node:util';
import type { Collection, Version } from '../api/collection.js';
import type { ServedRequest } from './environment.js';

/** A way to go wrong that a sync cannot notice. `docs/guarantees.md` lists each under "What it cannot see". */
export type BlindSpot =
  | 'a change that keeps its time'
  | 'a check that never fits the budget'
  | 'a clock that is set back between two polls'
  | 'a filter on the creation time'
  | 'an empty page that passes for the end'
  | 'an outage that takes too old a since'
  | 'a token that hides an offset'
  | 'another list in the middle of a walk'
  | 'a record at exactly an exclusive since'
  | 'a since that is raised past only some witnesses'
  | 'ties in no stable order'
  | 'the first repeats of a volatile field';

/** What the client could have known, and the truth beside it. */
export interface LossFacts {
  readonly collection: Collection;
  /** Every page served, in order. */
  readonly exchanges: readonly ServedRequest[];
  readonly replacedMidWalk: number;
  /** Whether the store has taken back a commit that held a warning about the clock. */
  readonly lostClockWarning: boolean;
  /** The stretches, in epoch milliseconds, that the floor passed in walks that warned with `CHECK_STARVED`. */
  readonly unchecked: readonly (readonly [from: number, to: number])[];
}

type BlindSpotTest = (lost: Version, evidence: LossFacts) => boolean;

/** Whether a request was the only one of its run, and an outage had emptied the same request of an earlier run. */
function endsAsBefore(exchanges: readonly ServedRequest[], index: number): boolean {
  const { run, query } = exchanges[index]!;
  const isSame = (earlier: ServedRequest): boolean =>
    earlier.listing.fault === 'outage' && isDeepStrictEqual({ ...earlier.query, since: 0 }, { ...query, since: 0 });
  return exchanges.filter((one) => one.run === run).length === 1 && exchanges.slice(0, index).some(isSame);
}

/** The blind spots in which a record is lost. */
const TESTS: Readonly<Partial<Record<BlindSpot, BlindSpotTest>>> = {
  'a change that keeps its time': (lost, { collection }) =>
    collection.ledger.some(({ id, time, silent }) => silent && id === lost.id && time === lost.time),

  // A response showed a later time than the clock that then dated the record, and no later run saw a clock that early.
  'a clock that is set back between two polls': (lost, { exchanges, lostClockWarning }) =>
    exchanges.some(
      ({ versions, listing }) => versions <= lost.serial && listing.date > lost.madeAt + lost.clockAhead,
    ) &&
    (lostClockWarning ||
      !exchanges.some(({ versions, listing, run }) => versions > lost.serial && run.done && listing.date <= lost.time)),

  'a filter on the creation time': (lost, { collection }) =>
    collection.settings.since.field === 'created' && lost.created < lost.time,

  // After a short page, an empty one is how a list usually ends. So is one at which two walks end, with no room to check.
  'an empty page that passes for the end': (lost, { collection, exchanges }) =>
    exchanges.some(({ versions, listing, continues }, index) => {
      if (versions <= lost.serial || !continues || listing.fault !== 'outage') return false;
      if (endsAsBefore(exchanges, index)) return true;
      const before = exchanges.slice(0, index).findLast((earlier) => earlier.listing.more);
      return before !== undefined && before.listing.rows.length < collection.settings.pageSize!;
    }),

  // The API would have refused or raised that `since`, so its empty answer passed for proof that the list was quiet.
  'an outage that takes too old a since': (lost, { collection, exchanges }) =>
    exchanges.some(
      ({ versions, query: { since = Infinity }, listing }) =>
        versions > lost.serial &&
        listing.fault === 'outage' &&
        since <= lost.time &&
        since < listing.date - collection.settings.since.maxAge,
    ),

  'a token that hides an offset': (lost, { collection, exchanges }) =>
    collection.settings.offsetTokens &&
    exchanges.some(({ versions, continues }) => versions > lost.serial && continues),

  // The walk had seen a witness on an earlier page, so it takes the new records for the old list's.
  'another list in the middle of a walk': (lost, { replacedMidWalk }) => lost.serial >= replacedMidWalk,

  'a record at exactly an exclusive since': (lost, { collection, exchanges }) =>
    collection.settings.since.exclusive &&
    exchanges.some(({ versions, query }) => versions > lost.serial && query.since === lost.time),

  // The first answer that left the record out brought one that had been served before, as if the rest were deleted.
  'a since that is raised past only some witnesses': (lost, { collection, exchanges }) => {
    const { tooOld, maxAge } = collection.settings.since;
    const at = exchanges.findIndex(
      ({ versions, query, listing }) =>
        versions > lost.serial && (query.since ?? Infinity) <= lost.time && listing.date - maxAge > lost.time,
    );
    if (tooOld !== 'raised' || at < 0) return false;
    // The earlier pages of that walk were its witnesses.
    if (exchanges[at]!.midWalk) return true;
    const served = new Set(exchanges.slice(0, at).flatMap(({ listing }) => listing.rows));
    return exchanges
      .slice(at)
      .some(
        ({ query, listing }) =>
          query.since === exchanges[at]!.query.since && listing.rows.some((row) => served.has(row)),
      );
  },

  'ties in no stable order': (lost, { collection }) =>
    collection.settings.unstableTies && collection.ledger.some(({ id, time }) => id !== lost.id && time === lost.time),

  'a check that never fits the budget': (lost, { unchecked }) =>
    unchecked.some(([from, to]) => lost.time >= from && lost.time < to),
};

/** The blind spot that accounts for a lost version, if one does. */
export function blindSpotOf(lost: Version, evidence: LossFacts): BlindSpot | undefined {
  return (Object.keys(TESTS) as BlindSpot[]).find((name) => TESTS[name]!(lost, evidence));
}
