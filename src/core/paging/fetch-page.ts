import type { Attempt, AttemptReport } from '../contracts/attempt.js';
import { type Reporter, callSource } from '../contracts/reporter.js';
import { PageSyncError, hasCode } from '../values/errors.js';
import { parseHttpDate } from '../values/time.js';
import type { Run } from '../pipeline/run.js';
import { type PageRequest, type Source, type SourceResponse, headerOf } from '../contracts/source.js';
import type { Walk } from '../checkpoint/walk.js';
import { peekRecords } from '../values/lazy-list.js';

export interface Fetched<T, Body> {
  readonly response: SourceResponse<T, Body>;
  /** The attempt that gave the response. Absent if no request was needed. */
  readonly attempt?: Attempt;
  /** The server's clock at the response, in epoch milliseconds. */
  readonly serverTime: number;
  /** Whether that came from a `Date` header. Otherwise it is ours. */
  readonly hasDate: boolean;
  /** Our clock at the response. */
  readonly localTime: number;
  /** The server's clock when the request left. It errs towards the past, which is the safe side for a floor. */
  readonly sentAt: number;
}

/** A response's `Date` header, in epoch milliseconds. */
export function dateOf({ headers }: Pick<SourceResponse<unknown, unknown>, 'headers'>): number | undefined {
  return parseHttpDate(headerOf(headers, 'date')) || undefined;
}

/** Calls the source once, and records its attempts on the session. */
export async function fetchPage<T, Body>(
  source: Source<T, Body>,
  request: PageRequest,
  run: Run,
  walk: Walk,
): Promise<Fetched<T, Body>> {
  const { session } = run;
  const place = { request, walk: walk.id, pass: walk.pass, depth: walk.depth };
  // A final attempt is held back, because a user's wrapper may yet call a source again, or change its result.
  let failed: AttemptReport | undefined;
  const succeeded: AttemptReport[] = [];
  const reporter: Reporter = {
    readsRecords: run.readsRecords,
    warn: (code, message) => session.warn(code, message),
    attempt(report) {
      if (report.side) return session.recordSide(report);
      if (failed) session.record({ ...failed, ...place });
      failed = undefined;
      if (report.outcome === 'retry') session.record({ ...report, ...place });
      else if (report.outcome === 'ok') succeeded.push(report);
      else failed = report;
    },
  };

  if (session.beforeRequest) await session.beforeRequest();
  const startedAt = session.settings.now();
  const elapsed = (): number => Math.max(0, session.settings.now() - startedAt);
  let response: SourceResponse<T, Body>;
  try {
    response = await callSource(source, request, reporter);
    if (!response || !Array.isArray(peekRecords(response))) {
      throw new PageSyncError(
        'BAD_RESPONSE',
        'The source returned no "records" array. A source must return { records, body?, headers? }.',
      );
    }
  } catch (error) {
    // Only the name is kept of a foreign error, whose message may hold credentials.
    const text = error instanceof PageSyncError ? error.code : error instanceof Error ? error.name : 'Error';
    const outcome = hasCode(error, 'CURSOR_EXPIRED') ? 'expired' : 'failed';
    const report = failed ?? succeeded.at(-1);
    if (!request.signal.aborted)
      session.record({ startedAt, durationMs: elapsed(), error: text, ...report, outcome, ...place });
    throw error;
  }
  const durationMs = elapsed();
  // A wrapper may make further requests, to enrich the records. The page's own is the one whose body it returned.
  const report = succeeded.find(({ http }) => http?.body === response.body) ?? succeeded.at(-1) ?? failed;
  if (failed && failed !== report) session.record({ ...failed, ...place });
  const attempt: Attempt = { startedAt, durationMs, ...report, outcome: 'ok', response, ...place };
  session.record(attempt);
  const date = dateOf(response);
  const localTime = startedAt + durationMs;
  const serverTime = date ?? localTime;
  return { response, attempt, serverTime, hasDate: date !== undefined, localTime, sentAt: serverTime - durationMs };
}
