import { type Direction, compareKeys, keyReader, stepBetween } from '../../core/values/sort-keys.js';
import { valueAt } from '../fields.js';
import { NAME } from '../options.js';
import { type QueryParameters, parseTemplate } from '../template.js';
import type { TimeField } from '../times.js';
import { candidatesFor, screen } from './candidates.js';
import type { ProbedList, ListedRecord } from './list.js';
import { uniqueFields } from './shape.js';
import { type Sizing, sizeQuery } from './size.js';

/** A unique key by which rows are sorted. */
export interface SortOrder {
  readonly key: readonly string[];
  readonly direction: Direction;
  /** Whether the key is a time and then the id. */
  readonly byTime?: boolean;
}

/** The parameters that sort the list. */
export interface Sorting {
  readonly query: QueryParameters;
  /** Whether they have been shown to sort by the id. */
  readonly byId: boolean;
  /** The parameters for the opposite order, if that works too. */
  readonly reversed?: QueryParameters | undefined;
}

const DIRECTIONS = ['asc', 'desc'] as const;
/** Fewer rows are too often in some order by chance. */
export const ENOUGH_ROWS = 8;

export function isSorted(rows: readonly ListedRecord[], { key, direction }: SortOrder, ties: boolean = false): boolean {
  const readKey = keyReader(NAME, key);
  const keys = rows.map(({ record }) => readKey(record));
  const follows = (index: number): boolean => stepBetween(keys[index - 1]!, keys[index]!, direction) >= (ties ? 0 : 1);
  return keys.length > 1 && keys.every((found, index) => found && (index === 0 || follows(index)));
}

/** The indexes of the rows that have the same value in a field as the row before. */
export function tiesIn(rows: readonly ListedRecord[], path: string): number[] {
  const values = rows.map(({ record }): unknown[] => [valueAt(record, path)]);
  return values.flatMap((value, index) => (index > 0 && compareKeys(values[index - 1]!, value) === 0 ? index : []));
}

/** The times that the rows are in the order of, with ties or without. */
export function sortingTimes(list: ProbedList, rows: readonly ListedRecord[]): TimeField[] {
  return list
    .timesOf(rows)
    .filter(({ path }) => DIRECTIONS.some((direction) => isSorted(rows, { key: [path], direction }, true)));
}

/** Whether the ids are 1, 2, 3, so that an id cannot be told from an offset. */
export function idsCount(rows: readonly ListedRecord[]): boolean {
  return rows.every(({ id }, index) => Math.abs(Number(id) - index) <= 1);
}

/** Every key that the rows are in the order of: the id, a time and the id, or another unique field. */
export function ordersOf(list: ProbedList, rows: readonly ListedRecord[]): SortOrder[] {
  const { id } = list.shape;
  const records = rows.map(({ record }) => record);
  // Where several times fit, that of creation is the likelier order, and the one that an edit cannot upset.
  const times = list
    .timesOf(rows)
    .toSorted((a, b) => Number(b.meaning === 'creation') - Number(a.meaning === 'creation'))
    .map(({ path }) => path);
  const others = rows.length < ENOUGH_ROWS ? [] : uniqueFields(records).filter((path) => !times.includes(path));
  const longer = [...times, ...others]
    .filter((path) => !id.includes(path))
    .map((path) => ({ key: [path, ...id], byTime: times.includes(path) }));
  return [{ key: id, byTime: false }, ...longer]
    .flatMap((order) => DIRECTIONS.map((direction) => ({ ...order, direction })))
    .filter((order) => isSorted(rows, order));
}

/**
 * A time that the rows fit as well as this key, and that an edit would part from it. A list that nobody has edited is in
 * the order of its ids, of its times of creation and of its times of change alike.
 */
export function rivalTime(list: ProbedList, rows: readonly ListedRecord[], { key }: SortOrder): TimeField | undefined {
  const times = list.timesOf(rows);
  const others = sortingTimes(list, rows).filter(({ path }) => path !== key[0]);
  if (times.find(({ path }) => path === key[0])?.meaning === 'change')
    return others.find(({ meaning }) => meaning !== 'change');
  // Where no field is named like a time of change, any time but that of creation could be it.
  const suspect = times.some(({ meaning }) => meaning === 'change') ? 'change' : 'other';
  return others.find(({ meaning }) => meaning === suspect);
}

/** Whether the rows show that this key is the order, rather than merely fit it. Only ties show what breaks one. */
export function isProven(list: ProbedList, rows: readonly ListedRecord[], order: SortOrder, sorting: Sorting): boolean {
  const isId = order.key.length === list.shape.id.length;
  if (isId && sorting.byId) return true;
  return !rivalTime(list, rows, order) && (isId || tiesIn(rows, order.key[0]!).length > 0);
}

/** Looks for parameters that sort by the id, which no edit can change. */
export async function findSorting(list: ProbedList, sizing: Sizing): Promise<Sorting> {
  const { id: key } = list.shape;
  const base = sizeQuery(sizing, Math.min(sizing.largest, 30));
  const { sort: hint } = list.hints;
  if (hint?.includes('=') && !hint.includes('{')) return { query: parseTemplate(hint)!, byId: false };

  const { rows } = await list.read(base);
  const usual = DIRECTIONS.find((direction) => isSorted(rows, { key, direction }));
  // Only an order that the API does not give anyway shows that the parameter is read.
  const direction = usual === 'asc' ? 'desc' : 'asc';
  const trials = screen(list, key.length === 1 ? candidatesFor(list, 'sort', { field: key[0], direction }) : [], {
    base,
    queryOf: (template) => template,
    differs: (reply) => reply.rows.length < 2 || isSorted(reply.rows, { key, direction }),
  });
  for await (const { candidate, reply } of trials) {
    if (!isSorted(reply.rows, { key, direction })) continue;
    const other = direction === 'asc' ? 'desc' : 'asc';
    const opposite = await list.guess({ ...base, ...parseTemplate(candidate.text, candidate.field, other) });
    const reversible = isSorted(opposite.rows, { key, direction: other });
    if (!reversible && (usual || rows.length < ENOUGH_ROWS)) continue;
    list.taken.add(candidate.text);
    const queryFor = (wanted: Direction): QueryParameters => parseTemplate(candidate.text, candidate.field, wanted)!;
    return { query: queryFor('asc'), byId: true, reversed: reversible ? queryFor('desc') : undefined };
  }
  return { query: {}, byId: false };
}
