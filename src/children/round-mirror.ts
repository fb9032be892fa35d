import { type State, decodeState, encodeState, newerFormat } from '../core/checkpoint/codec.js';
import type { CheckpointKey } from '../core/checkpoint/keys.js';
import type { Hold } from '../core/checkpoint/mirror.js';
import { childIdsUnder, childKey } from './names.js';

export const ROUND_MIRROR_KEY: CheckpointKey = 'mirrors';
/** `mirrored:<id>` lists a child that has an index, since its rows must be found after its parent has gone. */
export const MIRRORED_PREFIX: CheckpointKey = 'mirrored:';

export const ROUND_MIRROR_FORMAT = 1;

/** The sum of the children's mirrors, stored beside the round. */
export interface RoundMirror {
  readonly v: number;
  /** Random. It is the series of the children's holds. */
  readonly id: string;
  /** How many rounds have judged deletes. */
  readonly judged: number;
  readonly live: number;
  readonly hold?: Hold | undefined;
}

export function readRoundMirror(state: State): RoundMirror | undefined {
  const stored = decodeState<RoundMirror>(
    state,
    ROUND_MIRROR_KEY,
    ({ v, id, judged }) => v > ROUND_MIRROR_FORMAT || (typeof id === 'string' && Number.isInteger(judged)),
  );
  if (stored && stored.v > ROUND_MIRROR_FORMAT)
    throw newerFormat("The children's mirror", stored.v, ROUND_MIRROR_FORMAT);
  return stored;
}

export function roundMirrorChange(mirror: RoundMirror): [string, string] {
  return [ROUND_MIRROR_KEY, encodeState(mirror)];
}

export function mirroredKey(id: string): string {
  return childKey(MIRRORED_PREFIX, id);
}

/** The ids of the children that have an index. */
export function mirroredChildren(state: State): string[] {
  return childIdsUnder(MIRRORED_PREFIX, state);
}

/** Lists a child. A parent may hold secrets, so all that is stored of it is its type, if it is its own id. */
export function mirroredChange(id: string, parent: unknown): [string, string] {
  return [
    mirroredKey(id),
    encodeState({
      parent: ['string', 'number'].includes(typeof parent) && String(parent) === id ? typeof parent : undefined,
    }),
  ];
}

/** The parent of a listed child, if it is its own id. */
export function storedParent(state: State, id: string): string | number | undefined {
  const type = decodeState<{ parent?: string }>(state, mirroredKey(id), () => true)?.parent;
  return type === 'string' ? id : type === 'number' ? Number(id) : undefined;
}
