import type { QueryParameters } from '../template.js';
import { type Rival, contradicts } from './change-time.js';
import type { ProbedList, ListedRecord } from './list.js';
import type { VerifiedPaging } from './verify-paging.js';
import { type TrialWalk, hasTokens, walk } from './walk.js';

/** One filtered walk, compared with the reference as far as both went. */
export interface Trial {
  readonly walk: TrialWalk;
  readonly returned: readonly ListedRecord[];
  readonly left: readonly ListedRecord[];
}

/** Walks the list with a filter. `undefined` if the API refuses it, or it upsets the paging. */
export async function runTrial(
  list: ProbedList,
  verified: VerifiedPaging,
  query: QueryParameters,
  requests: number,
): Promise<Trial | undefined> {
  const { paging, reference } = verified;
  const first = { ...verified.query, ...query };
  const made = await walk(list, paging, first, requests, true);
  if (made.fault) return undefined;
  const places = new Map(reference.rows.map(({ id }, index) => [id, index]));
  const indexes = list.settled(made.rows).map(({ id }) => places.get(id) ?? Infinity);
  const inOrder = indexes.every((place, index) => index === 0 || place >= indexes[index - 1]!);
  // Some APIs sort another way once they filter. That upsets a paginator that has a key, and a partial comparison.
  if (!inOrder && !(hasTokens(paging) && made.ending)) return undefined;
  const compared = list.settled(reference.rows.slice(0, made.ending ? undefined : (indexes.at(-1) ?? -1) + 1));
  const came = new Set(made.rows.map(({ id }) => id));
  return {
    walk: made,
    returned: compared.filter(({ id }) => came.has(id)),
    left: compared.filter(({ id }) => !came.has(id)),
  };
}

/** Whether a trial has kept one row and left out another that a rival would have ranked the other way. */
export function separates(rival: Rival, { returned, left }: Trial): boolean {
  const latest = left
    .filter((row) => rival.read(row) !== undefined)
    .reduce<ListedRecord | undefined>((a, b) => (a && rival.read(a)! >= rival.read(b)! ? a : b), undefined);
  return latest !== undefined && returned.some((row) => contradicts(rival, row, latest));
}
