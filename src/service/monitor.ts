import type { State } from '../core/checkpoint/codec.js';
import type { OpenWarning } from '../core/checkpoint/open-warnings.js';
import type { SyncListener, SyncObserver } from '../core/contracts/observer.js';
import { bothObservers } from '../core/engine/observe.js';
import type { Progress } from '../core/engine/progress.js';
import { PageSyncError } from '../core/values/errors.js';
import { ruleOf } from '../core/values/warning-rules.js';
import { duration } from './format.js';
import { type PublicError, scrub, toPublicError } from './public-error.js';
import { NO_FACTS, type StoredFacts, readFacts } from './stored-facts.js';
import { Throughput } from './throughput.js';

/** `queued` waits for a slot, `idle` for its next run, and `done` has had its only one. The last four follow a failure. */
export type StreamState =
  | 'queued'
  | 'running'
  | 'backfilling'
  | 'idle'
  | 'done'
  | 'retrying'
  | 'parked'
  | 'fenced'
  | 'failed';

/** Where a running stream stands. It holds no record and no secret. Times are ISO strings. */
export interface MonitoredStream {
  readonly stream: string;
  /** When this was read, by the stream's own clock, as the other times are. */
  readonly at: string;
  readonly state: StreamState;
  readonly ready: boolean;
  /** Why it is not ready. */
  readonly problems: readonly string[];
  /** Where it is not known, the time since the service started, which it is at least. */
  readonly lagMs: number;
  readonly maxLagMs: number | undefined;
  readonly lastSuccessAt: string | undefined;
  readonly nextRunAt: string | undefined;
  /** Since the service started. */
  readonly delivered: number;
  /** Records delivered per 10 seconds, for the last 10 minutes, oldest first. */
  readonly throughput: readonly number[];
  readonly backfill: StoredFacts['backfill'];
  readonly children: { readonly found: number; readonly finished: number; readonly failed: number } | undefined;
  readonly deadLetters: number;
  readonly heldDeletes: number;
  readonly warnings: readonly OpenWarning[];
  /** Whether the last run that ended failed. */
  readonly failing: boolean;
  /** It stays after the stream has recovered. */
  readonly lastError: (PublicError & { readonly at: string }) | undefined;
}

export interface MonitorOptions {
  readonly name: string;
  readonly maxLag?: number | undefined;
  /** The stream's own clock, on which its checkpoint's times are. */
  readonly now?: (() => number) | undefined;
  readonly hasChildren?: boolean;
  /** Whether it is the one sync of a module without `streams`, whose commands take no `--stream`. */
  readonly isOnlySync?: boolean;
}

type RunProgress = Progress & { readonly share?: number; readonly children?: MonitoredStream['children'] };

function isoTime(ms: number | undefined): string | undefined {
  return ms === undefined ? undefined : new Date(ms).toJSON();
}

/** Keeps what is known of one stream in memory, so that a status never waits for an API or a sink. */
export class StreamMonitor {
  readonly name: string;
  /** The `--stream` of the commands that act on it. */
  readonly flagValue: string | undefined;
  /** Failed runs, by the error's code. */
  readonly errors: Map<string, number> = new Map();
  /** Is told of each request and commit, for metrics. */
  listener: SyncListener | undefined;
  readonly #maxLag: number | undefined;
  readonly #now: () => number;
  readonly #hasChildren: boolean;
  readonly #throughput = new Throughput();
  #state: StreamState = 'queued';
  #firstStartedAt: number | undefined;
  #runStartedAt: number | undefined;
  #nextRunAt: number | undefined;
  #succeededAt: number | undefined;
  #caughtUpTo: number | undefined;
  #delivered: number = 0;
  #failing: boolean = false;
  #lastError: MonitoredStream['lastError'];
  #stored: State | undefined;
  /** Read from `#stored` when a status needs them. */
  #facts: StoredFacts | undefined;
  /** The last report of the current run, if that has not been followed by a newer `#stored`. */
  #progress: RunProgress | undefined;
  #children: MonitoredStream['children'];
  #share: number = 0;

  constructor({ name, maxLag, now = Date.now, hasChildren = false, isOnlySync }: MonitorOptions) {
    this.name = name;
    this.flagValue = isOnlySync ? undefined : name;
    this.#maxLag = maxLag;
    this.#now = now;
    this.#hasChildren = hasChildren;
  }

  /** The observer that feeds this monitor, and tells `other` too. */
  observerWith(other: SyncObserver | undefined): SyncObserver {
    const own: SyncObserver = ({ kind }) => ({
      load: (event) => {
        if (kind === 'sync') this.#catchUp(event.caughtUpTo);
        this.listener?.load?.(event);
      },
      request: (event) => this.listener?.request?.(event),
      commit: (event) => {
        if (kind === 'sync') this.#catchUp(event.caughtUpTo);
        this.#delivered += event.delivered;
        this.#throughput.add(event.delivered);
        this.listener?.commit?.(event);
      },
    });
    return other === undefined ? own : bothObservers(own, other);
  }

  /** Takes the stream's checkpoint. A run's own may go on changing in place. */
  useState(state: State): void {
    this.#stored = state;
    this.#facts = this.#progress = undefined;
  }

  started(): void {
    this.#runStartedAt = this.#now();
    this.#firstStartedAt ??= this.#runStartedAt;
    this.#nextRunAt = undefined;
  }

  enter(state: 'queued' | 'running' | 'backfilling'): void {
    this.#state = state;
  }

  progressed(progress: RunProgress): void {
    this.#progress = progress;
    this.#children = progress.children;
    if (progress.share !== undefined) {
      this.#share = Math.max(this.#share, progress.share);
      this.#catchUp(Date.parse(String(progress.floor)));
    } else if (!this.#hasChildren) this.#facts = undefined;
  }

  /** `every` is the wait before the next run, if there is one. */
  succeeded(every: number | undefined): void {
    this.#state = every === undefined ? 'done' : 'idle';
    this.#failing = false;
    this.#succeededAt = this.#now();
    this.#nextRunAt = every === undefined ? undefined : this.#succeededAt + every;
    if (this.#hasChildren) this.#catchUp(this.#runStartedAt);
  }

  failed(error: unknown, state: 'retrying' | 'parked' | 'fenced' | 'failed', retryInMs?: number): void {
    const code = error instanceof PageSyncError ? error.code : 'OTHER';
    this.errors.set(code, (this.errors.get(code) ?? 0) + 1);
    this.#state = state;
    this.#failing = true;
    this.#lastError = { ...toPublicError(error, this.flagValue, state), at: isoTime(this.#now())! };
    this.#nextRunAt = retryInMs === undefined ? undefined : this.#now() + retryInMs;
  }

  wasReset(): void {
    this.#caughtUpTo = undefined;
    this.#share = 0;
  }

  get status(): MonitoredStream {
    const now = this.#now();
    const facts = (this.#facts ??= this.#stored ? readFacts(this.#stored) : NO_FACTS);
    const lagMs = Math.max(0, now - (this.#caughtUpTo ?? facts.caughtUpTo ?? this.#firstStartedAt ?? now));
    const problems = this.#problems(lagMs);
    // Slices and children commit under other names, so the stream's checkpoint has their counts only later.
    const ofParts = this.#hasChildren || this.#progress?.share !== undefined ? this.#progress : undefined;
    const raised = (ofParts?.warningDetails ?? [])
      .filter(({ code }) => ruleOf(code).rowsMayBeMissing && !facts.warnings.some((open) => open.code === code))
      .map((warning) => ({ ...warning, since: isoTime(this.#runStartedAt)!, rowsMayBeMissing: true }));
    const backfill = facts.backfill ?? (this.#state === 'backfilling' ? { done: false, share: 0 } : undefined);
    return {
      stream: this.name,
      at: isoTime(now)!,
      state: this.#state,
      ready: problems.length === 0,
      problems,
      lagMs,
      maxLagMs: this.#maxLag,
      lastSuccessAt: isoTime(this.#succeededAt ?? facts.succeededAt),
      nextRunAt: isoTime(this.#nextRunAt),
      delivered: this.#delivered,
      throughput: this.#throughput.recent,
      backfill: backfill && { ...backfill, share: Math.max(backfill.share, this.#share) },
      children: this.#children,
      deadLetters: facts.deadLetters + (ofParts?.deadLettered ?? 0),
      heldDeletes: facts.heldDeletes,
      warnings: [...facts.warnings, ...raised].map((warning) => ({ ...warning, message: scrub(warning.message) })),
      failing: this.#failing,
      lastError: this.#lastError,
    };
  }

  #problems(lagMs: number): string[] {
    const code = this.#lastError?.code;
    const isLate = this.#maxLag !== undefined && lagMs > this.#maxLag;
    return [
      ...(this.#failing ? [`its last run failed${code ? ` with ${code}` : ''}`] : []),
      ...(isLate ? [`its lag of ${duration(lagMs)} is past its maxLag of ${duration(this.#maxLag)}`] : []),
    ];
  }

  /** Only a reset takes back what the sink has had, whatever an unfinished walk can prove. */
  #catchUp(time: number | undefined): void {
    if (Number.isFinite(time)) this.#caughtUpTo = Math.max(this.#caughtUpTo ?? -Infinity, time!);
  }
}
