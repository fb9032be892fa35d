import type { Step, Walk } from './walk.js';

export interface Sighting {
  readonly step: Step;
  readonly index: number;
}

/** The identities of a walk's items, counted. */
export interface Census {
  readonly items: number;
  readonly distinct: number;
  readonly unidentified: number;
  /** The items that an earlier page had too. */
  readonly recurrences: readonly (Sighting & { readonly first: Sighting })[];
}

/** The hashes that more than one item has, and 0 if an item has none. A `Set` of all of them is ten times slower. */
function sharedHashes(steps: readonly Step[], items: number): Set<number> {
  const bits = Math.ceil(Math.log2(items + 1)) + 1;
  const table = new Int32Array(2 ** bits);
  const shared = new Set<number>();
  for (const { ids } of steps) noteHashes(ids.hashes, table, 32 - bits, shared);
  return shared;
}

function noteHashes(hashes: Int32Array, table: Int32Array, shift: number, shared: Set<number>): void {
  for (let index = 0; index < hashes.length; index++) {
    const hash = hashes[index]!;
    let slot = Math.imul(hash, 0x9e3779b1) >>> shift;
    while (table[slot] !== 0 && table[slot] !== hash) slot = (slot + 1) & (table.length - 1);
    if (table[slot] === hash) shared.add(hash);
    else table[slot] = hash;
  }
}

export function takeCensus({ steps }: Walk): Census {
  const items = steps.reduce((sum, { ids }) => sum + ids.hashes.length, 0);
  const shared = sharedHashes(steps, items);
  const sieve = new Uint8Array(2 ** Math.ceil(Math.log2(Math.min(shared.size * 64, items) + 1)));
  for (const hash of shared) sieve[hash & (sieve.length - 1)] = 1;
  const firstSeen = new Map<string, Sighting>();
  const recurrences: Census['recurrences'][number][] = [];
  let distinct = items;
  let unidentified = 0;
  const compare = (step: Step): void => {
    const { hashes } = step.ids;
    for (let index = 0; index < hashes.length; index++) {
      if (sieve[hashes[index]! & (sieve.length - 1)] === 0 || !shared.has(hashes[index]!)) continue;
      const id = step.ids.values()[index] as string | undefined;
      const first = firstSeen.get(String(id));
      if (id === undefined) unidentified++;
      else if (!first) firstSeen.set(String(id), { step, index });
      else if (first.step !== step) recurrences.push({ step, index, first });
      if (id === undefined || first) distinct--;
    }
  };
  if (shared.size > 0) steps.forEach(compare);
  return { items, distinct, unidentified, recurrences };
}
