import { type ProbeClaim, claim } from '../report.js';
import type { ProbedList, ListedRecord } from './list.js';
import { sortingTimes, tiesIn } from './order.js';
import type { Sizing } from './size.js';
import type { TrialWalk } from './walk.js';

/** The time by which the list may be sorted, and what is known of its ties at a page boundary. */
export interface Ties {
  readonly path: string;
  readonly state: 'survive' | 'untested' | 'none';
  /** How many rows have the time of the row before. */
  readonly count: number;
  readonly claim: ProbeClaim;
}

/** The size that ends a page between two tied rows in the fewest pages, and that number of pages. */
function sizeThatSplits(ties: readonly number[], largest: number): { size: number; pages: number } | undefined {
  for (let pages = 1; pages <= 8; pages++) {
    const index = ties.find((tie) => tie % pages === 0 && tie / pages <= largest && tie / pages > 1);
    if (index !== undefined) return { size: index / pages, pages };
  }
  return undefined;
}

function splitsTie({ pages }: TrialWalk, path: string): boolean {
  const edges = pages.filter(({ rows }) => rows.length > 0).map(({ rows }) => [rows[0]!, rows.at(-1)!]);
  return edges.some(([first], index) => index > 0 && tiesIn([edges[index - 1]![1]!, first!], path).length > 0);
}

/** The time that the rows are sorted by, ties or not. The one with the most ties is the one most at risk. */
function sortingTime(list: ProbedList, rows: readonly ListedRecord[]): string | undefined {
  return sortingTimes(list, rows)
    .map(({ path }) => path)
    .toSorted((a, b) => tiesIn(rows, b).length - tiesIn(rows, a).length)[0];
}

/**
 * Makes a page end between two records of one time, unless one of `walks` has. `walkAt` throws if that walk disagrees
 * with the first. `undefined` if the list is sorted by no time.
 */
export async function checkTies(
  list: ProbedList,
  sizing: Sizing,
  walks: readonly TrialWalk[],
  walkAt: (size: number, requests: number) => Promise<TrialWalk>,
): Promise<Ties | undefined> {
  const { rows } = walks[0]!;
  const path = sortingTime(list, list.settled(rows));
  if (path === undefined) return undefined;
  const tied = tiesIn(rows, path);
  if (tied.length === 0)
    return { path, state: 'none', count: 0, claim: claim('ties', 'unknown', `no two records share a ${path}`) };
  const split = sizing.parameter && sizeThatSplits(tied, sizing.largest);
  const walk = walks.find((made) => splitsTie(made, path)) ?? (split && (await walkAt(split.size, split.pages + 2)));
  return walk && splitsTie(walk, path)
    ? {
        path,
        state: 'survive',
        count: tied.length,
        claim: claim('ties', 'verified', `a page ended inside a tie of ${path}`, walk.pages.slice(0, 2)),
      }
    : {
        path,
        state: 'untested',
        count: tied.length,
        claim: claim('ties', 'unknown', `no page ended inside a tie of ${path}`),
      };
}
