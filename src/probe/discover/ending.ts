import { type ClaimName, type RequestEvidence, type ProbeClaim, claim } from '../report.js';

import type { ProbedList, ListReply } from './list.js';
import {
  type MoreSignal,
  type ResponsePlace,
  cutShortAt,
  moreSignals,
  readPageCount,
  readPlace,
  readTotal,
  saysMore,
  showPlace,
  totalPlaces,
} from '../signals.js';
import { type ListEnding, type Paging, type TrialWalk, hasTokens } from './walk.js';

/** An experiment has shown that a way of paging is not to be trusted. */
export class Refuted extends Error {
  readonly claim: ProbeClaim;

  constructor(name: ClaimName, detail: string, evidence: readonly (RequestEvidence | undefined)[]) {
    super(detail);
    this.claim = claim(name, 'refuted', detail, evidence);
  }
}

/** How a pipeline can tell that the list has ended. */
export interface End {
  /** `undefined` if no experiment got that far. */
  readonly ending: ListEnding | undefined;
  /** Set only where the paginator needs it. */
  readonly more: MoreSignal | undefined;
  readonly claim: ProbeClaim;
  /** The last page of a list that was too long to walk, if a jump has found it. */
  readonly tail?: ListReply | undefined;
}

/** The place of the API's total, if it gives one that fits. A total above the records that came is a refutation. */
export function checkTotal(
  list: ProbedList,
  walks: readonly [TrialWalk, TrialWalk],
): { total: ResponsePlace | undefined; claim: ProbeClaim } {
  const firsts = walks.map(({ replies }) => replies[0]!);
  const [{ rows, ending, replies }] = walks;
  const totals = totalPlaces(firsts[0]!)
    .filter((place) => firsts.some((reply) => readTotal(place, reply) !== reply.rows.length))
    .map((place) => ({ place, count: readTotal(place, firsts[0]!)! }));
  const says = ({ place, count }: (typeof totals)[number]): string => `${showPlace(place)} says ${count}`;
  const fitting = totals.find(({ count }) =>
    ending ? Math.abs(count - rows.length) <= list.changed.size : count >= rows.length,
  );
  if (fitting) {
    const detail = `${says(fitting)}, ${ending ? 'and as many came' : `of which ${rows.length} were read`}`;
    return { total: fitting.place, claim: claim('total', ending ? 'verified' : 'unknown', detail, [firsts[0]]) };
  }
  const above = totals.find(({ count }) => count > rows.length);
  if (above)
    throw new Refuted('total', `${says(above)}, but the list ended after ${rows.length}`, [firsts[0], replies.at(-1)]);
  const detail = totals[0] ? `${says(totals[0])}, but ${rows.length} came, so it is not used` : 'the API gives none';
  return { total: undefined, claim: claim('total', totals[0] ? 'refuted' : 'unknown', detail, [firsts[0]]) };
}

/** Refutes walks that end before the number of pages that the API gives. At one size alone, that may be its rounding. */
export function checkPageCount(list: ProbedList, walks: readonly TrialWalk[]): void {
  const whole = walks.filter(({ ending, pages }) => ending && pages.length > 0);
  const promised = ({ pages }: TrialWalk): number => readPageCount(pages[0]!) ?? 0;
  const [first] = whole;
  if (!first || whole.some((walk) => promised(walk) <= walk.pages.length + Math.sign(list.changed.size))) return;
  const detail = `the API counts ${promised(first)} pages, but the list ended after ${first.pages.length}`;
  throw new Refuted('total', detail, [first.pages[0], first.replies.at(-1)]);
}

/** Whether a signal says "more" on every page but the last. It may say so there too, if an empty page then says no. */
function holds(signal: MoreSignal, { pages, replies, ending }: TrialWalk): boolean {
  const said = replies.map((reply) => saysMore(signal, reply));
  const stop = said.findIndex((more) => more !== true);
  if (!ending) return stop < 0 || stop >= pages.length - 1;
  return said[stop] === false && (stop === pages.length - 1 || (stop >= pages.length && ending.by !== 'repeat'));
}

function isShort(page: ListReply | undefined, { pages }: TrialWalk): boolean {
  return pages.some(({ rows }) => page !== undefined && rows.length > page.rows.length);
}

export function showEnding(ending: ListEnding): string {
  if (ending.by === 'status') return `a position past it is answered with ${ending.status}`;
  if (ending.by === 'end-token') return `the last token is ${ending.token}`;
  const texts = {
    'no-token': 'the last page points to no other',
    'empty-page': 'an empty page follows the last',
    repeat: 'records repeat after the last page',
  };
  return texts[ending.by];
}

/** Judges what the walks that reached the end found there. */
export function classifyEnd(paging: Paging, walks: readonly TrialWalk[], total: ResponsePlace | undefined): End {
  const whole = walks.filter(({ ending }) => ending);
  const evidence = whole[0]?.replies.slice(-2) ?? [];
  const signals = moreSignals(walks.find(({ pages }) => pages.length > 1)!.replies[0]!);
  const signal = signals.find((candidate) => walks.every((walk) => holds(candidate, walk)));
  const ending = whole.find((walk) => walk.ending!.by !== 'no-token')?.ending ?? whole[0]?.ending;

  const [cut] = whole.flatMap(({ replies }) => cutShortAt(replies.at(-1)!) ?? []);
  if (cut) throw new Refuted('end', `${cut} says that the list was cut short`, evidence);
  const insisting = signals.find(
    (candidate) => candidate.kind !== 'link' && whole.some(({ replies }) => saysMore(candidate, replies.at(-1)!)),
  );
  if (insisting && !(total && ending?.by !== 'repeat'))
    throw new Refuted('end', `${insisting.path} says that there is more, but no more came`, evidence);
  if (ending?.by === 'repeat' && !signal)
    throw new Refuted('end', `${showEnding(ending)}, and nothing marks it`, evidence);
  if (ending?.by === 'status' && !signal && !total) {
    // The same status could mean that the API will not go any deeper.
    const isLast = (walk: TrialWalk): boolean =>
      isShort(walk.pages.at(-1), walk) ||
      walk.pages.findIndex((page) => readPlace({ in: 'link-header' }, page) === undefined) ===
        Math.max(1, walk.pages.length - 1);
    if (!whole.some(isLast))
      throw new Refuted('end', `the ${ending.status} after a full page could be a cap`, evidence);
  }
  // Where pages come short, one may come empty, and a walk that ends on an empty page would end there.
  const endsOnEmpty = !hasTokens(paging) || ending?.by === 'empty-page';
  const gappy = walks.flatMap((walk) => walk.pages.slice(0, -1).filter((page) => isShort(page, walk)));
  if (endsOnEmpty && gappy.length > 0 && !signal && !total)
    throw new Refuted('end', 'pages come short midway, so an empty one would prove no end', gappy.slice(0, 1));

  const needsSignal = ending?.by === 'repeat' || (endsOnEmpty && (gappy.length > 0 || hasTokens(paging)));
  const more = needsSignal ? signal : undefined;
  if (!ending) return { ending, more, claim: claim('end', 'unknown', 'no walk got that far') };
  return {
    ending,
    more,
    claim: claim('end', 'verified', showEnding(ending) + (more ? `; ${more.path} marks it` : ''), evidence),
  };
}
