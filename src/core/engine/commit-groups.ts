import type { DeleteEntry } from '../contracts/deletion.js';
import type { RecordEntry } from '../contracts/entry.js';
import type { Entry, RejectedEntriesError } from '../contracts/sink.js';
import { inPageOrder } from '../pipeline/deletes.js';
import type { AlignedPage, Page, Rejection } from '../pipeline/page.js';
import type { Session } from '../pipeline/session.js';
import { messageOf } from '../values/errors.js';
import { lazyListAt, peekRecords } from '../values/lazy-list.js';
import { RawRecord } from '../values/raw-record.js';
import { withinNestingLimit } from './dead-letters.js';

/** Roughly the most JSON that several pages put into one commit. A page that is larger goes alone. */
const MAX_GROUP_BYTES = 4 * 2 ** 20;
/** The bounds of the default `prefetch`, which is otherwise enough for one group in flight and the next one ready. */
const MIN_PREFETCH = 2;
const MAX_PREFETCH = 16;
/** How many times its JSON a page of parsed records counts, where groups gain less than collecting its garbage costs. */
const PARSED_WEIGHT = 4;

/** A page that is ready for the sink. */
export interface Batch<T> {
  readonly page: AlignedPage<T>;
  /** Its records and deletes, in order. */
  readonly changes: readonly (RecordEntry<T> | DeleteEntry)[];
  readonly rejected: readonly Rejection[];
}

/** `takesJson` says that no user code can change a record from here on. */
export function toBatch<T>(page: AlignedPage<T>, takesJson: boolean): Batch<T> {
  const rejected = [...page.rejected];
  for (const entry of page.entries) {
    entry.forgetJson();
    if (takesJson) entry.makeJson();
  }
  const records = withinNestingLimit(page.entries, rejected);
  return { page, changes: inPageOrder(records, page.deletes), rejected };
}

/** Rejects the changes that the sink has refused. Throws the error if it names none of them. */
export function withoutRefused<T>({ page, changes, rejected }: Batch<T>, error: RejectedEntriesError): Batch<T> {
  const causes = new Map<Entry, unknown>(error.rejected.map(({ entry, cause }) => [entry, cause]));
  const refused = changes.filter((entry) => causes.has(entry));
  if (refused.length === 0) throw error;
  return {
    page,
    changes: changes.filter((entry) => !causes.has(entry)),
    rejected: rejected.concat(refused.map((entry) => ({ entry, reason: messageOf(causes.get(entry)), bySink: true }))),
  };
}

/** Decides which ready pages share a commit, and how far the paginator reads ahead, for a sink with `groupCommit`. */
export class CommitGroups<T> {
  readonly #session: Session;
  /** The largest page of the last group, and the response of the latest page, in bytes. */
  #committedSize: number = Infinity;
  #receivedSize: number = 0;
  /** How many more pages go alone, because the sink refused a record of their group. */
  #alone: number = 0;
  /** The page that did not fit into the last group. */
  #leftOver: Batch<T> | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  received(page: Page<T>): void {
    this.#receivedSize = responseSize(page);
    this.#setPrefetch();
  }

  /** The first page, and those after it that fit. A page with a rejected record goes alone. */
  take(ready: readonly AlignedPage<T>[], takesJson: boolean): Batch<T>[] {
    const group: Batch<T>[] = [];
    const sizes: number[] = [];
    let total = 0;
    for (const page of ready) {
      const batch = page === this.#leftOver?.page ? this.#leftOver : toBatch(page, takesJson);
      this.#leftOver = batch;
      const size = sizeOf(batch);
      const isAlone = batch.rejected.length > 0 || this.#alone > 0;
      total += size;
      sizes.push(size);
      if (group.length > 0 && (isAlone || total > MAX_GROUP_BYTES)) break;
      this.#leftOver = undefined;
      group.push(batch);
      if (isAlone) break;
    }
    this.#alone = Math.max(0, this.#alone - 1);
    this.#committedSize = Math.max(...sizes) * (takesJson && ready[0]!.run.readsRecords ? PARSED_WEIGHT : 1);
    this.#setPrefetch();
    return group;
  }

  /** The first page of a refused group. The others follow one by one. */
  split(group: readonly Batch<T>[]): Batch<T>[] {
    this.#alone = group.length - 1;
    return group.slice(0, 1);
  }

  #setPrefetch(): void {
    if (!this.#session.settings.defaultPrefetch) return;
    const pages = Math.floor((2 * MAX_GROUP_BYTES) / Math.max(this.#committedSize, this.#receivedSize));
    this.#session.prefetch = Math.min(Math.max(pages, MIN_PREFETCH), MAX_PREFETCH);
  }
}

/** The bytes of a response's records or, if they came parsed, of its body. 0 for a source that reports neither. */
function responseSize({ response, origin }: Page<unknown>): number {
  const records = lazyListAt(response, 'records')?.items ?? peekRecords(response);
  const [first, last] = [records[0], records.at(-1)];
  if (first instanceof RawRecord && last instanceof RawRecord) return Math.abs(last.end - first.start);
  return origin.attempts.at(-1)?.http?.bodyBytes ?? 0;
}

function sizeOf({ page, changes }: Batch<unknown>): number {
  let size = 0;
  for (const change of changes) size += 'size' in change ? change.size : change.json.length;
  for (const value of page.state.values()) size += value?.length ?? 0;
  return size;
}
