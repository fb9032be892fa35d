import { inspect } from 'node:util';
import { digest, stringifyJson } from '../values/json.js';
import { estimateJsonSize } from '../values/json-size.js';
import { isTooDeep, mayNestTooDeep } from '../values/nesting.js';
import { RawRecord, parsed, peeked } from '../values/raw-record.js';
import { type Entry, RejectedEntriesError } from './sink.js';

let entriesMade = 0;

/** A `readOrder` above every earlier one. */
export function nextReadOrder(): number {
  return entriesMade++;
}

/**
 * A record with its id, time and version key. Its JSON is made once, and only if a sink asks. Given a `RawRecord`, it
 * parses that when `record` is first read, and until then its JSON is the API's own.
 */
export class RecordEntry<T = unknown> implements Entry<T> {
  /** `record` is an own property, so that spreading or cloning an entry keeps it. */
  static readonly #LAZY_RECORD: PropertyDescriptor = {
    get(this: RecordEntry): unknown {
      return this.#raw!.expose();
    },
    set(this: RecordEntry, value: unknown): void {
      this.#raw = undefined;
      Object.defineProperty(this, 'record', { value, writable: true });
    },
    enumerable: true,
    configurable: true,
  };

  declare readonly record: T;
  id: string | undefined;
  time: bigint | undefined;
  repair: boolean | undefined;
  #key: string | undefined;
  #raw: RawRecord | undefined;
  #json: string | undefined;
  #estimatedSize: number | undefined;
  #readOrder: number = nextReadOrder();

  constructor(record: T, id?: string, time?: bigint, key?: string) {
    if (record instanceof RawRecord) {
      this.#raw = record;
      Object.defineProperty(this, 'record', RecordEntry.#LAZY_RECORD);
    } else {
      this.record = record;
    }
    this.id = id;
    this.time = time;
    this.#key = key;
  }

  /** The record for field getters, digests and other entries, which does not parse it. It must not reach user code. */
  peek(): T {
    return this.#raw ? (peeked(this.#raw) as T) : this.record;
  }

  /** An entry's `RawRecord`, for as long as no user code can have changed the record. It is static so that users do not meet it. */
  static rawOf(entry: object): RawRecord | undefined {
    return #raw in entry ? entry.#unread : undefined;
  }

  get isTooDeep(): boolean {
    if (this.#unread) return this.#unread.isTooDeep;
    if (this.#json !== undefined) return mayNestTooDeep(this.#json) && isTooDeep(this.record);
    // One walk of the record serves both this and `size`.
    return this.#estimateSize() === Infinity && isTooDeep(this.record);
  }

  get json(): string {
    return this.#unread?.text ?? this.canonicalJson;
  }

  /** The JSON that does not vary with the API's spelling, for what is stored under its digest. */
  get canonicalJson(): string {
    try {
      return (this.#json ??= stringifyJson(parsed(this.peek())));
    } catch (cause) {
      throw new RejectedEntriesError([{ entry: this, cause }]);
    }
  }

  /** Roughly the length of `json`, or 0 if there is none. It caches no JSON, since a sink may yet change the record. */
  get size(): number {
    if (this.#unread) return this.#unread.end - this.#unread.start;
    if (this.#json !== undefined) return this.#json.length;
    try {
      return this.#estimateSize() < Infinity ? this.#estimateSize() : stringifyJson(this.record).length;
    } catch {
      return 0;
    }
  }

  get key(): string {
    return this.#key ?? `${this.id ?? ''}#${digest(this.canonicalJson)}`;
  }

  /** Higher for an entry that was read later. It orders a page's entries, rejected ones and deletes among each other. */
  get readOrder(): number {
    return this.#readOrder;
  }

  /** Makes the JSON now, which spares `isTooDeep` and `size` a walk of the record. A failure comes again from `json`. */
  makeJson(): void {
    try {
      if (!this.#unread) this.#json = stringifyJson(this.record);
    } catch {
      this.#json = undefined;
    }
  }

  /** Drops the cached JSON and size, because user code may have mutated the record since they were made. */
  forgetJson(): void {
    this.#json = this.#estimatedSize = undefined;
  }

  /**
   * The record with this identity, as read now. An entry that has none yet takes it, since one is costly to make for a
   * `RawRecord`.
   */
  identified(id: string | undefined, time?: bigint, key?: string): RecordEntry<T> {
    if (this.id !== undefined || this.#key !== undefined || this.repair)
      return new RecordEntry(this.peek(), id, time, key);
    try {
      this.id = id;
    } catch {
      // A user's operator has frozen the entry. Asking first would cost each record a call.
      return new RecordEntry(this.peek(), id, time, key);
    }
    this.time = time;
    this.#key = key;
    this.#readOrder = nextReadOrder();
    this.forgetJson();
    return this;
  }

  /** The same version, in another shape. */
  with<R>(record: R): RecordEntry<R> {
    return this.#copy(record, this.#key);
  }

  /** The same record, as a version of its own. */
  withKey(key: string): RecordEntry<T> {
    return this.#copy(this.peek(), key);
  }

  /** Makes `console.log` show the record in place of its accessor. */
  [inspect.custom](): object {
    return Object.fromEntries(Object.entries(this));
  }

  get #unread(): RawRecord | undefined {
    return this.#raw?.isExposed ? undefined : this.#raw;
  }

  #estimateSize(): number {
    return (this.#estimatedSize ??= estimateJsonSize(this.record));
  }

  #copy<R>(record: R, key: string | undefined): RecordEntry<R> {
    const entry = new RecordEntry(record, this.id, this.time, key);
    entry.repair = this.repair;
    entry.#readOrder = this.#readOrder;
    return entry;
  }
}

/** An entry's record for a field getter or an id reader. Reading `entry.record` would cost its JSON the API's own bytes. */
export function peekEntry<T>(entry: Entry<T>): T {
  return entry instanceof RecordEntry ? (entry.peek() as T) : entry.record;
}
