import { DAY, HOUR, SECOND, highest, roundDown } from '../../core/values/time.js';
import { BudgetSpent, type ProbeClaim, claim, someIds } from '../report.js';
import type { Spelling } from '../spellings.js';
import { type QueryParameters, type Template, fill, showTemplate } from '../template.js';
import type { TimeField } from '../times.js';
import type { FilterSearch } from './filter-search.js';
import { type Trial, runTrial, separates } from './filter-trial.js';
import { type ChangeTime, type Rival, witnessAgainst } from './change-time.js';
import type { ProbedList, ListedRecord } from './list.js';
import type { Start } from './pagings.js';
import { readTotal } from '../signals.js';
import { sizeQuery } from './size.js';
import type { VerifiedPaging } from './verify-paging.js';
import type { TrialWalk } from './walk.js';

/** A time filter that has been shown to give every record at or after its bound. */
export interface Filter {
  readonly time: TimeField;
  readonly parameter: Template;
  readonly spelling: Spelling;
  /** How far before the floor the bound is put, in ticks. */
  readonly margin: bigint;
  /** Whether the API's total counts only the records that pass. */
  readonly totalFollows: boolean;
  readonly walks: readonly TrialWalk[];
}

/** How far a candidate got. The one that got furthest is reported. */
const RANK = {
  noEffect: 0,
  unreadable: 1,
  losesRows: 2,
  comparesText: 3,
  failsWhenEmpty: 4,
  otherField: 5,
  fieldUnknown: 6,
  sound: 7,
};

/** What became of one parameter in one spelling. */
interface FilterOutcome {
  readonly filter?: Filter;
  readonly claims: readonly ProbeClaim[];
  readonly rank: number;
  /** Whether the spelling was understood, so that no other needs trying. */
  readonly final?: boolean;
}

interface Experiment {
  readonly list: ProbedList;
  readonly start: Start;
  readonly verified: VerifiedPaging;
  readonly time: ChangeTime;
}

const TRIAL_REQUESTS = 4;
/** No test of a filter starts with fewer requests left, as later experiments need some. */
const RESERVE = 15;

export function filterQuery(
  { parameter, spelling, margin }: Pick<Filter, 'parameter' | 'spelling' | 'margin'>,
  floor: bigint,
): QueryParameters {
  return fill(parameter, spelling.write(floor - margin));
}

/** The claim that a filter has broken by leaving out `lost`, which are at or after `floor`. `wide` is a trial from mid-list. */
function explainLoss(
  { field, rivals }: ChangeTime,
  name: string,
  trial: Trial,
  wide: Trial | undefined,
  floor: bigint,
): FilterOutcome {
  const timeOf = ({ record }: ListedRecord): bigint => field.read(record)!;
  const lost = trial.left.filter((row) => timeOf(row) >= floor);
  const evidence = [trial.walk.replies[0]];
  const missed = `${name} missed ${someIds(lost.map(({ id }) => id))}`;
  if (wide && separates({ name: field.path, isCreation: false, read: timeOf }, wide)) {
    const other = rivals.find((rival) => !separates(rival, wide))?.name ?? 'another field';
    return {
      claims: [claim('filter-field', 'refuted', `${missed}: it follows ${other}`, evidence)],
      rank: RANK.otherField,
      final: true,
    };
  }
  const understood = [trial, wide].some((made) => made?.returned.length);
  if (understood && lost.every((row) => roundDown(timeOf(row), DAY) === roundDown(floor, DAY)))
    return {
      claims: [claim('instants', 'refuted', `${missed}, of the bound's own day`, evidence)],
      rank: RANK.comparesText,
    };
  return {
    claims: [claim('filter', 'refuted', missed, evidence)],
    rank: understood ? RANK.losesRows : RANK.unreadable,
  };
}

async function testFilter(experiment: Experiment, parameter: Template, spelling: Spelling): Promise<FilterOutcome> {
  const { list, start, verified, time } = experiment;
  const { field, rows, rivals } = time;
  const name = `${showTemplate(parameter)} as ${spelling.name}`;
  const timeOf = ({ record }: ListedRecord): bigint => field.read(record)!;
  const isExact = (row: ListedRecord): boolean => timeOf(row) % spelling.step === 0n;
  const trials: Trial[] = [];
  const run = async (
    bound: bigint,
    more: QueryParameters = {},
    requests: number = TRIAL_REQUESTS,
  ): Promise<Trial | undefined> => {
    const trial = await runTrial(list, verified, { ...fill(parameter, spelling.write(bound)), ...more }, requests);
    if (trial) trials.push(trial);
    return trial;
  };
  const fails = (how: string, rank: number): FilterOutcome => ({
    claims: [claim('filter', 'refuted', `${name} ${how}`, [list.client.requests.at(-1)])],
    rank,
  });

  // At one row's exact time. A recent row keeps the walk short.
  const pivot = rows.findLast((row, index) => isExact(row) && index > rows.length / 2) ?? rows.at(-1)!;
  const exact = await run(timeOf(pivot));
  if (!exact || exact.left.length === 0) return { claims: [], rank: RANK.noEffect };
  const hasPivot = !exact.left.some((row) => timeOf(row) === timeOf(pivot));
  const inclusive = hasPivot && isExact(pivot) && exact.returned.includes(pivot);
  // A server may round the records' times, or compare their digits as text, so only an exact fit needs no margin.
  const margin = inclusive && rows.every(isExact) ? 0n : highest(spelling.step, SECOND);

  // As the pipeline would ask: from the newest row, from rows that tell the fields apart, and across pages.
  const middle = rows[Math.floor(rows.length / 2)]!;
  const witnesses = rivals.flatMap((rival) => witnessAgainst(rival, time) ?? []);
  const pageSize = Math.max(2, Math.min(start.sizing.largest, Math.ceil(rows.length / 5)));
  const checks = [
    ...[...new Set([pivot, rows.at(-1)!, ...witnesses].map(timeOf))]
      .slice(0, 4)
      .map((floor) => ({ floor, more: {}, requests: TRIAL_REQUESTS })),
    { floor: timeOf(middle), more: sizeQuery(start.sizing, pageSize), requests: 6 },
    { floor: timeOf(rows[0]!), more: {}, requests: 3 },
  ];
  for (const { floor, more, requests } of checks) {
    const trial =
      floor - margin === timeOf(pivot) && requests === TRIAL_REQUESTS
        ? exact
        : await run(floor - margin, more, requests);
    if (!trial) return fails('fails, or upsets the paging', RANK.unreadable);
    if (trial.left.some((row) => timeOf(row) >= floor))
      return explainLoss(time, name, trial, await run(timeOf(middle)), floor);
  }
  // An API may take a bound for the start of a range of its own, such as 30 days. A floor then never gets past a lull.
  const longAgo = field.isSequence ? undefined : await run(highest(0n, timeOf(rows[0]!) - 400n * DAY), {}, 2);
  if (longAgo?.left.length) return fails('leaves out records that are long after the bound', RANK.losesRows);
  // Most polls find nothing, so an empty result has to be a page too.
  const none = await run(timeOf(rows.at(-1)!) + 2n * spelling.step + SECOND);
  if (!none) return fails('fails when nothing is new', RANK.failsWhenEmpty);

  const separating = (rival: Rival): Trial | undefined => trials.find((trial) => separates(rival, trial));
  for (const witness of new Set(
    rivals.filter((rival) => !separating(rival)).flatMap((rival) => witnessAgainst(rival, time) ?? []),
  ))
    await run(timeOf(witness) - (hasPivot ? 0n : spelling.step));
  const open = rivals.find((rival) => !separating(rival));
  const creation = rivals.find(({ isCreation }) => isCreation);
  const evidence = [exact.walk.replies[0]];
  const sameDay = trials.find(({ returned, left }) =>
    returned.some((row) => left.length > 0 && timeOf(row) % DAY !== 0n),
  );
  const claims = [
    claim('filter', 'verified', name, evidence),
    creation && !open
      ? claim('filter-field', 'verified', `by ${field.path}, not by ${creation.name}`, [
          separating(creation)!.walk.replies[0],
        ])
      : claim('filter-field', 'unknown', `no record tells ${field.path} from ${open?.name ?? 'the time of creation'}`),
    inclusive || !hasPivot
      ? claim(
          'inclusive',
          inclusive ? 'verified' : 'refuted',
          `${pivot.id} ${inclusive ? 'came' : 'did not come'} at its own time`,
          evidence,
        )
      : claim('inclusive', 'unknown', "no record's time can be written exactly"),
    ...(sameDay && !field.isSequence
      ? [claim('instants', 'verified', "records of the bound's own day came", [sameDay.walk.replies[0]])]
      : []),
  ];
  if (!creation || open) return { claims, rank: RANK.fieldUnknown, final: true };

  const { total } = verified;
  const totalFollows = trials.every(
    ({ walk: { replies, rows: came, ending } }) => !total || !ending || readTotal(total, replies[0]!) === came.length,
  );
  // Where a side names no zone, the two may part by an hour when the clocks change.
  const clockChange = spelling.absolute && !field.format.zone ? 0n : HOUR;
  const walks = trials.map((trial) => trial.walk);
  return {
    filter: { time: field, parameter, spelling, margin: margin + clockChange, totalFollows, walks },
    claims,
    rank: RANK.sound,
    final: true,
  };
}

async function* outcomes(experiment: Experiment, search: FilterSearch): AsyncGenerator<FilterOutcome> {
  for await (const responsive of search.find()) {
    for (const spelling of search.spellings) {
      if (experiment.list.client.remaining < RESERVE) return;
      const outcome = await testFilter(experiment, responsive.parameter, spelling);
      if (outcome.rank > RANK.unreadable) responsive.spelling = spelling;
      yield outcome;
      if (outcome.final) break;
    }
  }
}

/** Looks for a parameter that filters by the time of change. Without one, a pipeline reads everything, which is safe. */
export async function findFilter(
  list: ProbedList,
  start: Start,
  verified: VerifiedPaging,
  time: ChangeTime,
  search: FilterSearch,
): Promise<Filter | undefined> {
  let best: FilterOutcome = {
    claims: [claim('filter', 'unknown', 'no parameter did; name one with --since')],
    rank: RANK.noEffect,
  };
  try {
    for await (const outcome of outcomes({ list, start, verified, time }, search)) {
      if (outcome.rank > best.rank) best = outcome;
      // No other parameter can be told from a filter by creation either.
      if (best.rank >= RANK.fieldUnknown) break;
    }
  } catch (error) {
    if (!(error instanceof BudgetSpent)) throw error;
  }
  if (best.rank === RANK.noEffect && list.client.remaining < RESERVE)
    best = { claims: [claim('filter', 'unknown', 'the budget ran out; raise --max-requests')], rank: RANK.noEffect };
  list.claims.push(...best.claims);
  return best.filter;
}
