import { PageSyncError } from '../core/values/errors.js';
import { show } from '../core/values/show.js';
import { isForAnotherGroup } from '../sinks/redis/stream-entry.js';
import type { ConsumerConfig } from './consume-options.js';
import { type HeldEntry, type StreamDelete, type DeliveredEntry, toStreamDelete, toStreamEntry } from './entries.js';
import { GroupMember, type Settlement, type Taken } from './group-member.js';
import { HandlerCall } from './handler-call.js';
import { toLanes } from './lanes.js';
import { repairLateWrites, reportLateWrites } from './late-writes.js';
import { pause, settlesWithin } from './pause.js';
import { type CallResult, Retries, type RetryHost } from './retries.js';
import { StreamWaiter } from './waiter.js';

/** A user's functions. Unless `batches` is set, each call has one entry. */
export interface Handlers<T> {
  readonly batches: boolean;
  readonly onChanges: (entries: DeliveredEntry<T>[]) => unknown;
  readonly onDeletes: ((entries: StreamDelete[]) => unknown) | undefined;
}

/** How often a member of an ordered group that stands by asks for the lease. */
const STANDBY_POLL_MS = 250;
/** How long an ordered consumer waits for a handler that has timed out to obey its signal. */
const ABORT_GRACE_MS = 1000;
/** How long the end of a subscription waits for a Redis that does not answer. */
const LEAVE_MS = 5000;

/** The loop of one subscription: it takes entries, calls the handlers and acknowledges. */
export class ConsumerLoop<T> implements RetryHost {
  readonly #config: ConsumerConfig;
  readonly #handlers: Handlers<T>;
  readonly #emit: (entries: DeliveredEntry<T>[]) => void;
  readonly #stop: AbortSignal;
  readonly #name: string;
  readonly #member: GroupMember;
  readonly #waiter: StreamWaiter;
  readonly #retries: Retries | undefined;
  /** The held entries that are waiting for a call, in stream order. */
  #queue: HeldEntry[] = [];
  /** The calls that have started and whose outcome is not yet recorded. */
  readonly #calls = new Set<HandlerCall>();
  /** The read that runs beside the batch in the handler, so that Redis and this process work at the same time. */
  #ahead: Promise<Taken> | undefined;
  /** Whether the last read was full, and whether the last call succeeded. A read ahead needs both. */
  #backlog: boolean = false;
  #succeeding: boolean = false;
  #leaving: Promise<unknown> = Promise.resolve();

  constructor(
    config: ConsumerConfig,
    name: string,
    handlers: Handlers<T>,
    emit: (entries: DeliveredEntry<T>[]) => void,
    stop: AbortSignal,
  ) {
    this.#config = config;
    this.#name = name;
    this.#handlers = handlers;
    this.#emit = emit;
    this.#stop = stop;
    this.#member = new GroupMember(config, name, handlers.batches);
    this.#waiter = new StreamWaiter(config.redis, config.stream);
    this.#retries = config.retry && new Retries(this, config, config.retry);
  }

  get mayStart(): boolean {
    return !this.#stop.aborted && !this.#member.lost;
  }

  async run(): Promise<void> {
    const heartbeat = setInterval(() => void this.#renew(), this.#config.claimAfterMs / 3).unref();
    // After take(n), the caller may close the client or subscribe again in the same tick. This goes ahead of both.
    this.#stop.addEventListener('abort', () => {
      if (this.#calls.size === 0 && !this.#retries?.attempting) this.#leave();
    });
    try {
      while (!this.#stop.aborted) await this.#step();
    } finally {
      clearInterval(heartbeat);
      this.#waiter.close();
      if (this.#ahead) await settlesWithin(LEAVE_MS, this.#ahead);
      this.#leave();
      await settlesWithin(LEAVE_MS, this.#leaving);
    }
  }

  settle(outcome: Settlement): Promise<boolean> {
    return this.#member.settle(outcome);
  }

  requeue(entries: readonly HeldEntry[]): void {
    this.#queue.unshift(...entries);
  }

  pause(ms: number): Promise<void> {
    return pause(ms, this.#stop);
  }

  callAlone(entry: HeldEntry, outcome: () => Settlement): Promise<CallResult> {
    return this.#call([entry], () => {
      if (this.#queue[0] === entry) this.#queue.shift();
      return outcome();
    });
  }

  #leave(): void {
    this.#leaving = Promise.all([this.#leaving, this.#member.leave()]);
  }

  async #renew(): Promise<void> {
    for (const call of this.#calls) call.abortIfLost();
    await this.#member.renew();
    for (const call of this.#calls) call.abortIfLost();
  }

  async #step(): Promise<void> {
    const [next] = this.#queue;
    if (this.#ahead) {
      const { entries } = await this.#ahead;
      this.#ahead = undefined;
      await this.#enqueue(entries);
    } else if (this.#member.lost) {
      this.#queue = [];
      this.#retries?.clear();
      await this.#member.handBack();
    } else if (!next) {
      await this.#refill();
    } else if (next.isDelete && !this.#handlers.onDeletes) {
      const { owner, stream } = this.#config;
      throw new PageSyncError(
        'BAD_OPTIONS',
        `${owner}: the entry ${next.streamId} of ${show(stream)} deletes a record, but there is no onDelete. It stays pending. Add the option onDelete, and subscribe again.`,
      );
    } else if (next.history || this.#retries?.hasSuspects) {
      await this.#retries!.advance(this.#queue.shift()!);
    } else {
      // Changes and deletes go to different functions, and the one kind never runs beside the other.
      const end = this.#queue.findIndex((entry) => entry.history || entry.isDelete !== next.isDelete);
      if (this.#handlers.batches && end === -1 && this.#backlog && this.#succeeding) {
        this.#ahead = this.#member.take({ ahead: true });
        this.#ahead.catch(() => {});
      }
      await this.#handleSideBySide(this.#queue.splice(0, end === -1 ? Infinity : end));
    }
  }

  async #refill(): Promise<void> {
    const { entries, after, standby, late } = await this.#member.take();
    if (!this.mayStart) return;
    if (standby) return this.pause(Math.min(STANDBY_POLL_MS, this.#config.claimAfterMs / 3));
    if (late) return repairLateWrites(this.#config, this.#name, late, after);
    if (entries.length === 0)
      return this.#retries?.hasSuspects ? this.#retries.advanceAtEnd() : this.#waiter.wait(after, this.#stop);
    await this.#enqueue(entries);
  }

  async #enqueue(entries: readonly HeldEntry[]): Promise<void> {
    this.#backlog = entries.length === this.#config.limit;
    // Records parse faster in one loop than one at a time between round trips.
    if (!this.#handlers.batches) for (const entry of entries) entry.parseAhead();
    const skipped: HeldEntry[] = [];
    for (const entry of entries)
      (isForAnotherGroup(entry.fields, this.#config.group) ? skipped : this.#queue).push(entry);
    if (skipped.length > 0 && this.mayStart) await this.settle({ done: skipped });
  }

  /** Handles entries until one fails. The calls in progress then end, and what is left goes back to the queue. */
  async #handleSideBySide(entries: readonly HeldEntry[]): Promise<void> {
    const { concurrency, readId } = this.#config;
    const { batches } = this.#handlers;
    // A batch is as large as its lane. Single entries get a lane for each id, so that a slow id holds up no other.
    const lanes = toLanes(entries, batches || concurrency === 1 ? concurrency : Infinity, readId !== undefined);
    const left = new Set<HeldEntry>();
    const errors: unknown[] = [];
    let failed = false;
    let nextLane = 0;

    const handleLane = async (lane: readonly HeldEntry[]): Promise<void> => {
      let at = 0;
      while (at < lane.length && !failed && this.mayStart) {
        const batch = lane.slice(at, at + (batches ? lane[at]!.maxBatch : 1));
        const result = await this.#call(batch);
        if (result.status === 'done') at += batch.length;
        if (result.status !== 'failed') continue;
        if (batch.length > 1) {
          for (const entry of batch) entry.maxBatch = Math.ceil(batch.length / 2);
        } else {
          failed = true;
          if (!this.#retries) throw result.error;
          await this.#retries.noteFailure(batch[0]!, result.error);
        }
      }
      for (const entry of lane.slice(at)) left.add(entry);
    };
    const worker = async (): Promise<void> => {
      try {
        while (nextLane < lanes.length) await handleLane(lanes[nextLane++]!);
      } catch (error) {
        failed = true;
        errors.push(error);
      }
    };
    await Promise.all(Array.from({ length: Math.min(concurrency, lanes.length) }, worker));
    if (errors.length > 0) throw errors[0];
    if (left.size > 0) this.#queue = entries.filter((entry) => left.has(entry)).concat(this.#queue);
  }

  /** Calls the handler. If it succeeds, acknowledges the entries, together with `outcome`, and emits them. */
  async #call(batch: readonly HeldEntry[], outcome?: () => Settlement): Promise<CallResult> {
    const { owner, timeoutMs, ordered } = this.#config;
    const { onChanges, onDeletes } = this.#handlers;
    const member = this.#member;
    const call = new HandlerCall(() => member.mayHaveLost);
    const changes = batch[0]!.isDelete ? undefined : batch.map((held) => toStreamEntry<T>(owner, held, call));
    const deletes = changes ? undefined : batch.map((held) => toStreamDelete(held, call));
    // The failure of a larger batch is no attempt of any one entry.
    if (batch.length === 1) {
      batch[0]!.attempts++;
      batch[0]!.attempted = true;
    }
    let result: CallResult = { status: 'done' };
    let recorded = false;
    this.#calls.add(call);
    try {
      try {
        // The handler gets a copy, which it may sort or empty.
        await call.run(owner, () => (changes ? onChanges([...changes]) : onDeletes!(deletes!)), timeoutMs);
      } catch (error) {
        result = { status: 'failed', error };
      }
      if (ordered && call.overdue) await this.#watchOverdue(batch, call.overdue);
      recorded = await this.settle(result.status === 'done' ? { ...outcome?.(), done: batch } : {});
    } finally {
      if (ordered && member.lost && !recorded) await reportLateWrites(this.#config, batch);
      this.#calls.delete(call);
    }
    this.#succeeding = result.status === 'done';
    if (result.status === 'failed' && call.abandoned) member.lost = true;
    if (!recorded || (result.status === 'failed' && member.lost)) return { status: 'lost' };
    if (result.status === 'done') {
      this.#retries?.noteSuccess();
      if (changes) this.#emit(changes);
    }
    return result;
  }

  /** A handler that goes on after its timeout may write after a newer version. */
  async #watchOverdue(batch: readonly HeldEntry[], ended: Promise<void>): Promise<void> {
    if (await settlesWithin(Math.min(this.#config.timeoutMs!, ABORT_GRACE_MS), ended)) return;
    void ended.then(() => reportLateWrites(this.#config, batch));
  }
}
