import { type State, decodeState, encodeState } from '../core/checkpoint/codec.js';
import type { CheckpointKey } from '../core/checkpoint/keys.js';
import type { StateChanges } from '../core/contracts/sink.js';
import { deadLetterKeys } from '../core/engine/dead-letters.js';
import { childIdsUnder, childKey } from './names.js';

/**
 * `child:<id>`, beside the round, holds the number of dead letters of a child that has any. The letters are in the
 * child's own state, and a sink cannot list its neighbours, so this is how a status finds them.
 */
export const LETTER_COUNT_PREFIX: CheckpointKey = 'child:';

export function readLetterCount(state: State, id: string): number {
  return readLetterCountAt(state, childKey(LETTER_COUNT_PREFIX, id));
}

export function readLetterCountAt(state: State, key: string): number {
  const stored = decodeState<{ deadLetters: number }>(state, key, (value) => Number.isInteger(value.deadLetters));
  return stored?.deadLetters ?? 0;
}

/** The ids of the children that held dead letters when they last ran. */
export function childrenWithLetters(state: State): string[] {
  return childIdsUnder(LETTER_COUNT_PREFIX, state);
}

/** The changes that bring the round's count in step with a child's state. */
export function letterCountChanges(round: State, id: string, child: State): StateChanges {
  const deadLetters = deadLetterKeys(child).length;
  if (deadLetters === readLetterCount(round, id)) return new Map();
  return new Map([[childKey(LETTER_COUNT_PREFIX, id), deadLetters === 0 ? null : encodeState({ deadLetters })]]);
}
