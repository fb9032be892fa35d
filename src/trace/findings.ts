import { countIds } from './id-counts.js';
import type { TraceCheck, Details } from './checks/check.js';
import { CHECKS } from './checks/index.js';
import type { Certainty, Finding, TraceReport } from './report/types.js';
import type { TracedWalk } from './walk.js';

/** How many findings of one code and certainty are listed. The rest are counted. */
const MAX_LISTED = 1000;
const RANK: readonly Certainty[] = ['PROVEN', 'SUSPICIOUS', 'INSUFFICIENT_EVIDENCE'];

type FindingKind = Pick<TraceCheck, 'code' | 'invariant' | 'severity'>;

const TRUNCATED_LINE: FindingKind = { code: 'TRACE_LINE_TORN', invariant: 'INV-SYNC-003', severity: 'INFO' };

/** Runs the checks on each walk and collects their findings. */
export class FindingCollector {
  readonly #listed: Finding[] = [];
  readonly #counts = new Map<string, number>();
  readonly #omitted: Record<string, number> = {};
  readonly #totals: Record<Certainty, number> = { PROVEN: 0, SUSPICIOUS: 0, INSUFFICIENT_EVIDENCE: 0 };
  readonly #unchecked = new Map<TraceCheck, number>();

  check(walk: TracedWalk): void {
    const idCounts = countIds(walk);
    for (const { step } of idCounts.duplicates) step.marks.add('overlap');
    for (const check of CHECKS) {
      if (check.presets && !check.presets.includes(walk.preset)) continue;
      check.run(walk, {
        idCounts,
        report: (certainty, details) => this.#add(check, certainty, details),
        countUnchecked: (count = 1) => this.#unchecked.set(check, (this.#unchecked.get(check) ?? 0) + count),
      });
    }
  }

  truncated(line: number): void {
    this.#add(TRUNCATED_LINE, 'INSUFFICIENT_EVIDENCE', () => ({
      message: `Line ${line} is truncated, for example by a crash, and was skipped.`,
      steps: [],
      evidence: [{ path: 'trace.line', value: line }],
    }));
  }

  finish(): Pick<TraceReport, 'summary' | 'findings' | 'omitted'> {
    for (const [{ notObservable, invariant }, count] of this.#unchecked) {
      if (!notObservable || count === 0) continue;
      const details = { message: notObservable.message(count), steps: [], evidence: [] };
      this.#add({ code: notObservable.code, invariant, severity: 'INFO' }, 'INSUFFICIENT_EVIDENCE', () => details);
    }
    const findings = this.#listed.toSorted(
      (a, b) =>
        RANK.indexOf(a.certainty) - RANK.indexOf(b.certainty) ||
        (a.affected_pages[0] ?? 0) - (b.affected_pages[0] ?? 0) ||
        Number(a.invariant > b.invariant) - Number(a.invariant < b.invariant),
    );
    const { PROVEN: proven, SUSPICIOUS: suspicious, INSUFFICIENT_EVIDENCE: insufficient_evidence } = this.#totals;
    const summary = { proven, suspicious, insufficient_evidence, exit_code: findings.some(fails) ? 1 : 0 } as const;
    return { summary, findings, omitted: this.#omitted };
  }

  #add({ code, invariant, severity }: FindingKind, certainty: Certainty, details: () => Details): void {
    const count = (this.#counts.get(code + certainty) ?? 0) + 1;
    this.#counts.set(code + certainty, count);
    this.#totals[certainty]++;
    if (count > MAX_LISTED) {
      this.#omitted[code] = (this.#omitted[code] ?? 0) + 1;
      return;
    }
    const { message, steps, evidence } = details();
    const affected = { affected_pages: steps.map(({ page }) => page), affected_lines: steps.map(({ line }) => line) };
    this.#listed.push({ code, invariant, certainty, severity, message, ...affected, evidence });
  }
}

/** Whether a finding makes `pagesync check` exit with status 1. */
export function fails({ certainty, severity }: Finding): boolean {
  return certainty === 'PROVEN' && severity === 'ERROR';
}
