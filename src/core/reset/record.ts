import { type State, decodeState, encodeState } from '../checkpoint/codec.js';
import type { CheckpointKey } from '../checkpoint/keys.js';

const RESET: CheckpointKey = 'reset';

/** A reset, as the state remembers it. */
export interface ResetRecord {
  /** An ISO time. */
  readonly at: string;
  readonly action: 'start' | 'time' | 'accept';
  readonly floor: string | number | undefined;
  readonly floorBefore: string | number | undefined;
  /** The highest time delivered before this reset, or before an earlier one. */
  readonly watermarkBefore: string | number | undefined;
}

export function readReset(state: State): ResetRecord | undefined {
  return decodeState<ResetRecord>(
    state,
    RESET,
    ({ at, action }) => typeof at === 'string' && typeof action === 'string',
  );
}

export function resetChange(record: ResetRecord): [string, string] {
  return [RESET, encodeState(record)];
}
