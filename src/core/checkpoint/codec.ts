import { PageSyncError, hasCode } from '../values/errors.js';
import type { Untyped } from '../values/field.js';
import { ExactNumber } from '../values/json.js';
import type { StateChanges } from '../contracts/sink.js';
import type { CheckpointKey } from './keys.js';

export type State = ReadonlyMap<string, string>;

/** The state, or one operator's part of it. */
export interface StateReader {
  get(key: string): string | undefined;
  keys(): Iterable<string>;
}

/** Collects changes to the state. `null` deletes a key. */
export interface StateWriter {
  set(key: string, value: string | null): unknown;
}

/** The version of everything stored under a sink's name. `docs/formats.md` describes it. */
const STATE_FORMAT = 1;

const META: CheckpointKey = 'meta';

/** Holds the plan of a backfill, with `done: false` until the handover. */
export const BACKFILL_KEY: CheckpointKey = 'backfill';

/** What each part of the pipeline said that it was, when the state was written. */
export type Identity = Readonly<Record<string, string>>;

export interface Meta {
  readonly v: number;
  /** Epoch milliseconds. */
  readonly committedAt: number;
  /** Absent once an operator has accepted a change: the next run's identity is then adopted. */
  readonly identity?: Identity | undefined;
  /** Whether `sync` last delivered to the sink that stores this state, or to a `callbackSink` in front of it. */
  readonly delivery?: 'direct' | 'callback' | undefined;
}

function tag(this: Untyped, key: string, value: unknown): unknown {
  const original: unknown = this[key];
  if (typeof original === 'bigint') return { '~bigint': original.toString() };
  if (original instanceof Date) return { '~date': original.getTime() };
  return original instanceof ExactNumber ? { '~number': original.text } : value;
}

function untag(_key: string, value: Untyped): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if ('~bigint' in value) return BigInt(value['~bigint']);
  if ('~date' in value) return new Date(value['~date']);
  return '~number' in value ? new ExactNumber(value['~number']) : value;
}

/** What `untag` does as a reviver of `JSON.parse`, several times faster. Every poll decodes its keys a few times. */
function untagAll(value: Untyped): unknown {
  if (typeof value !== 'object' || value === null) return value;
  for (const key of Object.keys(value)) if (typeof value[key] === 'object') value[key] = untagAll(value[key]);
  return untag('', value);
}

/** What `tag` does as a replacer of `JSON.stringify`, which is several times slower with one. Every page encodes its keys. */
function tagAll(value: Untyped): unknown {
  if (typeof value === 'bigint') return { '~bigint': value.toString() };
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(tagAll);
  if (Object.getPrototypeOf(value) !== Object.prototype || 'toJSON' in value)
    return JSON.parse(JSON.stringify([value], tag))[0];
  let copy: Untyped;
  for (const key in value) {
    const tagged = tagAll(value[key]);
    if (tagged !== value[key]) (copy ??= { ...value })[key] = tagged;
  }
  return copy ?? value;
}

/** JSON from which a `bigint`, a `Date` and an `ExactNumber` come back as what they were. */
export function encodeState(value: unknown): string {
  return JSON.stringify(tagAll(value));
}

function refuseLossy(this: Untyped, key: string, value: unknown): unknown {
  const tagged = tag.call(this, key, value);
  const isPlain = [Object, Array, String, Number, Boolean, undefined].includes((tagged as Untyped)?.constructor);
  if (isPlain && (typeof tagged !== 'number' || Number.isFinite(tagged))) return tagged;
  throw new TypeError(`JSON cannot hold ${typeof tagged === 'number' ? tagged : `a ${tagged!.constructor.name}`}`);
}

/** A value as it would come back from a checkpoint, with `mapText` applied to its strings. Throws if it would not. */
export function copyState<V>(value: V, mapText: (text: string) => unknown = (text) => text): V {
  if (value === undefined) return value;
  return JSON.parse(JSON.stringify(value, refuseLossy), (key, part: unknown) =>
    typeof part === 'string' ? mapText(part) : untag(key, part),
  ) as V;
}

export function corruptState(what: string, cause?: unknown): PageSyncError {
  return new PageSyncError(
    'STATE_CORRUPT',
    `The stored state cannot be read: ${what}. It was left untouched. Restore it from a backup, or run "pagesync reset" to start again.`,
    { cause },
  );
}

export function newerFormat(what: string, found: number | string, known: number): PageSyncError {
  return new PageSyncError(
    'STATE_MISMATCH',
    `${what} has format ${found}, and this release reads up to format ${known}. It was left untouched. Upgrade rx-pagesync.`,
  );
}

/** Reads one key. `isWhole` checks the fields that the caller relies on. */
export function decodeState<V>(state: StateReader, key: string, isWhole: (value: Untyped) => boolean): V | undefined {
  const text = state.get(key);
  if (text === undefined) return undefined;
  let value: unknown;
  try {
    value = JSON.parse(text);
    if (text.includes('"~')) value = untagAll(value);
  } catch (cause) {
    throw corruptState(`its key "${key}" is not JSON`, cause);
  }
  if (typeof value !== 'object' || value === null || !isWhole(value))
    throw corruptState(`its key "${key}" lacks fields`);
  return value as V;
}

/** `undefined` where `read` meets a damaged key. */
export function unlessCorrupt<V>(read: () => V): V | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, 'STATE_CORRUPT')) return undefined;
    throw error;
  }
}

/** `undefined` for an empty state. Throws unless the state is in a format that this release reads. */
export function readMeta(state: State): Meta | undefined {
  const meta = decodeState<Meta>(state, META, (value) => Number.isInteger(value.v));
  if (!meta && state.size > 0) throw corruptState(`its key "${META}" is missing`);
  if (meta && meta.v > STATE_FORMAT) {
    throw newerFormat('The stored state', meta.v, STATE_FORMAT);
  }
  return meta;
}

/** The change that every commit carries. */
export function metaChange(
  committedAt: number,
  identity: Identity | undefined,
  delivery?: Meta['delivery'],
): [string, string] {
  return [META, encodeState({ v: STATE_FORMAT, committedAt, identity, delivery } satisfies Meta)];
}

export function applyChanges(state: Map<string, string>, changes: StateChanges): void {
  for (const [key, value] of changes) {
    if (value === null) state.delete(key);
    else state.set(key, value);
  }
}
