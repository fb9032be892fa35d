import { PageSyncError } from '../values/errors.js';
import { contentDigest, digest } from '../values/json.js';
import { encodeState } from '../checkpoint/codec.js';
import type { LoopMemory, Walk } from '../checkpoint/walk.js';
import { peekItems } from '../values/lazy-list.js';
import type { Step } from './pager.js';

/** Positions and pages that are remembered exactly. A longer cycle is caught within three laps, by the anchor. */
const RECENT = 4096;
/** How many of each outlive the process. */
const STORED = 4;
const MAX_REPEATS = 3;
const MAX_EMPTY_PAGES = 10_000;

function remember(recent: Set<string>, value: string | undefined): void {
  if (value === undefined) return;
  recent.add(value);
  if (recent.size > RECENT) recent.delete(recent.values().next().value!);
}

function stored(before: readonly string[] = [], value: string | undefined): readonly string[] {
  return value === undefined ? before : [...before, value].slice(-STORED);
}

/** Tells pages apart by their length and their two ends, which costs the same for any page size. */
function signatureOf(records: readonly unknown[], given: unknown): string | undefined {
  if (given !== undefined) return digest(encodeState(given));
  try {
    return records.length === 0 ? undefined : contentDigest([records.length, records[0], records.at(-1)]);
  } catch {
    return undefined; // An SDK's objects need not have a JSON form.
  }
}

function loopError(walk: Walk, what: string): PageSyncError {
  return new PageSyncError(
    'PAGINATION_LOOP',
    `At page ${walk.depth + 1} of the walk, ${what}. Check that the source sends the position, under the name that the API expects.`,
  );
}

export type LoopCheck =
  /** The response is an old one. It is safe to drop it and request it again. */
  { readonly stale: PageSyncError } | { readonly repeat: boolean; readonly memory: LoopMemory };

/** Detects repeated positions and pages in one pass. */
export class LoopGuard {
  readonly #positions = new Set<string>();
  readonly #pages = new Set<string>();

  constructor(walk: Walk) {
    for (const page of walk.loop?.pages ?? []) remember(this.#pages, page);
    for (const position of walk.loop?.positions ?? []) remember(this.#positions, position);
    if (walk.position !== undefined) remember(this.#positions, digest(encodeState(walk.position)));
  }

  /** Checks the response to `walk.position`. `deduped` says whether a repeated page would do harm. */
  check(walk: Walk, step: Step<unknown, unknown>, deduped: boolean): LoopCheck {
    const { next } = step;
    const records = peekItems(step.records);
    const before = walk.loop ?? { repeats: 0, empties: 0 };
    const position = next === undefined ? undefined : digest(encodeState(next));
    const page = signatureOf(records, step.signature);
    const repeat = page !== undefined && this.#pages.has(page);

    if (position !== undefined && (this.#positions.has(position) || position === before.anchor)) {
      const error = loopError(walk, 'the API named as next a position that the walk has already been at');
      // New records under an old position may come from a cursor that moves on the server: a second request would skip them.
      if (repeat || records.length === 0) return { stale: error };
      throw error;
    }
    const repeats = repeat ? before.repeats + 1 : page === undefined ? before.repeats : 0;
    if (repeats > (deduped ? MAX_REPEATS : 0))
      throw loopError(walk, 'the API sent the same records for another position');
    const empties = records.length === 0 ? before.empties + 1 : 0;
    if (empties > MAX_EMPTY_PAGES && next !== undefined)
      throw loopError(walk, `the API has sent ${MAX_EMPTY_PAGES} empty pages in a row`);

    remember(this.#positions, position);
    remember(this.#pages, page);
    const anchor = Number.isInteger(Math.log2(walk.depth + 1)) ? position : before.anchor;
    const [positions, pages] = [stored(before.positions, position), stored(before.pages, page)];
    return { repeat, memory: { anchor, positions, pages, repeats, empties } };
  }
}
