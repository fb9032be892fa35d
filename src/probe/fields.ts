import { isObject } from '../core/values/is-object.js';
import { type Untyped, getter } from '../core/values/field.js';
import { plainName } from '../http/secrets.js';
import { NAMES } from './conventions.js';
import { NAME } from './options.js';

/** A value in a JSON object that is not itself an object. An array counts as one value. */
export interface LeafField {
  readonly path: string;
  /** The last key of the path. */
  readonly key: string;
  readonly parents: readonly string[];
  readonly value: unknown;
}

/** How deep, and how many, fields are looked at in a body or a record. Hints may name others. */
const MAX_DEPTH = 5;
const MAX_LEAVES = 500;

/** The leaves of a value, those nearest the top first. */
export function leavesOf(root: unknown): LeafField[] {
  const leaves: LeafField[] = [];
  const queue = isObject(root) ? [{ object: root, parents: [] as string[] }] : [];
  for (const { object, parents } of queue) {
    for (const [key, value] of Object.entries(object)) {
      if (key === '' || leaves.length + queue.length >= MAX_LEAVES) continue;
      if (!isObject(value)) leaves.push({ path: [...parents, key].join('.'), key, parents, value });
      else if (parents.length + 1 < MAX_DEPTH) queue.push({ object: value, parents: [...parents, key] });
    }
  }
  return leaves;
}

/** The leaves that are a record's own, and not those of an entity inside it, such as its author. */
export function ownLeaves(record: unknown): LeafField[] {
  const keys = isObject(record) ? Object.keys(record) : [];
  const isWrapper = (key: string): boolean =>
    NAMES.wrappers.test(plainName(key)) || (keys.length === 1 && key === keys[0]);
  return leavesOf(record).filter(({ parents }) => parents.every(isWrapper));
}

/** The value at a dotted path. The empty path is the value itself. */
export function valueAt(value: unknown, path: string): Untyped {
  return path === '' ? value : getter(NAME, 'a path', path)(value);
}

/** The place in a list of patterns of the first that a key matches, or -1. */
export function rankOf(key: string, patterns: readonly RegExp[]): number {
  return patterns.findIndex((pattern) => pattern.test(plainName(key)));
}

export function isScalar(value: unknown): boolean {
  return (typeof value === 'string' && value !== '') || typeof value === 'number' || typeof value === 'bigint';
}

/** A whole number of at least 0, or its text. */
export function toWholeNumber(value: unknown): number | undefined {
  return isScalar(value) && /^\d{1,15}$/.test(String(value)) ? Number(value) : undefined;
}
