import { type State, metaChange, readMeta } from '../checkpoint/codec.js';
import {
  type StoredWarning,
  isLasting,
  readWarnings,
  warningChanges,
  withWarnings,
} from '../checkpoint/open-warnings.js';
import type { StateChanges } from '../contracts/sink.js';
import type { Session } from '../pipeline/session.js';
import { type ErrorCode, PageSyncError } from '../values/errors.js';
import { ruleOf } from '../values/warning-rules.js';

/** Keeps the checkpoint's open warnings in step with those that one session raises, and applies `strict`. */
export class WarningKeeper {
  readonly #session: Session;
  /** The codes that an earlier session raised during the walk that this one goes on with. */
  readonly #inherited = new Set<string>();

  constructor(session: Session) {
    this.#session = session;
  }

  /** Takes note of the state that a run starts from. */
  load(state: State): void {
    for (const warning of readWarnings(state)) {
      const { code, message, inWalk } = warning;
      if (inWalk) this.#inherited.add(code);
      if (ruleOf(code).repeats ?? (this.#session.settings.strict && isLasting(warning)))
        this.#session.warn(code, message);
    }
  }

  /** The error that `strict` makes of the warnings raised so far, if any. */
  strictError(): PageSyncError | undefined {
    const { settings, warnings } = this.#session;
    const found = settings.strict && [...warnings.values()].find(({ code }) => ruleOf(code).rowsMayBeMissing);
    if (!found) return undefined;
    const remedy = `The run stopped because strict is set. To go on all the same, add '${found.code}' to acceptWarnings (--accept-warning).`;
    return new PageSyncError(found.code as ErrorCode, `${found.message} ${remedy}`);
  }

  /** The changes that store the warnings raised so far. */
  changes(state: State, walkEnded: boolean): StateChanges {
    return warningChanges(state, this.#open(state, walkEnded));
  }

  /** The changes that store the warnings of a page which is not committed. An empty state gets its `meta` too. */
  changesWithoutPage(state: State): StateChanges {
    const changes = warningChanges(state, this.#open(state, true));
    return readMeta(state) ? changes : new Map([...changes, metaChange(this.#session.settings.now(), undefined)]);
  }

  /** The changes that also clear each warning whose cause the walk, now committed to its end, has not met. */
  changesAfterWalk(state: State, hasDelivered: boolean): StateChanges {
    const staysOpen = (warning: StoredWarning): boolean =>
      this.#session.warnings.has(warning.code) ||
      this.#inherited.has(warning.code) ||
      isLasting(warning) ||
      (ruleOf(warning.code).clearedBy === 'delivery' && !hasDelivered);
    return warningChanges(state, this.#open(state, true).filter(staysOpen));
  }

  #open(state: State, walkEnded: boolean): StoredWarning[] {
    const { settings, warnings } = this.#session;
    const stored = readWarnings(state).filter(({ code }) => !settings.acceptWarnings.has(code));
    if (stored.length + warnings.size === 0) return [];
    return withWarnings(stored, warnings.values(), settings.now()).map(({ inWalk, ...warning }) =>
      !walkEnded && (inWalk ?? warnings.has(warning.code)) ? { ...warning, inWalk: true } : warning,
    );
  }
}
