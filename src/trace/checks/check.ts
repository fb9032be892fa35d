import type { Census } from '../census.js';
import type { Preset } from '../options.js';
import type { Certainty, Finding, Severity } from '../report/types.js';
import type { Step, Walk } from '../walk.js';

export type Evidence = Finding['evidence'][number];

export interface Details {
  readonly message: string;
  readonly steps: readonly Step[];
  readonly evidence: readonly Evidence[];
}

export interface Context {
  readonly census: Census;
  /** `details` is called at once, unless so many are listed that this one is only counted. */
  readonly report: (certainty: Certainty, details: () => Details) => void;
  /** Counts what could not be checked, towards the check's `blind` finding. */
  readonly unseen: (count?: number) => void;
}

export interface Check {
  readonly invariant: string;
  readonly code: string;
  readonly severity: Severity;
  /** Default: all. */
  readonly presets?: readonly Preset[];
  /** The one finding for all that the selectors did not show. */
  readonly blind?: { readonly code: string; message(count: number): string };
  run(walk: Walk, context: Context): void;
}

export function seen(step: Step, path: string, value: unknown): Evidence {
  return { path: `page[${step.page}].${path}`, value };
}
