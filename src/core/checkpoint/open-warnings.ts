import { MAX_MESSAGE, shorten } from '../values/show.js';
import type { Warning } from '../values/warning.js';
import { ruleOf } from '../values/warning-rules.js';
import { type StateReader, decodeState, encodeState, newerFormat } from './codec.js';
import type { CheckpointKey } from './keys.js';

export const WARNINGS_KEY: CheckpointKey = 'warnings';

const FORMAT = 1;
/** Every run loads them, and a user's operator can raise any number, of any length. */
const MAX_WARNINGS = 100;

/** A warning whose cause has not been seen to go. */
export interface OpenWarning extends Warning {
  /** When it was first raised, as an ISO time. */
  readonly since: string;
  /** Whether it is one of those that `strict` makes an error. */
  readonly rowsMayBeMissing: boolean;
}

/** An open warning as it is stored. */
export interface StoredWarning extends Warning {
  /** When it was first raised, in epoch milliseconds. */
  readonly since: number;
  /** Raised during the unfinished walk, so that the end of that walk does not clear it. */
  readonly inWalk?: true | undefined;
  /** Only an operator clears it, whatever its code. */
  readonly lasting?: true | undefined;
}

/** Whether only a reset or `acceptWarnings` clears it. */
export function isLasting({ code, lasting }: StoredWarning): boolean {
  return lasting ?? ruleOf(code).clearedBy === 'operator';
}

export function readWarnings(state: StateReader): readonly StoredWarning[] {
  const stored = decodeState<{ v: number; open: StoredWarning[] }>(
    state,
    WARNINGS_KEY,
    ({ v, open }) =>
      v > FORMAT ||
      (Array.isArray(open) && open.every((one) => typeof one?.code === 'string' && Number.isFinite(one.since))),
  );
  if (stored && stored.v > FORMAT) throw newerFormat('The list of open warnings', stored.v, FORMAT);
  return stored?.open ?? [];
}

/** The change that stores these warnings, or none if they are stored already. */
export function warningChanges(state: StateReader, open: readonly StoredWarning[]): Map<string, string | null> {
  const text = open.length === 0 ? null : encodeState({ v: FORMAT, open });
  return new Map(text === (state.get(WARNINGS_KEY) ?? null) ? [] : [[WARNINGS_KEY, text]]);
}

/** Adds warnings to the open ones. One that is open already keeps its age, and takes the newer message. */
export function withWarnings(
  open: readonly StoredWarning[],
  raised: Iterable<Omit<StoredWarning, 'since'>>,
  now: number,
): StoredWarning[] {
  const byCode = new Map(open.map((warning) => [warning.code, warning]));
  for (const warning of raised) {
    const code = String(warning.code as unknown);
    const before = byCode.get(code);
    if (ruleOf(code).transient) continue;
    if (!before && byCode.size >= MAX_WARNINGS && !ruleOf(code).rowsMayBeMissing) continue;
    const message = shorten(String(warning.message as unknown), MAX_MESSAGE);
    byCode.set(code, { since: now, ...before, ...warning, code, message });
  }
  return [...byCode.values()];
}

export function toOpenWarning({ code, message, since }: StoredWarning): OpenWarning {
  return { code, message, since: new Date(since).toJSON(), rowsMayBeMissing: ruleOf(code).rowsMayBeMissing ?? false };
}
