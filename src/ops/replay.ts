import { RecordEntry } from '../core/contracts/entry.js';
import { compareReadOrder } from '../core/engine/dead-letters.js';
import { hasCode, messageOf } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import { checkFunction, checkFlag, checkOptions } from '../core/values/options.js';
import { type Entry, RejectedEntriesError, type Sink } from '../core/contracts/sink.js';
import { type State, encodeState } from '../core/checkpoint/codec.js';
import { MIRROR_KEY } from '../core/checkpoint/mirror.js';
import { Store, checkSink } from '../core/checkpoint/store.js';
import { type Update, updateState, withStore } from '../core/checkpoint/update.js';
import { peek } from './read-state.js';
import { type DeadLetter, type HeldLetter, checkHeld, checkIds, readHeld, rememberReplayed } from './dead-letters.js';
import { DeleteEntry, inCommitOrder } from '../core/contracts/deletion.js';

export interface ReplayOptions<T = Untyped> {
  /** The letters to replay. Default: all. */
  readonly ids?: readonly string[] | undefined;
  /**
   * Makes the record to deliver. The pipeline's operators do not run again, so do their work here. A `BAD_RECORD` error
   * keeps that letter; any other ends the replay with nothing delivered. Default: a record that the sink refused goes
   * as it was stored, and one that the pipeline refused stays.
   */
  readonly fix?: ((record: Untyped, letter: DeadLetter) => T | PromiseLike<T>) | undefined;
  /** Also delivers letters that are superseded, or may be because an operator lost their id. Default: false. */
  readonly force?: boolean | undefined;
}

export interface ReplayResult {
  /** The ids of the letters that were delivered and removed. */
  readonly replayed: readonly string[];
  /** Those of them whose record had no known id, so that a newer version of it may have been delivered before. */
  readonly unchecked: readonly string[];
  /** The letters that are still held, and why. */
  readonly kept: readonly { readonly id: string; readonly reason: string }[];
}

const NAME = 'replayDeadLetters';

function reasonToKeep({ letter, stored }: HeldLetter, { fix, force }: ReplayOptions<unknown>): string | undefined {
  if (letter.superseded && !force)
    return 'this version or a later one has been delivered since; discard it, or use force';
  if (stored.idLost && !force)
    return 'an operator lost its id (IDENTITY_LOST), so a later version may have been delivered since; check that, then discard it or use force';
  if (fix) return undefined;
  if (letter.lossy) return 'only a description of the record was stored; use fix to rebuild it';
  if (letter.refusedBy === 'sink') return undefined;
  return "it has not passed the pipeline's later operators, which may redact it; do their work in fix, or let fix return it as it is";
}

/** What to deliver for a letter, or the reason why it stays. */
type ReplayOutcome<T> = Entry<T> | DeleteEntry | string;

async function entryFor<T>(
  { stored, letter }: HeldLetter,
  options: ReplayOptions<T>,
  store: Store<T>,
): Promise<ReplayOutcome<T>> {
  if (stored.op === 'delete')
    return store.support.takesDeletes
      ? new DeleteEntry(stored.id!, stored.key!, stored.time)
      : 'it is a delete, and this sink takes none';
  try {
    const record: T = options.fix ? await options.fix(letter.record, letter) : letter.record;
    if (record === undefined) return 'fix returned nothing';
    return Object.assign(new RecordEntry(record, stored.id, stored.time, stored.key), { repair: stored.repair });
  } catch (error) {
    if (hasCode(error, 'BAD_RECORD')) return error.message;
    throw error;
  }
}

/** Marks the letters that stay behind a delivered one of the same record. */
function superseded(state: State, delivering: readonly HeldLetter[]): [string, string][] {
  // The letters are in order, so the last of each id is its newest.
  const newest = new Map(delivering.map(({ stored }) => [stored.id, stored]));
  return readHeld(state).flatMap(({ key, stored }): [string, string][] => {
    const other = stored.id === undefined ? undefined : newest.get(stored.id);
    if (!other || stored.supersededAt !== undefined) return [];
    const earlier =
      other.time === undefined || stored.time === undefined || other.time === stored.time
        ? compareReadOrder(other, stored) < 0
        : other.time < stored.time;
    return earlier ? [] : [[key, encodeState({ ...stored, supersededAt: Date.now() })]];
  });
}

async function replay<T>(store: Store<T>, options: ReplayOptions<T>): Promise<ReplayResult> {
  // By letter, so that `fix` is called once for each, however often the commit is prepared.
  const outcomes = new Map<string, ReplayOutcome<T>>();
  // An empty commit shows the writer that has been fenced that this was no rival.
  const giveUp = async (error: unknown): Promise<never> => {
    await Promise.allSettled([store.commit([], new Map())]);
    throw error;
  };
  const modify = async (state: State): Promise<Update<T> & ReplayResult> => {
    const delivering: HeldLetter[] = [];
    const entries: (Entry<T> | DeleteEntry)[] = [];
    const kept: { id: string; reason: string }[] = [];
    for (const held of readHeld(state, options.ids)) {
      const outcome =
        reasonToKeep(held, options) ?? outcomes.get(held.key) ?? (await entryFor(held, options, store).catch(giveUp));
      outcomes.set(held.key, outcome);
      if (typeof outcome === 'string') {
        kept.push({ id: held.letter.id, reason: outcome });
      } else {
        delivering.push(held);
        entries.push(outcome);
      }
    }
    return {
      ...inCommitOrder(entries),
      mayDelete: state.has(MIRROR_KEY),
      changes: new Map([
        ...superseded(state, delivering),
        ...rememberReplayed(state, delivering),
        ...delivering.map(({ key }) => [key, null] as const),
      ]),
      replayed: delivering.map(({ letter }) => letter.id),
      unchecked: delivering.filter(({ stored }) => stored.id === undefined).map(({ letter }) => letter.id),
      kept,
    };
  };

  for (;;) {
    try {
      const { replayed, unchecked, kept } = await updateState(store, modify);
      return { replayed, unchecked, kept };
    } catch (error) {
      if (!(error instanceof RejectedEntriesError)) throw error;
      const causes = new Map<unknown, unknown>(error.rejected.map(({ entry, cause }) => [entry, cause]));
      const refused = [...outcomes].filter(([, outcome]) => causes.has(outcome));
      if (refused.length === 0) throw error;
      for (const [key, entry] of refused) outcomes.set(key, `the sink refused it: ${messageOf(causes.get(entry))}`);
    }
  }
}

/**
 * Delivers dead letters and removes them, in one commit, oldest first and under their own idempotency keys. A letter
 * stays if it is superseded, if it needs a `fix` and there is none, or if `fix` or the sink refuses it.
 *
 * Only the newest sink instance can commit, so a replay fences running writers, unless it finds nothing to try. To replay
 * beside a `sync` of the same process without stopping it, pass the very sink instance that it uses.
 *
 * @example
 * const { replayed, kept } = await replayDeadLetters(sink, { fix: (tap) => ({ ...tap, fare: Number(tap.fare) }) });
 */
export async function replayDeadLetters<T>(
  sink: Sink<T>,
  options: ReplayOptions<NoInfer<T>> = {},
): Promise<ReplayResult> {
  checkSink(NAME, sink);
  checkOptions(NAME, options, ['ids', 'fix', 'force']);
  checkFlag(NAME, 'force', options.force);
  if (options.ids !== undefined) checkIds(NAME, options.ids);
  if (options.fix !== undefined) checkFunction(NAME, 'fix', options.fix);

  const state = await peek(sink);
  checkHeld(NAME, state, options.ids);
  const held = readHeld(state, options.ids);
  if (held.some((one) => !reasonToKeep(one, options)))
    return withStore(new Store(sink), (store) => replay(store, options));
  return {
    replayed: [],
    unchecked: [],
    kept: held.map((one) => ({ id: one.letter.id, reason: reasonToKeep(one, options)! })),
  };
}
