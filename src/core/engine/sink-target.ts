import {
  type DeadLetterLimits,
  LetterIndex,
  checkDeadLetterLimits,
  deadLetterKeys,
  newDeadLetters,
  rejectionError,
} from './dead-letters.js';
import { type PageTarget } from './commit-loop.js';
import { orphanedKeys } from '../checkpoint/keys.js';
import { warningText } from '../values/warning.js';
import { readMark } from '../checkpoint/watermark.js';
import { checkStateFits, checkTakesDeletes, warnOfReport } from './sink-checks.js';
import type { AlignedPage, Page, Rejection } from '../pipeline/page.js';
import { type Progress, ZERO_COUNTS, markProgress, scanProgress } from './progress.js';
import { afterNextRequest } from '../pipeline/request-first.js';
import { Session } from '../pipeline/session.js';
import { RejectedEntriesError, type StateChanges } from '../contracts/sink.js';
import { type State, metaChange } from '../checkpoint/codec.js';
import { MAX_CONFLICTS, Store, tooManyConflicts } from '../checkpoint/store.js';
import { WarningKeeper } from './warning-keeper.js';
import { readMirror } from '../checkpoint/mirror.js';
import { type Batch, CommitGroups, toBatch, withoutRefused } from './commit-groups.js';
import { inCommitOrder, isDeletion } from '../contracts/deletion.js';
import type { SinkView } from '../pipeline/phase.js';
import type { ScanProgress } from '../contracts/mirror.js';

/** Commits pages to a sink and counts what they held. */
export class SinkTarget<T> implements PageTarget<T> {
  readonly #store: Store<T>;
  readonly #session: Session;
  readonly #limits: DeadLetterLimits | undefined;
  readonly #report: (progress: Progress) => void;
  readonly #counts = { ...ZERO_COUNTS };
  readonly #letters = new LetterIndex();
  readonly #warnings: WarningKeeper;
  readonly #groups: CommitGroups<T> | undefined;
  #conflicts: number = 0;
  /** The records that `reconcile` left out. They count as good ones towards `deadLetters.maxShare`. */
  #unchanged: number = 0;
  #scan: ScanProgress | undefined;

  constructor(
    store: Store<T>,
    session: Session,
    limits: DeadLetterLimits | undefined,
    report: (progress: Progress) => void,
  ) {
    this.#store = store;
    this.#session = session;
    this.#limits = limits;
    this.#report = report;
    this.#warnings = new WarningKeeper(session);
    this.#groups = store.groupCommit ? new CommitGroups(session) : undefined;
    session.durable = true;
  }

  async preview(): Promise<State | undefined> {
    if (!(await this.#store.preview())) return undefined;
    checkStateFits(this.#store);
    return this.#store.state;
  }

  async load(): Promise<State> {
    await this.#store.open();
    checkStateFits(this.#store);
    const { state } = this.#store;
    this.#letters.add(state);
    this.#warnings.load(state);
    return state;
  }

  view(): SinkView {
    const { support, index, requests } = this.#store;
    return { ...support, index, ownIndex: support.mirrorIndex !== undefined, requests };
  }

  stopWaiting(): void {
    this.#store.stopWaiting();
  }

  close(): Promise<void> {
    return this.#store.close();
  }

  get groupsPages(): boolean {
    return this.#groups !== undefined;
  }

  received(page: Page<T>): void {
    this.#groups?.received(page);
  }

  async accept(page: AlignedPage<T>, done: boolean): Promise<'committed' | 'restart'> {
    return (await this.acceptGroup([page], done)) === 'restart' ? 'restart' : 'committed';
  }

  async acceptGroup(ready: readonly AlignedPage<T>[], done: boolean): Promise<number | 'restart'> {
    const [first, latest] = [ready[0]!, ready.at(-1)!];
    // A relay learns from the stream that it deletes, so any page may be the first to say so.
    const deleting = ready.find(({ deletedBy }) => deletedBy !== undefined);
    if (deleting) checkTakesDeletes(deleting, { ...this.#store.support, name: this.#store.name });
    if (!latest.last && latest.origin.attempts.at(-1)?.http) await afterNextRequest();
    first.run.identity();
    const refusal = this.#warnings.strictError();
    if (refusal) {
      if (!(await this.#commitState(this.#warnings.changesWithoutPage(this.#store.state)))) return this.#restart();
      throw refusal;
    }
    const { takesJson } = this.#store;
    let batches = this.#groups?.take(ready, takesJson) ?? [toBatch(first, takesJson)];
    let letters: Map<string, string> | 'conflict' | undefined;
    while (!letters) {
      try {
        letters = await this.#commit(batches);
      } catch (error) {
        if (!(error instanceof RejectedEntriesError)) throw error;
        // Only a page that goes alone has dead letters, so that the pages before a refused record are committed.
        batches = batches.length > 1 ? this.#groups!.split(batches) : [withoutRefused(batches[0]!, error)];
      }
    }
    if (letters === 'conflict') return this.#restart();
    const { page } = batches.at(-1)!;
    let { refused = 0 } = this.#store.report;
    for (const batch of batches) {
      refused -= this.#count(batch, refused, letters.size);
      if (batch.page !== page) this.#reportProgress(false);
    }
    await page.run.afterSinkCommit?.(page.walk);
    return (await this.#afterCommit(page, done && page === latest)) === 'restart' ? 'restart' : batches.length;
  }

  /** Sends the pages as one commit, and returns the dead letters that it stored. */
  async #commit(batches: readonly Batch<T>[]): Promise<Map<string, string> | 'conflict'> {
    const { page, changes: lastChanges, rejected } = batches.at(-1)!;
    const stored = this.#store.state;
    const now = this.#session.settings.now();
    const letters = this.#deadLetters(page, rejected, lastChanges.length);
    this.#letters.add(letters);
    const state = new Map<string, string | null>();
    const set = (changes: Iterable<readonly [string, string | null]>): void => {
      for (const [key, value] of changes) state.set(key, value);
    };
    for (const batch of batches) set(batch.page.state);
    state.set(...metaChange(now, page.run.identity(), this.#store.delivery ?? 'direct'));
    set(this.#warnings.changes(stored, page.next !== undefined));
    if (page.last) for (const key of orphanedKeys(stored.keys(), page.scopes)) state.set(key, null);
    set(letters);
    for (const { page: one, changes } of this.#letters.isEmpty ? [] : batches) {
      // A delete that the sink refuses still makes the earlier letters of its id obsolete.
      const sent = changes.filter((change) => !isDeletion(change)).concat(one.deletes);
      set(this.#letters.supersededBy(sent, stored, letters, now, one));
    }
    const { entries, deletes } = inCommitOrder(
      ([] as Batch<T>['changes']).concat(...batches.map(({ changes }) => changes)),
    );
    const index = page.mirror && new Map(batches.flatMap((batch) => [...(batch.page.mirror?.indexRows ?? [])]));
    const outcome = await this.#store.commit(entries, state, {
      deletes,
      index,
      mayDelete: page.deletedBy !== undefined,
    });
    return outcome === 'conflict' ? outcome : letters;
  }

  /** Stores the warnings that the commit itself raised, clears those that the walk did not raise, and reports. */
  async #afterCommit(page: Page<T>, done: boolean): Promise<'committed' | 'restart'> {
    const { state } = this.#store;
    // A scan is followed by a sweep, which may raise a warning of the last one again.
    const ends = page.mirror ? done : page.last;
    const changes = ends
      ? this.#warnings.changesAfterWalk(state, this.#counts.delivered > 0)
      : this.#warnings.changes(state, page.next !== undefined);
    const isStored = changes.size === 0 || (await this.#commitState(changes));
    // Any other warning is that of a page read ahead, which is refused in its turn.
    const refusal = ends && this.#warnings.strictError();
    this.#reportProgress(done && isStored && !refusal);
    if (!isStored) return this.#restart();
    if (refusal) throw refusal;
    return 'committed';
  }

  /** `false` after a conflict. */
  async #commitState(changes: StateChanges): Promise<boolean> {
    return changes.size === 0 || (await this.#store.commit([], changes)) === 'committed';
  }

  #deadLetters(page: Page<T>, rejected: readonly Rejection[], delivering: number): Map<string, string> {
    if (rejected.length === 0) return new Map();
    if (!this.#limits) throw rejectionError(page, rejected);
    const letters = newDeadLetters(page, rejected, this.#session.settings.now());
    const counts = {
      failed: this.#counts.deadLettered + letters.size,
      delivered:
        this.#counts.delivered + this.#counts.deleted + this.#unchanged + (page.mirror?.unchanged ?? 0) + delivering,
      held: deadLetterKeys(this.#store.state).length + letters.size,
    };
    if (letters.size > 0) checkDeadLetterLimits(this.#limits, counts, rejected.at(-1)!.reason);
    return letters;
  }

  #restart(): 'restart' {
    if (++this.#conflicts >= MAX_CONFLICTS) throw tooManyConflicts(this.#store.name);
    this.#session.warn(
      'STATE_RELOADED',
      "The sink's last commit was not this run's, as after a failover. The run went on from what the sink holds.",
    );
    return 'restart';
  }

  /** Adds a committed page to the totals. It takes as many of the commit's `unassigned` refusals as it can, and returns that number. */
  #count({ page, changes }: Batch<T>, unassigned: number, deadLettered: number): number {
    const deleted = page.deletes.length > 0 ? changes.filter(isDeletion).length : 0;
    const delivered = changes.length - deleted;
    const counts = this.#counts;
    const { settings } = this.#session;
    this.#conflicts = 0;
    counts.pages++;
    const refused = Math.min(unassigned, delivered);
    counts.delivered += delivered - refused;
    counts.refused += refused;
    counts.deleted += deleted;
    if (page.mirror) this.#countMirror(page, page.mirror.unchanged, delivered - refused);
    warnOfReport(this.#session, this.#store.report);
    counts.duplicates += page.dedupe?.duplicates ?? 0;
    counts.belowFloor += page.dedupe?.belowFloor ?? 0;
    counts.deadLettered += deadLettered;
    if ((settings.since ?? settings.until) && delivered > 0 && readMark(this.#store.state)?.scale === undefined) {
      this.#session.warn(
        'RANGE_NOT_ENFORCED',
        'since and until were sent to the API, but only dedupeByWatermark({ time }) can enforce them.',
      );
    }
    return refused;
  }

  #countMirror({ origin: { phase } }: Page<T>, unchanged: number, delivered: number): void {
    this.#unchanged += unchanged;
    if (phase.kind === 'poll') this.#counts.duplicates += unchanged;
    if (phase.kind === 'scan') this.#counts.repaired += delivered;
    if (phase.kind === 'scan' || phase.kind === 'index') this.#scan = scanProgress(readMirror(this.#store.state)!);
  }

  #reportProgress(done: boolean): void {
    const { rewinds, retries, warnings } = this.#session;
    const warningDetails = [...warnings.values()];
    const { pages, delivered, deleted, repaired, refused, duplicates, belowFloor, deadLettered } = this.#counts;
    const { watermark, floor } = markProgress(readMark(this.#store.state));
    // Spelled out, because V8 is slow to add fields to an object that begins with a spread.
    const progress = {
      pages,
      delivered,
      deleted,
      repaired,
      refused,
      duplicates,
      belowFloor,
      deadLettered,
      rewinds,
      retries,
      watermark,
      floor,
      warnings: warningDetails.map(warningText),
      warningDetails,
      done,
    };
    this.#report(this.#scan ? { ...progress, scan: this.#scan } : progress);
  }
}
