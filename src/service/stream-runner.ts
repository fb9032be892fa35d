import { type Observable, pipe, tap } from 'rxjs';
import { backfill } from '../backfill/backfill.js';
import { planGone } from '../backfill/plan-store.js';
import { backfillStatus, readPlan, sliceName, timeText } from '../backfill/plan.js';
import { ChildFailedError } from '../children/failure.js';
import { childName } from '../children/names.js';
import type { State } from '../core/checkpoint/codec.js';
import { usageOf } from '../core/checkpoint/sink-usage.js';
import type { Checkpoint, Sink } from '../core/contracts/sink.js';
import type { Progress } from '../core/engine/progress.js';
import { type SyncOptions, sync } from '../core/engine/sync.js';
import type { Run } from '../core/pipeline/run.js';
import { PageSyncError, hasCode, messageOf } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import { show } from '../core/values/show.js';
import { withTimeout } from '../core/checkpoint/sink-timeout.js';
import type { Priority, Slot, Supervisor } from '../supervise/supervisor.js';
import type { StreamMonitor } from './monitor.js';
import type { StreamConfig } from './streams.js';
import { type ChildrenTask, type ListTask, type Task, requestAfterReset, toTask } from './task.js';
import { type AwaitTurn, TIME_SLICE_MS, inTurns } from './turns.js';

const READ_TIMEOUT_MS = 30_000;
const OWN_CHECKPOINT =
  'Pass the name on, as in (name) => redisSink(redis, { stream, name }), or give each stream its own file.';

/** What a stream needs to know of its service. */
export interface Neighbours {
  /** All of the service's streams. */
  runners(): readonly StreamRunner[];
  /** Whether any stream is polled. If none is, a long run keeps its slot, as nothing is gained by taking turns. */
  readonly hasPolls: boolean;
}

/** What one run needs of its caller. */
export interface RunContext {
  readonly supervisor: Supervisor;
  readonly priority: Priority;
  readonly report: (progress: Progress) => void;
}

/** Makes the runs of one stream, all on one sink instance, so that a rival's takeover is noticed and lasts. */
export class StreamRunner {
  readonly config: StreamConfig;
  readonly monitor: StreamMonitor;
  readonly #task: Task;
  readonly #neighbours: Neighbours;
  #sink: Sink<Untyped> | undefined;
  #awaitTurn: AwaitTurn | undefined;
  #isBackfilled: boolean = false;
  /** Kept between rounds, as it holds the children's sink instances. */
  #children: { readonly signal: AbortSignal; readonly round: Observable<Progress> } | undefined;

  constructor(config: StreamConfig, monitor: StreamMonitor, neighbours: Neighbours) {
    this.#neighbours = neighbours;
    this.config = config;
    this.monitor = monitor;
    this.#task = toTask(config);
  }

  /** The checkpoint that the last run ended with, if one has opened the sink. */
  get known(): Checkpoint | undefined {
    return this.#sink && usageOf(this.#sink).last;
  }

  /** Reads the stored checkpoint of the stream, or of a slice or a child, and fences nobody. */
  read(signal: AbortSignal, name: string = this.config.name): Promise<Checkpoint> {
    return withTimeout('read the sink', READ_TIMEOUT_MS, signal, async (context) => this.#sinkFor(name).read(context));
  }

  /** The names of the children or slices whose state may have caused this failure. */
  partsBehind(error: unknown): string[] {
    const { name } = this.config;
    if (error instanceof ChildFailedError) return error.failures.map(({ id }) => childName(name, id));
    if (!hasCode(error, 'DEAD_LETTER_LIMIT') || !this.known) return [];
    return backfillStatus(this.known.state)?.slices.map((slice) => sliceName(name, slice)) ?? [];
  }

  /** Starts over with a new sink instance, which takes the stream back. */
  reload(): void {
    const sink = this.config.sinkFor(this.config.name);
    if (sink === this.#sink && this.known) {
      const message = `${this.config.owner} cannot go on after a command, because its sink function returned the same instance again. Make a new one on each call, as in (name) => redisSink(redis, { stream, name }).`;
      throw new PageSyncError('BAD_OPTIONS', message);
    }
    this.#sink = sink;
    this.#isBackfilled = false;
    this.#children = undefined;
  }

  /** One run: a round of the children, or else what is left of the backfill and then one walk. */
  async run(context: RunContext): Promise<void> {
    const task = this.#task;
    try {
      if (task.kind === 'children') await this.#inTurns(context, (signal) => this.#syncChildren(task, signal, context));
      else while ((await this.#backfillAndPoll(task, context)) === 'again');
    } catch (error) {
      const [namesake] = hasCode(error, 'FENCED') ? this.#namesakes() : [];
      if (!namesake) throw error;
      const message = `${messageOf(error)} The sink of the stream ${show(namesake.config.name)} has the same name, so that may be the other runner. ${OWN_CHECKPOINT}`;
      throw new PageSyncError('FENCED', message, { cause: error });
    } finally {
      if (this.known) this.monitor.useState(this.known.state);
    }
  }

  #own(): Sink<Untyped> {
    return (this.#sink ??= this.config.sinkFor(this.config.name));
  }

  readonly #sinkFor = (name: string): Sink<Untyped> =>
    name === this.config.name ? this.#own() : this.config.sinkFor(name);

  #options(signal: AbortSignal): SyncOptions {
    return { ...this.#task.options, signal, observer: this.monitor.observerWith(this.#task.options.observer) };
  }

  async #peek(signal: AbortSignal): Promise<State> {
    const store = this.#task.storeOf(this.#own());
    const stop = (): void => store.stopWaiting();
    signal.addEventListener('abort', stop);
    const state = await store.peek().finally(() => signal.removeEventListener('abort', stop));
    this.monitor.useState(state);
    return state;
  }

  #inSlot<R>({ supervisor, priority }: RunContext, work: (slot: Slot) => Promise<R>): Promise<R> {
    this.monitor.enter('queued');
    return supervisor.run((slot) => {
      this.monitor.enter('running');
      return work(slot);
    }, priority);
  }

  /** As `#inSlot`, for work whose runs go through `#takeTurns`. */
  #inTurns<R>({ supervisor, priority }: RunContext, work: (signal: AbortSignal) => Promise<R>): Promise<R> {
    this.monitor.enter('queued');
    return inTurns(supervisor, priority, (awaitTurn) => {
      this.monitor.enter('running');
      this.#awaitTurn = this.#neighbours.hasPolls ? awaitTurn : undefined;
      return work(supervisor.signal);
    });
  }

  readonly #takeTurns = ({ session }: Run): void => void (session.beforeRequest = this.#awaitTurn);

  /** The other streams whose sink has this one's name. They may still be apart, as on two servers. */
  #namesakes(): StreamRunner[] {
    const { name } = this.#own();
    return this.#neighbours.runners().filter((other) => other !== this && other.#sink?.name === name);
  }

  /** Refuses a checkpoint that another stream has written, as going on from its floor would skip records. */
  async #checkOwnState(signal: AbortSignal): Promise<void> {
    if (this.known) return;
    const namesakes = this.#namesakes().filter(({ known }) => known?.head);
    if (namesakes.length === 0) return;
    // The run meets a failure too, and retries or reports it.
    const stored = await this.read(signal).catch(() => undefined);
    const owner = stored && namesakes.find(({ known }) => known?.head === stored.head);
    if (!owner) return;
    const message = `${this.config.owner} has the same checkpoint as the stream ${show(owner.config.name)}. ${OWN_CHECKPOINT}`;
    throw new PageSyncError('BAD_OPTIONS', message);
  }

  async #syncChildren(task: ChildrenTask, signal: AbortSignal, { report }: RunContext): Promise<void> {
    if (this.#children?.signal !== signal) {
      await this.#peek(signal);
      this.#children = { signal, round: task.syncAll(this.#sinkFor, this.#options(signal), this.#takeTurns) };
    }
    await this.#children.round.forEach(report);
  }

  async #backfillAndPoll(task: ListTask, context: RunContext): Promise<'again' | 'done'> {
    const isBackfilled = async ({ signal }: Pick<Slot, 'signal'>): Promise<boolean> =>
      readPlan(await this.#peek(signal))?.done === true;
    // A backfill that is done must not keep the polls waiting behind those that are not.
    if (task.backfill && !this.#isBackfilled) this.#isBackfilled = await this.#inSlot(context, isBackfilled);
    while (task.backfill && !this.#isBackfilled)
      this.#isBackfilled = await this.#inSlot({ ...context, priority: 'background' }, (slot) =>
        this.#backfill(task, slot, context),
      );

    return this.#inTurns(context, async (signal) => {
      await this.#checkOwnState(signal);
      const inspect = ({ state }: Run): void => {
        this.monitor.useState(state);
        if (task.backfill && !readPlan(state)) planGone();
      };
      try {
        const pipeline = pipe(tap(inspect), tap(this.#takeTurns), task.pipeline);
        await sync(pipeline, this.#own(), this.#options(signal)).forEach(context.report);
        return 'done';
      } catch (error) {
        // A failover can undo the handover, or the whole plan. The polls must then give way to the backfill again.
        if (!task.backfill || !hasCode(error, 'STATE_MISMATCH') || (await isBackfilled({ signal }))) throw error;
        this.#isBackfilled = false;
        return 'again';
      }
    });
  }

  /** Runs the backfill to its end, or until another task needs its slot. Returns whether it is done. Each stop wastes the pages read ahead. */
  async #backfill(task: ListTask, slot: Slot, { report }: RunContext): Promise<boolean> {
    await this.#checkOwnState(slot.signal);
    const { since, until, slices } = requestAfterReset(await this.#peek(slot.signal), task.backfill!.request);
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const startedAt = performance.now();
    const options = {
      ...this.#options(stop.signal),
      name: task.name,
      since: timeText(since),
      until: until === undefined ? undefined : timeText(until),
      concurrency: task.backfill!.concurrency,
      slices,
    };
    this.monitor.enter('backfilling');
    if (slot.signal.aborted) abort();
    slot.signal.addEventListener('abort', abort);
    try {
      await backfill(task.pipeline, this.#sinkFor, options).forEach((progress) => {
        // `done` is kept for the end of the run, which is that of the walk after the backfill.
        report({ ...progress, done: false });
        if (slot.shouldYield() && performance.now() - startedAt >= TIME_SLICE_MS) abort();
      });
      return true;
    } catch (error) {
      if (hasCode(error, 'ABORTED') && stop.signal.aborted && !slot.signal.aborted) return false;
      throw error;
    } finally {
      slot.signal.removeEventListener('abort', abort);
    }
  }
}
