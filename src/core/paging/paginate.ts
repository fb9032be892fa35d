import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { Observable, type Subscriber, switchMap } from 'rxjs';
import { type Fetched, fetchPage } from './fetch-page.js';
import { controlReader } from './control.js';
import { type RangeContext, afterTooOld, beforeNextWindow, fitQuery, nextWindow } from './query-range.js';
import { readMark } from '../checkpoint/watermark.js';
import { PageSyncError, hasCode } from '../values/errors.js';
import { describeSourceChange, filterChanges, identifySource } from '../checkpoint/filters.js';
import { LoopGuard } from './loop-guard.js';
import { checkFunction } from '../values/options.js';
import { RecordEntry } from '../contracts/entry.js';
import { attachFailure } from '../pipeline/failure.js';
import { type Page, type PageFields, type Pipeline, pageOf } from '../pipeline/page.js';
import type { Pager, Step } from './pager.js';
import { afterNextRequest, sendsRequestFirst } from '../pipeline/request-first.js';
import { Run } from '../pipeline/run.js';
import type { Source, SourceResponse } from '../contracts/source.js';
import { peekItems, peekRecords } from '../values/lazy-list.js';
import {
  type LoopMemory,
  type Walk,
  finishWalk,
  passRequest,
  readWalk,
  requery,
  resumeWalk,
  walkChange,
} from '../checkpoint/walk.js';
import { emitIndexPages } from '../pipeline/index-pages.js';
import { readsList, scanState, walkPrefix } from '../pipeline/phase.js';
import { pausesScan, recoverScan } from './scan-walk.js';

/** How often a stale response is requested again before the walk fails. */
const MAX_REFETCHES = 2;
/** An in-memory source and sink never leave the microtask queue, which would starve timers and signals. */
const PAGES_PER_TURN = 64;

interface Reading<T, Body> extends Fetched<T, Body> {
  readonly step: Step<T, unknown>;
  readonly repeat?: boolean;
  readonly memory?: LoopMemory;
}

/** The loop that every paginator shares, for one run. */
class PageLoop<T, Body, Position> {
  readonly #source: Source<T, Body>;
  readonly #pager: Pager<T, Body, Position>;
  readonly #run: Run;
  readonly #cache = {};
  #walk: Walk | undefined;
  /** What the run's first page stores beside the walk. */
  #firstChanges: [string, string][] = [];
  #guard: LoopGuard | undefined;
  #request: AbortController | undefined;

  constructor(source: Source<T, Body>, pager: Pager<T, Body, Position>, run: Run) {
    this.#source = source;
    this.#pager = pager;
    this.#run = run;
  }

  cancel(): void {
    if (this.#run.status === 'walking') this.#run.status = 'cancelled';
    this.#request?.abort();
    this.#run.wake();
    this.#run.onChange();
  }

  async emitTo(subscriber: Subscriber<Page<T>>): Promise<void> {
    const run = this.#run;
    try {
      await this.#loop(subscriber);
    } catch (error) {
      // Errors never overtake pages. One of those pages may also turn out to end the walk.
      await run.credit(1);
      await yieldToEventLoop();
      if (run.active) {
        attachFailure(error, { run, pager: this.#pager, walk: this.#walk, attempts: [...run.session.attempts] });
        run.status = 'cancelled';
        subscriber.error(error);
      }
    }
    if (run.status !== 'walking') return;
    run.status = 'complete';
    subscriber.complete();
  }

  async #loop(subscriber: Subscriber<Page<T>>): Promise<void> {
    const run = this.#run;
    const { settings, rewind } = run.session;
    const { name, identity, feed } = this.#pager;
    if (feed && settings.until) {
      throw new PageSyncError(
        'BAD_OPTIONS',
        `${name}: until cannot be used with syncToken, as the token would pass the records left out.`,
      );
    }
    run.claim('paginator', `${name}(${JSON.stringify(identity)})`);
    const source = identifySource(this.#source);
    run.claim('source', source.source, (stored) => describeSourceChange(run.state, stored, source));
    this.#firstChanges = filterChanges(run.state, source);
    if (!readsList(run.phase)) {
      return emitIndexPages(run, this.#pager, subscriber, (query, position) =>
        controlReader(this.#source, this.#pager, run, readWalk(scanState(run.state))!)(query, position),
      );
    }
    this.#walk = resumeWalk(run.walkState, run.phase.kind === 'scan' ? run.phase : settings, rewind);
    if (run.openSink) await run.openSink();

    let emitting: Promise<void> | undefined;
    while (run.active) {
      if (this.#walk.stage === 'capped') {
        this.#walk = this.#walk.window?.read
          ? nextWindow(this.#walk, run.deduplicated)
          : requery(this.#walk, run.walkState);
      }
      if (this.#walk.depth === 0) {
        this.#walk = fitQuery(this.#walk, this.#rangeContext());
        this.#guard = undefined;
      }
      const reading = await this.#read(this.#walk).catch((error: unknown) => this.#recover(error));
      if (emitting) await emitting;
      if (!run.active) return;
      if (!reading) continue;
      const page = this.#pageFields(this.#walk, reading);
      this.#walk = page.walk;
      run.emitted++;
      if (page.next) run.lastIndex = page.index;
      // It is copied now, because the source may refill its array before the page is emitted.
      const records = peekItems(reading.step.records).slice();
      const emit = (): void => {
        const entries = records.map((record) => new RecordEntry(record));
        subscriber.next(pageOf(entries, page));
        run.onChange();
      };
      emitting = sendsRequestFirst(page) ? afterNextRequest().then(emit) : undefined;
      if (!emitting) emit();
      if (run.emitted % PAGES_PER_TURN === 0) await yieldToEventLoop();
      // The first page goes alone, so that every operator has met the run before the second request.
      await run.credit(run.committed === 0 || page.walk.stage === 'capped' ? 1 : run.session.prefetch);
    }
  }

  #rangeContext(): RangeContext {
    const { walkState, session } = this.#run;
    const { name: owner, maxRange } = this.#pager;
    return { owner, maxRange, mark: readMark(walkState), now: session.settings.now() };
  }

  /** Goes on with a later `since` if the API refuses this one as too old, and that leaves no gap. Otherwise it throws. */
  #recover(error: unknown): undefined {
    const later =
      recoverScan(this.#run, this.#walk!, error) ??
      (hasCode(error, 'SOURCE_TRIMMED') && afterTooOld(this.#walk!, this.#rangeContext()));
    if (!later) throw error;
    this.#walk = later;
    return undefined;
  }

  async #read(walk: Walk): Promise<Reading<T, Body>> {
    const run = this.#run;
    const { since, until } = walk.query;
    if (since && until && since.scale === until.scale && since.ticks >= until.ticks) {
      const now = run.session.settings.now();
      const clocks = { serverTime: now, hasDate: false, localTime: now, sentAt: now };
      return { response: { records: [] }, ...clocks, step: { records: [], next: undefined } };
    }
    const context = { position: walk.position as Position | undefined, walk, run, cache: this.#cache };
    for (let refetches = 0; ; refetches++) {
      run.session.checkBudgets();
      if (run.phase.kind === 'scan') run.session.scanRequests++;
      this.#request = new AbortController();
      const request = { ...passRequest(walk), ...this.#pager.request(context), signal: this.#request.signal };
      const fetched = await fetchPage(this.#source, request, run, walk).finally(() => (this.#request = undefined));
      const lastTry = refetches === MAX_REFETCHES;
      const step = this.#pager.step(fetched.response, { ...context, attempt: fetched.attempt, lastTry });
      const reading = 'stale' in step ? step : this.#guarded(walk, { ...fetched, step });
      if (!('stale' in reading)) return reading;
      if (lastTry || !run.active) throw reading.stale;
    }
  }

  #guarded(walk: Walk, reading: Reading<T, Body>): Reading<T, Body> | { readonly stale: PageSyncError } {
    if (this.#pager.overlaps) return reading;
    this.#guard ??= new LoopGuard(walk);
    const result = this.#guard.check(walk, reading.step, this.#run.deduplicated);
    if ('stale' in result) return result;
    if (result.repeat)
      this.#run.warn('REPEATED_PAGE', 'The API sent the same records for two positions. They were delivered once.');
    return { ...reading, ...result };
  }

  #hitCap(response: SourceResponse<T, Body>, rows: number, more: boolean): boolean {
    const { cap } = this.#pager;
    if (typeof cap === 'function') return !more && response.body !== undefined && cap(response.body);
    // An API refuses the whole of a page that would reach past its cap.
    return cap !== undefined && (rows >= cap || (more && rows + peekRecords(response).length > cap));
  }

  #advance(before: Walk, { response, step, sentAt, memory }: Reading<T, Body>): Walk {
    const rows = step.rows ?? before.rows + peekRecords(response).length;
    const walk: Walk = {
      ...before,
      startedAt: before.startedAt ?? sentAt,
      position: step.next,
      depth: before.depth + 1,
      rows,
      touched: before.touched || step.records.length > 0,
      nextSyncToken: step.syncToken ?? before.nextSyncToken,
      loop: memory,
    };
    if (this.#hitCap(response, rows, step.next !== undefined)) return { ...walk, stage: 'capped', position: undefined };
    if (step.next !== undefined) return walk;
    if (this.#pager.feed && walk.touched && walk.nextSyncToken === undefined) {
      throw new PageSyncError(
        'BAD_RESPONSE',
        `${this.#pager.name}: the feed ended with no sync token, so the next walk would repeat this one. Check the syncToken field.`,
      );
    }
    return beforeNextWindow(walk) ?? finishWalk(walk);
  }

  #pageFields(before: Walk, reading: Reading<T, Body>): PageFields {
    const run = this.#run;
    const walk = this.#advance(before, reading);
    const [key, value] = walkChange(walk);
    return {
      run,
      index: run.emitted,
      deletes: [],
      last: walk.stage === 'done',
      next: walk.stage === 'done' || pausesScan(run, walk) ? 'end' : undefined,
      response: reading.response,
      state: new Map([[walkPrefix(run.phase) + key, value], ...this.#firstChanges.splice(0)]),
      walk,
      scopes: [],
      rejected: reading.step.rejected ?? [],
      origin: {
        pager: this.#pager,
        phase: run.phase,
        position: before.position,
        serverTime: reading.serverTime,
        hasDate: reading.hasDate,
        localTime: reading.localTime,
        wasRequested: reading.attempt !== undefined,
        control: controlReader(this.#source, this.#pager, run, walk),
        attempts: run.session.attempts.splice(0),
        repeat: reading.repeat ?? false,
      },
    };
  }
}

/** Makes a paginator of a source and a pager. */
export function paginate<T, Body, Position>(source: Source<T, Body>, pager: Pager<T, Body, Position>): Pipeline<T> {
  checkFunction(pager.name, 'the source', source);
  return switchMap((run: Run) => {
    if (!(run instanceof Run)) {
      throw new PageSyncError(
        'BAD_OPTIONS',
        `${pager.name} must be the first operator of a pipeline that is given to sync or readPages.`,
      );
    }
    return new Observable<Page<T>>((subscriber) => {
      const loop = new PageLoop(source, pager, run);
      void loop.emitTo(subscriber);
      return () => loop.cancel();
    });
  });
}
