import { PageSyncError } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import { createMutex } from '../core/values/mutex.js';
import { checkFunction, checkOptions } from '../core/values/options.js';
import {
  type Checkpoint,
  type Commit,
  type Deletion,
  type Entry,
  RejectedEntriesError,
  type Sink,
  type SinkContext,
} from '../core/contracts/sink.js';
import { changesOf } from '../core/contracts/deletion.js';
import { type Change, toRuns } from './deletes.js';
import { fileSink } from './file/index.js';
import { runUserFunction } from './user-function.js';

export interface CallbackSinkOptions {
  /** Stores the state, and gets no record: any sink with a name of its own, or a path, which means `fileSink(path)`. */
  readonly checkpoints: Sink<never> | string;
  /**
   * Says that an error from `write` is the fault of a record, and never of an outage. The batch is then written in
   * halves until each such record stands alone, to become a `BAD_RECORD` or a dead letter. Default: none is.
   */
  readonly isPoison?: ((error: Untyped) => boolean) | undefined;
  /**
   * Takes the deletes, under the rules of `write` and in their order among the records. Without it, the sink refuses
   * `reconcile` and `markDeletes`.
   */
  readonly onDelete?: ((deletes: Deletion[]) => unknown) | undefined;
}

const NAME = 'callbackSink';

function toSink(checkpoints: Sink<never> | string): Sink<never> {
  if (typeof checkpoints === 'string' && checkpoints !== '') return fileSink(checkpoints);
  if (typeof checkpoints === 'object' && typeof checkpoints?.commit === 'function') return checkpoints;
  throw new PageSyncError(
    'BAD_OPTIONS',
    `${NAME}: checkpoints must be a file's path or a sink, such as redisSink(redis, { stream }).`,
  );
}

/** The inner sink gets no record from this one, so the loss of its stream or table is not passed on. */
function toOwnCheckpoint({ head, state, requests }: Checkpoint): Checkpoint {
  return { head, state, delivery: 'callback', ...(requests && { requests }) };
}

/** Rejects once the call has timed out, so that a statement that never ends does not keep the mutex. */
function untilAborted<R>(call: () => Promise<R>, signal: AbortSignal | undefined): Promise<R> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => reject(signal.reason));
    call().then(resolve, reject);
  });
}

/** The stored head. Throws `FENCED` if a newer runner has taken over. */
async function headOf(checkpoints: Sink<never>, { parent: expected, context }: Commit): Promise<string | undefined> {
  // Sending the head's own id again changes nothing and, unlike `open`, does not load the whole state.
  const probe =
    expected && checkpoints.commit({ id: expected, parent: expected, entries: [], state: new Map(), context });
  return (await probe) === 'committed'
    ? expected
    : (await checkpoints.open(context && { ...context, known: undefined })).head;
}

/**
 * A sink for any other destination. It calls `write` with each page's entries, waits for the promise or Observable that
 * it returns, and then commits the checkpoint.
 *
 * Delivery is **at least once**: after a crash between the two, or a `write` that failed halfway, entries come again.
 * `entry.key` is the same each time, so use it as the idempotency key. A runner that has been fenced finds out before
 * it writes, though a takeover cannot recall a `write` in progress.
 *
 * An error from `write` counts as an outage, and is tried again `sinkRetries` times. To blame records instead, throw
 * `RejectedEntriesError` with their entries, or set `isPoison`.
 *
 * @example
 * const sink = callbackSink((entries) => Promise.all(entries.map(({ key, record }) => publish(key, record))), {
 *   checkpoints: redisSink(redis, { stream: 'taps', name: 'publisher' }),
 * });
 */
export function callbackSink<T = Untyped>(
  write: (entries: Entry<T>[]) => unknown,
  options: CallbackSinkOptions,
): Sink<T> {
  checkFunction(NAME, 'write', write);
  checkOptions(NAME, options, ['checkpoints', 'isPoison', 'onDelete']);
  const { isPoison = (): boolean => false, onDelete } = options;
  if (onDelete !== undefined) checkFunction(NAME, 'onDelete', onDelete);
  checkFunction(NAME, 'isPoison', isPoison);
  const checkpoints = toSink(options.checkpoints);
  /** What `write` and `onDelete` have taken since the last commit. A page that is tried again leaves these out. */
  let written = new WeakSet<Change<T>>();
  const exclusive = createMutex();

  async function writeIsolatingPoison<C extends Change<T>>(
    deliver: (some: C[]) => unknown,
    entries: readonly C[],
    context: SinkContext | undefined,
  ): Promise<RejectedEntriesError['rejected']> {
    try {
      await runUserFunction(context, () => deliver([...entries]));
    } catch (cause) {
      if (cause instanceof RejectedEntriesError || !isPoison(cause)) throw cause;
      if (entries.length === 1) return [{ entry: entries[0]!, cause }];
      const half = Math.ceil(entries.length / 2);
      const early = await writeIsolatingPoison(deliver, entries.slice(0, half), context);
      return early.concat(await writeIsolatingPoison(deliver, entries.slice(half), context));
    }
    for (const entry of entries) written.add(entry);
    return [];
  }

  async function apply(original: Commit<T>): Promise<'committed' | 'conflict'> {
    const commit = { ...original, context: original.context && { ...original.context, report(): void {} } };
    const changes = changesOf(commit).filter((change) => !written.has(change));
    if (changes.length > 0) {
      const head = await headOf(checkpoints, commit);
      if (head !== commit.parent) return head === commit.id ? 'committed' : 'conflict';
      for (const { entries, deletes } of toRuns(changes)) {
        const rejected = await (entries
          ? writeIsolatingPoison(write, entries, commit.context)
          : writeIsolatingPoison(onDelete!, deletes, commit.context));
        if (rejected.length > 0) throw new RejectedEntriesError(rejected);
      }
    }
    const outcome = await checkpoints.commit({ ...commit, entries: [], deletes: undefined });
    written = new WeakSet();
    return outcome;
  }

  return {
    name: checkpoints.name,
    defaultTimeout: checkpoints.defaultTimeout,
    readCanBlock: checkpoints.readCanBlock,
    takesDeletes: onDelete !== undefined,
    mirrorIndex: checkpoints.mirrorIndex,
    storeRequest: checkpoints.storeRequest?.bind(checkpoints),
    open: async (context) => toOwnCheckpoint(await checkpoints.open(context)),
    read: async (context) => toOwnCheckpoint(await checkpoints.read(context)),
    remove: (context) => checkpoints.remove(context),
    close: async () => checkpoints.close?.(),
    // Two subscriptions may share this instance, and only one of them may write on top of a head.
    commit: (commit) => exclusive(() => untilAborted(() => apply(commit), commit.context?.signal)),
  };
}
