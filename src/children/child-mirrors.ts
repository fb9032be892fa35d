import { randomBytes } from 'node:crypto';
import type { State } from '../core/checkpoint/codec.js';
import { type Hold, type Mirror, readMirror } from '../core/checkpoint/mirror.js';
import { readWalk } from '../core/checkpoint/walk.js';
import type { RoundStep } from '../core/pipeline/phase.js';
import { describeHold, exceedsLimit } from '../core/reconcile/holds.js';
import { walkStamp } from '../core/reconcile/open-mirror.js';
import type { Warning } from '../core/values/warning.js';
import {
  ROUND_MIRROR_FORMAT,
  type RoundMirror,
  mirroredChildren,
  mirroredKey,
  readRoundMirror,
  roundMirrorChange,
} from './round-mirror.js';
import { type ChildSinks, SharedIdFinder } from './shared-ids.js';
import type { Round } from './round.js';

/** What `ChildMirrors` needs of the runner. */
export interface MirrorHost extends ChildSinks {
  readonly round: Round;
  /** `false` with `until`, under which scans delete nothing. */
  readonly deletes: boolean;
  /** The state of a child, or `undefined` if it cannot be read. */
  peek(id: string): Promise<State | undefined>;
  /** Runs one step for each of these children, and resolves once all have ended. It notes each outcome. */
  runSteps(steps: readonly (readonly [id: string, step: RoundStep])[]): Promise<void>;
}

/** How the parents were read. */
export interface ParentListing {
  readonly ids: ReadonlySet<string>;
  /** The code of a warning which says that parents may have been left out. */
  readonly doubt: string | undefined;
  /** The clock of the parents' API, if it gave one. */
  readonly serverTime: number | undefined;
}

/** The rows that a child's latest scan has found. */
function foundBy({ scan, lastScan }: Mirror): number {
  const isListed = scan?.endedAt !== undefined;
  return isListed ? scan.found : Math.max(scan?.found ?? 0, lastScan?.found ?? 0);
}

/**
 * The deletes that a child has due or, if it has no sweep in this round, on their way. Children whose scans fall in
 * different rounds could otherwise each stay under the limit.
 */
function deletesAhead({ scan, lastScan, hold }: Mirror): number {
  if (scan?.stage === 'counted') return scan.sweep!.due;
  return Math.max(hold?.count ?? 0, lastScan ? lastScan.missed - lastScan.deleted : 0);
}

function sum(mirrors: Iterable<Mirror>, count: (mirror: Mirror) => number): number {
  return [...mirrors].reduce((total, mirror) => total + count(mirror), 0);
}

/**
 * Judges the scans of one round together. Most child lists are shorter than any limit on deletes, and some are truly
 * empty, so no child can tell an outage by itself.
 */
export class ChildMirrors {
  readonly #host: MirrorHost;
  /** By child id, for those whose pipeline has `reconcile` and that have not failed. */
  readonly #mirrors = new Map<string, Mirror>();

  constructor(host: MirrorHost) {
    this.#host = host;
  }

  /** Takes note of a child's state after it has run. `undefined` stands for a failure. */
  note(id: string, state: State | undefined): void {
    const mirror = state && readMirror(state);
    // A walk that has moved on without the mirror shows that `reconcile` has left the pipeline.
    if (mirror && mirror.walk === walkStamp(readWalk(state))) this.#mirrors.set(id, mirror);
    else this.#mirrors.delete(id);
  }

  /** Sweeps the children whose scans have ended, and those whose parent has gone. Returns the round's warnings. */
  async settle(parents: ParentListing): Promise<Warning[]> {
    const { round } = this.#host;
    const listed = [...this.#mirrors].filter(([id]) => parents.ids.has(id)).map(([, mirror]) => mirror);
    if (listed.length === 0 && (parents.ids.size > 0 || mirroredChildren(round.state).length === 0)) return [];
    const { requests } = round;
    const orphans = await this.#noteOrphans(parents);
    if (this.#host.deletes && parents.doubt === undefined)
      await this.#host.runSteps(orphans.map((id) => [id, { step: 'orphan', now: parents.serverTime, requests }]));

    let stored = readRoundMirror(round.state) ?? {
      v: ROUND_MIRROR_FORMAT,
      id: randomBytes(6).toString('hex'),
      judged: 0,
      live: 0,
    };
    const toCount = this.#idsAt('listed', 'count');
    if (toCount.length > 0) {
      stored = { ...stored, judged: stored.judged + 1 };
      await round.commit(new Map([roundMirrorChange(stored)]));
      const hold = { series: stored.id, number: stored.judged };
      const empty = sum(listed, foundBy) === 0;
      await this.#host.runSteps(toCount.map((id) => [id, { step: 'count', hold, empty, requests }]));
    }
    const due = sum(this.#mirrors.values(), deletesAhead);
    const live = sum(this.#mirrors.values(), (mirror) => mirror.live);
    const holds = (id: string): boolean => exceedsLimit(due, live, this.#mirrors.get(id)!.rules.maxDeletes);
    await this.#delete(this.#idsAt('counted', 'delete'), holds, parents);
    const hold = await this.#store(stored);
    const warnings = hold ? [{ code: 'DELETES_HELD', message: describeHold(hold) }] : [];
    if (parents.doubt === undefined || orphans.length === 0) return warnings;
    const message = `Reading the parents raised ${parents.doubt}, so the rows of the ${orphans.length} that it did not list are not counted as missing. Fix that warning's cause.`;
    return [...warnings, { code: 'SCAN_INCOMPLETE', message }];
  }

  /** Children that have ids in common go one at a time, each knowing what the others have kept. */
  async #delete(deleting: readonly string[], holds: (id: string) => boolean, parents: ParentListing): Promise<void> {
    if (deleting.length === 0) return;
    const host = this.#host;
    const { requests, state } = host.round;
    const steps = deleting.map((id) => [id, { step: 'delete', holds: holds(id), requests }] as const);
    const finder = new SharedIdFinder(host);
    await finder.load(deleting, mirroredChildren(state), parents.ids);
    const overlapping = new Set(deleting.filter((id) => finder.overlapOf(id)));
    await host.runSteps(steps.filter(([id]) => !overlapping.has(id)));
    for (const [id, step] of steps.filter(([child]) => overlapping.has(child))) {
      // The children before this one may have given up the ids in common since.
      const shared = finder.overlapOf(id);
      const overwritten = [...(shared?.overwritten ?? [])].filter(([other]) => this.#mirrors.has(other));
      await host.runSteps(overwritten.map(([other, ids]) => [other, { step: 'void', ids, requests }]));
      await host.runSteps([[id, { ...step, shared }]]);
      await finder.reload(id);
    }
  }

  #idsAt(...stages: readonly string[]): string[] {
    return [...this.#mirrors].filter(([, { scan }]) => scan && stages.includes(scan.stage)).map(([id]) => id);
  }

  /** Reads the children whose parent is not listed, and returns the ids of those that have rows. */
  async #noteOrphans(parents: ParentListing): Promise<string[]> {
    const { round } = this.#host;
    const orphans: string[] = [];
    const emptied = new Map<string, null>();
    for (const id of mirroredChildren(round.state).filter((child) => !parents.ids.has(child))) {
      const state = await this.#host.peek(id);
      if (!state) continue;
      this.note(id, state);
      const mirror = this.#mirrors.get(id);
      if (mirror && (mirror.live > 0 || mirror.uncounted || mirror.scan?.orphaned)) orphans.push(id);
      else emptied.set(mirroredKey(id), null);
    }
    if (emptied.size > 0) await round.commit(emptied);
    return orphans;
  }

  #holdOf(stored: RoundMirror, live: number): Hold | undefined {
    const holds = [...this.#mirrors.values()].flatMap(({ hold }) => hold ?? []);
    const reason = (['limit', 'empty', 'unconfirmed', 'shared'] as const).find((one) =>
      holds.some((hold) => hold.reason === one),
    );
    const count = holds.reduce((total, hold) => total + hold.count, 0);
    const since = holds.reduce((first, hold) => Math.min(first, hold.since), Infinity);
    return reason && { series: stored.id, number: stored.judged, reason, count, live, since };
  }

  async #store(before: RoundMirror): Promise<Hold | undefined> {
    const { round } = this.#host;
    const live = sum(this.#mirrors.values(), (mirror) => mirror.live);
    const hold = this.#holdOf(before, live);
    const [key, value] = roundMirrorChange({ ...before, live, hold });
    if (value !== round.state.get(key)) await round.commit(new Map([[key, value]]));
    return hold;
  }
}
