import {
  DEAD_LETTER_PREFIX,
  type StoredDeadLetter,
  compareReadOrder,
  deadLetterKeys,
  readDeadLetter,
} from '../core/engine/dead-letters.js';
import { PageSyncError } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import { parseJson } from '../core/values/json.js';
import { readMark } from '../core/checkpoint/watermark.js';
import { badOption, checkOptions } from '../core/values/options.js';
import { show } from '../core/values/show.js';
import type { Sink } from '../core/contracts/sink.js';
import { type State, decodeState, encodeState, readMeta, unlessCorrupt } from '../core/checkpoint/codec.js';
import type { CheckpointKey } from '../core/checkpoint/keys.js';
import { Store, checkSink } from '../core/checkpoint/store.js';
import { type Scale, formatPoint } from '../core/values/time.js';
import { updateState, withStore } from '../core/checkpoint/update.js';
import { peek } from './read-state.js';

/** A record that was set aside. */
export interface DeadLetter {
  /** Names this letter for `replayDeadLetters` and `discardDeadLetters`. */
  readonly id: string;
  /** The record as it reached the step that refused it. */
  readonly record: Untyped;
  /** Set if it is a delete that the sink refused. A replay delivers it as one, and does not call `fix`. */
  readonly op?: 'delete' | undefined;
  /** Whether the record had no JSON form, so that `record` is only a text that describes it. */
  readonly lossy: boolean;
  /** The record's id and time, if `dedupeByWatermark` had read them. */
  readonly recordId: string | undefined;
  readonly time: string | number | undefined;
  readonly cause: string;
  /** Only a record that the sink refused has passed every operator of the pipeline. */
  readonly refusedBy: 'pipeline' | 'sink';
  /** When it was set aside, as an ISO time. */
  readonly at: string;
  /** The walk that read it, and where the request for its page started. */
  readonly walk: number;
  readonly position: unknown;
  /** Whether this version of the record, or a later one, has been delivered since. */
  readonly superseded: boolean;
}

/** A dead letter with its checkpoint key and its stored form. */
export interface HeldLetter {
  readonly key: string;
  readonly stored: StoredDeadLetter;
  readonly letter: DeadLetter;
}

const REPLAYED: CheckpointKey = 'replayed';
const MAX_REPLAYED = 10_000;

function readReplayed(state: State): string[] {
  return decodeState<string[]>(state, REPLAYED, Array.isArray) ?? [];
}

/**
 * The change that remembers these letters as delivered. `dedupeByWatermark` does that for a record whose time it has
 * read. Any other is set aside anew each time that the API lists it, and would then be replayed twice.
 */
export function rememberReplayed(state: State, delivering: readonly HeldLetter[]): [string, string][] {
  const ids = delivering.filter(({ stored }) => stored.time === undefined).map(({ letter }) => letter.id);
  if (ids.length === 0) return [];
  return [[REPLAYED, encodeState([...new Set([...readReplayed(state), ...ids])].slice(-MAX_REPLAYED))]];
}

function toLetter(id: string, stored: StoredDeadLetter, scale: Scale | undefined, replayed: boolean): DeadLetter {
  return {
    id,
    record: parseJson(stored.json),
    ...(stored.op && { op: stored.op }),
    lossy: stored.lossy === true,
    recordId: stored.id,
    time: stored.time === undefined || !scale ? undefined : formatPoint({ scale, ticks: stored.time }),
    cause: stored.cause,
    refusedBy: stored.bySink ? 'sink' : 'pipeline',
    at: new Date(stored.at).toISOString(),
    walk: stored.walk,
    position: stored.position,
    superseded: replayed || stored.supersededAt !== undefined,
  };
}

export function checkIds(owner: string, ids: readonly string[]): void {
  if (!Array.isArray(ids) || ids.some((id) => typeof id !== 'string'))
    throw badOption(owner, 'ids', 'an array of the ids that listDeadLetters gives', ids);
}

/** Throws for an id that is not held, and for a state in a newer format. */
export function checkHeld(owner: string, state: State, ids: readonly string[] = []): void {
  readMeta(state);
  const unknown = ids.find((id) => !state.has(DEAD_LETTER_PREFIX + id));
  if (unknown !== undefined)
    throw new PageSyncError('BAD_OPTIONS', `${owner}: no dead letter has the id ${show(unknown)}. List them again.`);
}

/** The letters with these ids, or all: by the records' times, and those with none by when they were set aside. */
export function readHeld(state: State, ids?: readonly string[]): HeldLetter[] {
  const scale = unlessCorrupt(() => readMark(state))?.scale;
  const replayed = new Set(readReplayed(state));
  const keys = ids ? [...new Set(ids)].map((id) => DEAD_LETTER_PREFIX + id) : deadLetterKeys(state);
  const held = keys
    .filter((key) => state.has(key))
    .map((key): HeldLetter => {
      const id = key.slice(DEAD_LETTER_PREFIX.length);
      try {
        const stored = readDeadLetter(state, key)!;
        return { key, stored, letter: toLetter(id, stored, scale, replayed.has(id)) };
      } catch (cause) {
        const message = `The dead letter ${show(id)} is damaged. It was left untouched. Remove it with "pagesync dead-letters discard" (discardDeadLetters).`;
        throw new PageSyncError('STATE_CORRUPT', message, { cause });
      }
    });
  return held.toSorted(
    ({ stored: a }, { stored: b }) =>
      Number(a.time !== undefined) - Number(b.time !== undefined) ||
      Number((a.time ?? 0n) - (b.time ?? 0n)) ||
      compareReadOrder(a, b),
  );
}

/**
 * The dead letters that a sink holds, oldest first. It fences nobody.
 *
 * @example
 * for (const { id, cause } of await listDeadLetters(sink)) console.log(id, cause);
 */
export async function listDeadLetters(sink: Sink<never>): Promise<DeadLetter[]> {
  checkSink('listDeadLetters', sink);
  const state = await peek(sink);
  readMeta(state);
  return readHeld(state).map(({ letter }) => letter);
}

/**
 * Deletes these dead letters for good, in one commit. Unless `ids` is empty, it fences the sink's running writers.
 *
 * @example
 * const superseded = (await listDeadLetters(sink)).filter((letter) => letter.superseded);
 * await discardDeadLetters(sink, { ids: superseded.map(({ id }) => id) });
 */
export async function discardDeadLetters(
  sink: Sink<never>,
  options: { readonly ids: readonly string[] },
): Promise<void> {
  const owner = 'discardDeadLetters';
  checkSink(owner, sink);
  checkOptions(owner, options, ['ids']);
  const { ids } = options;
  checkIds(owner, ids);
  checkHeld(owner, await peek(sink), ids);
  if (ids.length === 0) return;
  const changes = new Map(ids.map((id) => [DEAD_LETTER_PREFIX + id, null]));
  await withStore(new Store(sink), (store) => updateState(store, () => ({ changes })));
}
