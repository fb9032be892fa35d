import { isObject } from '../../core/values/is-object.js';
import { idReader } from '../../core/values/ids.js';
import { stringifyJson } from '../../core/values/json.js';
import { plainName } from '../../http/secrets.js';
import { NAMES } from '../conventions.js';
import { type LeafField, isScalar, leavesOf, ownLeaves, rankOf, valueAt } from '../fields.js';
import { NAME } from '../options.js';
import { Declined, someIds } from '../report.js';

/** Where a response holds its records, and what identifies one. */
export interface Shape {
  /** Empty if the body is the array. */
  readonly records: string;
  readonly id: readonly string[];
}

function holdsRecords(value: unknown): boolean {
  return Array.isArray(value) && value.every(isObject);
}

/** The last part of the address's path, which often names what is listed. */
function resourceOf({ pathname }: URL): string {
  return plainName(
    pathname
      .replace(/(\.\w+)?\/*$/, '')
      .split('/')
      .at(-1)!,
  );
}

/** The path of the array of records. Where two arrays could be it, guessing would lose the other's records. */
export function findRecords(body: unknown, url: URL, hint: string | undefined): string {
  if (hint !== undefined) {
    const path = hint === '.' ? '' : hint;
    if (holdsRecords(valueAt(body, path))) return path;
    throw new Declined(`The response has no array of objects at ${hint}.`, '--records');
  }
  if (holdsRecords(body)) return '';
  const arrays = leavesOf(body).filter(
    ({ key, value }) => holdsRecords(value) && !NAMES.notRecords.test(plainName(key)),
  );
  const filled = arrays.filter(({ value }) => (value as unknown[]).length > 0);
  const [found] = [
    arrays.filter(({ key }) => plainName(key) === resourceOf(url)),
    arrays.filter(
      ({ key, parents }) => NAMES.records.test(plainName(key)) && parents.length === arrays[0]!.parents.length,
    ),
    filled.length === 1 &&
    arrays.every(({ parents }, index) => index === 0 || parents.length > arrays[0]!.parents.length)
      ? arrays.slice(0, 1)
      : [],
  ].filter(({ length }) => length === 1);
  // Records of the same fields beside the list, such as pinned ones, may be a part of it.
  const fieldsOf = ({ value }: LeafField): string =>
    Object.keys((value as object[])[0] ?? {})
      .toSorted()
      .join();
  const alike = found ? filled.filter((other) => fieldsOf(other) === fieldsOf(found[0]!)) : [];
  if (found && alike.length < 2) return found[0]!.path;
  throw new Declined(
    arrays.length === 0
      ? 'The response holds no array of objects.'
      : `The records could be at any of ${someIds(
          arrays.map(({ path }) => path),
          6,
        )}.`,
    '--records',
  );
}

export function isUnique(records: readonly unknown[], fields: readonly string[]): boolean {
  const ids = new Set(records.map(idReader(NAME, fields)));
  return ids.size === records.length && !ids.has(undefined);
}

/** The records' own fields that differ on every one of them. */
export function uniqueFields(records: readonly unknown[]): string[] {
  return ownLeaves(records[0])
    .filter(({ path, value }) => isScalar(value) && isUnique(records, [path]))
    .map(({ path }) => path);
}

/** The id. A field that merely happens to be unique, such as `customer_id` in a list of orders, needs a hint. */
export function findId(
  records: readonly unknown[],
  path: string,
  url: URL,
  hint: readonly string[],
): readonly string[] {
  if (hint.length > 0) {
    if (isUnique(records, hint)) return hint;
    throw new Declined(`${hint.join(', ')} is missing from a record, or is the same on two.`, '--id');
  }
  const nouns = [resourceOf(url), plainName(path.split('.').at(-1)!)]
    .flatMap((noun) => [noun, noun.replace(/s$/, ''), noun.replace(/es$/, ''), noun.replace(/ies$/, 'y')])
    .filter(Boolean);
  const patterns = [...NAMES.id, new RegExp(`^(${nouns.join('|')})(id|uuid)$`)];
  const unique = uniqueFields(records);
  const [best] = ownLeaves(records[0])
    .filter(({ key, value }) => rankOf(key, patterns) >= 0 && isScalar(value))
    .toSorted((a, b) => a.parents.length - b.parents.length || rankOf(a.key, patterns) - rankOf(b.key, patterns));
  if (best && unique.includes(best.path)) return [best.path];
  const why = best ? `${best.path} is missing from a record, or is the same on two.` : 'No field is named like an id.';
  throw new Declined(unique.length > 0 ? `${why} These differ on every record: ${someIds(unique, 6)}.` : why, '--id');
}

/** The fields that differ between two readings of most records, as a signed address does. */
export function volatileFields(pairs: readonly (readonly [unknown, unknown])[]): string[] {
  const counts = new Map<string, number>();
  for (const [first, second] of pairs) {
    for (const { path, value } of leavesOf(first)) {
      const differs = stringifyJson(value ?? null) !== stringifyJson(valueAt(second, path) ?? null);
      if (differs) counts.set(path, (counts.get(path) ?? 0) + 1);
    }
  }
  return [...counts].filter(([, count]) => count > 1 && count > pairs.length / 2).map(([path]) => path);
}
