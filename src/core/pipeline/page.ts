import type { OperatorFunction, Observable } from 'rxjs';
import type { Attempt } from '../contracts/attempt.js';
import type { ControlReader } from '../contracts/control.js';
import { RecordEntry } from '../contracts/entry.js';
import type { PagerInfo } from '../contracts/pager-info.js';
import { PageSyncError } from '../values/errors.js';
import type { Untyped } from '../values/field.js';
import type { Coverage } from '../checkpoint/watermark.js';
import type { Run } from './run.js';
import type { Deletion, Entry, StateChanges } from '../contracts/sink.js';
import type { SourceResponse } from '../contracts/source.js';
import type { Walk } from '../checkpoint/walk.js';
import type { DeleteEntry } from '../contracts/deletion.js';
import type { IndexChanges } from '../contracts/mirror.js';
import type { Phase } from './phase.js';
import { LazyList, lazyListAt, peekRecords, withLazyList } from '../values/lazy-list.js';
import { peeked } from '../values/raw-record.js';

/** A record that cannot be delivered. It becomes a dead letter, or stops the run. */
export interface Rejection {
  readonly entry: RecordEntry | DeleteEntry;
  readonly reason: string;
  /** Set when the sink refused it, so that it has passed every operator. */
  readonly bySink?: true | undefined;
  /** Set when `flatMapRecords` never split it, so that its id is not one that the sink has. */
  readonly unsplit?: true | undefined;
}

/** How a page was fetched. The paginator sets it, and nothing changes it. */
export interface PageOrigin {
  readonly pager: PagerInfo;
  readonly phase: Phase;
  /** Where this page's request started. */
  readonly position: unknown;
  /** The server's clock at the response, in epoch milliseconds. */
  readonly serverTime: number;
  /** Whether that came from a `Date` header. Otherwise it is ours. */
  readonly hasDate: boolean;
  /** Our clock at the response, in epoch milliseconds. */
  readonly localTime: number;
  /** `false` for the page that ends a walk of an empty range, and in a phase that reads no list. */
  readonly wasRequested: boolean;
  readonly control: ControlReader;
  /** Every attempt since the page before, this page's own last. */
  readonly attempts: readonly Attempt[];
  /** Whether the API has sent the same records before in this pass. */
  readonly repeat: boolean;
}

/** What `dedupeByWatermark` found on a page, for the operators after it and for `Progress`. */
export interface DedupeReport {
  /** How far the walk has come after this page, the last one too. */
  readonly coverage: Coverage;
  readonly duplicates: number;
  readonly belowFloor: number;
  /** Those of `belowFloor` that lie in the floor's own second. */
  readonly nearFloor: number;
  /** Records at or after the walk's `until`. */
  readonly pastUntil: number;
  /** How far the latest of the new versions lay behind the last walk's reading, as a share of `lookback`. */
  readonly lateness: number;
  /** Whether the walk was ended here, before the end of the list, because no later page can be in range. */
  readonly cutShort: boolean;
  /** On the last page of a walk that moved the floor: the page's changes as they are if the floor is held after all. */
  readonly withFloorHeld?: ((changes: StateChanges) => StateChanges) | undefined;
}

/** How `dedupeByWatermark` identifies records. */
export interface IdInfo {
  readonly timed: boolean;
  /** `undefined` also where a field's function throws, as it may on a record that an earlier operator has not yet mapped. */
  idOf(record: unknown): string | undefined;
  /** The ids that a scan's page listed outside its range. */
  readonly outOfRange?: readonly string[] | undefined;
}

/** What `reconcile` adds to a page. */
export interface MirrorReport {
  /** The index rows that are committed with it. */
  readonly indexRows: IndexChanges;
  /** How many of its records it left out, as the index knew them. */
  readonly unchanged: number;
}

/**
 * One response's records, with the state that must be committed with them. An RxJS operator of your own must pass on
 * every page, in order. To filter or sort its records, spread it: `{ ...page, records }`.
 */
export interface Page<T> {
  /** The record of each entry. */
  readonly records: T[];
  /**
   * Each record with its id, time, key and JSON. This is what the sink gets. After a `{ ...page, records }`, the next
   * operator of this library, or the sink, brings the entries in line with those records.
   */
  readonly entries: readonly Entry<Untyped>[];
  /** The deletes that are committed with these records, from `markDeletes`, `reconcile` or `out.delete`. */
  readonly deletes: readonly Deletion[];
  /** The run that read this page. It changes on a rewind or a retry. */
  readonly run: Run;
  /** Counts from 0 in each run. */
  readonly index: number;
  /** Whether the walk ends with this page. */
  readonly last: boolean;
  /** What the source returned, before any operator. */
  readonly response: SourceResponse<unknown>;
  /** @internal The entries that `records` was made from, which shows whether a user replaced one or the other. */
  readonly paired: readonly RecordEntry[];
  /** @internal */
  readonly rejected: readonly Rejection[];
  /** @internal The checkpoint changes that are committed with this page. */
  readonly state: StateChanges;
  /** @internal The key scopes of the stateful operators that this page has passed. */
  readonly scopes: readonly string[];
  /** @internal The walk after this page. */
  readonly walk: Walk;
  /** @internal */
  readonly origin: PageOrigin;
  /** @internal Absent before `dedupeByWatermark`. */
  readonly dedupe?: DedupeReport | undefined;
  /** @internal Absent before `dedupeByWatermark`. Unlike `dedupe`, it is set in every phase. */
  readonly ids?: IdInfo | undefined;
  /** @internal Absent before `reconcile`. */
  readonly mirror?: MirrorReport | undefined;
  /** @internal The last operator so far that can delete, so that a sink which cannot is refused at once. */
  readonly deletedBy?: string | undefined;
  /** @internal Set on the last page of a run: the phase that follows it, or `'end'`. */
  readonly next?: Phase | 'end' | undefined;
}

/** @internal What follows once this page is committed. A resumed walk keeps its `until`, so a wider one takes another poll. */
export function phaseAfter({ origin: { phase }, last, next, walk, run }: Page<unknown>): Phase | 'end' | undefined {
  return phase.kind === 'poll' && last && walk.until?.ticks !== run.session.settings.until?.ticks ? phase : next;
}

/** A paginator and the operators after it: a reusable value that knows no sink. */
export type Pipeline<T> = OperatorFunction<Run, Page<T>>;

/** An operator that fits any record type and keeps it, also when it is stored in a variable. */
export type PageOperator = <T>(pages: Observable<Page<T>>) => Observable<Page<T>>;

/** The fields of a page, apart from those that hold its records. */
export type PageFields = Omit<Page<unknown>, 'records' | 'entries' | 'paired'>;

/** Makes `fields` into a page of these entries. It parses none of their records. */
export function pageOf<T>(entries: readonly RecordEntry<T>[], fields: PageFields): Page<T> {
  const records = entries.map((entry) => entry.peek());
  const page = Object.assign(fields, { entries, paired: entries });
  return entries.some((entry) => RecordEntry.rawOf(entry))
    ? withLazyList(page, 'records', new LazyList(records))
    : Object.assign(page, { records });
}

/** A copy of a page with other fields, and perhaps other entries. A spread would cost time for each record. */
export function changePage<T>(
  page: Page<T>,
  changes: Partial<PageFields>,
  entries?: readonly RecordEntry<T>[],
): Page<T> {
  const fields: Untyped = {};
  for (const key of Object.keys(page)) if (key !== 'records') fields[key] = (page as Untyped)[key];
  for (const key of Object.getOwnPropertySymbols(page))
    if (Object.prototype.propertyIsEnumerable.call(page, key)) fields[key] = (page as Untyped)[key];
  Object.assign(fields, changes);
  if (entries) return pageOf(entries, fields);
  const list = lazyListAt(page, 'records');
  return list ? withLazyList(fields, 'records', list) : Object.assign(fields, { records: page.records });
}

/** Whether a value has the records and the entries of a page. */
export function holdsRecords(page: Page<unknown>): boolean {
  return (lazyListAt(page, 'records') !== undefined || Array.isArray(page.records)) && page.paired !== undefined;
}

/** A page whose `entries` and `records` are known to agree. */
export interface AlignedPage<T> extends Page<T> {
  readonly entries: readonly RecordEntry<T>[];
  readonly deletes: readonly DeleteEntry[];
}

/** Finds each record's entry by object identity. A record that has none gets an entry with no id. */
function matchEntries<T>({ records, entries, run }: AlignedPage<T>): RecordEntry<T>[] {
  // Equal primitives take their entries in turn, and a record that was repeated takes the last of them again.
  const byRecord = new Map<T, RecordEntry<T>[]>();
  for (const entry of entries.toReversed()) {
    if (!byRecord.get(entry.record)?.push(entry)) byRecord.set(entry.record, [entry]);
  }
  if (entries.some(({ id }) => id !== undefined) && records.some((record) => !byRecord.has(record))) {
    run.warn(
      'IDENTITY_LOST',
      'An operator replaced page.records with new objects, which have no id, time or version key. A sink that keys by id may merge or reorder them. Use mapRecords or flatMapRecords, which keep all three.',
    );
  }
  return records.map((record) => {
    const found = byRecord.get(record);
    return found ? (found.length > 1 ? found.pop()! : found[0]!) : new RecordEntry(record);
  });
}

function hasPairedRecords(page: Page<unknown>): boolean {
  const list = lazyListAt(page, 'records');
  if (list && !list.array) return true;
  const records = peekRecords(page);
  return (
    records.length === page.paired.length && page.paired.every((entry, at) => entry.peek() === peeked(records[at]))
  );
}

/** The page with its entries and records in agreement, whichever of the two a user's operator replaced. */
export function aligned<T>(page: Page<T>): AlignedPage<T> {
  const { entries, paired } = page;
  const recordsKept = hasPairedRecords(page);
  if (recordsKept && entries === paired) return page as AlignedPage<T>;
  if (!Array.isArray(entries) || !entries.every((entry) => entry instanceof RecordEntry)) {
    throw new PageSyncError(
      'PAGE_SEQUENCE',
      'An operator put something in page.entries that is not one of its entries. To change a record, use mapRecords or statefulOperator.',
    );
  }
  const known = page as AlignedPage<T>;
  return changePage(page, {}, recordsKept ? known.entries : matchEntries(known)) as AlignedPage<T>;
}
