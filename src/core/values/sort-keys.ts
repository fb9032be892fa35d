import { type AnyField, type Untyped, getter } from './field.js';
import { ExactNumber } from './json.js';
import { fromMilliseconds, parseInstant, scaleDecimal } from './time.js';

/** A record's place in the API's order: its key values as the API spelled them. */
export type Key = readonly unknown[];
/**
 * Orders two keys as the API does when it sorts ascending: negative if `a` comes first, 0 if they are one key, else
 * positive. Each key is the array of its fields' values, as in `request.after`, also where there is only one field.
 */
export type KeyComparator = (a: readonly Untyped[], b: readonly Untyped[]) => number;
export type Direction = 'asc' | 'desc';

function isKeyValue(value: unknown): boolean {
  const type = typeof value;
  if (type === 'string' || type === 'bigint' || type === 'boolean') return true;
  return Number.isFinite(value instanceof Date ? value.getTime() : value) || value instanceof ExactNumber;
}

/** Reads a record's key, or `undefined` if a part is missing. A field that holds an array gives one part per item. */
export function keyReader(owner: string, fields: readonly AnyField[]): (record: unknown) => Key | undefined {
  const getters = fields.map((field) => getter(owner, 'key', field));
  return (record) => {
    const values = getters.slice() as unknown[];
    let isPlain = true;
    for (let part = 0; part < getters.length; part++) {
      values[part] = getters[part]!(record);
      isPlain &&= isKeyValue(values[part]);
    }
    if (isPlain) return values;
    const key = values.flat();
    return key.length > 0 && key.every(isKeyValue) ? key : undefined;
  };
}

function order<V extends string | number | bigint>(a: V, b: V): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

function compareBytes(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

let collators: readonly Intl.Collator[] | undefined;

/** The ways in which databases sort text, beside code units. Stored offset positions hold a bit for each, in this order. */
export function textOrders(a: string, b: string): number[] {
  collators ??= [{}, { ignorePunctuation: true }, { numeric: true }].map((options) => new Intl.Collator('en', options));
  return [
    compareBytes(a, b),
    order(a.toLowerCase(), b.toLowerCase()),
    order(a.toUpperCase(), b.toUpperCase()),
    ...collators.map((collator) => collator.compare(a, b)),
  ];
}

function instantOf(value: unknown): bigint | undefined {
  if (value instanceof Date) return fromMilliseconds(value.getTime());
  const instant = typeof value === 'string' ? parseInstant(value, 'UTC') : undefined;
  return typeof instant === 'bigint' ? instant : undefined;
}

/** Decimal places that take part in a comparison of numbers. */
const PLACES = 40;

function compareValues(a: unknown, b: unknown): number {
  if (a === b) return 0;
  if (typeof a === 'number' && typeof b === 'number') return order(a, b);
  if (typeof a === 'bigint' && typeof b === 'bigint') return order(a, b);
  const [instantA, instantB] = [instantOf(a), instantOf(b)];
  if (instantA !== undefined && instantB !== undefined) return order(instantA, instantB);
  const [numberA, numberB] = [scaleDecimal(a, PLACES), scaleDecimal(b, PLACES)];
  const asNumbers = numberA !== undefined && numberB !== undefined ? [order(numberA, numberB)] : [];
  if (asNumbers.length > 0 && (typeof a !== 'string' || typeof b !== 'string')) return asNumbers[0]!;
  const asText = order(String(a), String(b));
  return [...asNumbers, ...textOrders(String(a), String(b))].every((other) => other === 0 || other === asText)
    ? asText
    : NaN;
}

function compareParts(a: Key, b: Key, compare: (a: unknown, b: unknown) => number): number {
  for (let part = 0; part < a.length && part < b.length; part++) {
    const result = compare(a[part], b[part]);
    if (result !== 0) return result;
  }
  return a.length - b.length;
}

/**
 * Negative if `a` sorts before `b`, 0 if they are one key, positive if after. Times compare as instants and numbers
 * exactly. `NaN` means that they differ and that the answer depends on the API's collation, as with `'a'` and `'B'`.
 */
export function compareKeys(a: Key, b: Key): number {
  return compareParts(a, b, compareValues);
}

/** Like `compareKeys`, except that text compares by its UTF-8 bytes, even if it looks like a time or a number. */
export function compareKeysAsBytes(a: Key, b: Key): number {
  return compareParts(a, b, (x, y) =>
    typeof x === 'string' && typeof y === 'string' ? compareBytes(x, y) : compareValues(x, y),
  );
}

/** Whether the text's order is enough to know that two strings are not the other way round, or one instant. */
function textDecides(a: string, b: string): boolean {
  return a[4] !== '-' || (a.length === b.length && a.endsWith('Z') && b.endsWith('Z') && a[10] === b[10]);
}

/** 1 if `next` may follow `previous` in this direction, 0 if they are one key, -1 if it goes back in every collation. */
export function stepBetween(previous: Key, next: Key, direction: Direction): number {
  const low = direction === 'asc' ? previous : next;
  const high = direction === 'asc' ? next : previous;
  let part = 0;
  while (part < low.length && low[part] === high[part]) part++;
  const a = low[part];
  const b = high[part];
  if (typeof a === 'string' && typeof b === 'string' && a < b && textDecides(a, b)) return 1;
  const result = compareKeys(low, high);
  return result === 0 ? 0 : result > 0 ? -1 : 1;
}
