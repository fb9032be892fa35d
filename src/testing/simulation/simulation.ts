import type { State } from '../../core/checkpoint/codec.js';
import { WARNINGS_KEY } from '../../core/checkpoint/open-warnings.js';
import { readMark } from '../../core/checkpoint/watermark.js';
import { PageSyncError, hasCode, messageOf } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import type { Pipeline } from '../../core/pipeline/page.js';
import { badOption } from '../../core/values/options.js';
import type { Source } from '../../core/contracts/source.js';
import type { ApiEvent } from '../api/events.js';
import type { ApiSettings } from '../api/options.js';
import type { ErrorReply, Query, SimulatedReply } from '../api/pages.js';
import { type ListenOptions, type Listener, serve } from '../api/serve.js';
import { Simulator } from '../api/simulator.js';
import { DAY, HOUR, START } from '../api/times.js';
import type { SinkFixtureFactory } from '../fixture.js';
import type { History, ProcessEvent } from '../histories.js';
import { type Ending, checkRudeEnding, checkDelivered } from './checks.js';
import { checkIdlePolls } from './idle-polls.js';
import type { Network } from './network.js';
import { type Expected, Oracle } from './oracle.js';
import { Runner } from './runner.js';
import { LoggedStore } from './store.js';
import { Violation, clock, describeEvent, listed, nameOf } from './log.js';
import { type HistoryCheck, Environment } from './environment.js';

/** What a pipeline under test is given beside its source. */
export interface PipelineContext {
  /** Resolves at a moment that the history chooses. Await it in an async operator, in place of real work. */
  readonly pause: () => Promise<void>;
  /** With the `http` option, the address of the simulated API. */
  readonly url: string;
}

/** `ExactlyOnceOptions`, checked and with their defaults. */
export interface Setup {
  readonly check: HistoryCheck;
  readonly api: ApiSettings;
  readonly pipeline: (source: Source<Untyped>, context: PipelineContext) => Pipeline<Untyped>;
  readonly sink: SinkFixtureFactory;
  readonly expected: Expected | undefined;
  readonly http: ListenOptions | undefined;
  /** Real milliseconds. */
  readonly stallTimeout: number;
}

/** The events that break a condition of the guarantees. */
const RUDE_EVENTS: ReadonlySet<string> = new Set(['clocks', 'skew', 'outage', 'otherList', 'silentUpdate']);
/** Runs in a row that may fail on a quiet API with nothing committed. */
const MAX_FAILED_RUNS = 5;
const NO_EXPIRY_HINT = "If your API's positions never expire, set faults: { expiry: false }.";
/** Further than any lookback, and than any future-dated row. */
const TEN_YEARS = 3650 * DAY;

/** Simulates one history. Each method throws a `Violation` as soon as there is one. */
export class Simulation {
  readonly env: Environment;
  readonly #setup: Setup;
  readonly #history: History;
  readonly #runners: Runner[] = [];
  #listener: Listener | undefined;
  /** How many versions the API had made when another list first took its place. */
  #replacedAt: number = Infinity;

  constructor(setup: Setup, history: History, network: Network) {
    const { records, pageSize = 2, skew = 0 } = history;
    const settings: ApiSettings = {
      ...setup.api,
      pageSize: setup.api.pageSize ?? pageSize,
      record: records ? (n) => records[n % records.length]! : setup.api.record,
    };
    const simulator = new Simulator(settings);
    const { collection } = simulator;
    this.#setup = setup;
    this.#history = history;
    this.env = new Environment({
      simulator,
      network,
      store: new LoggedStore(setup.sink),
      oracle: new Oracle(collection, setup.expected),
      check: setup.check,
    });
    this.env.skew = skew;
  }

  /** Applies the events, lets the API go quiet, and syncs to the end. */
  async run(): Promise<Ending> {
    const { env } = this;
    await this.#begin();
    for (const event of this.#history.events) await this.#apply(event);

    env.simulator.pages.clearFaults();
    env.commitFaults.length = 0;
    env.allowRequests();
    // With one runner left and nothing more to happen, the order of messages no longer matters.
    env.network.instant = this.#runners.filter((runner) => runner.running).length < 2;
    await this.#drain();
    env.network.instant = true;
    // A walk that was under way may have passed the last changes.
    const { ledger } = env.simulator.collection;
    while (!env.betweenWalks || env.due < ledger.length) if (!(await this.#walk())) return 'said so';
    // A client may notice a rude API only at its next control request, so the result is checked an hour later.
    if (env.rude) return (await this.#pollUntilChecked()) ? checkRudeEnding(env) : 'said so';
    if (env.check === 'noFalseAlarm')
      await checkIdlePolls(
        env,
        (after) => this.#poll(after),
        () => this.#settleDoubt(),
      );
    return 'right';
  }

  async #poll(after: number): Promise<boolean> {
    await this.#apply({ type: 'tick', ms: after });
    return this.#walk();
  }

  /** Polls after an hour. An idle poll makes one control request, so a search for new witnesses takes two hours more. */
  async #pollUntilChecked(): Promise<boolean> {
    const poll = async (): Promise<boolean> => (await this.#poll(HOUR + 1000)) && this.#settleDoubt();
    if (!(await poll())) return false;
    return !readMark(this.env.store.state)?.missedWatermark || ((await poll()) && poll());
  }

  /** A walk whose check did not fit into its budget holds the floor, and leaves the check to the next walk. */
  async #settleDoubt(): Promise<boolean> {
    for (let walks = 0; walks < 2; walks++) {
      const { doubt } = readMark(this.env.store.state) ?? {};
      if (doubt !== 'starved' && doubt !== 'unchecked') break;
      if (!(await this.#walk())) return false;
    }
    return true;
  }

  /** Lets everything grow old, walks once more for one new record, and returns the state that is left. */
  async settledState(): Promise<ReadonlyMap<string, string> | undefined> {
    // Such an API would rightly refuse the floor after so long.
    if (this.#setup.api.since.maxAge < Infinity) return undefined;
    const { commits: applied } = this.env.store;
    const commits = applied.length;
    await this.#apply({ type: 'tick', ms: TEN_YEARS });
    await this.#apply({ type: 'insert' });
    if (!(await this.#walk())) return undefined;
    // A record that the pipeline filters out may settle nothing.
    if (applied.slice(commits).every(({ commit }) => commit.entries.length === 0)) return undefined;
    // With no clock, a walk can settle only what the walk before it saw.
    if (this.#setup.api.times === 'sequence' && !(await this.#walk())) return undefined;
    const read = async (): Promise<State> => (await this.env.store.read(this.#runners.at(-1)!.handle)).state;
    // A walk whose check did not fit into its budget holds the floor, and leaves the check to the next walk.
    if (readMark(await read())?.doubt && !(await this.#walk())) return undefined;
    const state = await read();
    return readMark(state)?.doubt ? undefined : state;
  }

  async dispose(): Promise<void> {
    this.env.disposed = true;
    for (const runner of this.#runners) runner.unsubscribe();
    await this.#listener?.close();
    await this.env.store.dispose();
  }

  async #begin(): Promise<void> {
    const { env } = this;
    const { collection, settings } = env.simulator;
    const { rows, skew } = this.#history;
    const first = rows.map((age) => collection.insert(age));
    env.log.add(() => {
      const held = listed(first.map((row) => `${nameOf(row)} (${clock(row.time)})`));
      const ours = skew ? ` Our clock says ${clock(START + skew)}.` : '';
      return `It is ${clock(START)}. The API holds ${held}, and serves ${settings.pageSize} a page.${ours}`;
    });
    await env.store.create();
    if (!this.#setup.http) return;
    const answer = async (query: Query | ErrorReply): Promise<SimulatedReply> => {
      await env.network.hop();
      return env.answer(query);
    };
    this.#listener = await serve(collection, this.#setup.http, answer, env.ignoredParameters);
  }

  async #apply(event: ApiEvent | ProcessEvent): Promise<void> {
    const { env } = this;
    const { log, simulator } = env;
    const running = this.#runners.findLast((runner) => runner.running);
    env.allowRequests();
    env.hadRudeEvent ||= RUDE_EVENTS.has(event.type);
    if (event.type === 'otherList') this.#replacedAt = Math.min(this.#replacedAt, simulator.collection.ledger.length);
    if (event.type === 'otherList' && !env.betweenWalks && env.exchanges.length > 0)
      env.replacedMidWalk = Math.min(env.replacedMidWalk, simulator.collection.ledger.length);
    switch (event.type) {
      case 'skew': {
        const ours = simulator.collection.now + event.ms;
        env.skew = event.ms;
        return log.add(() => `our clock jumps to ${clock(ours)}`);
      }
      case 'proceed':
        if (!running) this.#start();
        for (let step = 0; step < event.steps && (await this.#step()); step++);
        return;
      case 'finish':
        if (!running) this.#start();
        return this.#drain();
      case 'rival':
        return this.#spawn().start();
      case 'crash':
        if (running) log.add(() => `${running.name} crashes`);
        return (running ?? this.#runners.at(-1))?.crash();
      case 'unsubscribe':
        if (running) log.add(() => `${running.name} is unsubscribed`);
        return running?.unsubscribe();
      case 'crashAtCommit':
        return void env.commitFaults.push(event.when);
      case 'commitFault':
        return void env.commitFaults.push(event.how);
      case 'loseCommits':
        return this.#loseCommits(event.count);
      default: {
        const line = describeEvent(event, simulator.apply(event), simulator.collection.now);
        if (line) log.add(line);
        env.allowRequests();
      }
    }
  }

  async #loseCommits(count: number): Promise<void> {
    const { env } = this;
    if (env.store.commits.length === 0) return;
    const lost = await env.store.lose(count);
    const names = (): string[] =>
      lost.flatMap(({ commit }) => commit.entries.map(({ record }) => env.oracle.nameOf(record)));
    env.log.add(() => `the store loses its last ${lost.length} commit(s), which held ${listed(names())}`);
    env.oracle.check(await env.store.records());
    env.due = lost[0]!.due;
    env.lostClockWarning ||= lost.some(({ commit }) => commit.state.get(WARNINGS_KEY)?.includes('CLOCK_BEHIND_FLOOR'));
    // A walk that the store has taken back to its middle goes on in whatever list there is by now.
    if (env.store.isMidWalk) env.replacedMidWalk = Math.min(env.replacedMidWalk, this.#replacedAt);
    env.walkBeganAt = env.lastWalkBeganAt = -Infinity;
    env.betweenWalks = false;
    for (const runner of this.#runners) runner.handle.missedRollback = runner.running;
  }

  #spawn(): Runner {
    const { env } = this;
    const { length } = this.#runners;
    const name = String.fromCodePoint(65 + (length % 26)) + (length < 26 ? '' : Math.floor(length / 26));
    const now = (): number => env.simulator.collection.now + env.skew;
    // A second retry of the sink would wait in real time.
    const options = {
      prefetch: this.#history.prefetch ?? 1,
      groupCommit: this.#history.groupCommit,
      now,
      stallTimeout: this.#setup.stallTimeout,
      sinkRetries: 1,
    };
    const runner = new Runner(env, name, options, (source) => this.#buildPipeline(source));
    this.#runners.push(runner);
    return runner;
  }

  #buildPipeline(source: Source<Untyped>): Pipeline<unknown> {
    const wanted = 'a function from a source to a pipeline, such as (source) => pipe(keysetPaginate(source, options))';
    let pipeline: unknown;
    try {
      pipeline = this.#setup.pipeline(source, { pause: this.env.network.hop, url: this.#listener?.url ?? '' });
    } catch (cause) {
      if (!this.#listener && hasCode(cause, 'BAD_OPTIONS') && /\burl\b/.test(messageOf(cause)))
        throw new PageSyncError(
          'BAD_OPTIONS',
          `${messageOf(cause)} The simulated API has a url only with http: true.`,
          { cause },
        );
      if (cause instanceof PageSyncError) throw cause;
      throw new PageSyncError('BAD_OPTIONS', `pipeline must be ${wanted}, but it threw: ${messageOf(cause)}`, {
        cause,
      });
    }
    if (typeof pipeline === 'function') return pipeline as Pipeline<unknown>;
    throw badOption(
      'pipeline',
      'what it returns',
      'a pipeline, such as pipe(keysetPaginate(source, options))',
      pipeline,
    );
  }

  /** The newest process runs again, as under `retry` or `repeat`. If it is gone, a new one does. */
  #start(): void {
    const newest = this.#runners.at(-1);
    (newest && !newest.retired ? newest : this.#spawn()).start();
  }

  /** Lets one message arrive. False if there is none, and no run that could send one. */
  async #step(): Promise<boolean> {
    const { env } = this;
    const { network } = env;
    const isRunning = (): boolean => this.#runners.some((runner) => runner.running);
    while (network.idle && isRunning() && !env.violation && env.completedRuns.length === 0) {
      if (!(await network.expect(2 * this.#setup.stallTimeout)) && network.idle && isRunning())
        throw new Violation('the run hangs: it neither requests a page nor ends');
    }
    const delivers = !network.idle && !env.violation;
    if (delivers) await network.deliver();
    if (env.violation) throw env.violation;
    for (const { runner } of env.completedRuns.splice(0)) {
      if (runner.handle.missedRollback) continue;
      await checkDelivered(env, env.due);
      env.walkStored();
      // While a rival runs, or when an older runner completed, the next walk may have begun already.
      env.betweenWalks = !isRunning() && !env.store.isSuperseded(runner.handle);
    }
    return delivers || isRunning();
  }

  async #drain(): Promise<void> {
    while (await this.#step());
  }

  /** Runs on the quiet API until one run is done. False if a named error of the API prevents that. */
  async #walk(): Promise<boolean> {
    const { env } = this;
    const { store, errors } = env;
    env.allowRequests();
    for (let failedRuns = 0; ;) {
      const [commits, failures] = [store.commits.length, errors.length];
      this.#start();
      await this.#drain();
      if (errors.length === failures) return true;
      const error = errors.at(-1);
      if (env.isPermanentApiError(error)) {
        await checkDelivered(env, 0);
        return false;
      }
      failedRuns = store.commits.length > commits ? 0 : failedRuns + 1;
      if (failedRuns < MAX_FAILED_RUNS) continue;
      const code = error instanceof PageSyncError ? `${error.code}: ` : '';
      const hint = hasCode(error, 'CURSOR_EXPIRED') ? ` ${NO_EXPIRY_HINT}` : '';
      throw new Violation(`the sync is stuck: every run fails with ${code}${messageOf(error)}${hint}`, {
        cause: error,
      });
    }
  }
}
