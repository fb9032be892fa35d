import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { lastValueFrom } from 'rxjs';
import { changesOf, isDeletion } from '../../core/contracts/deletion.js';
import type { Commit, Sink } from '../../core/contracts/sink.js';
import type { Source } from '../../core/contracts/source.js';
import type { Progress } from '../../core/engine/progress.js';
import { sync } from '../../core/engine/sync.js';
import type { Pipeline } from '../../core/pipeline/page.js';
import type { Confirm } from '../../core/reconcile/options.js';
import { PageSyncError, messageOf } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import { createMutex } from '../../core/values/mutex.js';
import { releaseDeletes, requestScan } from '../../ops/mirror.js';
import { resetState } from '../../ops/reset.js';
import type { ApiSettings } from '../api/options.js';
import type { SinkFixtureFactory } from '../fixture.js';
import { SimulationLog, Violation, nameOf } from '../simulation/log.js';
import { MirrorAudit } from './audit.js';
import type { MirrorEvent, MirrorHistory } from './histories.js';
import { MirrorSource } from './source.js';
import { MirrorStore } from './store.js';

/** What a pipeline under `mirrorsSource` can use. */
export interface MirrorContext {
  /** Asks the simulated API for one row, for the option of `reconcile`. */
  readonly confirm: Confirm;
}

export interface MirrorSetup {
  readonly api: ApiSettings;
  readonly pipeline: (source: Source<Untyped>, context: MirrorContext) => Pipeline<Untyped>;
  readonly sink: SinkFixtureFactory;
  readonly expected: (record: Untyped) => unknown;
}

/** `released`: the sink equals the source only after held deletes have been released. */
export type MirrorEnding = 'equal' | 'released';

/** A process, which makes runs until one fails. */
interface MirrorRunner {
  readonly sink: Sink;
  readonly pipeline: Pipeline<Untyped>;
  life: 'alive' | 'dying' | 'dead';
}

const CRASH = new PageSyncError('ABORTED', 'The simulated process has died.');
/** Far more than a history of a few rows can need. */
const MAX_REQUESTS = 20_000;
const MAX_RUNS_PER_SCAN = 500;
const MAX_FAILURES = 5;

function describe(commit: Commit): string {
  return changesOf(commit)
    .map((change) => `${isDeletion(change) ? 'delete ' : ''}${change.id}`)
    .join(', ');
}

/** Runs one history: its events, and then a quiet source until the mirror must equal it. */
export class MirrorSimulation {
  readonly log: SimulationLog = new SimulationLog();
  readonly #setup: MirrorSetup;
  readonly #history: MirrorHistory;
  readonly #source: MirrorSource;
  readonly #store: MirrorStore;
  readonly #releases: number[] = [];
  readonly #exclusive = createMutex();
  #events: MirrorEvent[] = [];
  #step: number = 0;
  /** How many requests, commits and confirms may pass before the next event. */
  #allowance: number = Infinity;
  #runner: MirrorRunner | undefined;
  /** What the simulation itself has thrown inside a run, where `sync` would take it for an outage. */
  #thrown: unknown;

  constructor(setup: MirrorSetup, history: MirrorHistory) {
    const nextStep = (): number => ++this.#step;
    const api = { ...setup.api, pageSize: setup.api.pageSize ?? history.pageSize ?? 2 };
    this.#setup = setup;
    this.#history = history;
    this.#source = new MirrorSource(api, history.rows, setup.expected, nextStep);
    this.#store = new MirrorStore(setup.sink, nextStep);
  }

  async run(): Promise<MirrorEnding> {
    await this.#store.create();
    try {
      if (!this.#history.fresh) await this.#runOnce();
      this.#events = [...this.#history.events];
      for (this.#allowance = 0; await this.#applyEvents(); this.#allowance = 0) await this.#runOnce();
      this.#allowance = Infinity;
      return await this.#converge();
    } finally {
      await this.#store.dispose();
    }
  }

  #audit(): MirrorAudit {
    return new MirrorAudit(this.#source, this.#releases, this.#store.commits);
  }

  /** Applies events until one lets the sync go on. `false` if none is left. */
  async #applyEvents(): Promise<boolean> {
    for (let event = this.#events.shift(); event; event = this.#events.shift()) {
      const shown = event;
      if (event.type === 'proceed' || event.type === 'finish') {
        this.#allowance = event.type === 'proceed' ? event.steps : Infinity;
        return true;
      }
      this.log.add(() => JSON.stringify(shown));
      await this.#apply(event);
    }
    this.#allowance = Infinity;
    return false;
  }

  async #apply(event: Exclude<MirrorEvent, { type: 'proceed' | 'finish' }>): Promise<void> {
    switch (event.type) {
      case 'crash':
        if (this.#runner?.life === 'alive') this.#runner.life = event.afterCommit ? 'dying' : 'dead';
        return;
      case 'rival':
        await this.#sync(this.#newRunner(async () => {}));
        return;
      case 'loseCommits':
        this.#audit();
        return this.#store.lose(event.count);
      case 'requestScan':
        return requestScan(this.#store.sink());
      case 'releaseDeletes':
        return this.#release();
      case 'reset':
        await resetState(this.#store.sink(), { now: () => this.#source.simulator.collection.now });
        return;
      default:
        return this.#source.apply(event);
    }
  }

  async #release(): Promise<void> {
    if ((await releaseDeletes(this.#store.sink())).released > 0) this.#releases.push(++this.#step);
  }

  /** Comes before each request, commit and confirm of the runner, and lets the events that are due happen first. */
  #gate(): Promise<void> {
    return this.#exclusive(async () => {
      if (this.#allowance <= 0) await this.#applyEvents();
      this.#allowance--;
    }).catch((error: unknown) => void (this.#thrown ??= error));
  }

  #newRunner(gate: () => Promise<void>): MirrorRunner {
    const source = this.#source;
    const stored = this.#store.sink();
    const pass = async (): Promise<void> => {
      await gate();
      if (source.simulator.requests > MAX_REQUESTS)
        this.#thrown ??= new Violation('the sync makes requests without end');
      if (runner.life === 'dead' || this.#thrown) throw CRASH;
    };
    const commit = async (next: Commit): Promise<'committed' | 'conflict'> => {
      // With room to read ahead, the sink is the slower side, so that pages pile up uncommitted.
      if ((this.#history.prefetch ?? 2) > 2) await yieldToEventLoop();
      await pass();
      const outcome = await stored.commit(next);
      if (outcome === 'committed' && changesOf(next).length > 0) this.log.add(() => `  commit: ${describe(next)}`);
      if (runner.life === 'alive') return outcome;
      runner.life = 'dead';
      throw CRASH;
    };
    const runner: MirrorRunner = {
      life: 'alive',
      sink: { ...stored, commit },
      pipeline: this.#setup.pipeline((request) => pass().then(() => source.answer(request)), {
        confirm: (id) => pass().then(() => source.confirm(id)),
      }),
    };
    return runner;
  }

  /** One run. Gives its last report, or else its error. */
  async #sync({ pipeline, sink }: MirrorRunner): Promise<Progress | PageSyncError> {
    const { collection } = this.#source.simulator;
    const options = { now: () => collection.now, prefetch: this.#history.prefetch ?? 2, stallTimeout: '30s' } as const;
    const outcome = await lastValueFrom(sync(pipeline, sink, options)).catch((error: unknown) => {
      if (error instanceof PageSyncError && error.code !== 'BAD_OPTIONS') return error;
      throw new Violation(`a run failed: ${messageOf(error)}`, { cause: error });
    });
    if (this.#thrown) throw this.#thrown;
    this.log.add(() => {
      if (outcome instanceof PageSyncError) return `a run ends with ${outcome.code}`;
      const { scan, warningDetails } = outcome;
      const scanned = scan ? `; scan ${scan.number} is ${scan.stage}, found ${scan.found}, missed ${scan.missed}` : '';
      return `a run is done${scanned}${warningDetails.map(({ code }) => `; ${code}`).join('')}`;
    });
    return outcome;
  }

  async #runOnce(): Promise<Progress | PageSyncError> {
    if (!this.#runner || this.#runner.life === 'dead') this.#runner = this.#newRunner(() => this.#gate());
    const outcome = await this.#sync(this.#runner);
    if (outcome instanceof PageSyncError) this.#runner = undefined;
    return outcome;
  }

  /** Runs until a scan that begins after this call has ended, and gives the last report. */
  async #wholeScan(): Promise<Progress> {
    const before = this.#store.mirror?.scans ?? 0;
    for (let [runs, failures] = [0, 0]; runs < MAX_RUNS_PER_SCAN; runs++) {
      if ((this.#store.mirror?.scans ?? 0) === before) await requestScan(this.#store.sink());
      this.#runner = undefined;
      const outcome = await this.#runOnce();
      const { mirror } = this.#store;
      if (outcome instanceof PageSyncError) {
        if (outcome.code === 'ORDER_VIOLATION' && this.#source.hasShifted) await this.#resetAfterShift();
        if (++failures < MAX_FAILURES) continue;
        throw new Violation(`runs keep failing on a quiet API: ${outcome.message}`, { cause: outcome });
      }
      if (!mirror) throw new Violation('the pipeline has no reconcile');
      if (mirror.scans > before && (mirror.lastScan?.number ?? 0) > before) return outcome;
    }
    throw new Violation(`no scan has ended in ${MAX_RUNS_PER_SCAN} runs on a quiet API`);
  }

  /** A walk whose stored offset leads to records out of order stops for good, and says so. The mirror must converge after a reset. */
  async #resetAfterShift(): Promise<void> {
    this.log.add(() => 'the positions have shifted under that walk, so the state is reset');
    this.#source.hasShifted = false;
    await this.#apply({ type: 'reset' });
  }

  async #converge(): Promise<MirrorEnding> {
    this.log.add(() => 'the API is quiet from here on');
    this.#source.mend();
    let last = await this.#wholeScan();
    for (let scans = 1; scans < this.#store.mirror!.rules.misses; scans++) last = await this.#wholeScan();
    const isHeld = last.warningDetails.some(({ code }) => code === 'DELETES_HELD');
    await this.#compare(isHeld);
    if (!isHeld) return 'equal';
    this.log.add(() => 'the held deletes are released');
    await this.#release();
    await this.#wholeScan();
    await this.#compare(false);
    return 'released';
  }

  async #compare(mayHoldMore: boolean): Promise<void> {
    const { table } = this.#audit();
    const stored = await this.#store.liveIds();
    if (stored && (stored.length !== table.size || !stored.every((id) => table.has(id))))
      throw new Violation(
        `the sink holds [${stored.join(', ')}], but its commits leave [${[...table.keys()].join(', ')}]`,
      );
    for (const version of this.#source.simulator.collection.live) {
      const [id, expected] = [String(version.id), this.#source.expectedOf(version)];
      if (expected === undefined) continue;
      const held = table.get(id);
      if (held?.json !== expected)
        throw new Violation(
          `the sink ${held ? `holds ${nameOf(held.versions[0]!)} in place of` : 'lacks'} ${nameOf(version)}`,
        );
      table.delete(id);
    }
    if (table.size > 0 && !mayHoldMore)
      throw new Violation(`the sink still holds ${[...table.keys()].join(', ')}, and no warning says so`);
  }
}
