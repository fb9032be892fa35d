import type { State } from '../../core/checkpoint/codec.js';
import { readWarnings } from '../../core/checkpoint/open-warnings.js';
import { readMark } from '../../core/checkpoint/watermark.js';
import { Witnesses, checksumOf } from '../../core/dedupe/witnesses.js';
import { PageSyncError, hasCode, messageOf } from '../../core/values/errors.js';
import { MILLISECOND } from '../../core/values/time.js';
import type { Version } from '../api/collection.js';
import {
  type Query,
  type ErrorReply,
  type ServedPage,
  type SimulatedReply,
  TOO_OLD,
  isFirstPage,
} from '../api/pages.js';
import type { Simulator } from '../api/simulator.js';
import { DAY, HOUR } from '../api/times.js';
import { blamesApi, warningCode, isAlarm } from './alarms.js';
import type { Network } from './network.js';
import type { Oracle } from './oracle.js';
import type { SinkHandle, LoggedStore } from './store.js';
import { SimulationLog, Violation, describeRequest } from './log.js';

/**
 * What a history must show.
 * - `'exact'`: the sink ends up right.
 * - `'rightOrSaysSo'`: where the API breaks a condition, a warning or a named error will do instead.
 * - `'noFalseAlarm'`: the sink ends up right, no run warns without cause, and idle polls are cheap.
 */
export type HistoryCheck = 'exact' | 'rightOrSaysSo' | 'noFalseAlarm';

/** What goes wrong with the next commit. */
export type CommitFault = 'before' | 'during' | 'after' | 'lost' | 'replyLost' | 'sentTwice' | 'silent';

/** What the environment needs to know of a runner. */
export interface RunnerState {
  readonly name: string;
  readonly handle: SinkHandle;
  retired: boolean;
}

/** One subscription to `sync`. */
export interface RunRecord {
  readonly runner: RunnerState;
  /** How many requests had met an expired position when it began. */
  readonly expiries: number;
  /** How many commits the store held when it began. */
  readonly commits: number;
  done: boolean;
}

/** A request that got a page. */
export interface ServedRequest {
  readonly query: Query;
  readonly listing: ServedPage;
  readonly run: RunRecord;
  /** Whether it asked for a page after the first. */
  readonly continues: boolean;
  /** Whether a walk was under way. A rewind or a realignment asks for a first page within one. */
  readonly midWalk: boolean;
  /** How many versions the API had made by then. */
  readonly versions: number;
}

/** What an environment is built from. */
export interface EnvironmentParts {
  readonly simulator: Simulator;
  readonly network: Network;
  readonly store: LoggedStore;
  readonly oracle: Oracle;
  readonly check: HistoryCheck;
}

/** The state that the runners of one history share. It checks how each of their runs ends. */
export class Environment implements EnvironmentParts {
  readonly simulator: Simulator;
  readonly network: Network;
  readonly store: LoggedStore;
  readonly oracle: Oracle;
  readonly check: HistoryCheck;
  readonly log: SimulationLog = new SimulationLog();
  readonly commitFaults: CommitFault[] = [];
  readonly exchanges: ServedRequest[] = [];
  /** Every error that ended a run. */
  readonly errors: unknown[] = [];
  /** Runs that completed, and have not been checked against the sink yet. */
  readonly completedRuns: RunRecord[] = [];
  /** Signs that the test's options do not fit its pipeline. */
  readonly hints = new Set<string>();
  readonly ignoredParameters = new Set<string>();
  /** The warnings of the latest `Progress`. */
  warnings: readonly string[] = [];
  /** How far our clock is ahead of the true time. */
  skew: number = 0;
  /** Whether an event has broken a condition of the guarantees. */
  hadRudeEvent: boolean = false;
  /** How many versions the API had made when another list first took its place during a walk. */
  replacedMidWalk: number = Infinity;
  /** Whether the store has taken back a commit that held a warning about the clock. */
  lostClockWarning: boolean = false;
  /** How many versions the API had made before the present walk began, at least. */
  due: number = 0;
  /** Whether the next run is sure to begin a walk. */
  betweenWalks: boolean = true;
  /** The present walk began at this true time or later. */
  walkBeganAt: number = -Infinity;
  /** The same, for the last walk that is sure to have shown that nothing was left. */
  lastWalkBeganAt: number = -Infinity;
  violation: Violation | undefined;
  disposed: boolean = false;
  #latestRun: RunRecord | undefined;
  /** Once every witness has been deleted, the warning stays until an operator accepts it. */
  #lostWitnesses: boolean = false;
  /** The true time of the last request that met a fault. */
  #lastFaultAt: number = -Infinity;
  #expiries: number = 0;
  #servedOutOfOrder: boolean = false;
  #requestLimit: number = 0;
  #allowance: number = 0;

  constructor(parts: EnvironmentParts) {
    this.simulator = parts.simulator;
    this.network = parts.network;
    this.store = parts.store;
    this.oracle = parts.oracle;
    this.check = parts.check;
  }

  /** The codes that say that the sink may be wrong, among the warnings of the latest run and those that are open. */
  get alarms(): string[] {
    return [...this.warnings.map(warningCode), ...readWarnings(this.store.state).map(({ code }) => code)].filter(
      isAlarm,
    );
  }

  /** Whether a warning or a named error will do in place of a right result. */
  get maySaySo(): boolean {
    return this.check === 'rightOrSaysSo';
  }

  /** Whether a run may be done over a gap, as long as a later one fills it. */
  get rude(): boolean {
    return this.hadRudeEvent || this.maySaySo;
  }

  /** Allows, from this moment, as many requests as several walks take at one record a page. */
  allowRequests(): void {
    const { live, tombstones } = this.simulator.collection;
    this.#allowance = 50 + 10 * (live.length + tombstones.length);
    this.#requestLimit = this.simulator.requests + this.#allowance;
  }

  /** The API reads a request at once, and its reply takes a hop. Over HTTP, the run that sent it is not known. */
  async answer(query: Query | ErrorReply, run?: RunRecord): Promise<SimulatedReply> {
    const { live, ledger } = this.simulator.collection;
    if (this.simulator.requests >= this.#requestLimit)
      this.#violate(
        `the walk does not end: ${this.#allowance} requests were made for ${live.length} unchanging record(s)`,
      );
    if (this.violation || this.disposed) return new Promise(() => {});
    const reply = this.simulator.answer(query);
    if ('rows' in reply ? reply.fault : reply !== TOO_OLD) this.#lastFaultAt = this.simulator.collection.now;
    if ('rows' in reply && !('status' in query)) {
      this.#servedOutOfOrder ||= reply.fault === 'replay' || reply.fault === 'reorder';
      const continues = !isFirstPage(query);
      const own = run ?? this.#latestRun!;
      const midWalk = continues || own === this.exchanges.at(-1)?.run || this.store.isMidWalk;
      this.exchanges.push({ query, listing: reply, run: own, continues, midWalk, versions: ledger.length });
    } else if ('status' in reply && reply.status === 410) this.#expiries++;
    this.log.add(() => describeRequest(run?.runner.name ?? 'a client', query, reply));
    const { collection } = this.simulator;
    const answeredAt = collection.now;
    await this.network.hop();
    // So slow a response makes the API's clock seem to jump at the next walk, which is then not trusted.
    if (collection.now - answeredAt > HOUR) this.#lastFaultAt = collection.now;
    return reply;
  }

  beginRun(runner: RunnerState): RunRecord {
    const { ledger, now } = this.simulator.collection;
    if (this.betweenWalks) [this.due, this.walkBeganAt] = [ledger.length, now];
    this.betweenWalks = false;
    this.log.add(() => `${runner.name} starts a run`);
    return (this.#latestRun = { runner, expiries: this.#expiries, commits: this.store.commits.length, done: false });
  }

  progressed({ runner, commits }: RunRecord, warnings: readonly string[]): void {
    const raised = warnings.filter((warning) => isAlarm(warningCode(warning)) && !this.warnings.includes(warning));
    this.warnings = warnings;
    for (const warning of raised) {
      this.log.add(() => `${runner.name} warns ${warningCode(warning)}`);
      // That one blames the pipeline's own budget, not the API.
      if (this.check !== 'noFalseAlarm' || warningCode(warning) === 'CHECK_STARVED') continue;
      const isExcused =
        warningCode(warning) === 'RECORDS_VANISHED' && (this.#lostWitnesses ||= this.#witnessesAreDeleted(commits));
      if (!isExcused) this.#violate(`a false alarm: ${warning}`);
    }
  }

  finished(run: RunRecord): void {
    run.done = true;
    this.log.add(() => `${run.runner.name} says that it is done`);
    this.completedRuns.push(run);
    this.network.wake();
  }

  /** Takes note of a walk that the store holds whole. It shows that nothing was left only if its checks could be made. */
  walkStored(): void {
    if (this.simulator.settings.since.maxAge === Infinity) return;
    if (this.alarms.length > 0 || readMark(this.store.state)?.doubt) return;
    // A control request that meets a fault is not made again for an hour.
    if (this.walkBeganAt > this.#lastFaultAt + HOUR) this.lastWalkBeganAt = this.walkBeganAt;
  }

  failed(run: RunRecord, error: unknown): void {
    const { runner } = run;
    const code = error instanceof PageSyncError ? error.code : undefined;
    this.errors.push(error);
    runner.retired ||= code === 'FENCED';
    if (this.#explains(run, error)) this.log.add(() => `${runner.name} fails with ${code ?? messageOf(error)}`);
    else this.#violate(`${runner.name} failed with ${code}: ${messageOf(error)}`, error);
    this.network.wake();
  }

  /** Whether an error names something that this API does for good, so that no walk may ever end. */
  isPermanentApiError(error: unknown): boolean {
    if (this.maySaySo && blamesApi(error)) return true;
    if (hasCode(error, 'SOURCE_TRIMMED')) return this.#floorMayBeTooOld();
    return this.simulator.settings.broken
      ? isPagingError(error)
      : hasCode(error, 'KEY_NOT_UNIQUE') && this.#tiesFillCap();
  }

  /** Whether every witness that a request can reach has been deleted, which looks just like another list. */
  #witnessesAreDeleted(commitsBeforeRun: number): boolean {
    const { live, ledger, now, settings } = this.simulator.collection;
    const ids = new Set(live.map(({ id }) => checksumOf(String(id))));
    const isTooOld = (time: bigint): boolean => Number(time / MILLISECOND) <= now - settings.since.maxAge;
    // One delete must not be enough, while the sink holds another record that could have been a witness.
    const deletes = new Set(ledger.map(({ id }) => id)).size - live.length;
    const couldWitness = ({ time }: Version): boolean => time > now - settings.since.maxAge;
    // A walk that had no room for its check takes no witnesses.
    const wasStarved = this.store.commits.some(({ commit }) => readMark(commit.state as State)?.doubt === 'starved');
    if (deletes < 2 && !wasStarved && live.filter(couldWitness).some(this.oracle.delivered)) return false;
    // A run goes by what it has committed, even if the store has lost that since, and its warning outlasts a reload.
    return [...this.store.statesSince(commitsBeforeRun), ...this.store.lostStates].some((state) => {
      const { list } = new Witnesses(state);
      return list.length > 0 && list.every(({ id, time }) => !ids.has(id) || isTooOld(time));
    });
  }

  /** Whether the API has had no trusted walk for about as long as it takes a `since`. */
  #floorMayBeTooOld(): boolean {
    const { now, settings } = this.simulator.collection;
    const { maxAge } = settings.since;
    const oldest = now - maxAge + settings.lateness + Math.min(2 * DAY, maxAge / 4);
    return maxAge < Infinity && (this.lastWalkBeganAt < oldest || this.alarms.length > 0);
  }

  /** Whether one time has had all the rows that a query reaches in whole pages. Newest first, that time is a second. */
  #tiesFillCap(): boolean {
    const { settings, collection } = this.simulator;
    const grain = settings.order === 'desc' ? 1000 : 1;
    const counts = new Map<number, number>();
    for (const { time } of collection.ledger) {
      const moment = Math.floor(time / grain);
      counts.set(moment, (counts.get(moment) ?? 0) + 1);
    }
    // With page numbers, the last whole page counts as the cap as soon as it holds a record.
    const slack = settings.style === 'page' ? 2 * settings.pageSize! - 1 : settings.pageSize!;
    return [...counts.values()].some((count) => count > settings.cap - slack);
  }

  /** An error that says "do not try again" needs a cause in the history. Any other only has to go away in the end. */
  #explains({ runner, expiries }: RunRecord, error: unknown): boolean {
    if (!(error instanceof PageSyncError) || error.retryable) return true;
    if (error.code === 'FENCED') return this.store.isSuperseded(runner.handle);
    if (error.code === 'CURSOR_EXPIRED') return this.#expiries > expiries;
    return (
      hasCode(error, 'LOCKED') || this.isPermanentApiError(error) || (isPagingError(error) && this.#servedOutOfOrder)
    );
  }

  #violate(message: string, cause?: unknown): void {
    this.violation ??= new Violation(message, { cause });
    this.network.wake();
  }
}

/** Whether an error names a defect in how the API pages. */
function isPagingError(error: unknown): boolean {
  return (['PAGINATION_LOOP', 'ORDER_VIOLATION', 'KEY_NOT_UNIQUE'] as const).some((code) => hasCode(error, code));
}
