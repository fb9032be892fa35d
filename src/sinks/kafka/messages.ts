import { PageSyncError } from '../../core/values/errors.js';
import { type Field, fieldName, getter } from '../../core/values/field.js';
import { ExactNumber } from '../../core/values/json.js';
import { checkFunction } from '../../core/values/options.js';
import { changesOf, isDeletion } from '../../core/contracts/deletion.js';
import type { Commit, Entry } from '../../core/contracts/sink.js';
import { idReader } from '../../core/values/ids.js';
import { type Change, needsKeyCheck } from '../deletes.js';
import { mapEntries } from '../map-entries.js';
import type { Bytes, Message } from './client.js';
import { type KeyMapping, checkDelete, holdsId, wrongRecordKey } from './key-mapping.js';
import { RecordEntry, peekEntry } from '../../core/contracts/entry.js';

/** How a record becomes a message. A record on which one of these throws is poison. None may return a promise. */
export interface MessageOptions<T> {
  /**
   * Text, a number or bytes; `null` or `undefined` for no key. Default: the id that `dedupeByWatermark` read, else
   * the record's `id`, else no key. With `reconcile` or `markDeletes` it must be that id.
   */
  readonly key?: Field<T> | undefined;
  /** `null` makes a tombstone. Default: the record's JSON. */
  readonly value?: ((record: T, entry: Entry<T>) => string | Uint8Array | null) | undefined;
  /** Added to the header `pagesync-key`, which is the same wherever one version is delivered. `null` and `undefined` are left out. */
  readonly headers?:
    | ((record: T, entry: Entry<T>) => Record<string, string | Uint8Array | null | undefined>)
    | undefined;
}

/** A message with its size in a batch, rounded up. A record's message also has its entry. */
export interface Sized {
  readonly message: Message;
  readonly bytes: number;
  readonly entry?: Entry | undefined;
}

const FRAMING_BYTES = 32;

export function sized(message: Message, entry?: Entry): Sized {
  let bytes = FRAMING_BYTES + Buffer.byteLength(message.key ?? '') + Buffer.byteLength(message.value ?? '');
  for (const name in message.headers) bytes += 8 + Buffer.byteLength(name) + Buffer.byteLength(message.headers[name]!);
  return { message, bytes, entry };
}

/** Copies, because Confluent's client changes the messages that it is given, and a batch may be sent again. */
export function toSend(batch: readonly Sized[]): Message[] {
  // V8 is slow to add fields to an object that a spread made.
  return batch.map(({ message: { key, value, headers, partition } }) =>
    partition === undefined ? { key, value, headers } : { key, value, headers, partition },
  );
}

/** Cuts messages, in order, into batches of at most `limit` bytes. A larger message goes alone. */
export function toBatches(messages: readonly Sized[], limit: number): Sized[][] {
  const batches: Sized[][] = [];
  let room = -1;
  for (const message of messages) {
    if (message.bytes > room) {
      batches.push([]);
      room = limit;
    }
    batches.at(-1)!.push(message);
    room -= message.bytes;
  }
  return batches;
}

function requireSync<V>(option: string, value: V): V {
  if (!(value instanceof Promise)) return value;
  value.catch(() => {});
  throw new PageSyncError(
    'BAD_OPTIONS',
    `kafkaSink: ${option} returned a promise. Do asynchronous work, such as encoding with a schema registry, in mapRecords.`,
  );
}

function toBytes(what: string, value: unknown): Bytes {
  if (typeof value === 'string') return value;
  if (Buffer.isBuffer(value)) return value;
  if (value instanceof Uint8Array) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  if (Number.isFinite(value) || typeof value === 'bigint' || value instanceof ExactNumber) return String(value);
  throw new TypeError(`its Kafka ${what} must be text or bytes, but its type is ${typeof value}`);
}

/** The messages of a commit, and what is known of their keys after it. */
export interface CommitMessages {
  readonly messages: Sized[];
  readonly keyMapping: KeyMapping | undefined;
}

/** Returns a function that makes the messages of a page, or throws `RejectedEntriesError` for all that have none. */
export function messageMaker<T>({
  key,
  value,
  headers,
}: MessageOptions<T>): (commit: Commit<T>, before: KeyMapping | undefined) => CommitMessages {
  if (value !== undefined) checkFunction('kafkaSink', 'value', value);
  if (headers !== undefined) checkFunction('kafkaSink', 'headers', headers);
  const getKey = key === undefined ? undefined : getter('kafkaSink', 'key', key);
  const ownId = idReader('kafkaSink', ['id']);

  const toMessage = (entry: Change<T>): Message => {
    if (isDeletion(entry)) return { key: entry.id, value: null, headers: { 'pagesync-key': entry.key } };
    const record = peekEntry(entry);
    const messageKey = (getKey ? requireSync('key', getKey(record)) : (entry.id ?? ownId(record))) ?? null;
    const body = value
      ? requireSync('value', value(entry.record, entry))
      : (RecordEntry.rawOf(entry)?.bytes ?? entry.json);
    const all: Record<string, Bytes> = { 'pagesync-key': entry.key };
    for (const [name, text] of Object.entries(requireSync('headers', headers?.(entry.record, entry)) ?? {})) {
      if (text !== undefined && text !== null) all[name] = toBytes(`header ${name}`, text);
    }
    return {
      key: messageKey === null ? null : toBytes('key', messageKey),
      value: body === null ? null : toBytes('value', body),
      headers: all,
    };
  };

  const field = key === undefined ? undefined : fieldName(key);

  return (commit, before) => {
    let holdsIds: boolean | undefined;
    const messages = mapEntries<T | undefined, Sized>(changesOf(commit), (entry) => {
      const message = toMessage(entry as Change<T>);
      if (field !== undefined && entry.id !== undefined && !isDeletion(entry)) {
        holdsIds = holdsIds !== false && holdsId(entry.id, message.key);
        if (!holdsIds && needsKeyCheck(commit)) throw wrongRecordKey(entry.id, message.key);
      }
      return sized(message, entry);
    });
    if (field === undefined) return { messages, keyMapping: commit.entries.length > 0 ? undefined : before };
    const keyMapping = holdsIds === undefined ? before : { field, holdsIds };
    if (commit.deletes?.length) checkDelete(commit.deletes[0]!, field, keyMapping, commit);
    return { messages, keyMapping };
  };
}
