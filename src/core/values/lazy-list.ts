import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { RawRecord, exposed, parsed, peeked } from './raw-record.js';

/*
 * Users see records as ordinary arrays, in ordinary properties. Both are made of accessors: reading the property makes
 * the array, and reading an element parses that record. A Proxy would be cheaper, but `structuredClone` refuses one.
 */

const ITEMS = Symbol('items');
const LISTS = Symbol('lists');

/** `ITEMS` is a function, so that code which walks every key, as a deep freeze does, reaches no `RawRecord`. */
type AccessorArray = unknown[] & { readonly [ITEMS]: () => unknown[] };

/** Gives an object's list by its key, after storing `list` if that is given. It is a function for the same reason. */
type Lists = (key: string, list?: LazyList) => LazyList | undefined;
type ListHolder = { readonly [LISTS]?: Lists };

/** Objects share the accessors of this many keys. */
const MAX_SHARED_KEYS = 1000;
const accessorsByKey = new Map<string, PropertyDescriptor>();

/** Arrays share the accessors of this many indexes. */
const MAX_SHARED = 10_000;
const sharedAccessors: PropertyDescriptor[] = [];

/** The array whose elements are being read by `peekItems`. */
let peeking: unknown;
/** Whether `findLazyList` is following a path. */
let isFinding = false;
let isReadOnly = false;
/** The list that reads as `PLACEHOLDER`, while `withListText` runs. */
let replaced: LazyList | undefined;
const PLACEHOLDER = [randomUUID()];

function accessorAt(index: number): PropertyDescriptor {
  return {
    get(this: AccessorArray): unknown {
      return (peeking === this ? peeked : isReadOnly ? parsed : exposed)(this[ITEMS]()[index]);
    },
    set(this: AccessorArray, value: unknown): void {
      if (Object.isFrozen(this))
        throw new TypeError(`Cannot assign to read only property '${index}' of a frozen array`);
      this[ITEMS]()[index] = value;
    },
    enumerable: true,
    configurable: true,
  };
}

/** Makes `console.log` show values in place of accessors. */
const SHOW_VALUES: PropertyDescriptor = {
  value(this: object): object {
    return Array.isArray(this) ? this.slice() : { ...this };
  },
  configurable: true,
};

/** Items of which any may be a `RawRecord`. */
export class LazyList<T = unknown> {
  readonly items: readonly T[];
  /** What `toArray` gave. Its holder may have changed it since. */
  array: T[] | undefined;

  constructor(items: readonly T[]) {
    this.items = items;
  }

  /** The items as users see them. Accessors cost half as much as parsing a small record, so they are made on demand. */
  toArray(): T[] {
    if (this.array) return this.array;
    if (this === replaced) return PLACEHOLDER as T[];
    const array = (this.array = this.items.map(peeked));
    if (!array.some((item) => item instanceof RawRecord)) return array;
    const items = array.slice();
    Object.defineProperties(array, { [ITEMS]: { value: () => items }, [inspect.custom]: SHOW_VALUES });
    for (let index = 0; index < array.length; index++) {
      const accessor = index < MAX_SHARED ? (sharedAccessors[index] ??= accessorAt(index)) : accessorAt(index);
      Object.defineProperty(array, index, accessor);
    }
    return array;
  }
}

function accessorFor(key: string): PropertyDescriptor {
  function get(this: Required<ListHolder>): unknown {
    const list = this[LISTS](key)!;
    return isFinding ? list : list.toArray();
  }
  function set(this: object, value: unknown): void {
    Object.defineProperty(this, key, { value, writable: true, enumerable: true, configurable: true });
  }
  const accessor = { get: Object.assign(get, { [LISTS]: key }), set, enumerable: true, configurable: true };
  if (accessorsByKey.size < MAX_SHARED_KEYS) accessorsByKey.set(key, accessor);
  return accessor;
}

/**
 * Gives an object a property that reads as the list's array. The accessor finds the list on the object: V8 allocates
 * accessors in its old generation, so one that closed over the list would keep the page until a full collection.
 */
export function withLazyList<H extends object, K extends string, T>(
  holder: H,
  key: K,
  list: LazyList<T>,
): H & Record<K, T[]> {
  const lists = (holder as ListHolder)[LISTS] ?? addLists(holder);
  lists(key, list);
  return Object.defineProperty(holder, key, accessorsByKey.get(key) ?? accessorFor(key)) as H & Record<K, T[]>;
}

function addLists(holder: object): Lists {
  const byKey = new Map<string, LazyList>();
  const lists: Lists = (key, list) => (list ? byKey.set(key, list) : byKey).get(key);
  Object.defineProperty(holder, LISTS, { value: lists, configurable: true });
  Object.defineProperty(holder, inspect.custom, SHOW_VALUES);
  return lists;
}

/** The list behind a property, unless something else has been put there. */
export function lazyListAt(holder: object, key: string): LazyList | undefined {
  const descriptor = Object.getOwnPropertyDescriptor(holder, key) as { get?: { [LISTS]?: string } } | undefined;
  const listKey = descriptor?.get?.[LISTS];
  return listKey === undefined ? undefined : (holder as ListHolder)[LISTS]?.(listKey);
}

/** The list that a dotted path's getter leads to, if it leads to one. `read` must not be a user's function. */
export function findLazyList(root: unknown, read: (root: unknown) => unknown): LazyList | undefined {
  isFinding = true;
  try {
    const found = read(root);
    return found instanceof LazyList ? found : undefined;
  } finally {
    isFinding = false;
  }
}

/** Runs code of the library that reads records and keeps none, so that they are still delivered as the API's bytes. */
export function withoutExposing<V>(read: () => V): V {
  isReadOnly = true;
  try {
    return read();
  } finally {
    isReadOnly = false;
  }
}

/** The list's JSON as the API spelled it, unless it may have changed, or has escapes that `JSON.stringify` would undo. */
function unchangedText({ array, items }: LazyList): string | undefined {
  if (array || items.length === 0 || !items.every((item) => item instanceof RawRecord && !item.isExposed))
    return undefined;
  const { text } = (items[0] as RawRecord).list;
  return /\\[u/]/.test(text) ? undefined : text;
}

/**
 * Makes a JSON text that holds a response's records, without parsing them where that can be avoided. `stringify` may
 * then find a placeholder in their place, so it must pass the array on whole.
 */
export function withListText(response: object | undefined, stringify: () => string): string {
  const list = response && lazyListAt(response, 'records');
  const text = list && unchangedText(list);
  if (text === undefined) return stringify();
  replaced = list;
  try {
    return stringify().replaceAll(JSON.stringify(PLACEHOLDER), () => text);
  } finally {
    replaced = undefined;
  }
}

/** What an array holds, with a `RawRecord` for each record that nobody has read. */
export function peekItems<T>(array: readonly T[]): readonly T[] {
  if (!Array.isArray(array) || !(ITEMS in array)) return array;
  // The elements are read, and not `ITEMS`, because shortening or extending the array calls no accessor.
  peeking = array;
  try {
    return array.slice();
  } finally {
    peeking = undefined;
  }
}

/**
 * The records of a response or a page, without parsing any: one that nobody has read comes as a `RawRecord`. The result
 * is for field getters, digests and `RecordEntry`. It must not be changed, and must not reach user code.
 */
export function peekRecords<T>(holder: { readonly records: readonly T[] }): readonly T[] {
  const list = lazyListAt(holder, 'records');
  return list && !list.array ? (list.items as readonly T[]) : peekItems(holder.records);
}
