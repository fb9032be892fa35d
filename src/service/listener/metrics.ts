import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { SyncListener } from '../../core/contracts/observer.js';
import type { StreamMonitor, MonitoredStream } from '../monitor.js';

/** In seconds. Each bucket is one more series for every stream. */
const BUCKETS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30];

const OUTCOMES = [
  ['delivered', 'delivered'],
  ['duplicates', 'duplicate'],
  ['belowFloor', 'below_floor'],
  ['deadLettered', 'dead_lettered'],
  ['deleted', 'deleted'],
] as const;

type MetricReader = (status: MonitoredStream) => number | undefined;

const GAUGES: readonly (readonly [name: string, help: string, read: MetricReader])[] = [
  ['lag_seconds', 'How far the sink may be behind the API.', ({ lagMs }) => lagMs / 1000],
  ['max_lag_seconds', "The stream's maxLag, if it has one.", ({ maxLagMs }) => maxLagMs && maxLagMs / 1000],
  [
    'last_success_timestamp_seconds',
    'When the last successful run ended, or 0 if none is known.',
    ({ lastSuccessAt }) => (lastSuccessAt ? Date.parse(lastSuccessAt) / 1000 : 0),
  ],
  ['ready', '1 unless the last run failed or the lag is past maxLag.', ({ ready }) => Number(ready)],
  ['failing', '1 if the last run failed.', ({ failing }) => Number(failing)],
  [
    'parked',
    '1 if the stream has stopped until someone acts.',
    ({ state }) => Number(['parked', 'fenced', 'failed'].includes(state)),
  ],
  ['backfill_ratio', "The share of the backfill's range that has been read.", ({ backfill }) => backfill?.share],
  ['dead_letters', 'Records that are set aside.', ({ deadLetters }) => deadLetters],
  ['held_deletes', 'Deletes that wait to be released.', ({ heldDeletes }) => heldDeletes],
];

/** The Prometheus metrics of some streams, in a registry of their own. */
export class Metrics {
  readonly #monitors: readonly StreamMonitor[];
  readonly #registry = new Registry();
  readonly #gauges = GAUGES.map(([name, help, read]) => ({ gauge: new Gauge(this.#named(name, help)), read }));
  readonly #warnings = new Gauge(
    this.#named('warning_open', '1 for each open warning.', 'code', 'rows_may_be_missing'),
  );
  readonly #errors = new Counter(this.#named('errors_total', 'Runs that failed, by error code.', 'error_type'));
  readonly #pages = new Counter(this.#named('pages_total', 'Pages committed.'));
  readonly #records = new Counter(this.#named('records_total', 'Records on committed pages, by outcome.', 'outcome'));
  readonly #retries = new Counter(this.#named('retries_total', 'Requests that the source tried again.'));
  readonly #rewinds = new Counter(this.#named('rewinds_total', 'Restarts after an expired position.'));
  readonly #waits = new Counter(
    this.#named('throttle_wait_seconds_total', 'Time spent on backoff, Retry-After and rate limiters.'),
  );
  readonly #requests = new Histogram({
    ...this.#named('request_duration_seconds', 'The length of each attempt at a request.', 'outcome'),
    buckets: BUCKETS,
  });
  readonly #commits = new Histogram({
    ...this.#named('commit_duration_seconds', 'The length of each commit.'),
    buckets: BUCKETS,
  });

  constructor(monitors: readonly StreamMonitor[]) {
    this.#monitors = monitors;
    for (const monitor of monitors) monitor.listener = this.#listenerFor(monitor.name);
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  text(): Promise<string> {
    for (const metric of [...this.#gauges.map(({ gauge }) => gauge), this.#warnings, this.#errors]) metric.reset();
    for (const { name: stream, status, errors } of this.#monitors) {
      for (const { gauge, read } of this.#gauges) {
        const value = read(status);
        if (value !== undefined) gauge.set({ stream }, value);
      }
      for (const { code, rowsMayBeMissing } of status.warnings)
        this.#warnings.set({ stream, code, rows_may_be_missing: String(rowsMayBeMissing) }, 1);
      for (const [code, failures] of errors) this.#errors.inc({ stream, error_type: code }, failures);
    }
    return this.#registry.metrics();
  }

  #named(
    name: string,
    help: string,
    ...labels: string[]
  ): { name: string; help: string; labelNames: string[]; registers: Registry[] } {
    return { name: `pagesync_${name}`, help, labelNames: ['stream', ...labels], registers: [this.#registry] };
  }

  #listenerFor(stream: string): SyncListener {
    // A series that starts at 0 lets `rate` see its first increase.
    for (const counter of [this.#pages, this.#retries, this.#rewinds, this.#waits]) counter.inc({ stream }, 0);
    for (const [, outcome] of OUTCOMES) this.#records.inc({ stream, outcome }, 0);
    return {
      load: ({ rewinds }) => this.#rewinds.inc({ stream }, rewinds),
      request: ({ outcome, durationMs, waitedMs }) => {
        this.#retries.inc({ stream }, Number(outcome === 'retry'));
        this.#waits.inc({ stream }, waitedMs / 1000);
        this.#requests.observe({ stream, outcome }, durationMs / 1000);
      },
      commit: (event) => {
        this.#pages.inc({ stream });
        for (const [field, outcome] of OUTCOMES)
          if (event[field] > 0) this.#records.inc({ stream, outcome }, event[field]);
        this.#commits.observe({ stream }, event.durationMs / 1000);
      },
    };
  }
}
