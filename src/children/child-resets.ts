/*
 * A reset of the round has only the round's sink, and cannot reach the children. So the round lists those that hold a
 * warning whose remedy is a reset, as `warned:<id>`. A reset marks each of them, and the child's next run carries it out.
 */
import { type State, decodeState, encodeState, unlessCorrupt } from '../core/checkpoint/codec.js';
import type { CheckpointKey } from '../core/checkpoint/keys.js';
import { isLasting, readWarnings } from '../core/checkpoint/open-warnings.js';
import type { Store } from '../core/checkpoint/store.js';
import { updateState, withStore } from '../core/checkpoint/update.js';
import type { StateChanges } from '../core/contracts/sink.js';
import { planReset } from '../core/reset/plan.js';
import { childIdsUnder, childKey } from './names.js';

const WARNED_PREFIX: CheckpointKey = 'warned:';

type ChildReset = 'start' | 'accept';

function needsReset(child: State): boolean {
  const open = unlessCorrupt(() => readWarnings(child)) ?? [];
  return open.some((warning) => isLasting(warning) || warning.code === 'RECORDS_VANISHED');
}

/** The ids of the children that held such a warning when they last ran. */
export function warnedChildren(round: State): string[] {
  return childIdsUnder(WARNED_PREFIX, round);
}

/** The reset that waits for a child, if any. */
export function pendingReset(round: State, id: string): ChildReset | undefined {
  return decodeState<{ reset?: ChildReset }>(round, childKey(WARNED_PREFIX, id), () => true)?.reset;
}

/** The changes that bring the round's list in step with a child's state. A reset that waits is kept. */
export function warnedChanges(round: State, id: string, child: State): StateChanges {
  const key = childKey(WARNED_PREFIX, id);
  const isWarned = needsReset(child);
  return new Map(isWarned === round.has(key) ? [] : [[key, isWarned ? encodeState({}) : null]]);
}

/** The changes that mark each listed child for a reset. A reset to the start that still waits is not undone. */
export function childResetChanges(round: State, reset: ChildReset): [string, string][] {
  return warnedChildren(round).map((id) => [
    childKey(WARNED_PREFIX, id),
    encodeState({ reset: unlessCorrupt(() => pendingReset(round, id)) === 'start' ? 'start' : reset }),
  ]);
}

/**
 * Resets a child, unless its warning has gone meanwhile. It returns the changes that take the child off the round's
 * list. They must be committed before the child is synced, or the same reset would clear a later warning too.
 */
export async function resetChild<T>(
  store: Store<T>,
  id: string,
  reset: ChildReset,
  now: number,
): Promise<StateChanges> {
  if (needsReset(await store.peek()))
    await withStore(store, () => updateState(store, (state) => planReset(state, undefined, reset === 'accept', now)));
  return new Map([[childKey(WARNED_PREFIX, id), null]]);
}
