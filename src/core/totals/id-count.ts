import { digest } from '../values/json.js';
import { type StateReader, type StateWriter, decodeState, encodeState } from '../checkpoint/codec.js';
import type { CheckpointKey } from '../checkpoint/keys.js';
import type { Range, Walk } from '../checkpoint/walk.js';

const TOTALS: CheckpointKey = 'total';
const IDS_PREFIX: CheckpointKey = 'total:';

/** A count that fell short of a steady total, so that its range is being read again. */
export interface Shortfall {
  /** Digests of the range that was asked for, and of the ids that came. */
  readonly range: string;
  readonly ids: string;
  /** What the walk's first count found, and the digest of its range. */
  readonly first: { readonly message: string; readonly range: string };
}

/** Asks for the passes after `pass` to be counted from nothing. */
export interface Recount {
  readonly walk: number;
  readonly pass: number;
  readonly shortfall: Shortfall;
}

/** What the API has said of its size during one walk. */
export interface Totals {
  readonly walk: number;
  /** The range that the walk asked for when the count began. */
  readonly range: Range;
  readonly pass: number;
  /** How many pages of that pass have been counted. */
  readonly depth?: number | undefined;
  /** The first total for `range`, and the latest of this pass. */
  readonly first?: number | undefined;
  readonly latest?: number | undefined;
  /** The sum of the falls from one total to the next. */
  readonly fallen: number;
  /** Whether every total so far was the first. */
  readonly fixed: boolean;
  /** Whether every total so far was the first less the ids read, as from an API that counts what follows the key. */
  readonly countsDown: boolean;
  /** Why the ids are not being counted. */
  readonly abandoned?: string | undefined;
  /** The count before this one, if this is a recount. */
  readonly shortfall?: Shortfall | undefined;
}

/** The distinct ids and the totals of one walk, for one run. Ids are stored one chunk a page. */
export class IdCount {
  readonly ids: Set<string> = new Set();
  /** Whether the stored count was of an earlier walk, whose end it never saw. */
  readonly missedEnd: boolean;
  totals: Totals;
  #chunks: string[];
  /** Stored keys that the next page deletes. */
  #obsolete: string[] = [];

  /** `walk` is the walk after the run's first page. */
  constructor(state: StateReader, walk: Walk, recount: Recount | undefined) {
    const stored = decodeState<Totals>(state, TOTALS, (value) => [value.walk, value.pass].every(Number.isInteger));
    this.#chunks = [...state.keys()].filter((key) => key.startsWith(IDS_PREFIX));
    this.missedEnd = stored !== undefined && stored.walk !== walk.id;
    const isRecount = recount?.walk === walk.id && !(stored?.walk === walk.id && stored.pass > recount.pass);
    if (stored?.walk === walk.id && !isRecount) {
      this.totals = stored;
      for (const key of this.#chunks)
        for (const id of decodeState<string[]>(state, key, Array.isArray)!) this.ids.add(id);
      const counted = stored.pass === walk.pass ? stored.depth : 0;
      if (counted !== undefined && walk.depth > counted + 1 && !stored.abandoned)
        this.abandon('some of its pages were read without this operator');
    } else {
      const { id, query: range, pass } = walk;
      const shortfall = isRecount ? recount.shortfall : undefined;
      this.totals = { walk: id, range, pass, fallen: 0, fixed: true, countsDown: true, shortfall };
      this.#forget();
      if (walk.depth > 1) this.abandon('the count began in the middle of the walk');
    }
  }

  /** Whether the count is of less than the walk's first count was. */
  get isNarrowed(): boolean {
    const { shortfall, range } = this.totals;
    return shortfall !== undefined && shortfall.first.range !== digest(encodeState(range));
  }

  /** This count, for a recount to be compared with. */
  toShortfall(message: string): Shortfall {
    const range = digest(encodeState(this.totals.range));
    const ids = digest(JSON.stringify([...this.ids].toSorted()));
    return { range, ids, first: this.totals.shortfall?.first ?? { message, range } };
  }

  abandon(reason: string): void {
    this.totals = { ...this.totals, abandoned: reason };
    this.ids.clear();
    this.#forget();
  }

  /** Notes the total of a response, ahead of its ids. */
  observe(walk: Walk, total: number | undefined, isEmpty: boolean): void {
    let totals: Totals = { ...this.totals, depth: walk.depth };
    const isWhole = encodeState(walk.query) === encodeState(totals.range);
    if (walk.pass !== totals.pass) {
      // The totals of a narrower query say nothing of what happened to the first one's.
      totals = { ...totals, pass: walk.pass, ...(!isWhole && { latest: undefined, fixed: false }), countsDown: false };
    }
    const { first, latest, fixed, countsDown } = totals;
    // Past the end, some APIs give no total and some give 0.
    if (isEmpty && walk.depth > 1 && (total === undefined || (total === 0 && fixed))) {
      this.totals = totals;
    } else if (total === undefined) {
      this.totals = { ...totals, fixed: false, countsDown: false };
    } else {
      const start = first ?? (isWhole ? total : undefined);
      this.totals = {
        ...totals,
        first: start,
        latest: total,
        fallen: totals.fallen + Math.max(0, (latest ?? total) - total),
        fixed: fixed && total === start,
        countsDown: countsDown && total + this.ids.size === start,
      };
    }
  }

  /** Counts a page's ids, and adds to `changes` what stores the count, or with `last` what removes it. */
  count(ids: readonly string[], last: boolean, changes: StateWriter): void {
    const fresh = ids.filter((id) => this.ids.size < this.ids.add(id).size);
    if (last) this.#forget();
    for (const key of this.#obsolete.splice(0)) changes.set(key, null);
    changes.set(TOTALS, last ? null : encodeState(this.totals));
    if (last || fresh.length === 0) return;
    const key = IDS_PREFIX + this.#chunks.length;
    this.#chunks.push(key);
    changes.set(key, JSON.stringify(fresh));
  }

  #forget(): void {
    this.#obsolete = this.#obsolete.concat(this.#chunks);
    this.#chunks = [];
  }
}
