import { backfillStatus, sliceName } from '../backfill/plan.js';
import { childrenWithLetters, readLetterCount } from '../children/letter-counts.js';
import { childName } from '../children/names.js';
import { childrenCaughtUpTo } from '../children/round.js';
import { deadLetterKeys } from '../core/engine/dead-letters.js';
import { type OpenWarning, readWarnings, toOpenWarning } from '../core/checkpoint/open-warnings.js';
import { readMark } from '../core/checkpoint/watermark.js';
import { checkFunction, checkOptions } from '../core/values/options.js';
import { markProgress } from '../core/engine/progress.js';
import { SeenVersions } from '../core/dedupe/seen.js';
import type { Sink } from '../core/contracts/sink.js';
import { type State, readMeta } from '../core/checkpoint/codec.js';
import { Store, checkSink } from '../core/checkpoint/store.js';
import { readWalk } from '../core/checkpoint/walk.js';
import { type MirrorStatus, mirrorStatus } from './mirror-status.js';
import { peek } from './read-state.js';
import { caughtUpTo } from '../core/checkpoint/lag.js';
import { type ResetRecord, readReset } from '../core/reset/record.js';

export interface StatusOptions {
  /** The clock, in epoch milliseconds. Default: `Date.now`. */
  readonly now?: (() => number) | undefined;
  /**
   * The sink factory of a `backfill` or `syncChildren`, through which the dead letters of its slices and children are
   * counted afresh. Default: children count as they did when they last ran, and slices once they have finished.
   */
  readonly sinkFor?: ((name: string) => Sink<never>) | undefined;
}

/** Where a stream stands. What is not known yet is `undefined`. */
export interface Status {
  /** The sink's name. */
  readonly name: string;
  /** The latest walk: its number, whether its end is committed, and the pages read since it began or last rewound. */
  readonly walk: { readonly id: number; readonly done: boolean; readonly pages: number } | undefined;
  /** Where the next request of an unfinished walk starts, as its paginator stores it. */
  readonly position: unknown;
  readonly watermark: string | number | undefined;
  readonly floor: string | number | undefined;
  /**
   * How far the sink may be behind the API: the time since the last walk began, if it has ended; else the age of the
   * point up to which everything has been read. A quiet source that is polled has no lag.
   */
  readonly lagMs: number | undefined;
  /** An ISO time. A reset counts as a commit. */
  readonly lastCommitAt: string | undefined;
  /** The stored keys, their size with their values, and how many record versions they remember. */
  readonly state: { readonly keys: number; readonly bytes: number; readonly versions: number };
  /** Those of its slices and children included. */
  readonly deadLetters: number;
  /** The slices and children that hold dead letters, by the name of their sink, and how many. Absent if none does. */
  readonly deadLettersByName?: Readonly<Record<string, number>> | undefined;
  /** The warnings whose cause has not been seen to go, those of its slices and children included. */
  readonly warnings?: readonly OpenWarning[] | undefined;
  readonly backfill: { readonly done: boolean; readonly slicesLeft: number } | undefined;
  /** Set if `reconcile` has run under this name. */
  readonly mirror?: MirrorStatus | undefined;
  readonly lastReset: ResetRecord | undefined;
}

const NAME = 'readStatus';

/** The dead letters that slices and children hold, by the name of their sink. */
async function countPartLetters(state: State, name: string, { sinkFor }: StatusOptions): Promise<[string, number][]> {
  const counts = new Map(childrenWithLetters(state).map((id) => [childName(name, id), readLetterCount(state, id)]));
  if (sinkFor) {
    const slices = backfillStatus(state)?.slices.map((slice) => sliceName(name, slice)) ?? [];
    for (const part of [...counts.keys(), ...slices])
      counts.set(part, deadLetterKeys(await peek(sinkFor(part))).length);
  }
  return [...counts].filter(([, count]) => count > 0);
}

/**
 * Reads where a stream stands from its sink. It changes nothing and fences nobody.
 *
 * @example
 * const { lagMs, deadLetters } = await readStatus(redisSink(redis, { stream: 'taps' }));
 */
export async function readStatus(sink: Sink<never>, options: StatusOptions = {}): Promise<Status> {
  checkSink(NAME, sink);
  checkOptions(NAME, options, ['now', 'sinkFor']);
  const { now = Date.now } = options;
  checkFunction(NAME, 'now', now);
  if (options.sinkFor !== undefined) checkFunction(NAME, 'sinkFor', options.sinkFor);

  const store = new Store(sink, 1);
  await store.read();
  const { state } = store;
  const meta = readMeta(state);
  const [walk, plan, caughtUp] = [
    readWalk(state),
    backfillStatus(state),
    caughtUpTo(state) ?? childrenCaughtUpTo(state),
  ];
  const parts = await countPartLetters(state, sink.name, options);
  const mirror = mirrorStatus(store);
  let bytes = 0;
  for (const [key, value] of state) bytes += Buffer.byteLength(key) + Buffer.byteLength(value);
  return {
    name: sink.name,
    walk: walk && { id: walk.id, done: walk.stage === 'done', pages: walk.depth },
    position: walk?.position,
    ...markProgress(readMark(state)),
    lagMs: caughtUp === undefined ? undefined : Math.max(0, now() - caughtUp),
    lastCommitAt: meta && new Date(meta.committedAt).toJSON(),
    state: { keys: state.size, bytes, versions: new SeenVersions(state).size },
    deadLetters: parts.reduce((sum, [, count]) => sum + count, deadLetterKeys(state).length),
    ...(parts.length > 0 && { deadLettersByName: Object.fromEntries(parts) }),
    warnings: meta && readWarnings(state).map(toOpenWarning),
    backfill: plan && { done: plan.done, slicesLeft: plan.slices.length },
    ...(mirror && { mirror }),
    lastReset: readReset(state),
  };
}
