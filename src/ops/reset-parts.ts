/* What a reset does about a backfill's slices and a round's children, whose states are stored under other names. */
import { droppedSlicesChanges, readDroppedSlices } from '../backfill/dropped-slices.js';
import { readPlan } from '../backfill/plan.js';
import { childResetChanges } from '../children/child-resets.js';
import { LETTER_COUNT_PREFIX, readLetterCountAt } from '../children/letter-counts.js';
import { MIRRORED_PREFIX, ROUND_MIRROR_KEY, readRoundMirror } from '../children/round-mirror.js';
import { CHILDREN_KEY } from '../children/round.js';
import { BACKFILL_KEY, type State, unlessCorrupt } from '../core/checkpoint/codec.js';
import type { ResetPlan } from '../core/reset/plan.js';
import { PageSyncError } from '../core/values/errors.js';

/** The ids of the slices that may have a state of their own. A plan that is damaged or newer lists none. */
function slicesOf(state: State): string[] {
  const dropped = unlessCorrupt(() => readDroppedSlices(state)) ?? [];
  try {
    return [...dropped, ...(readPlan(state)?.slices.map(({ id }) => id) ?? [])];
  } catch {
    return dropped;
  }
}

/** Whether a key says what the children hold, and is whole. */
function describesChildren(state: State, key: string): boolean {
  if (key === ROUND_MIRROR_KEY) return unlessCorrupt(() => readRoundMirror(state)) !== undefined;
  if (key.startsWith(LETTER_COUNT_PREFIX)) return unlessCorrupt(() => readLetterCountAt(state, key)) !== undefined;
  return key.startsWith(MIRRORED_PREFIX);
}

/** Refuses a reset of a round to a time. The floor that it stored would make the state pass for that of a plain sync. */
export function checkHasFloor(state: State): void {
  if (!state.has(CHILDREN_KEY)) return;
  throw new PageSyncError(
    'BAD_OPTIONS',
    'resetState: this is the state of a syncChildren, which has no floor to move. Reset each child under its own name, <name>.child-<id>, or all with "pagesync reset --stream".',
  );
}

/** Adds to the plan of a reset what concerns the slices and children of that state. */
export function withParts(state: State, { changes, result }: ResetPlan): ResetPlan {
  const { action } = result;
  const dropsProgress = action !== 'accept';
  const children = action === 'time' ? [] : childResetChanges(state, action);
  const effects = [
    dropsProgress &&
      state.has(CHILDREN_KEY) &&
      `Only the round of syncChildren is dropped. Each ${children.length > 0 ? 'other ' : ''}child keeps its place: reset it under its own sink's name.`,
    dropsProgress &&
      state.has(BACKFILL_KEY) &&
      'The backfill plan is dropped. Stop its workers: a reset does not fence its slices. The next backfill removes their states.',
  ].filter((effect) => effect !== false);
  if (children.length > 0)
    effects.unshift(
      `${children.length} child(ren) with a warning that only a reset clears will ${dropsProgress ? 'start from the beginning, and deliver every record again' : 'be reset with accept, and keep their floors'}.`,
    );
  return {
    changes: new Map([
      ...[...changes].filter(([key]) => !describesChildren(state, key)),
      ...(dropsProgress ? droppedSlicesChanges(slicesOf(state)) : []),
      ...children,
    ]),
    result: { ...result, effects: [...result.effects, ...effects] },
  };
}
