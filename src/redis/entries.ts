import { PageSyncError, messageOf } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import type { IdReader } from '../core/values/ids.js';
import { type EntryFields, isDelete, originOf, recordOf } from '../sinks/redis/stream-entry.js';
import { recordIdOf } from './record-id.js';

/** What a change and a delete have in common. */
export interface StreamDelivery {
  /** The same each time that this version is delivered: the field `key`, or else the entry's first stream id. */
  readonly key: string;
  /** The id that Redis gave. A version that is written again, after a failover or by a replay, gets another. */
  readonly streamId: string;
  /** Every field, as text. */
  readonly fields: Readonly<Record<string, string>>;
  /** The number of this attempt, from 1. A consumer that dies costs each entry that it held one attempt. */
  readonly attempts: number;
  /** Aborts after `handlerTimeout`, and when another consumer may have claimed the entry. Stopping does not abort it. */
  readonly signal: AbortSignal;
}

/** A version of a record. One that you make yourself, as to test a handler, needs no `attempts` and no `signal`. */
export interface StreamEntry<T = Untyped>
  extends Omit<StreamDelivery, 'attempts' | 'signal'>, Partial<Pick<StreamDelivery, 'attempts' | 'signal'>> {
  /** The JSON in the field `data`, with every number exact. Reading it throws `BAD_RECORD` if there is none. */
  readonly record: T;
}

/** A version of a record, as a handler gets it. */
export type DeliveredEntry<T = Untyped> = StreamEntry<T> & StreamDelivery;

/** The delete of a record. */
export interface StreamDelete extends StreamDelivery {
  /** The record's id as text. An id of several fields is a JSON array of texts. */
  readonly id: string;
}

/** An entry's attempts, as they are stored in the group's hash. */
export interface AttemptRecord {
  readonly attempts: number;
  /** The attempts that count towards `maxAttempts`: those that did not fail in an outage. */
  readonly failures: number;
  /** Why the last attempt failed. It is absent while that attempt runs, and so after it has killed its process. */
  readonly reason?: string | undefined;
}

/** An entry that this consumer has taken, and has neither acknowledged nor handed back. */
export class HeldEntry {
  readonly streamId: string;
  readonly fields: EntryFields;
  /** Redis's delivery count when the entry was taken. Any later claim raises it. */
  readonly deliveries: number;
  readonly isDelete: boolean;
  /** The attempts that have begun. */
  attempts: number;
  /** Whether a handler has had it alone since it was taken. */
  attempted: boolean = false;
  /** Its attempts as last stored, once it has failed or outlived a consumer under `maxAttempts`. */
  history: AttemptRecord | undefined;
  /** The largest batch that may start with it. Each failed batch halves this. */
  maxBatch: number = Infinity;
  readonly #readId: IdReader | undefined;
  #recordId: { readonly value: string | undefined } | undefined;
  /** The record from `parseAhead`, until a call takes it. */
  #parsed: unknown;

  constructor(streamId: string, fields: EntryFields, deliveries: number, readId: IdReader | undefined) {
    this.streamId = streamId;
    this.fields = fields;
    this.deliveries = deliveries;
    this.isDelete = isDelete(fields);
    this.attempts = Math.max(0, deliveries - 1);
    this.#readId = readId;
  }

  parseAhead(): void {
    try {
      if (!this.isDelete) this.#parsed = recordOf(this.streamId, this.fields);
    } catch {
      // `takeRecord` throws it again.
    }
  }

  /** A record of the caller's own, since a handler may change it. Throws `BAD_RECORD` if there is none. */
  takeRecord(): unknown {
    const record = this.#parsed ?? recordOf(this.streamId, this.fields);
    this.#parsed = undefined;
    return record;
  }

  get recordId(): string | undefined {
    return (this.#recordId ??= { value: recordIdOf(this.fields, this.#readId) }).value;
  }

  get origin(): string {
    return originOf(this.streamId, this.fields);
  }
}

interface SignalSource {
  readonly signal: AbortSignal;
}

/** `signal` is a getter because most handlers never read it, and an AbortSignal costs more than the rest of an entry. */
class Delivery implements StreamDelivery {
  readonly key: string;
  readonly streamId: string;
  readonly fields: EntryFields;
  readonly #attempts: number;
  readonly #call: SignalSource;

  constructor(held: HeldEntry, call: SignalSource) {
    this.key = held.fields.key ?? held.origin;
    this.streamId = held.streamId;
    this.fields = held.fields;
    this.#attempts = held.attempts + 1;
    this.#call = call;
  }

  get attempts(): number {
    return this.#attempts;
  }

  get signal(): AbortSignal {
    return this.#call.signal;
  }
}

export function toStreamDelete(held: HeldEntry, call: SignalSource): StreamDelete {
  return Object.assign(new Delivery(held, call), { id: held.fields.id! });
}

export function toStreamEntry<T>(owner: string, held: HeldEntry, call: SignalSource): DeliveredEntry<T> {
  const entry = new Delivery(held, call) as Delivery & { record: T };
  try {
    entry.record = held.takeRecord() as T;
  } catch (error) {
    const message = `${owner}: ${messageOf(error)}. To pass over it, catch this error in the handler, or set maxAttempts and deadLetterStream.`;
    Object.defineProperty(entry, 'record', {
      enumerable: true,
      get(): never {
        throw new PageSyncError('BAD_RECORD', message);
      },
    });
  }
  return entry;
}
