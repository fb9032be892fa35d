import { randomUUID } from 'node:crypto';
import { takesJson } from '../contracts/json-sink.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { PageSyncError, hasCode, messageOf } from '../values/errors.js';
import { digest } from '../values/json.js';
import type {
  Checkpoint,
  Commit,
  CommitContext,
  CommitReport,
  Entry,
  Sink,
  SinkContext,
  StateChanges,
} from '../contracts/sink.js';
import type { MirrorSupport, RequestKind, Requests, SinkIndex } from '../contracts/mirror.js';
import { type State, applyChanges } from './codec.js';
import type { CheckpointKey } from './keys.js';
import { StateIndex, withIndexRows } from './state-index.js';
import { describeCommit } from './sink-facts.js';
import { SinkTimeoutError, withTimeout } from './sink-timeout.js';
import { usageOf } from './sink-usage.js';
import { takeoverError } from './takeover.js';

export const DEFAULT_SINK_RETRIES = 3;

/** Holds the requests of a sink that has no `storeRequest`. */
export const REQUEST_PREFIX: CheckpointKey = 'request:';

/** What a mirror adds to a commit. */
export type MirrorChanges = Pick<Commit, 'deletes' | 'index'> & Pick<CommitContext, 'mayDelete'>;

/** Conflicts in a row, with no commit between them, after which a sink counts as broken. */
export const MAX_CONFLICTS = 100;

/** Nobody reads it, and the default reason would capture a stack at the end of every poll. */
const STOPPING = 'stopping';

export function tooManyConflicts(name: string): PageSyncError {
  const message = `The sink ${JSON.stringify(name)} refused ${MAX_CONFLICTS} commits in a row. Check it with sinkConformance.`;
  return new PageSyncError('SINK_FAILED', message, { retryable: true });
}

export function checkSink(owner: string, sink: Sink<never>): void {
  if (typeof sink?.open !== 'function' || typeof sink.commit !== 'function') {
    throw new PageSyncError(
      'BAD_OPTIONS',
      `${owner}: the sink must be a Sink, such as memorySink(), fileSink(path) or redisSink(redis, { stream }).`,
    );
  }
}

/** A client of one sink. Caches the checkpoint, assigns commit ids and retries commits whose outcome is unknown. */
export class Store<T = unknown> {
  readonly #sink: Sink<T>;
  readonly #retries: number;
  readonly #timeout: number;
  readonly #stopping = new AbortController();
  #head: string | undefined;
  #state = new Map<string, string>();
  #delivery: Checkpoint['delivery'];
  #requests: Requests | undefined;
  readonly #stateIndex = new StateIndex(() => this.#state);
  #report: CommitReport = {};
  /** What `preview` read, until the sink is opened. */
  #previewed: Checkpoint | undefined;
  #isOpen: boolean = false;
  /** Whether `open` has succeeded. */
  #loaded: boolean = false;
  #timedOut: boolean = false;

  /** `timeout` is the user's `sinkTimeout`, in milliseconds. */
  constructor(sink: Sink<T>, retries: number = DEFAULT_SINK_RETRIES, timeout?: number) {
    this.#sink = sink;
    this.#retries = retries;
    this.#timeout = timeout ?? sink.defaultTimeout ?? Infinity;
  }

  get name(): string {
    return this.#sink.name;
  }

  get groupCommit(): boolean {
    return this.#sink.groupCommit === true;
  }

  get takesJson(): boolean {
    return takesJson(this.#sink);
  }

  /** The committed state. It is changed in place by `commit`, and replaced after a `conflict` or an outdated `preview`. */
  get state(): State {
    return this.#state;
  }

  /** As `Checkpoint.delivery`. */
  get delivery(): Checkpoint['delivery'] {
    return this.#delivery;
  }

  /** The requests, as of the last load. */
  get requests(): Requests {
    const read = (kind: RequestKind): string | undefined =>
      this.#requests?.[kind] ?? this.#state.get(REQUEST_PREFIX + kind);
    return { scan: read('scan'), release: read('release') };
  }

  /** What the sink offers to a mirror, with this store's retries and timeout. */
  get support(): Omit<MirrorSupport, 'storeRequest'> {
    const sink = this.#sink;
    const { takesDeletes, upserts, mirrorIndex: index } = sink;
    return {
      takesDeletes,
      upserts,
      mirrorIndex: index && {
        get: (keys) => this.#retrying('read the index of', (context) => index.get(keys, context)),
        list: (cursor, limit) => this.#retrying('read the index of', (context) => index.list(cursor, limit, context)),
      },
      ...(sink.adopt && {
        adopt: (cursor, limit) => this.#retrying('list the ids of', (context) => sink.adopt!(cursor, limit, context)),
      }),
    };
  }

  /** The committed index: the sink's own, or else the one in `state`. */
  get index(): SinkIndex {
    return this.support.mirrorIndex ?? this.#stateIndex;
  }

  /** What the sink said of the last commit. `lost` can also come from `open`. */
  get report(): CommitReport {
    return this.#report;
  }

  /**
   * Loads `state` without opening the sink, so that a run can be refused before it fences anyone. Returns `false`,
   * with nothing loaded, if opening would fence nobody new, or the sink cannot be read at once.
   */
  async preview(): Promise<boolean> {
    if (this.#isOpen || this.#sink.readCanBlock || usageOf(this.#sink).last) return false;
    try {
      this.#previewed = await this.#call('read', (context) => this.#sink.read(context));
      this.#adopt(this.#previewed);
    } catch (error) {
      // `open` meets any other failure too, and retries or reports it.
      if (error instanceof SinkTimeoutError) throw error;
      this.#previewed = undefined;
    }
    return this.#previewed !== undefined;
  }

  /** Opens the sink, which fences older runners. Later calls do nothing. */
  async open(): Promise<void> {
    if (this.#isOpen) return;
    this.#isOpen = true;
    const usage = usageOf(this.#sink);
    usage.openCount++;
    await usage.closing;
    await this.#load(this.#previewed ?? usage.last);
  }

  async close(): Promise<void> {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    const usage = usageOf(this.#sink);
    if (this.#loaded) usage.last = { head: this.#head, state: new Map(this.#state) };
    if (--usage.openCount > 0) return;
    const closing = this.#call('close', async () => this.#sink.close?.());
    const settled = Promise.allSettled([closing]);
    // `close` may queue behind the call that timed out, and waiting for it would double the timeout.
    usage.closing = this.#timedOut ? Promise.resolve() : settled;
    for (const notify of usage.onStopped.splice(0)) notify();
    if (!this.#timedOut) await closing;
  }

  /** `conflict` means that the sink's head was not the cached one: nothing was applied, and `state` is reloaded. */
  async commit(
    entries: readonly Entry<T>[],
    changes: StateChanges,
    { deletes, index, mayDelete }: MirrorChanges = {},
  ): Promise<'committed' | 'conflict'> {
    const ownIndex = this.#sink.mirrorIndex !== undefined;
    const state = index?.size && !ownIndex ? withIndexRows(this.#state, changes, index) : changes;
    const parent = this.#head;
    // Unlike `randomBytes`, `randomUUID` draws from a pool.
    const id = `${Number.parseInt(parent ?? '0', 10) + 1}-${digest(randomUUID()).slice(0, 12)}`;
    const facts = describeCommit(this.#state, state);
    this.#report = { lost: facts.reset ? undefined : this.#report.lost };
    const report = (more: CommitReport): void => void (this.#report = { ...this.#report, ...more });
    // Every attempt sends this one object, so that a sink can tell a retry by its identity too.
    const commit: Commit<T> = {
      id,
      parent,
      entries,
      state,
      ...(deletes?.length && { deletes }),
      ...(index?.size && ownIndex && { index }),
    };
    const outcome = await this.#retrying('commit to', async (context, isRetry) => {
      // After a failure the outcome is unknown. Opening again lets the sink recover, and shows whether to send again.
      const known = { head: parent, state: this.#state };
      if (isRetry && (await this.#sink.open({ ...context, known })).head === id) return 'committed';
      context.signal.throwIfAborted();
      return this.#sink.commit(Object.assign(commit, { context: { mayDelete, report, ...context, ...facts } }));
    });
    if (outcome === 'conflict') {
      await this.#load(undefined);
      return 'conflict';
    }
    this.#head = id;
    applyChanges(this.#state, state);
    return 'committed';
  }

  /** The stored state. It fences no one, and needs no `open`. */
  async peek(): Promise<State> {
    return (await this.#retrying('read', (context) => this.#sink.read(context))).state;
  }

  /** Loads `state` and `requests` without opening the sink, for a store that only reads. It fences no one. */
  async read(): Promise<void> {
    this.#adopt(await this.#retrying('read', (context) => this.#sink.read(context)));
  }

  /** Stores a request without fencing anyone. Returns `false`, with nothing stored, if the sink cannot. */
  async request(kind: RequestKind, value: string): Promise<boolean> {
    if (!this.#sink.storeRequest) return false;
    await this.#retrying('send a request to', (context) => this.#sink.storeRequest!(kind, value, context));
    return true;
  }

  remove(): Promise<void> {
    return this.#retrying('remove the state of', (context) => this.#sink.remove(context));
  }

  /** Says that the run is stopping: a failing call gets no more delayed retries, and a user's function is timed too. */
  stopWaiting(): void {
    this.#stopping.abort(STOPPING);
  }

  async #load(known: Checkpoint | undefined): Promise<void> {
    const checkpoint = await this.#retrying('open', (context) => this.#sink.open({ ...context, known }));
    if (!this.#previewed || checkpoint.head !== this.#head || checkpoint.state.size !== this.#state.size) {
      this.#adopt(checkpoint);
    }
    this.#previewed = undefined;
    this.#report = { lost: checkpoint.lost };
    this.#delivery = checkpoint.delivery;
    this.#requests = checkpoint.requests;
    this.#loaded = true;
  }

  #adopt({ head, state, delivery, requests }: Checkpoint): void {
    this.#requests = requests;
    this.#head = head;
    this.#state = new Map(state);
    this.#delivery = delivery;
  }

  #call<R>(verb: string, action: (context: SinkContext) => Promise<R>): Promise<R> {
    return withTimeout(`${verb} the sink ${JSON.stringify(this.name)}`, this.#timeout, this.#stopping.signal, action);
  }

  async #retrying<R>(verb: string, action: (context: SinkContext, isRetry: boolean) => Promise<R>): Promise<R> {
    for (let failures = 0; ; failures++) {
      try {
        return await this.#call(verb, (context) => action(context, failures > 0));
      } catch (cause) {
        this.#timedOut ||= cause instanceof SinkTimeoutError;
        if (hasCode(cause, 'FENCED')) throw (await this.#explainFencing()) ?? cause;
        if (cause instanceof SinkTimeoutError || (cause instanceof PageSyncError && !cause.retryable)) throw cause;
        if (failures < this.#retries && (failures === 0 || (await this.#pause(failures)))) continue;
        if (cause instanceof PageSyncError) throw cause;
        const message = `Could not ${verb} the sink ${JSON.stringify(this.#sink.name)} in ${failures + 1} tries: ${messageOf(cause)}. Nothing is lost: run again once it is back.`;
        throw new PageSyncError('SINK_FAILED', message, { retryable: true, cause });
      }
    }
  }

  /** A more exact `FENCED` error, if the stored state shows that an operation took over, and not a rival. */
  async #explainFencing(): Promise<PageSyncError | undefined> {
    const known = this.#loaded ? { head: this.#head, state: this.#state } : usageOf(this.#sink).last;
    if (!known || this.#sink.readCanBlock) return undefined;
    return this.#call('read', async (context) => this.#sink.read(context))
      .then((stored) => takeoverError(this.name, known, stored))
      .catch(() => undefined);
  }

  /** `false` if it was cut short. */
  #pause(failures: number): Promise<boolean> {
    return sleep(Math.min(50 * 2 ** failures, 5000), true, { signal: this.#stopping.signal }).catch(() => false);
  }
}
