import { isObject } from '../../core/values/is-object.js';
import { ExactNumber } from '../../core/values/json.js';
import { indent, propertyName } from './code.js';

/** Beyond these, an object is more likely a map than a record, and gets a loose type. */
const MAX_DEPTH = 5;
const MAX_KEYS = 200;

function scalarType(value: unknown): string {
  if (value === null) return 'null';
  if (value instanceof ExactNumber) return "import('rx-pagesync').ExactNumber";
  return typeof value;
}

function propertyLines(
  objects: readonly Record<string, unknown>[],
  keys: readonly string[],
  shows: (key: string) => boolean,
  depth: number,
): string[] {
  return keys.flatMap((key) => {
    const values = objects.filter((object) => Object.hasOwn(object, key)).map((object) => object[key]);
    const optional = values.length < objects.length ? '?' : '';
    return `${propertyName(key)}${optional}: ${typeOf(values, shows, depth + 1)};`.split('\n');
  });
}

function objectType(
  objects: readonly Record<string, unknown>[],
  shows: (key: string) => boolean,
  depth: number,
): string {
  const keys = [...new Set(objects.flatMap((object) => Object.keys(object)))].filter(shows);
  if (keys.length === 0 || (depth > 0 && (depth >= MAX_DEPTH || keys.length > MAX_KEYS)))
    return 'Record<string, unknown>';
  return ['{', ...indent(propertyLines(objects, keys, shows, depth)), '}'].join('\n');
}

function typeOf(values: readonly unknown[], shows: (key: string) => boolean, depth: number): string {
  const objects = values.filter(isObject);
  const arrays = values.filter((value) => Array.isArray(value));
  const scalars = values.filter((value) => !isObject(value) && !Array.isArray(value)).map(scalarType);
  const items = arrays.length > 0 && depth < MAX_DEPTH ? typeOf(arrays.flat(), shows, depth + 1) : 'unknown';
  const types = [
    ...(objects.length > 0 ? [objectType(objects, shows, depth)] : []),
    ...(arrays.length > 0 ? [/^[^{]*\||\} \||\] \|/.test(items) ? `(${items})[]` : `${items}[]`] : []),
    ...new Set(scalars.toSorted((a, b) => Number(a === 'null') - Number(b === 'null'))),
  ];
  // A field that was always null can hold anything.
  return types.every((type) => type === 'null') ? 'unknown' : types.join(' | ');
}

/** The interface that the samples fit. Keys for which `shows` is false are left out. */
export function recordInterface(name: string, samples: readonly unknown[], shows: (key: string) => boolean): string[] {
  return `export interface ${name} ${objectType(samples.filter(isObject), shows, 0)}`.split('\n');
}
