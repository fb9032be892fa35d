import { randomBytes } from 'node:crypto';
import { PageSyncError } from '../core/values/errors.js';
import { show } from '../core/values/show.js';
import { send } from '../sinks/redis/adapter.js';
import { type Script, evaluate, redisError } from '../sinks/redis/client.js';
import { type RawEntry, fieldsOf } from '../sinks/redis/stream-entry.js';
import type { ConsumerConfig } from './consume-options.js';
import { letterDetails } from './dead-letter-format.js';
import { type AttemptRecord, HeldEntry } from './entries.js';
import { TAKE, UPDATE } from './group-scripts.js';

interface TakeReply {
  readonly status: 'ok' | 'standby' | 'rival' | 'lost' | 'late' | 'trimmed';
  readonly after: string;
  readonly watching: boolean;
  readonly entries?: readonly RawEntry[];
  readonly deliveries?: readonly number[];
  readonly attempts?: readonly string[];
  readonly gone?: string;
  readonly counted?: boolean;
  readonly late?: string;
}

export interface Taken {
  readonly entries: HeldEntry[];
  /** The group's last delivered id before this read. */
  readonly after: string;
  /** Whether another member of an ordered group is the one that works. */
  readonly standby: boolean;
  /** Reports of late writes, which must be repaired before anything is taken. */
  readonly late: string | undefined;
}

/** What has become of held entries. */
export interface Settlement {
  readonly done?: readonly HeldEntry[];
  readonly dead?: readonly HeldEntry[];
  /** An entry whose `history` is to be stored. */
  readonly save?: HeldEntry;
}

/**
 * How long an unordered member acknowledges with a plain `XACK` after it has checked that it holds its entries. The
 * script that checks costs Redis over ten times as much. The interval is far below the least `claimAfter`.
 */
const CHECK_INTERVAL_MS = 10;

/** One consumer's commands to its group, and the entries that it holds. No command blocks the connection. */
export class GroupMember {
  /** Set once another member has claimed a held entry, or the lease. Nothing more may start until `handBack`. */
  lost: boolean = false;
  readonly #config: ConsumerConfig;
  readonly #name: string;
  readonly #batches: boolean;
  readonly #token: string = `${Date.now().toString().padStart(15, '0')}-${randomBytes(8).toString('hex')}`;
  /** In the order in which they were taken. */
  readonly #held = new Set<HeldEntry>();
  #step: number = 0;
  #first: boolean = true;
  #warned: boolean = false;
  /** Whether Redis may know this member, so that there is something to leave. */
  #joined: boolean = false;
  /** Whether some record of the group has a dead letter, so that its newer versions must be recorded. */
  #watching: boolean = false;
  /** When the last request that renewed the claim was sent, by `performance.now()`. */
  #renewedAt: number = 0;
  /** When the last check that passed was sent, by `Date.now()`, which also runs while the machine is suspended. */
  #checkedAt: number = -Infinity;

  constructor(config: ConsumerConfig, name: string, batches: boolean) {
    this.#config = config;
    this.#name = name;
    this.#batches = batches;
  }

  /** Whether another member has claimed the held entries, or has had the time to. */
  get mayHaveLost(): boolean {
    return this.lost || performance.now() - this.#renewedAt > this.#config.claimAfterMs;
  }

  /** With `ahead`, it takes only new entries, and only if nothing is due before them but the held ones. */
  async take({ ahead = false } = {}): Promise<Taken> {
    const { limit, readId, retry } = this.#config;
    const holding = this.#held.size;
    const held = ahead ? [] : [...this.#held].map(({ streamId }) => streamId);
    const sentAt = performance.now();
    const request = {
      ...this.#nextStep(),
      limit,
      held,
      ahead: ahead ? holding : undefined,
      first: this.#first,
      deadLetters: retry?.deadLetterStream,
    };
    const reply: TakeReply = JSON.parse(await this.#run('read', TAKE, request));
    const { status, after, deliveries, attempts, late } = reply;
    this.#first = false;
    this.#joined = true;
    this.#watching = reply.watching;
    if (holding === 0) this.#renewedAt = sentAt;
    this.#note(status);

    const entries = (reply.entries ?? []).map((raw, index) => {
      const entry = new HeldEntry(raw[0], fieldsOf(raw), deliveries?.[index] ?? 1, readId);
      if (retry && entry.deliveries > 1) restoreHistory(entry, attempts![index]!, retry.maxAttempts, this.#batches);
      this.#held.add(entry);
      return entry;
    });
    if (status === 'trimmed') {
      const doubt = reply.counted ? '' : ', unless that was before the group was created or moved by hand';
      throw this.#trimmedError(`the first ones after ${after}${doubt}`);
    }
    if (reply.gone) {
      const gone = reply.gone.split(' ');
      await this.#run('acknowledge an entry of', UPDATE, { forget: retry && gone }, reply.gone);
      throw this.#trimmedError(show(gone));
    }
    return { entries, after, standby: status === 'standby', late };
  }

  /**
   * Records an outcome, and learns whether the member may go on. Returns false if nothing was recorded, because the
   * member of an ordered group has lost its lease.
   */
  settle(outcome: Settlement): Promise<boolean> {
    const { done, dead, save } = outcome;
    const nothingToStore = !this.#config.ordered && done?.length === 1 && !done[0]!.history && !dead?.length && !save;
    return nothingToStore && !this.#checkIsDue() ? this.#acknowledge(done[0]!) : this.#checkAndRecord(outcome);
  }

  /**
   * Until `claimAfter`, only a member with the same name or a shorter `claimAfter` can claim entries. The periodic check
   * finds such a member, and so does the first `XACK` of an entry that it has finished.
   */
  #checkIsDue(): boolean {
    return this.mayHaveLost || Math.abs(Date.now() - this.#checkedAt) >= CHECK_INTERVAL_MS;
  }

  async #acknowledge(entry: HeldEntry): Promise<boolean> {
    const { redis, stream, group } = this.#config;
    this.#held.delete(entry);
    let count: unknown;
    try {
      count = await send(redis, { name: 'xack', keys: [stream], after: [group, entry.streamId] });
    } catch (error) {
      this.#held.add(entry);
      throw this.#requestError('acknowledge an entry of', error);
    }
    if (Number(count) === 0) return this.#checkAndRecord({ done: [entry] });
    // The process may have been paused while it waited for the reply.
    return this.mayHaveLost ? this.#checkAndRecord({}) : true;
  }

  async #checkAndRecord({ done = [], dead = [], save }: Settlement): Promise<boolean> {
    const { ordered, retry } = this.#config;
    const sentAt = Date.now();
    const settled = dead.length > 0 ? [...dead, ...done] : done;
    for (const entry of settled) this.#held.delete(entry);
    // Only in an ordered group does one member see every later version.
    this.#watching ||= dead.length > 0;
    const watched = ordered && this.#watching ? settled.filter(({ recordId }) => recordId !== undefined) : [];
    const request = {
      ...this.#nextStep(),
      check: ordered ? undefined : this.#checks(save),
      finished: ordered ? undefined : done[0] && [done[0].streamId, done[0].deliveries],
      save: save && [save.streamId, JSON.stringify(save.history)],
      forget: retry && done.filter(({ history }) => history).map(({ streamId }) => streamId),
      settled: watched.map(({ recordId, origin }) => [recordId!.toWellFormed(), origin]),
      deadLetters: retry?.deadLetterStream,
      dead: dead.map((entry) => [
        entry.streamId,
        entry.deliveries,
        entry.history!.reason ?? DIED,
        letterDetails(this.#config, entry),
        ordered ? (entry.recordId?.toWellFormed() ?? '') : '',
      ]),
    };
    const ids = done.map(({ streamId }) => streamId).join(' ');
    const status = await this.#run('acknowledge an entry of', UPDATE, request, ids).catch((error: unknown) => {
      for (const entry of settled) this.#held.add(entry);
      throw error;
    });
    this.#checkedAt = status === 'ok' ? sentAt : -Infinity;
    if (!ordered && (status === 'lost' || status === 'taken')) this.#warnOfSharedName();
    this.#note(status);
    return status === 'ok' || !ordered;
  }

  /** Keeps the held entries, and the lease, from being claimed. A failure shows in the next command that matters. */
  async renew(): Promise<void> {
    const { ordered } = this.#config;
    const [oldest] = this.#held;
    if (!this.#joined || (!oldest && !ordered)) return;
    const sentAt = performance.now();
    const request = ordered ? { token: this.#token } : { check: this.#checks() };
    const status = await this.#run('renew', UPDATE, { ...request, renew: this.#held.size + 1 }).catch(() => {});
    if (status === 'ok') this.#renewedAt = Math.max(this.#renewedAt, sentAt);
    // A rival has to be reported by the loop, which meets it again as it settles the call in progress.
    else if (status !== undefined && oldest && this.#held.has(oldest)) this.lost = true;
  }

  /** Lets any member claim the held entries at once. */
  async handBack(): Promise<void> {
    await this.#run('hand back entries of', UPDATE, { handBack: this.#dropHeld() });
    this.lost = false;
  }

  /**
   * Hands back the held entries and gives up the lease. The command is sent before this returns. A failure is not
   * reported: both are claimed after `claimAfter`.
   */
  async leave(): Promise<void> {
    if (!this.#joined) return;
    this.#joined = false;
    const leave = { token: this.#token, forget: this.#name !== this.#config.consumer };
    await this.#run('leave', UPDATE, { handBack: this.#dropHeld(), leave }).catch(() => {});
  }

  /** An entry that no handler has had gets its old delivery count back, which is its count of attempts. */
  #dropHeld(): [string, number, number][] {
    const held = [...this.#held];
    this.#held.clear();
    return held.map(({ streamId, deliveries, attempted }) => [streamId, deliveries, deliveries - (attempted ? 0 : 1)]);
  }

  /** Claims take the oldest entries first, so the member holds all of its entries if it holds the oldest. */
  #checks(also?: HeldEntry): [string, number][] {
    const [oldest] = this.#held;
    return [oldest, also].flatMap((entry) => (entry ? [[entry.streamId, entry.deliveries]] : []));
  }

  #nextStep(): { token?: string; step?: number } {
    return this.#config.ordered ? { token: this.#token, step: ++this.#step } : {};
  }

  #note(status: string): void {
    const { owner, group } = this.#config;
    if (status === 'lost' || status === 'rival') this.lost = true;
    if (status !== 'rival') return;
    throw new PageSyncError(
      'FENCED',
      `${owner}: another live consumer of the group ${show(group)} is also named ${show(this.#name)}, and has taken this one's entries. Give each consumer its own name, or leave the option consumer out.`,
    );
  }

  /**
   * Only a consumer of the same name can take entries before `claimAfter`. Once it has acknowledged them, Redis keeps no
   * proof of that, and a command that the client sent again looks the same, so this is no error.
   */
  #warnOfSharedName(): void {
    const { owner, group, consumer } = this.#config;
    if (consumer === undefined || this.mayHaveLost || this.#warned) return;
    this.#warned = true;
    process.emitWarning(
      `${owner}: entries of the consumer ${show(this.#name)} in the group ${show(group)} were acknowledged or claimed while it was handling them. If another live consumer has the same name, both handle the same entries: give each its own name, or leave the option consumer out.`,
      { code: 'CONSUMER_SHARED' },
    );
  }

  #trimmedError(which: string): PageSyncError {
    const { owner, stream, group } = this.#config;
    return new PageSyncError(
      'SOURCE_TRIMMED',
      `${owner}: entries of ${show(stream)} were trimmed or deleted before the group ${show(group)} acknowledged them: ${which}. Subscribe again to go on without them, and trim only with redisSink's trimAfter.`,
    );
  }

  #run(verb: string, script: Script, request: object, ids: string = ''): Promise<string> {
    const { redis, group, keys, claimAfterMs } = this.#config;
    const json = JSON.stringify({ group, consumer: this.#name, claimAfter: claimAfterMs, ...request });
    return evaluate<string>(redis, script, keys, [json, ids]).catch((error: unknown) => {
      throw this.#requestError(verb, error);
    });
  }

  #requestError(verb: string, error: unknown): PageSyncError {
    const { owner, stream } = this.#config;
    return redisError('REQUEST_FAILED', `${owner}: could not ${verb} ${show(stream)}`, error);
  }
}

const DIED = 'The process ended, or stalled past claimAfter, while the handler had this entry.';

/**
 * Gives an entry that was delivered before its history, which makes it go to the handler alone. With none stored, its
 * consumer died with it or beside it. Most deaths are no entry's fault, so a batch is tried once more as a whole.
 *
 * The entry keeps at least one attempt, unless it was alone in the handler when the last one killed the process.
 */
function restoreHistory(entry: HeldEntry, json: string, maxAttempts: number, batches: boolean): void {
  const deaths = batches && maxAttempts > 2 ? 2 : 1;
  if (json === '' && entry.deliveries <= deaths) return;
  const stored: AttemptRecord = json === '' ? { attempts: deaths, failures: deaths, reason: DIED } : JSON.parse(json);
  const failures = stored.reason === undefined ? stored.failures : Math.min(stored.failures, maxAttempts - 1);
  entry.history = { ...stored, failures };
  entry.attempts = stored.attempts;
}
