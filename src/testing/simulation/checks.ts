import { WARNINGS_KEY, readWarnings } from '../../core/checkpoint/open-warnings.js';
import { readMark } from '../../core/checkpoint/watermark.js';
import { toDate } from '../../core/values/time.js';
import type { Version } from '../api/collection.js';
import { type BlindSpot, type LossFacts, blindSpotOf } from './blind-spots.js';
import type { Environment } from './environment.js';
import { Violation, nameOf } from './log.js';
import { hidBetweenPages } from './page-race.js';

/** How a history ended: with a right sink, with a warning or named error in place of one, or in a blind spot. */
export type Ending = 'right' | 'said so' | BlindSpot;

/**
 * In how many walks a version with a volatile field may arrive before a warning is due. One change under the same time looks
 * like an edit, and the record that is watched for a second one can be replaced by a newer record.
 */
const UNNAMED_COPIES = 4;

function splitByWalk({ commits }: Environment['store'], records: readonly unknown[], skipped: number = 0): unknown[][] {
  const walks: unknown[][] = [];
  let [start, end] = [skipped, 0];
  for (const { commit, mayEndWalk } of commits) {
    end += commit.entries.length;
    if (!mayEndWalk || end < start) continue;
    walks.push(records.slice(start, end));
    start = end;
  }
  return [...walks, records.slice(start)];
}

/** How many records had been committed when `VOLATILE_FIELD` was last open. */
function countNamed({ commits }: Environment['store']): number {
  let [count, named, isOpen] = [0, 0, false];
  for (const { commit } of commits) {
    const warnings = commit.state.get(WARNINGS_KEY);
    if (warnings !== undefined) isOpen = warnings?.includes('VOLATILE_FIELD') ?? false;
    count += commit.entries.length;
    if (isOpen) named = count;
  }
  return named;
}

/** The stretches of time that the floor passed in walks that warned with `CHECK_STARVED`. */
function passedUnchecked(store: Environment['store']): LossFacts['unchecked'] {
  const stretches: [number, number][] = [];
  let before = -Infinity;
  for (const state of store.statesSince(0)) {
    const { scale, floor, coverage } = readMark(state) ?? {};
    if (coverage || scale !== 'time' || floor === undefined) continue;
    const after = toDate(floor).getTime();
    if (readWarnings(state).some(({ code }) => code === 'CHECK_STARVED')) stretches.push([before, after]);
    before = after;
  }
  return stretches;
}

function findDoubled({ oracle, store, simulator }: Environment, records: readonly unknown[]): Version | undefined {
  if (store.atLeastOnce) return undefined;
  if (simulator.settings.times !== 'none' || simulator.settings.feed) return oracle.doubled(records);
  // Each walk of a list with no time delivers the whole list, so only a double within one walk counts.
  return splitByWalk(store, records)
    .map((walk) => oracle.doubled(walk))
    .find(Boolean);
}

function findMissing({ oracle, exchanges, simulator }: Environment, due: number): Version[] {
  const { style, broken } = simulator.settings;
  const missing = oracle.missing(due);
  if (style !== 'page' || broken) return missing;
  return missing.filter((version) => !hidBetweenPages(version, exchanges, simulator.collection));
}

/** Checks that the sink holds nothing invented, no version twice, and each live version among the ledger's first `due`. */
export async function checkDelivered(env: Environment, due: number): Promise<void> {
  const records = await env.store.records();
  env.oracle.check(records);
  const doubled = env.maySaySo && env.simulator.settings.volatile ? undefined : findDoubled(env, records);
  if (doubled) throw new Violation(`${nameOf(doubled)} arrived twice`);
  // On a rude API a gap counts only if it lasts, which `checkRudeEnding` finds out.
  const [missing] = env.rude ? [] : findMissing(env, due);
  if (missing) throw new Violation(`${nameOf(missing)} never arrived`);
}

/** Checks the sink after the last walk of a rude history. A warning counts only if it is still open. */
export async function checkRudeEnding(env: Environment): Promise<Ending> {
  const { oracle, exchanges, maySaySo, simulator } = env;
  const records = await env.store.records();
  oracle.check(records);
  const doubled = findDoubled(env, records);
  const missing = findMissing(env, Infinity);
  const alarms = maySaySo ? env.alarms : [];
  const silence = maySaySo ? ', and no warning says so' : '';
  const isNamed = alarms.includes('VOLATILE_FIELD');
  const oncePerWalk = (): unknown[] =>
    splitByWalk(env.store, records, countNamed(env.store)).flatMap((walk) => oracle.distinct(walk));
  const isTooEarly =
    maySaySo && simulator.settings.volatile !== undefined && !oracle.doubled(oncePerWalk(), UNNAMED_COPIES);
  if (doubled && !isNamed && !isTooEarly) throw new Violation(`${nameOf(doubled)} arrived twice${silence}`);
  if (missing.length === 0) return !doubled ? 'right' : isNamed ? 'said so' : 'the first repeats of a volatile field';
  if (alarms.some((code) => code !== 'VOLATILE_FIELD')) return 'said so';
  const evidence = {
    collection: simulator.collection,
    exchanges,
    replacedMidWalk: env.replacedMidWalk,
    lostClockWarning: env.lostClockWarning,
    unchecked: passedUnchecked(env.store),
  };
  const spots = missing.map((version) => (maySaySo ? blindSpotOf(version, evidence) : undefined));
  if (!spots.includes(undefined)) return spots[0]!;
  throw new Violation(`${nameOf(missing[spots.indexOf(undefined)]!)} never arrived${silence}`);
}
