import type { Attempt, AttemptReport } from '../../core/contracts/attempt.js';
import { PageSyncError } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import { digest, stringifyJson } from '../../core/values/json.js';
import { withListText } from '../../core/values/lazy-list.js';
import type { PagerInfo } from '../../core/contracts/pager-info.js';
import { failureOf } from '../../core/pipeline/failure.js';
import type { Page } from '../../core/pipeline/page.js';
import type { Run } from '../../core/pipeline/run.js';
import { headerOf } from '../../core/contracts/source.js';
import { encodeState, readMeta } from '../../core/checkpoint/codec.js';
import type { Walk } from '../../core/checkpoint/walk.js';
import { FUNCTION_FIELD, NOTES_FORMAT, type TraceLine, type TraceNotes, type TracePlace } from '../format.js';
import { type BodyView, type Picker, picker, rebuiltBody, wholeBody } from './body.js';
import { hidesKey, withoutKey, withoutSecrets } from './secrets.js';

/** The address of a request that a source other than `httpSource` made. */
const NO_URL = 'source:';

/** Where a paginator stood when it made some attempts. */
export interface PagerPlace {
  readonly run: Run;
  readonly pager: PagerInfo;
  readonly walk: Walk | undefined;
}

type Layout = Pick<TraceNotes, 'id' | 'time' | 'key' | 'order' | 'overlaps'>;

function originOf({ run, walk, origin }: Page<unknown>): PagerPlace {
  return { run, walk, pager: origin.pager };
}

function shortDigest(value: unknown): string | undefined {
  return value === undefined ? undefined : digest(encodeState(value)).slice(0, 12);
}

/** A function has no name that a reader of the trace could follow. */
function paths(fields: readonly unknown[] | undefined): string[] | undefined {
  return fields?.every((field) => typeof field === 'string' && field !== FUNCTION_FIELD)
    ? (fields as string[])
    : undefined;
}

/** What the pipeline has said of itself. `dedupeByWatermark` does so when its first page reaches it. */
function describe({ run, pager, walk }: PagerPlace): { list: string; layout: Layout } {
  const identity = readMeta(run.state)?.identity ?? run.identity();
  const dedupe: Untyped = JSON.parse(identity.dedupeByWatermark ?? '{}');
  const overlaps = pager.overlaps || identity.paginator?.includes('"inclusive":true') || undefined;
  return {
    // Scans number their walks by themselves, so to a reader they are another list.
    list: shortDigest([
      identity.source,
      identity.paginator,
      (walk ?? run.session.settings).until,
      ...(run.phase.kind === 'scan' ? ['scan'] : []),
    ])!,
    layout: {
      id: paths(dedupe.id),
      time: dedupe.time,
      key: paths(pager.key),
      order: pager.direction ?? (['asc', 'desc'].includes(dedupe.order) ? dedupe.order : undefined),
      overlaps,
    },
  };
}

function placeOf(
  { run, pager }: PagerPlace,
  list: string,
  at: Pick<TracePlace, 'walk' | 'pass' | 'depth'>,
): TracePlace {
  const { walk, pass, depth } = at;
  return { v: NOTES_FORMAT, session: run.session.id, list, paginator: pager.name, walk, pass, depth };
}

function pageNotes({ walk, origin: { position, pager }, last, dedupe }: Page<unknown>): Partial<TraceNotes> {
  const lastOf = dedupe?.belowFloor || walk.until ? 'range' : 'list';
  return {
    outcome: 'page',
    from: shortDigest(position),
    to: shortDigest(walk.position),
    next: pager.name === 'cursorPaginate' ? walk.position : undefined,
    end: walk.stage === 'capped' ? 'cap' : last ? lastOf : undefined,
  };
}

/** Turns attempts into lines, each attempt once. */
export class LineMaker {
  readonly #fields: readonly string[] | undefined;
  readonly #pick: Picker | undefined;
  readonly #written = new WeakSet<AttemptReport>();

  constructor(owner: string, fields: readonly string[] | undefined) {
    this.#pick = fields === undefined ? undefined : picker(owner, fields);
    this.#fields = fields && [...fields];
  }

  ofPage(page: Page<unknown>): string[] {
    const own = page.origin.attempts.findLast((attempt) => attempt.response === page.response);
    return this.#lines(originOf(page), page.origin.attempts, own, pageNotes(page));
  }

  ofError(error: unknown): string[] {
    const failure = failureOf(error);
    if (!failure) return [];
    const stop = error instanceof PageSyncError ? error.code : undefined;
    return this.#lines(failure, failure.attempts, failure.attempts.at(-1), { stop });
  }

  /** The attempts that a run had made since its last page when it was cut off. */
  ofRest(page: Page<unknown>): string[] {
    return this.#lines(originOf(page), page.run.session.attempts, undefined, {});
  }

  /** Says that a later operator ended the walk. PageTrace readers skip an `OPTIONS` request. */
  ofEnd(page: Page<unknown>): string {
    const { id, pass, depth } = page.walk;
    const origin = originOf(page);
    const pagesync = { ...placeOf(origin, describe(origin).list, { walk: id, pass, depth }), outcome: 'end' } as const;
    const line: TraceLine = { v: 1, pagesync, request: { method: 'OPTIONS', url: NO_URL }, response: { status: 204 } };
    return JSON.stringify(line);
  }

  #lines(
    origin: PagerPlace,
    all: readonly Attempt[],
    last: Attempt | undefined,
    ofLast: Partial<TraceNotes>,
  ): string[] {
    return [...this.#pageLines(origin, all, last, ofLast), ...this.#sideLines(origin, all.at(-1))];
  }

  /** The attempts that fetched no page. They are filed under the page request `at`, and no body is kept. */
  #sideLines(origin: PagerPlace, at: Attempt | undefined): string[] {
    const { sideAttempts } = origin.run.session;
    const attempts = sideAttempts.slice(sideAttempts.findLastIndex((attempt) => this.#written.has(attempt)) + 1);
    if (attempts.length === 0) return [];
    const { id = 0, pass = 0, depth = 0 } = origin.walk ?? {};
    const place = placeOf(origin, describe(origin).list, at ?? { walk: id, pass, depth });
    return attempts.map((attempt) => {
      this.#written.add(attempt);
      const { http: { method, url = NO_URL, status = 0 } = {}, startedAt, durationMs, waitedMs, error } = attempt;
      // With `fields`, the path and a message are left out, as they can hold a field that is not among them.
      const line: TraceLine = {
        v: 1,
        pagesync: {
          ...place,
          outcome: 'side',
          method,
          startedAt,
          durationMs,
          waitedMs: waitedMs || undefined,
          error: this.#pick ? undefined : error,
        },
        request: { method: 'OPTIONS', url: this.#pick ? url.replace(/(?<=\/\/[^/]*\/).*/, '') : url },
        response: { status },
      };
      return withoutSecrets(JSON.stringify(line), attempt.redact);
    });
  }

  #pageLines(
    origin: PagerPlace,
    all: readonly Attempt[],
    last: Attempt | undefined,
    ofLast: Partial<TraceNotes>,
  ): string[] {
    const attempts = all.filter((attempt) => !this.#written.has(attempt));
    if (attempts.length === 0) return [];
    const { list, layout } = describe(origin);
    const hidden = hidesKey(origin.pager, this.#fields);
    return attempts.map((attempt) => {
      this.#written.add(attempt);
      const { outcome, startedAt, durationMs, waitedMs, error } = attempt;
      return this.#line(hidden && origin.pager.name === 'keysetPaginate' ? withoutKey(attempt) : attempt, {
        ...placeOf(origin, list, attempt),
        outcome: outcome === 'ok' ? 'dropped' : outcome,
        startedAt,
        durationMs: Math.round(durationMs * 10) / 10,
        waitedMs: waitedMs || undefined,
        // A message can quote the body.
        error: this.#pick && !/^[A-Za-z_]+$/.test(error ?? '') ? undefined : error,
        ...(attempt === last && ofLast),
        // A card number has few enough values to be found from its digest.
        ...(hidden && { from: undefined, to: undefined }),
        ...(outcome === 'ok' && { ...layout, fields: this.#fields }),
      });
    });
  }

  #line(attempt: Attempt, notes: TraceNotes): string {
    const { response, redact } = attempt;
    if (this.#pick)
      return withoutSecrets(this.#text(attempt, notes, rebuiltBody(attempt, notes.next, this.#pick)), redact);
    // An SDK's objects need not have a JSON form. The line then does without the body, or without the records too.
    for (const view of [wholeBody, rebuiltBody]) {
      try {
        const text = withListText(response, () => this.#text(attempt, notes, view(attempt, notes.next, undefined)));
        return withoutSecrets(text, redact);
      } catch {
        continue;
      }
    }
    return withoutSecrets(this.#text(attempt, notes, {}), redact);
  }

  #text(attempt: Attempt, notes: TraceNotes, { body, items, records }: BodyView): string {
    const { http, response, outcome } = attempt;
    const { signal: _, ...position } = attempt.request;
    const headers = http?.headers ?? response?.headers;
    const link = headerOf(headers, 'link');
    const retryAfter = response ? undefined : headerOf(headers, 'retry-after');
    const line: TraceLine = {
      v: 1,
      pagesync: { ...notes, position, items, records },
      request: http
        ? { method: http.method, url: http.url, body: this.#pick ? undefined : http.requestBody }
        : { method: 'GET', url: position.url ?? NO_URL, query: position.url ? undefined : position },
      response: {
        status: http ? (http.status ?? 0) : outcome === 'ok' ? 200 : outcome === 'expired' ? 410 : 0,
        headers: (link ?? retryAfter) === undefined ? undefined : { link, 'retry-after': retryAfter },
        body,
      },
    };
    return stringifyJson(line);
  }
}
