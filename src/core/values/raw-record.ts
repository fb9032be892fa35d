import { STANDS_FOR, isTooDeep } from './nesting.js';
import type { RawList } from './raw-list.js';
import { END, HEAD, START, TOO_DEEP } from './scanner.js';

/**
 * A record that is still the API's bytes. It stands in for the record inside the library, and users never see it.
 *
 * Field getters, digests and `RecordEntry` take it as they take a record. Whatever hands a record to user code calls
 * `expose`, and from then on the bytes are not used, since that code may change the record at any time.
 */
export class RawRecord {
  readonly list: RawList;
  /** Its place in the list. */
  readonly index: number;
  /** Where it lies in `list.scan.bytes`. */
  readonly start: number;
  readonly end: number;
  isExposed: boolean = false;

  constructor(list: RawList, index: number) {
    this.list = list;
    this.index = index;
    const node = list.items[index]!;
    this.start = list.scan.nodes[node + START]!;
    this.end = list.scan.nodes[node + END]!;
  }

  get #node(): number {
    return this.list.items[this.index]!;
  }

  /** The record as the API spelled it, without whitespace. */
  get text(): string {
    return this.list.textOf(this.#node);
  }

  /** The same in UTF-8. They are shared, and must not be changed. */
  get bytes(): Buffer {
    return this.list.scan.bytes.subarray(this.start, this.end);
  }

  /** The parsed record, for code that neither changes it nor passes it on. */
  toJSON(): unknown {
    return this.list.valueAt(this.index);
  }

  get [STANDS_FOR](): unknown {
    return this.toJSON();
  }

  expose(): unknown {
    this.isExposed = true;
    return this.toJSON();
  }

  /** Holds only until the record is exposed. */
  get isTooDeep(): boolean {
    if (!(this.list.flags & TOO_DEEP && this.list.scan.nodes[this.#node + HEAD]! & TOO_DEEP)) return false;
    // A repeated key can replace the deep part. The record is then delivered, but not as these bytes.
    return isTooDeep(this.expose());
  }
}

/** A record as user code may have it. */
export function exposed<T>(record: T): T {
  return record instanceof RawRecord ? (record.expose() as T) : record;
}

/** A record's value, for code that neither changes it nor passes it on. */
export function parsed<T>(record: T): T {
  return record instanceof RawRecord ? (record.toJSON() as T) : record;
}

/** A record for the library's own reading: its `RawRecord` for as long as that holds, or else its value. */
export function peeked<T>(record: T): T {
  return record instanceof RawRecord && record.isExposed ? (record.toJSON() as T) : record;
}
