import type { Id, Step, Walk } from './walk.js';

/** The item at `index` of `step` was first seen on `first`. */
export interface Recurrence {
  readonly first: Step;
  readonly step: Step;
  readonly index: number;
}

/** The identities of a walk's items, counted. */
export interface Census {
  readonly items: number;
  readonly distinct: number;
  readonly unidentified: number;
  readonly recurrences: readonly Recurrence[];
}

export function takeCensus({ steps }: Walk): Census {
  const firstSeen = new Map<Id, Step>();
  const recurrences: Recurrence[] = [];
  let items = 0;
  let unidentified = 0;
  for (const step of steps) {
    const { ids } = step;
    items += ids.length;
    for (let index = 0; index < ids.length; index++) {
      const id = ids[index];
      const first = id === undefined ? undefined : firstSeen.get(id);
      if (id === undefined) unidentified++;
      else if (!first) firstSeen.set(id, step);
      else if (first !== step) recurrences.push({ first, step, index });
    }
  }
  return { items, distinct: firstSeen.size, unidentified, recurrences };
}
