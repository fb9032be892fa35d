import type { State } from '../core/checkpoint/codec.js';

/** The name of the sink that holds a child's state. */
export function childName(name: string, id: string): string {
  return `${name}.child-${encodeURIComponent(id)}`;
}

/** The key, beside the round, of one kind of fact about a child. */
export function childKey(prefix: string, id: string): string {
  return prefix + encodeURIComponent(id);
}

/** The ids of the children that have such a key. */
export function childIdsUnder(prefix: string, round: State): string[] {
  return [...round.keys()]
    .filter((key) => key.startsWith(prefix))
    .map((key) => decodeURIComponent(key.slice(prefix.length)));
}
