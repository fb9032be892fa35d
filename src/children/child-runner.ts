import { type ObservableInput, concatMap, lastValueFrom, map, of, pipe, tap } from 'rxjs';
import type { State } from '../core/checkpoint/codec.js';
import { MAX_CONFLICTS, tooManyConflicts } from '../core/checkpoint/store.js';
import type { SinkIndex } from '../core/contracts/mirror.js';
import type { Sink } from '../core/contracts/sink.js';
import type { Progress } from '../core/engine/progress.js';
import { sync } from '../core/engine/sync.js';
import { type Page, type Pipeline, changePage, phaseAfter } from '../core/pipeline/page.js';
import type { Run } from '../core/pipeline/run.js';
import { PageSyncError, hasCode } from '../core/values/errors.js';
import { checkFunction } from '../core/values/options.js';
import { type SharedConfig, partOptions } from '../supervise/options.js';
import { ProgressSum } from '../supervise/progress-sum.js';
import type { SinkInstances } from '../supervise/sink-instances.js';
import type { Supervisor } from '../supervise/supervisor.js';
import { ChildWarnings } from './child-warnings.js';
import { ChildFailedError, type ChildFailure, describeFailure } from './failure.js';
import { pendingReset, resetChild, warnedChanges } from './child-resets.js';
import { childName } from './names.js';
import { childrenWithLetters, letterCountChanges } from './letter-counts.js';
import { CHILDREN_KEY, ROUND_KEY, Round } from './round.js';
import { INDEX, type RoundStep } from '../core/pipeline/phase.js';
import { ChildMirrors, type ParentListing } from './child-mirrors.js';
import { orphanPipeline } from './orphan-pipeline.js';
import { mirroredChange, mirroredChildren, mirroredKey, storedParent } from './round-mirror.js';
import { MIRROR_KEY, type ScanTail } from '../core/checkpoint/mirror.js';
import { isEndInDoubt, tailAfter } from '../core/reconcile/scan-end.js';
import type { Warning } from '../core/values/warning.js';

/** Where `syncChildren` stands. Counts are totals over all children since the subscription began, and `floor` is unset. */
export interface ChildrenProgress extends Progress {
  /** The parents read so far, and how many of their children have finished or failed. */
  readonly children: { readonly found: number; readonly finished: number; readonly failed: number };
  /** Set on the one report that tells of a child's failure. */
  readonly failure?: ChildFailure | undefined;
}

/** The arguments of `syncChildren`, checked. */
export interface ChildrenConfig<P, T> extends SharedConfig<T> {
  parents(signal: AbortSignal, onPage?: (page: Page<P>) => Promise<void>): Iterable<P> | AsyncIterable<P>;
  idOf(parent: P): string;
  pipelineFor(parent: P): Pipeline<T>;
  /** The parents of mirrored children, by id. They outlive a subscription, so that one which has gone keeps its pipeline. */
  readonly knownParents: Map<string, P>;
  readonly sinks: SinkInstances<T>;
}

/** Parents that may wait for a slot. The list is read ahead so that its cursor does not expire meanwhile. */
const READ_AHEAD = 10_000;
/** How often in a row an older runner may take a child back before that counts as the child's failure. */
const MAX_TAKEOVERS = 10;

/** A sweep's pages are ended by `reconcile`. Where the pipeline no longer has it, there is nothing to sweep. */
function endUnlessMirrored<T>(page: Page<T>): Page<T> {
  return page.mirror ? page : changePage(page, { next: 'end' });
}

/** One subscription of `syncChildren`: it reads the parents, and syncs each one's child. */
export class ChildRunner<P, T> {
  readonly #config: ChildrenConfig<P, T>;
  readonly #supervisor: Supervisor;
  readonly #report: (progress: ChildrenProgress) => void;
  readonly #round: Round;
  readonly #mirrors: ChildMirrors;
  readonly #sum = new ProgressSum();
  readonly #warnings = new ChildWarnings();
  /** These three are by the parent's id. */
  readonly #found = new Set<string>();
  readonly #finished = new Set<string>();
  readonly #failures = new Map<string, ChildFailure>();

  constructor(config: ChildrenConfig<P, T>, supervisor: Supervisor, report: (progress: ChildrenProgress) => void) {
    const { name, sinks, storeOf, settings } = config;
    this.#config = config;
    this.#supervisor = supervisor;
    this.#report = report;
    const store = storeOf(sinks.get(name));
    supervisor.signal.addEventListener('abort', () => store.stopWaiting());
    this.#round = new Round(name, store, settings.now);
    this.#mirrors = new ChildMirrors({
      round: this.#round,
      deletes: settings.until === undefined,
      peek: (id) => this.#peek(id),
      destinationOf: (id) => this.#readerOf(id).destination,
      indexOf: (id) => this.#indexOf(id),
      runSteps: (steps) => this.#runSteps(steps),
    });
  }

  async run(): Promise<void> {
    try {
      await this.#round.begin();
      for (let rollbacks = 1; (await this.#runRound()) === 'rolled back'; rollbacks++) {
        if (rollbacks === MAX_CONFLICTS) throw tooManyConflicts(this.#config.name);
        this.#warnOfRollback();
      }
    } finally {
      await this.#round.close();
    }
    if (this.#failures.size > 0) throw new ChildFailedError([...this.#failures.values()], this.#found.size);
    this.#emit({ done: true });
  }

  async #runRound(): Promise<'ended' | 'rolled back'> {
    // The parents that were read before their list failed are still synced.
    const [listing] = await Promise.allSettled([this.#queueChildren()]);
    await this.#supervisor.idle();
    this.#supervisor.throwIfStopped();
    if (listing.status === 'rejected') throw listing.reason;
    const { acceptWarnings } = this.#config.settings;
    const warnings = (await this.#mirrors.settle(listing.value)).filter(({ code }) => !acceptWarnings.has(code));
    for (const { code, message } of warnings) this.#sum.warn(code, message);
    // The letters of a parent that has gone can still be replayed or discarded.
    for (const id of childrenWithLetters(this.#round.state)) if (!this.#found.has(id)) await this.#recountLetters(id);
    await this.#storeWarnings(warnings);
    return this.#round.end({ allSynced: this.#failures.size === 0 && !this.#config.settings.until });
  }

  async #storeWarnings(own: readonly Warning[]): Promise<void> {
    const changes = this.#warnings.changes(
      this.#round.state,
      [...this.#failures.values()],
      own,
      this.#config.settings.now(),
    );
    if (changes.size > 0) await this.#round.commit(changes);
  }

  async #queueChildren(): Promise<ParentListing> {
    const supervisor = this.#supervisor;
    const queued = new Set<string>(this.#failures.keys());
    let last: Page<P> | undefined;
    let tail: ScanTail | undefined;
    let isCutOff = false;
    const onPage = async (page: Page<P>): Promise<void> => {
      [last, tail] = [page, tailAfter(tail, page)];
      // The check costs requests, so it is made only if the rows of some child are about to be missed.
      if (page.last && mirroredChildren(this.#round.state).some((id) => !this.#found.has(id)))
        isCutOff = await isEndInDoubt(page, tail);
    };
    for await (const parent of this.#config.parents(supervisor.signal, onPage)) {
      if (supervisor.signal.aborted) break;
      const id = this.#config.idOf(parent);
      if (queued.has(id)) continue;
      queued.add(id);
      this.#found.add(id);
      this.#queue(id, async (sink) => {
        await this.#resetIfPending(id, sink);
        await this.#syncAndConfirm(id, parent, sink);
        this.#finished.add(id);
      });
      await supervisor.queuedBelow(READ_AHEAD);
    }
    const doubt = last?.run.doubt ?? (isCutOff ? 'ENDED_EARLY' : undefined);
    return {
      ids: this.#found,
      doubt: this.#config.settings.acceptWarnings.has(doubt!) ? undefined : doubt,
      serverTime: last?.origin.hasDate ? last.origin.serverTime : undefined,
    };
  }

  #queue(id: string, work: (sink: Sink<T>) => Promise<void>): void {
    const stop = (error: unknown): void => this.#supervisor.stop(error);
    this.#supervisor.run(() => this.#runChild(id, work).catch(stop)).catch(stop);
  }

  async #runSteps(steps: readonly (readonly [id: string, step: RoundStep])[]): Promise<void> {
    for (const [id, step] of steps) {
      this.#queue(id, async (sink) => {
        const { state } = await this.#sync(pipe(this.#sweepPipeline(id), map(endUnlessMirrored)), sink, step);
        this.#mirrors.note(id, state);
        await this.#noteChild(id, state);
      });
    }
    await this.#supervisor.idle();
    this.#supervisor.throwIfStopped();
  }

  /** The child's own pipeline, which has its `confirm`, if its parent is known. */
  #sweepPipeline(id: string): Pipeline<T> {
    const { knownParents } = this.#config;
    const parent = knownParents.get(id) ?? (storedParent(this.#round.state, id) as P | undefined);
    try {
      if (parent !== undefined) return this.#pipelineOf(parent);
    } catch (error) {
      // The factory need not know a parent that has gone.
      if (this.#found.has(id)) throw error;
    }
    return orphanPipeline();
  }

  #pipelineOf(parent: P): Pipeline<T> {
    const pipeline = this.#config.pipelineFor(parent);
    checkFunction('syncChildren', "a child's pipeline", pipeline);
    return pipeline;
  }

  /** Throws only what is no fault of this child. */
  async #runChild(id: string, work: (sink: Sink<T>) => Promise<void>): Promise<void> {
    const { sinks } = this.#config;
    const { signal } = this.#supervisor;
    const name = childName(this.#config.name, id);
    for (let takeovers = 0; !signal.aborted; takeovers++) {
      // A new instance fences whoever had the child before, so only the newest runner may make one.
      if (!sinks.has(name)) await this.#round.commit();
      try {
        await work(sinks.get(name));
        return this.#emit();
      } catch (error) {
        if (signal.aborted) return;
        // An outage of the store, or a newer runner, shows here and ends the run.
        await this.#round.commit();
        if (!hasCode(error, 'FENCED') || takeovers === MAX_TAKEOVERS) return this.#fail({ id, error });
        sinks.drop(name);
      }
    }
  }

  async #resetIfPending(id: string, sink: Sink<T>): Promise<void> {
    const { storeOf, settings } = this.#config;
    const reset = pendingReset(this.#round.state, id);
    if (reset) await this.#round.commit(await resetChild(storeOf(sink), id, reset, settings.now()));
  }

  /**
   * Syncs a child, and makes sure that a rollback of the store cannot take its records unnoticed. It commits the round
   * after the child's last page, and then reads the child again: an earlier rollback shows in that read, and a later
   * one takes the round's commit too. A poll that brought nothing has nothing to lose, and costs neither.
   */
  async #syncAndConfirm(id: string, parent: P, sink: Sink<T>): Promise<void> {
    const store = this.#config.storeOf(sink);
    const isFinished = (state: State): boolean => state.get(ROUND_KEY) === this.#round.id;
    const finish = (state: State): Promise<void> => {
      this.#mirrors.note(id, state);
      if (state.has(MIRROR_KEY)) this.#config.knownParents.set(id, parent);
      return this.#noteChild(id, state);
    };
    for (let rollbacks = 0; rollbacks < MAX_CONFLICTS; rollbacks++) {
      if (!(this.#round.resumed && isFinished(await store.peek()))) {
        const pipeline = pipe(
          this.#pipelineOf(parent),
          concatMap((page: Page<T>) => this.#stamp(page, id, parent)),
        );
        const { changed, state } = await this.#sync(pipeline, sink, { step: 'read', requests: this.#round.requests });
        if (!changed) return finish(state);
      }
      await this.#round.commit();
      const state = await store.peek();
      if (isFinished(state)) return finish(state);
      this.#warnOfRollback();
    }
    throw tooManyConflicts(sink.name);
  }

  /** Puts the round's id on a child's last page. A child is listed as mirrored before its first index row is committed. */
  #stamp(page: Page<T>, id: string, parent: P): ObservableInput<Page<T>> {
    // Whatever is not a page is left for `sync` to name.
    const ends = page?.origin && phaseAfter(page) === 'end';
    const stamped = ends ? changePage(page, { state: new Map([...page.state, [ROUND_KEY, this.#round.id]]) }) : page;
    if (!page?.mirror || this.#round.state.has(mirroredKey(id))) return of(stamped);
    return this.#round.commit(new Map([mirroredChange(id, parent)])).then(() => stamped);
  }

  /** One `sync` of a child. `state` is what it ended with. */
  async #sync(own: Pipeline<T>, sink: Sink<T>, step: RoundStep): Promise<{ changed: boolean; state: State }> {
    let state: State = new Map();
    const prepare = (run: Run): void => {
      this.#checkOwnState(run.state);
      ({ state } = run);
      run.round = step;
      if (step.step !== 'read') run.phase = INDEX;
    };
    let before: Progress | undefined;
    const count = (progress: Progress): void => {
      this.#sum.add(progress, before);
      before = progress;
      this.#emit();
    };
    const options = { ...partOptions(this.#config, 'child'), signal: this.#supervisor.signal };
    const progress = await lastValueFrom(sync(pipe(tap(prepare), own), sink, options).pipe(tap(count)));
    return { changed: progress.delivered + progress.deleted + progress.deadLettered > 0, state };
  }

  /** Takes a child's open warnings and its number of dead letters, for the status of the whole. */
  async #noteChild(id: string, state: State): Promise<void> {
    if (this.#found.has(id)) this.#warnings.note(childName(this.#config.name, id), state);
    const round = this.#round.state;
    const changes = new Map([...letterCountChanges(round, id, state), ...warnedChanges(round, id, state)]);
    if (changes.size > 0) await this.#round.commit(changes);
  }

  /** `undefined` if the child's state cannot be read. */
  #peek(id: string): Promise<State | undefined> {
    const read = async (): Promise<State> => this.#config.storeOf(this.#readerOf(id)).peek();
    return read().catch(() => undefined);
  }

  async #indexOf(id: string): Promise<SinkIndex> {
    const store = this.#config.storeOf(this.#readerOf(id));
    if (!store.support.mirrorIndex) await store.read();
    return store.index;
  }

  /** A child's sink, for calls that fence nobody. */
  #readerOf(id: string): Sink<T> {
    const { name, sinks, sinkFor } = this.#config;
    const child = childName(name, id);
    return sinks.has(child) ? sinks.get(child) : sinkFor(child);
  }

  /** A child whose state cannot be read keeps the count that it had. */
  async #recountLetters(id: string): Promise<void> {
    const state = await this.#peek(id);
    if (state) await this.#noteChild(id, state);
  }

  async #fail(failure: ChildFailure): Promise<void> {
    this.#finished.delete(failure.id);
    this.#mirrors.note(failure.id, undefined);
    this.#failures.set(failure.id, failure);
    this.#sum.warn('CHILD_FAILED', describeFailure(failure));
    this.#emit({ failure });
    await this.#recountLetters(failure.id);
  }

  #warnOfRollback(): void {
    this.#sum.warn(
      'STATE_RELOADED',
      'The store lost commits, as in a failover. The children that had lost theirs were synced again.',
    );
  }

  #checkOwnState(state: State): void {
    if (!state.has(CHILDREN_KEY)) return;
    const message =
      "syncChildren: a child's sink shares its state with the others. Pass the name on, as in (name) => redisSink(redis, { stream, name }).";
    this.#supervisor.stop(new PageSyncError('BAD_OPTIONS', message));
  }

  #emit(more?: Partial<ChildrenProgress>): void {
    const children = { found: this.#found.size, finished: this.#finished.size, failed: this.#failures.size };
    this.#report({ ...this.#sum.total, floor: undefined, done: false, children, ...more });
  }
}
