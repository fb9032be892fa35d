import { takeCensus } from './census.js';
import type { Check, Details } from './checks/check.js';
import { CHECKS } from './checks/index.js';
import type { Certainty, Finding, TraceReport } from './report/types.js';
import type { Walk } from './walk.js';

/** How many findings of one code and certainty are listed. The rest are counted. */
const MAX_LISTED = 1000;
const RANK: readonly Certainty[] = ['PROVEN', 'SUSPICIOUS', 'INSUFFICIENT_EVIDENCE'];

type Kind = Pick<Check, 'code' | 'invariant' | 'severity'>;

const TORN: Kind = { code: 'TRACE_LINE_TORN', invariant: 'INV-SYNC-003', severity: 'INFO' };

/** Runs the checks, and gathers what they find. */
export class Findings {
  readonly #listed: Finding[] = [];
  readonly #counts = new Map<string, number>();
  readonly #omitted: Record<string, number> = {};
  readonly #totals: Record<Certainty, number> = { PROVEN: 0, SUSPICIOUS: 0, INSUFFICIENT_EVIDENCE: 0 };
  readonly #unseen = new Map<Check, number>();

  check(walk: Walk): void {
    const census = takeCensus(walk);
    for (const { step } of census.recurrences) step.marks.add('overlap');
    for (const check of CHECKS) {
      if (check.presets && !check.presets.includes(walk.preset)) continue;
      check.run(walk, {
        census,
        report: (certainty, details) => this.#add(check, certainty, details),
        unseen: (count = 1) => this.#unseen.set(check, (this.#unseen.get(check) ?? 0) + count),
      });
    }
  }

  torn(line: number): void {
    this.#add(TORN, 'INSUFFICIENT_EVIDENCE', () => ({
      message: `Line ${line} is not whole, as when a crash cuts it short, and was skipped.`,
      steps: [],
      evidence: [{ path: 'trace.line', value: line }],
    }));
  }

  finish(): Pick<TraceReport, 'summary' | 'findings' | 'omitted'> {
    for (const [{ blind, invariant }, count] of this.#unseen) {
      if (!blind || count === 0) continue;
      const details = { message: blind.message(count), steps: [], evidence: [] };
      this.#add({ code: blind.code, invariant, severity: 'INFO' }, 'INSUFFICIENT_EVIDENCE', () => details);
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

  #add({ code, invariant, severity }: Kind, certainty: Certainty, details: () => Details): void {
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

export function fails({ certainty, severity }: Finding): boolean {
  return certainty === 'PROVEN' && severity === 'ERROR';
}
