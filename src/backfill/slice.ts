import { checkDeadLetterLimits, deadLetterKeys } from '../core/engine/dead-letters.js';
import { PageSyncError, hasCode } from '../core/values/errors.js';
import { readMark } from '../core/checkpoint/watermark.js';
import type { Progress } from '../core/engine/progress.js';
import type { Checkpoint, Entry, Sink, StateChanges } from '../core/contracts/sink.js';
import { BACKFILL_KEY } from '../core/checkpoint/codec.js';
import { MAX_CONFLICTS, type MirrorChanges, type Store, tooManyConflicts } from '../core/checkpoint/store.js';
import { highest, lowest } from '../core/values/time.js';
import { readWalk } from '../core/checkpoint/walk.js';
import { Pace, unread } from './cuts.js';
import { withSliceDoubts } from './doubts.js';
import { type Plans, existing } from './plan-store.js';
import {
  type Plan,
  type Slice,
  type Span,
  randomId,
  readPlan,
  replaceSlice,
  shrunk,
  sliceName,
  timeText,
  unfinished,
} from './plan.js';
import { acceptChanges, furthest, inheritedResetChanges, readSpan, seedChanges, shrinkChanges } from './slice-state.js';
import { partOptions } from '../supervise/options.js';
import { pausableSync } from '../supervise/pausable-sync.js';
import type { BackfillConfig } from './request.js';
import { listIndex } from '../core/checkpoint/list-index.js';
import { readMirror } from '../core/checkpoint/mirror.js';
import { ROWS_PER_MERGE, mergeIndexRows, noteUnindexedSlice, rescueIndexRows } from './slice-index.js';

/** The caller of `runSlice`: it decides when to split or pause, and gets the progress. */
export interface SliceHost {
  readonly plans: Plans;
  readonly signal: AbortSignal | undefined;
  /** Asked after every page but the last: where to cut the rest, if anywhere, or whether to stop for now. */
  afterPage(pace: Pace): readonly bigint[] | 'pause';
  report(progress: Progress, before: Progress | undefined): void;
  /** The cuts that `afterPage` gave are in the plan, or have been dropped. The host may stop the slice for now. */
  afterSplit(): 'pause' | undefined;
  /** The slice makes no more requests. */
  afterWalk?(): void;
  warn(code: string, message: string): void;
}

/** The sink held something else than the runner knew, so nothing is certain until the plan has been read again. */
const RELOADED = new PageSyncError('SINK_FAILED', "The slice's state was reloaded.");

const sameSpan = (a: Span, b: Span): boolean => a.since === b.since && a.until === b.until;

/**
 * Runs one slice until it is finished or paused.
 *
 * A removed state looks like a new one, and a runner that started it again would double the slice. So the plan marks
 * a slice finished before its state goes, and a runner reads the plan after each time that it has loaded the state.
 * It never commits records on top of nothing: once a state is removed, every commit that was meant for it conflicts.
 */
class SliceRunner<T> {
  readonly #config: BackfillConfig<T>;
  readonly #plan: Plan;
  readonly #host: SliceHost;
  readonly #name: string;
  readonly #store: Store<T>;
  readonly #pace: Pace;
  /** As the plan last listed it. */
  #slice: Slice;
  #conflicts: number = 0;

  constructor(config: BackfillConfig<T>, plan: Plan, slice: Slice, host: SliceHost) {
    this.#config = config;
    this.#plan = plan;
    this.#slice = slice;
    this.#host = host;
    this.#name = sliceName(config.name, slice);
    this.#store = config.storeOf(config.sinkFor(this.#name));
    this.#pace = new Pace(slice, plan.order);
  }

  async run(): Promise<'removed' | 'unfinished'> {
    const { signal } = this.#host;
    const stopWaiting = (): void => this.#store.stopWaiting();
    signal?.addEventListener('abort', stopWaiting);
    try {
      await this.#store.open();
      if (this.#store.state.has(BACKFILL_KEY)) {
        throw new PageSyncError(
          'BAD_OPTIONS',
          `backfill: the sink for ${JSON.stringify(this.#name)} shares its state with the plan. Pass the name on, as in (name) => redisSink(redis, { stream, name }).`,
        );
      }
      return await this.#runToRemoval();
    } finally {
      signal?.removeEventListener('abort', stopWaiting);
      await this.#store.close();
    }
  }

  async #runToRemoval(): Promise<'removed' | 'unfinished'> {
    for (;;) {
      try {
        if ((await this.#isListed()) && !((await this.#walk()) && (await this.#finish()))) return 'unfinished';
        if (this.#slice.dropped) await this.#rescue();
        return await this.#remove();
      } catch (error) {
        if (error !== RELOADED) throw error;
        if (++this.#conflicts >= MAX_CONFLICTS) throw tooManyConflicts(this.#name);
        this.#host.warn(
          'STATE_RELOADED',
          "A slice's last commit was not this run's, as after a failover. The slice went on from what the sink holds.",
        );
      }
    }
  }

  /** Moves the dead letters and the ids of a slice that a reset dropped to the plan's name, since a reset keeps both. */
  async #rescue(): Promise<void> {
    const { state } = this.#store;
    await this.#host.plans.update(
      existing((plan, _shared, { set }) => {
        for (const key of deadLetterKeys(state)) set(key, state.get(key)!);
        return plan;
      }),
    );
    await this.#rescueIndex().catch((error: unknown) => {
      // A reset is the remedy for damage, so damage must not stop the backfill after it.
      if (!hasCode(error, 'STATE_CORRUPT')) throw error;
      const message =
        'The index of a slice that a reset dropped is damaged, so rows that it delivered and that have gone since are never deleted.';
      this.#host.warn('INDEX_LEARNED', message);
    });
  }

  async #rescueIndex(): Promise<void> {
    const mirror = readMirror(this.#store.state);
    if (!mirror) return;
    for await (const rows of listIndex(this.#store.index, ROWS_PER_MERGE)) {
      await this.#host.plans.update(
        existing(async (plan, shared, changes) => {
          await rescueIndexRows(plan, shared, changes, mirror, rows);
          return plan;
        }),
      );
    }
  }

  /**
   * Removes the state of a slice that the plan has shown as finished, and then takes the slice off the plan.
   *
   * A rollback can bring back a state that is still needed. So the state gets one more commit, the plan is read again
   * after it, and the sink removes the state only if that commit is still its head. If it is, nothing earlier was lost.
   */
  async #remove(): Promise<'removed' | 'unfinished'> {
    const isUnfinished = (plan: Plan | undefined): boolean => unfinished(plan).some(({ id }) => id === this.#slice.id);
    await this.#commit(new Map());
    if (isUnfinished(readPlan(await this.#host.plans.peek()))) throw RELOADED;
    await this.#store.remove();
    if (!isUnfinished(await this.#edit((slice) => (slice.finished ? [] : [slice])))) return 'removed';
    if ((await this.#store.peek()).size === 0) {
      const { since, until } = this.#slice;
      this.#host.warn(
        'SLICE_REPEATED',
        `The store lost commits while the slice from ${timeText(since)} to ${timeText(until)} was being removed, and holds no state for it. It is read again, so nothing is lost. If the sink's remove() does not compare the head, records of that range may arrive twice, under the same keys.`,
      );
    }
    return 'unfinished';
  }

  async #commit(changes: StateChanges, entries: readonly Entry<T>[] = [], mirror?: MirrorChanges): Promise<void> {
    if ((await this.#store.commit(entries, changes, mirror)) === 'conflict') throw RELOADED;
  }

  #edit(replace: (slice: Slice) => readonly Slice[]): Promise<Plan> {
    return this.#host.plans.update(existing((plan) => replaceSlice(plan, this.#slice.id, replace)));
  }

  async #isListed(): Promise<boolean> {
    const now = this.#config.settings.now();
    if (this.#store.state.size === 0) await this.#commit(seedChanges(this.#plan, this.#slice, now));
    const planState = await this.#host.plans.peek();
    const plan = readPlan(planState);
    const listed = unfinished(plan).find(({ id }) => id === this.#slice.id);
    if (!listed) return false;
    this.#slice = listed;
    readSpan(this.#store.state);
    const accepted = acceptChanges(this.#store.state, plan!, now);
    if (accepted) await this.#commit(accepted);
    const reset = inheritedResetChanges(this.#store.state, planState);
    if (reset) await this.#commit(reset);
    return true;
  }

  /** Walks until the slice's end is committed, or the host pauses it. */
  async #walk(): Promise<boolean> {
    for (let cuts: readonly bigint[] | 'pause' = []; cuts !== 'pause'; cuts = await this.#syncUntilPause()) {
      if (readWalk(this.#store.state)?.stage === 'done') return true;
      await this.#shrink(cuts);
      if (this.#host.afterSplit() === 'pause') break;
    }
    return false;
  }

  /** Gives up what lies beyond the nearest cut. It also completes a split that a crash or a failover left half done. */
  async #shrink(cuts: readonly bigint[]): Promise<void> {
    const { state } = this.#store;
    const { order } = this.#pace;
    const own = readSpan(state);
    const rest = unread(own, order, furthest(state, order));
    const free = cuts.filter((cut) => cut > rest.since && cut < rest.until);
    const kept = {
      since: highest(own.since, this.#slice.since, ...(order === 'desc' ? free : [])),
      until: lowest(own.until, this.#slice.until, ...(order === 'asc' ? free : [])),
    };
    if (!sameSpan(kept, own)) await this.#commit(shrinkChanges(state, this.#plan, kept));
    this.#pace.resize(kept);
    if (!sameSpan(kept, this.#slice)) await this.#edit((slice) => shrunk(slice, kept, free));
    this.#slice = { ...this.#slice, ...kept };
  }

  /** One `sync` of the slice, up to its end or to the page after which the host wants something. */
  async #syncUntilPause(): Promise<readonly bigint[] | 'pause'> {
    const { since, until } = this.#slice;
    let wanted: readonly bigint[] | 'pause' = [];
    const range = { since: timeText(since), until: timeText(until) };
    // The slice's own store retries and times each call.
    const unguarded = { sinkRetries: 0, sinkTimeout: Infinity };
    const options = { ...partOptions(this.#config, 'slice'), ...range, ...unguarded, signal: this.#host.signal };
    await pausableSync(this.#config.pipeline, this.#checkedSink(), options, {
      stopAfter: (page) => {
        this.#pace.follow(page);
        if (this.#pace.boundIgnored) {
          page.run.warn(
            'RANGE_IGNORED',
            'The API sent pages from outside a slice, so slices read the same pages. Send request.since and request.until, declare the order, or set concurrency to 1.',
          );
        }
        wanted = this.#host.afterPage(this.#pace);
        return wanted === 'pause' || wanted.length > 0;
      },
      report: (progress, before) => {
        this.#conflicts = 0;
        // What lies below any slice but the first is another slice's.
        const belowFloor = since === this.#plan.since ? undefined : { belowFloor: 0 };
        this.#host.report({ ...progress, ...belowFloor }, before && { ...before, ...belowFloor });
      },
    });
    return wanted;
  }

  /** The slice's sink as `sync` gets it: it can commit on top of the state that was checked, and load no other. */
  #checkedSink(): Sink<T> {
    const store = this.#store;
    const open = async (): Promise<Checkpoint> => ({
      head: undefined,
      state: store.state,
      delivery: store.delivery,
      lost: store.report.lost,
    });
    return {
      ...store.support,
      name: this.#name,
      open,
      read: open,
      commit: async ({ entries, deletes, state, index, context }) => {
        await this.#commit(state, entries, { deletes, index, mayDelete: context?.mayDelete });
        context?.report(store.report);
        return 'committed';
      },
      remove: () => this.#store.remove(),
    };
  }

  /**
   * Marks the slice finished, and moves its dead letters, warnings, doubts and index to the plan's name.
   *
   * A failover can lose the slice's last page and keep the plan. If it comes before the empty commit here, that one
   * conflicts. If it comes after, it also takes `closing`, which was written later than the page.
   */
  async #finish(): Promise<boolean> {
    this.#host.afterWalk?.();
    const { state } = this.#store;
    const { id } = this.#slice;
    const { deadLetters } = this.#config;
    const own = readSpan(state);
    const reached = readMark(state)?.watermark;
    const letters = deadLetterKeys(state);
    const firstClosing = randomId();
    await this.#edit((slice) => shrunk({ ...slice, closing: firstClosing }, own, []));
    if ((await this.#store.commit([], new Map())) === 'conflict') return false;
    const closing = await this.#mergeIndex(firstClosing);
    const after = await this.#host.plans.update(
      existing((plan, shared, changes) => {
        if (!this.#isClosing(plan, closing)) return plan;
        for (const key of letters) changes.set(key, state.get(key)!);
        if (reached !== undefined && !readMirror(state)) noteUnindexedSlice(shared, changes);
        if (deadLetters && letters.length > 0) {
          const counts = { failed: 0, delivered: 0, held: deadLetterKeys(shared).length };
          checkDeadLetterLimits(deadLetters, counts, `those of ${JSON.stringify(this.#name)} were to be added.`);
        }
        const watermark = reached === undefined ? plan.watermark : highest(reached, plan.watermark);
        return replaceSlice({ ...withSliceDoubts(plan, own, state, shared, changes.set), watermark }, id, (slice) => [
          { ...slice, finished: true },
        ]);
      }),
    );
    return !unfinished(after).some((slice) => slice.id === id);
  }

  #isClosing(plan: Plan, closing: string): boolean {
    return plan.slices.some((slice) => slice.id === this.#slice.id && slice.closing === closing);
  }

  /** Returns the last `closing`. Each commit requires the one before and writes a new one, so none is lost unnoticed. */
  async #mergeIndex(first: string): Promise<string> {
    const mirror = readMirror(this.#store.state);
    if (!mirror) return first;
    let closing = first;
    for await (const rows of listIndex(this.#store.index, ROWS_PER_MERGE)) {
      const [expected, next] = [closing, randomId()];
      const after = await this.#host.plans.update(
        existing(async (plan, shared, changes) => {
          if (!this.#isClosing(plan, expected)) return plan;
          await mergeIndexRows(plan, shared, changes, mirror, rows);
          return replaceSlice(plan, this.#slice.id, (slice) => [{ ...slice, closing: next }]);
        }),
      );
      closing = next;
      if (!this.#isClosing(after, next)) break;
    }
    return closing;
  }
}

/** Walks a slice to its end and removes its state. It is safe to call at any time, for any slice that a plan ever listed. */
export async function runSlice<T>(
  config: BackfillConfig<T>,
  plan: Plan,
  slice: Slice,
  host: SliceHost,
): Promise<'removed' | 'unfinished'> {
  return new SliceRunner(config, plan, slice, host).run();
}
