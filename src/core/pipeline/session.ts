import { randomBytes } from 'node:crypto';
import type { Attempt, AttemptReport } from '../contracts/attempt.js';
import { PageSyncError } from '../values/errors.js';
import {
  type Duration,
  MAX_TIMER_MS,
  badOption,
  checkFlag,
  checkFunction,
  toCount,
  toMilliseconds,
} from '../values/options.js';
import { MAX_MESSAGE, shorten } from '../values/show.js';
import { type Bound, toPoint } from '../values/time.js';
import type { Warning } from '../values/warning.js';
import type { Range, Rewind } from '../checkpoint/walk.js';
import type { Budget } from './budget.js';

export interface ReadOptions {
  /** The first floor. Once a floor is stored, that one counts. Default: none, so the first walk reads everything. */
  readonly since?: Bound | undefined;
  /** Only records before this are delivered. Default: none. */
  readonly until?: Bound | undefined;
  /**
   * How many pages may be uncommitted at once, at least 1. Default: 1 for `readPages`, and for `sync` 2, or with a
   * sink that has `groupCommit` as many as fill two commits, from 2 to 16.
   */
  readonly prefetch?: number | undefined;
  /** How long your operators may hold a page with no progress before the run fails with `PAGE_SEQUENCE`. Default: `'5m'`. */
  readonly stallTimeout?: Duration | undefined;
  /** Stops the run with `ABORTED`, after the commit in flight; or with `SINK_FAILED`, if that commit is failing. */
  readonly signal?: AbortSignal | undefined;
  /** The clock, in epoch milliseconds. Default: `Date.now`. */
  readonly now?: (() => number) | undefined;
}

export const READ_OPTIONS = ['since', 'until', 'prefetch', 'stallTimeout', 'signal', 'now'] as const;

/** What `sync` does about warnings. */
export interface WarningOptions {
  /**
   * Makes each warning that means "rows may be missing" an error with that code. The page that raised it is not
   * committed. `docs/errors.md` lists them. Default: false.
   */
  readonly strict?: boolean | undefined;
  /** Codes of warnings that you have found harmless. They are not reported, and do not hold the floor. Default: none. */
  readonly acceptWarnings?: readonly string[] | undefined;
}

function toCodes(owner: string, codes: readonly string[] = []): ReadonlySet<string> {
  if (Array.isArray(codes) && codes.every((code) => typeof code === 'string' && /^[^\sa-z]+$/.test(code)))
    return new Set(codes);
  throw badOption(owner, 'acceptWarnings', "an array of codes, such as ['TOKEN_NOT_FOUND']", codes);
}

export interface SessionSettings extends Range {
  readonly strict: boolean;
  readonly acceptWarnings: ReadonlySet<string>;
  readonly prefetch: number;
  /** Whether `prefetch` is the default, which a sink with `groupCommit` may raise. */
  readonly defaultPrefetch: boolean;
  readonly stallTimeout: number;
  readonly signal: AbortSignal | undefined;
  readonly now: () => number;
}

export function toSettings(
  owner: string,
  options: ReadOptions & WarningOptions,
  defaultPrefetch: number,
): SessionSettings {
  const { prefetch = defaultPrefetch, stallTimeout = '5m', signal, now = (): number => Date.now() } = options;
  const since = options.since === undefined ? undefined : toPoint(owner, 'since', options.since);
  const until = options.until === undefined ? undefined : toPoint(owner, 'until', options.until);
  if (since && until && (since.scale !== until.scale || until.ticks < since.ticks)) {
    throw badOption(owner, 'until', 'of the same kind as since, and not before it', options.until);
  }
  checkFunction(owner, 'now', now);
  if (signal && typeof signal.addEventListener !== 'function')
    throw badOption(owner, 'signal', 'an AbortSignal, such as controller.signal', signal);
  return {
    since,
    until,
    strict: checkFlag(owner, 'strict', options.strict),
    acceptWarnings: toCodes(owner, options.acceptWarnings),
    prefetch: toCount(owner, 'prefetch', prefetch, 1),
    defaultPrefetch: options.prefetch === undefined,
    stallTimeout:
      stallTimeout === Infinity
        ? MAX_TIMER_MS
        : Math.min(toMilliseconds(owner, 'stallTimeout', stallTimeout), MAX_TIMER_MS),
    signal,
    now() {
      const ms = now();
      if (Number.isFinite(ms)) return ms;
      throw badOption(owner, 'the result of now', 'epoch milliseconds', ms);
    },
  };
}

/** Failed attempts that are kept for the next page. Older ones are missing from a trace. */
const MAX_PENDING_ATTEMPTS = 1000;
/** The same for attempts that fetch no page, of which there may be one or more for each record. */
const MAX_SIDE_ATTEMPTS = 10_000;

/** What outlives a rewind or a `retry()` inside the pipeline: one subscription to `sync` or `readPages`. */
export class Session {
  readonly settings: SessionSettings;
  readonly budgets: Set<Budget> = new Set();
  /** The same budgets, known from the start. They bound pages only once a page has reached `pageBudget`. */
  readonly controlBudgets: Set<Budget> = new Set();
  /** By code, so that each is given once. */
  readonly warnings: Map<string, Warning> = new Map();
  rewind: Rewind | undefined;
  /** What an operator that asked for a rewind left for its next run, by the operator's definition. */
  readonly rewindNotes: Map<object, unknown> = new Map();
  /** Whether the state outlives this session, so that a later walk starts from its floor. */
  durable: boolean = false;
  /** Told of each attempt as it is recorded. */
  onAttempt: ((attempt: Attempt) => void) | undefined;
  /** Awaited before each call of the source, control requests too. */
  beforeRequest: (() => Promise<void>) | undefined;
  /** How many pages may be uncommitted at present. */
  prefetch: number;
  rewinds: number = 0;
  retries: number = 0;
  /** The requests that have been made for a scan. */
  scanRequests: number = 0;
  /** Attempts that no page has carried yet. */
  attempts: Attempt[] = [];
  /** The latest attempts that fetched no page, as those of `fetchObject`, without bodies. A trace writes each once. */
  readonly sideAttempts: AttemptReport[] = [];
  #id: string | undefined;
  /** What counts against a budget: responses to requests for pages, and control requests. */
  #responses: number = 0;
  #isRequestingPage: boolean = false;
  /** Absent from when a budget is spent until the next request. */
  #budgetStart: number | undefined;

  constructor(settings: SessionSettings) {
    this.settings = settings;
    this.prefetch = settings.prefetch;
    this.#budgetStart = settings.now();
  }

  /** Tells this session's lines in a trace from those of others. */
  get id(): string {
    return (this.#id ??= randomBytes(9).toString('base64url'));
  }

  warn(code: string, message: string): void {
    if (this.warnings.has(code) || this.settings.acceptWarnings.has(code)) return;
    this.warnings.set(code, { code, message: shorten(String(message), MAX_MESSAGE) });
  }

  record(attempt: Attempt): void {
    this.onAttempt?.(attempt);
    if (attempt.outcome === 'retry') this.retries++;
    else this.#isRequestingPage = false;
    if (attempt.outcome === 'ok') this.#responses++;
    if (this.attempts.push(attempt) > MAX_PENDING_ATTEMPTS) this.attempts.shift();
  }

  recordSide({ http, ...report }: AttemptReport): void {
    if (report.outcome === 'retry') this.retries++;
    const slim = { ...report, ...(http && { http: { method: http.method, url: http.url, status: http.status } }) };
    if (this.sideAttempts.push(slim) > MAX_SIDE_ATTEMPTS) this.sideAttempts.shift();
  }

  /** Whether `checkBudgets` would throw, counting a `pageBudget` that the first page has yet to reach. */
  get isBudgetSpent(): boolean {
    return this.#spentBudget(this.#allBudgets) !== undefined;
  }

  /** The fewest requests that a budget allows. */
  get requestLimit(): number {
    return Math.min(...[...this.#allBudgets].map(({ pages }) => pages));
  }

  /** Counts a control request against the budgets. `false` if they have no room for it. */
  takeControlRequest(): boolean {
    const spent = this.#spentBudget(this.#allBudgets, Number(this.#isRequestingPage));
    if (spent || this.#budgetStart === undefined) return false;
    this.#responses++;
    return true;
  }

  get #allBudgets(): ReadonlySet<Budget> {
    return new Set([...this.budgets, ...this.controlBudgets]);
  }

  #spentBudget(budgets: ReadonlySet<Budget> = this.budgets, inFlight: number = 0): Budget | undefined {
    const start = this.#budgetStart;
    if (start === undefined || budgets.size === 0) return undefined;
    return [...budgets].find(
      ({ pages, ms }) => this.#responses + inFlight >= pages || this.settings.now() - start >= ms,
    );
  }

  /** Called before each request for a page. Throws if a budget is spent, and renews it, so that a `retry()` inside the pipeline gets further. */
  checkBudgets(): void {
    const budget = this.#spentBudget();
    this.#isRequestingPage = !budget;
    this.#budgetStart ??= this.settings.now();
    if (!budget) return;
    const spent = this.#responses < budget.pages ? `${budget.ms} ms` : `${budget.pages} page(s)`;
    this.#responses = 0;
    this.#budgetStart = undefined;
    throw new PageSyncError(
      'BUDGET_EXCEEDED',
      `The budget of ${spent} was spent before the end of the list. The pages read so far are committed: run again to continue, or raise pageBudget.`,
      { retryable: true },
    );
  }
}
