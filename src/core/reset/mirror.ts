import { type State, unlessCorrupt } from '../checkpoint/codec.js';
import { MIRROR_KEY, mirrorChange, readMirror } from '../checkpoint/mirror.js';
import { INDEX_PREFIX } from '../checkpoint/state-index.js';
import { REQUEST_PREFIX } from '../checkpoint/store.js';
import { SCAN_PREFIX } from '../pipeline/phase.js';
import type { Point } from '../values/time.js';

/* Any reset has the live ids counted again, as it is also the remedy for an index that was lost. */

/** Whether a reset keeps this key, since rows that were delivered before it must still be deleted when they go. */
export function isMirrorKey(state: State, key: string): boolean {
  if (key === MIRROR_KEY) return unlessCorrupt(() => readMirror(state)) !== undefined;
  return key.startsWith(INDEX_PREFIX) || key.startsWith(REQUEST_PREFIX);
}

/**
 * Voids every digest, so that each record is delivered again, and lets the next walk fill the index anew. Scans start
 * at `since`, or else at that of the next run.
 */
export function mirrorAfterReset(state: State, since: Point | undefined): [string, string][] {
  const mirror = unlessCorrupt(() => readMirror(state));
  if (!mirror) return [];
  const dropped = { scan: undefined, hold: undefined, learning: undefined, walk: undefined };
  return [
    mirrorChange({
      ...mirror,
      ...dropped,
      since,
      generation: mirror.generation + 1,
      reset: true,
      filling: true,
      uncounted: true,
    }),
  ];
}

/** Drops the scan in progress, whose position and range belong to the old pipeline. Another is then due. */
export function mirrorAfterAccept(state: State): [string, string | null][] {
  const mirror = readMirror(state);
  if (!mirror) return [];
  const walkKeys = [...state.keys()].filter((key) => key.startsWith(SCAN_PREFIX));
  return [
    ...walkKeys.map((key): [string, null] => [key, null]),
    mirrorChange({ ...mirror, scan: undefined, lastScan: mirror.scan ? undefined : mirror.lastScan, uncounted: true }),
  ];
}
