import { AsyncLocalStorage } from 'node:async_hooks';
import type { AttemptReport } from './attempt.js';
import type { PageRequest, SourceResponse } from './source.js';
import { peekRecords } from '../values/lazy-list.js';

/** How a built-in source gives its attempts, redaction and warnings to the run that called it. */
export interface Reporter {
  attempt(report: AttemptReport): void;
  warn(code: string, message: string): void;
  /** Whether user code is going to read the records, so that a source does best to parse them at once. */
  readonly readsRecords?: boolean;
}

/*
 * A user's wrapper may stand between the run and the source, and may rebuild the request, the response or both. So the
 * reporter travels with the request, and where it does not arrive, the reports travel back with the response or the
 * error. Neither is enumerable, since users hand requests to `URLSearchParams` and compare responses in tests. They
 * are properties because a WeakMap would keep each page alive until a full garbage collection.
 */
const REPORTER = Symbol('reporter');
const REPORTS = Symbol('reports');

type DeferredReport = (reporter: Reporter) => void;

/** The reporter of the source call on the stack, for a wrapper that replaces the request's signal. */
let calling: Reporter | undefined;

/**
 * The reports made within a call of a user's source, for a wrapper that rebuilds both the request and all of the
 * response. It comes last because a queue in the wrapper can run one call in the context of another.
 */
const madeWithin = new AsyncLocalStorage<{ made?: DeferredReport[][] }>();
/** Absent until there is a source that reports, since before Node 24 an async context slows every promise down. */
let reportingSources: WeakSet<object> | undefined;

/** Declares a source that answers through `withReporter`. Any other source may be a wrapper around it. */
export function declareReporting(source: object): void {
  (reportingSources ??= new WeakSet()).add(source);
}

function carriersOf(response: SourceResponse<unknown> | undefined): unknown[] {
  // Records that are not yet an array have been given to no wrapper.
  return [response, response?.body, response?.headers, response && peekRecords(response)];
}

function attach(carrier: unknown, key: symbol, value: unknown): void {
  if (typeof carrier === 'object' && carrier !== null)
    Reflect.defineProperty(carrier, key, { value, configurable: true });
}

function deliver(carriers: readonly unknown[], made: DeferredReport[][], reporter: Reporter): void {
  const found = carriers.map((carrier) => (carrier as { [REPORTS]?: DeferredReport[] } | undefined)?.[REPORTS]);
  const lists = found.some(Boolean) ? new Set(found) : made;
  for (const reports of lists) for (const report of reports ?? []) report(reporter);
}

/** Makes whatever a source reports of a request with this signal reach `reporter`. */
export function attachReporter(signal: AbortSignal, reporter: Reporter): void {
  attach(signal, REPORTER, reporter);
}

/** The run's side: calls a source so that whatever it reports reaches `reporter`. */
export async function callSource<R extends SourceResponse<unknown>>(
  source: (request: PageRequest) => Promise<R>,
  request: PageRequest,
  reporter: Reporter,
): Promise<R> {
  attachReporter(request.signal, reporter);
  const made: DeferredReport[][] = [];
  const context: { made?: DeferredReport[][] } = { made };
  const mayWrap = reportingSources?.has(source) === false;
  const call = (): Promise<R> => {
    const outer = calling;
    calling = reporter;
    try {
      return mayWrap ? madeWithin.run(context, source, request) : source(request);
    } finally {
      calling = outer;
    }
  };
  try {
    const response = await call();
    deliver(carriersOf(response), made, reporter);
    return response;
  } catch (error) {
    deliver([error, (error as Error | undefined)?.cause], made, reporter);
    throw error;
  } finally {
    // Timers and sockets keep the context after the call.
    delete context.made;
  }
}

/** The source's side: answers a request, with a reporter that reaches the run if there is one. */
export async function withReporter<R extends SourceResponse<unknown>>(
  request: PageRequest,
  answer: (reporter: Reporter) => Promise<R>,
): Promise<R> {
  const reporter = (request.signal as { [REPORTER]?: Reporter } | undefined)?.[REPORTER] ?? calling;
  if (reporter) return answer(reporter);
  const reports: DeferredReport[] = [];
  madeWithin.getStore()?.made?.push(reports);
  try {
    const response = await answer({
      attempt: (report) => void reports.push((to) => to.attempt(report)),
      warn: (code, message) => void reports.push((to) => to.warn(code, message)),
    });
    for (const carrier of [...carriersOf(response), response.records]) attach(carrier, REPORTS, reports);
    return response;
  } catch (error) {
    attach(error, REPORTS, reports);
    throw error;
  }
}
