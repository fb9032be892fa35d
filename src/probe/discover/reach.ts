import { DAY, SECOND, highest } from '../../core/values/time.js';
import { BudgetSpent, Declined, claim, someIds } from '../report.js';
import { screeningSpellings } from '../spellings.js';
import { fill } from '../template.js';
import { type TimeField, compareTicks } from '../times.js';
import { candidatesFor, screen } from './candidates.js';
import type { FilterSearch } from './filter-search.js';
import type { ProbedList, ListedRecord } from './list.js';
import { isSorted } from './order.js';
import type { VerifiedPaging } from './verify-paging.js';
import { countsRows, walk } from './walk.js';

// A silent cap, or a default range of time, shows only as records that a filter brings up and the walk did not. The list
// remembers every record that it has been sent, so these experiments need not look at their own replies.

function sortedTimes(rows: readonly ListedRecord[], { read }: TimeField): bigint[] {
  return rows.flatMap(({ record }) => read(record) ?? []).toSorted(compareTicks);
}

/** The rows that were read, if the last of the list is among them. */
function rowsToEnd({ reference, end: { tail } }: VerifiedPaging): readonly ListedRecord[] | undefined {
  return reference.ending ? reference.rows : tail && [...reference.rows, ...tail.rows];
}

/** Asks for pages beyond the empty one. An API that removes records from a page after cutting it can leave a hole. */
export async function lookPastEnd(
  list: ProbedList,
  { paging, query, reference, total }: VerifiedPaging,
): Promise<void> {
  if (!countsRows(paging) || total || reference.ending?.by !== 'empty-page') return;
  const { pages, rows } = reference;
  const positions =
    paging.style === 'page'
      ? [2, 3, 6].map((skipped) => pages.length + skipped)
      : [1, 2, 5].map((skipped) => rows.length + skipped * pages[0]!.rows.length);
  for (const position of positions) await list.guess({ ...query, ...fill(paging.parameter, paging.first + position) });
}

/** Asks for what is older than the oldest record, by any upper bound that the API may take. */
export async function lookBeforeOldest(
  list: ProbedList,
  verified: VerifiedPaging,
  { field, spellings }: FilterSearch,
): Promise<void> {
  const known = rowsToEnd(verified);
  if (!known) return;
  const [oldest] = sortedTimes(known, field);
  const all = candidatesFor(list, 'until', { field: field.path });
  const candidates = list.strict ? all.slice(0, 3) : all.map((candidate) => ({ ...candidate, likely: false }));
  for (const spelling of screeningSpellings(spellings).slice(0, list.strict ? 1 : undefined)) {
    const trials = screen(list, candidates, {
      base: verified.query,
      queryOf: (template) => fill(template, spelling.write(oldest! + spelling.step)),
      differs: ({ rows }) => rows.length === 0,
      requests: 4,
    });
    for await (const _ of trials);
  }
}

/** Asks from the newest record, from the middle and from long ago, by the filters that have an effect, sound or not. */
export async function lookFromTimes(list: ProbedList, verified: VerifiedPaging, search: FilterSearch): Promise<void> {
  const known = rowsToEnd(verified);
  if (!known) return;
  const { paging, query } = verified;
  const { field } = search;
  const times = sortedTimes(known, field);
  const created = list.timesOf(known).filter(({ meaning, path }) => meaning === 'creation' && path !== field.path);
  const bounds = new Set([
    ...[times, ...created.map((other) => sortedTimes(known, other))].map((sorted) => sorted.at(-1)! - SECOND),
    field.isSequence ? 0n : highest(0n, times[0]! - 3650n * DAY),
    times[times.length >> 1]!,
  ]);
  try {
    if (!search.started) for await (const _ of search.find()) break;
    for (const { parameter, spelling: found } of search.found.slice(-2)) {
      for (const spelling of new Set([found, ...screeningSpellings(search.spellings)])) {
        let lastRows = 0;
        for (const bound of bounds) {
          const { rows } = await walk(list, paging, { ...query, ...fill(parameter, spelling.write(bound)) }, 2, true);
          lastRows = rows.length;
        }
        // Known records lie above the last bound. If none came, the API misread this spelling, which so showed nothing.
        if (lastRows > 0) break;
      }
    }
  } catch (error) {
    if (!(error instanceof BudgetSpent)) throw error;
  }
}

/** The records that some experiment has brought up, and that a walk of the whole list does not. */
function hiddenRows(list: ProbedList, { reference, order, end: { tail } }: VerifiedPaging): ListedRecord[] {
  const seen = list.settled([...list.seen].map(([id, { rows }]) => rows.find((row) => row.id === id)!));
  if (!reference.ending) return tail && order ? seen.filter((row) => isSorted([tail.rows.at(-1)!, row], order)) : [];
  const walked = new Set(reference.rows.map(({ id }) => id));
  return seen.filter(({ id }) => !walked.has(id));
}

/** Declines if there are records out of a walk's reach. `lookedFurther` says that an experiment could have shown some. */
export function checkReach(list: ProbedList, verified: VerifiedPaging, lookedFurther: boolean): void {
  const { reference, total, end } = verified;
  const { length } = reference.rows;
  const last = end.tail ?? reference.replies.at(-1);
  const hidden = hiddenRows(list, verified).map(({ id }) => id);
  if (hidden.length > 0) {
    const detail = `the list ends without ${someIds(hidden)}`;
    list.claims.push(claim('whole', 'refuted', detail, [list.seen.get(hidden[0]!), last]));
    throw new Declined(
      `The API hides records, as a cap or a default filter does, or the list changed meanwhile: ${detail}. Narrow the URL, or page by key.`,
      '--after',
      '--sort',
    );
  }
  const guard = total ? 'verifyTotal checks each run' : 'a silent cap would go unnoticed';
  if (!reference.ending) list.claims.push(claim('whole', 'unknown', `judged from ${length} records; ${guard}`, [last]));
  else if (lookedFurther || total)
    list.claims.push(claim('whole', 'verified', `no experiment found more than ${length}`, [last]));
  else list.claims.push(claim('whole', 'unknown', `${length} came; with no total or filter, ${guard}`, [last]));
}
