import { compareKeys } from '../../core/values/sort-keys.js';
import { SECOND } from '../../core/values/time.js';
import { valueAt } from '../fields.js';
import { Declined, claim } from '../report.js';
import { type TimeField, compareTicks } from '../times.js';
import type { ProbedList, ListedRecord } from './list.js';

/** Something else that a filter could be comparing, such as the time of creation. */
export interface Rival {
  readonly name: string;
  readonly isCreation: boolean;
  readonly read: (row: ListedRecord) => bigint | undefined;
}

/** The field that seems to hold the time of a record's last change. */
export interface ChangeTime {
  readonly field: TimeField;
  /** Whether a watermark may rest on it: an edit has been seen to move it, or the user has named it. */
  readonly trusted: boolean;
  /** The rows, oldest first. */
  readonly rows: readonly ListedRecord[];
  readonly rivals: readonly Rival[];
}

/** Where records show no time of creation, ids that count up stand in for it. Random ids do not. */
function idsAsCreation(list: ProbedList, byTime: readonly ListedRecord[]): Rival | undefined {
  const keyOf = ({ record }: ListedRecord): unknown[] => list.shape.id.map((path): unknown => valueAt(record, path));
  const byId = byTime.toSorted(
    (a, b) => compareKeys(keyOf(a), keyOf(b)) || a.id.localeCompare(b.id, 'en', { numeric: true }),
  );
  const ranks = new Map(byId.map(({ id }, rank) => [id, BigInt(rank)]));
  const rising = byTime.filter(({ id }, index) => index > 0 && ranks.get(id)! > ranks.get(byTime[index - 1]!.id)!);
  const isDense = Number(byId.at(-1)!.id) - Number(byId[0]!.id) < 10 * byId.length;
  if (!isDense && (byTime.length < 10 || rising.length < 0.8 * byTime.length)) return undefined;
  return { name: 'the order of creation', isCreation: true, read: ({ id }) => ranks.get(id) };
}

/** Whether `newer`, which changed later than `older`, is no later by the rival. A bound between them tells the two apart. */
export function contradicts(rival: Rival, newer: ListedRecord, older: ListedRecord): boolean {
  const [a, b] = [rival.read(newer), rival.read(older)];
  return b !== undefined && (a === undefined || a <= b);
}

/** The latest row that contradicts a rival. */
export function witnessAgainst(
  rival: Rival,
  { field, rows }: Pick<ChangeTime, 'field' | 'rows'>,
): ListedRecord | undefined {
  let highest: ListedRecord | undefined;
  let witness: ListedRecord | undefined;
  let passed = 0;
  for (const row of rows) {
    for (; field.read(rows[passed]!.record)! < field.read(row.record)!; passed++) {
      const value = rival.read(rows[passed]!);
      if (value !== undefined && (!highest || value > rival.read(highest)!)) highest = rows[passed];
    }
    if (highest && contradicts(rival, row, highest)) witness = row;
  }
  return witness;
}

/** How much later one time is than another, on each row that has both. */
function leads(rows: readonly ListedRecord[], time: TimeField, other: TimeField): bigint[] {
  return rows.flatMap(({ record }) => {
    const [a, b] = [time.read(record), other.read(record)];
    return a === undefined || b === undefined ? [] : a - b;
  });
}

export function findChangeTime(list: ProbedList, all: readonly ListedRecord[]): ChangeTime | undefined {
  const { time: hint } = list.hints;
  const times = list.timesOf(all);
  // Two fields that always differ by the same amount are one time in two zones or spellings.
  const isSame = (a: TimeField, b: TimeField): boolean =>
    new Set(leads(all, a, b)).size === 1 && leads(all, a, b).length === all.length;
  const named = times.filter(({ path, meaning }) => (hint === undefined ? meaning === 'change' : path === hint));
  const field = named.find(
    (time) =>
      all.every(({ record }) => time.read(record) !== undefined) &&
      named.every((other) => isSame(time, other) || leads(all, time, other).every((lead) => lead > -SECOND)),
  );
  if (!field) {
    if (hint !== undefined) throw new Declined(`${hint} is not a time or a number on every record.`, '--time');
    const detail = named[0]
      ? `${named[0].path} is missing from some, or lags another`
      : 'none is named like one; name it with --time';
    list.claims.push(claim('time', named[0] ? 'refuted' : 'unknown', detail, [list.first]));
    return undefined;
  }

  const rows = all.toSorted((a, b) => compareTicks(field.read(a.record)!, field.read(b.record)!));
  const others = times.filter((time) => time !== field && !(time.meaning === 'change' && isSame(field, time)));
  const created = others.find(({ meaning }) => meaning === 'creation');
  const rivals = [
    ...others.map(({ path, meaning, read }): Rival => ({
      name: path,
      isCreation: meaning === 'creation',
      read: ({ record }) => read(record),
    })),
    ...(created ? [] : [idsAsCreation(list, rows) ?? []].flat()),
  ];
  const creation = rivals.find(({ isCreation }) => isCreation);
  const edited =
    (creation && witnessAgainst(creation, { field, rows })) ??
    (created && !field.isSequence && !isSame(field, created)
      ? rows.findLast((row) => leads([row], field, created)[0]! >= SECOND)
      : undefined);
  const unproven = hint === undefined ? 'edit an old record and probe again' : 'it is taken on your word';
  list.claims.push(
    edited
      ? claim('time', 'verified', `${field.path} has moved since ${edited.id} was created`, [list.seen.get(edited.id)])
      : claim('time', 'unknown', `no record shows that an edit moves ${field.path}; ${unproven}`),
  );
  return { field, trusted: edited !== undefined || hint !== undefined, rows, rivals };
}
