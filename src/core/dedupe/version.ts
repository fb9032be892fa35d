import type { RecordEntry } from '../contracts/entry.js';
import { type AnyField, fieldName, getter } from '../values/field.js';
import { idReader } from '../values/ids.js';
import { contentDigest } from '../values/json.js';
import { digestIgnoring } from './content.js';
import { show } from '../values/show.js';
import { type Point, type Scale, type TimeFormat, parsePoint } from '../values/time.js';

export interface VersionFields extends TimeFormat {
  readonly id: readonly AnyField[];
  readonly time: AnyField | undefined;
  readonly version: readonly AnyField[] | 'content' | undefined;
  /** The paths that are left out of a record's content. */
  readonly ignore?: readonly string[] | undefined;
}

/** One record's version, or why it has none. */
export type VersionReading<T> =
  | { readonly entry: RecordEntry<T>; readonly key: string; readonly time: bigint | undefined; readonly scale?: Scale }
  | { readonly entry: RecordEntry<T>; readonly reason: string };

export type VersionReader = <T>(entry: RecordEntry<T>, feed: boolean) => VersionReading<T>;

/** A version's key is `<id>@<ticks>#<digest>`, without the parts that the fields do not give. */
export function versionReader(owner: string, fields: VersionFields): VersionReader {
  const readId = idReader(owner, fields.id);
  const getTime = fields.time === undefined ? undefined : getter(owner, 'time', fields.time);
  const parts =
    typeof fields.version === 'object' ? fields.version.map((field) => getter(owner, 'version', field)) : undefined;
  const digestOf = digestIgnoring(fields.ignore ?? []);
  const suffixOf = (record: unknown): string =>
    `#${parts ? contentDigest(parts.map((get) => get(record))) : digestOf(record)}`;

  /** The last time that was read. Neighbours in a list often have the same. */
  let last: { readonly value: unknown; readonly point: Point; readonly text: string } | undefined;

  return (entry, feed) => {
    const record = entry.peek();
    const id = readId(record);
    if (id === undefined) {
      return {
        entry: entry.identified(undefined),
        reason: `its id (${fields.id.map(fieldName).join(', ')}) is missing, or is not a string or a number`,
      };
    }
    const value = getTime?.(record);
    // A feed's tombstones have no time, and a feed may bring one id twice in a walk: there, content tells versions apart.
    if (!getTime || (feed && (value === undefined || value === null))) {
      const key = fields.version || feed ? id + suffixOf(record) : undefined;
      return { entry: entry.identified(id, undefined, key), key: key ?? id, time: undefined };
    }
    const isRepeat = typeof value === 'string' && value === last?.value;
    const point = isRepeat ? last!.point : parsePoint(value, fields);
    if (typeof point === 'string') {
      const hint = point === 'has no time zone' ? `; give ${owner} the zone that the API means` : '';
      const shown = point === 'is missing' ? '' : `: ${show(value)}`;
      return {
        entry: entry.identified(id),
        reason: `its time (${fieldName(fields.time!)}${shown}) ${point}${hint}`,
      };
    }
    if (!isRepeat) last = { value, point, text: `@${point.ticks}` };
    const key = id + last!.text + (fields.version ? suffixOf(record) : '');
    return { entry: entry.identified(id, point.ticks, key), key, time: point.ticks, scale: point.scale };
  };
}
