import type { PageRequest, SourceResponse } from './source.js';

/** One attempt at a request, as a source reports it. It holds no secret, apart from what `redact` removes. */
export interface AttemptReport {
  /** `retry` means that the source tries again by itself; the others end the request. */
  readonly outcome: 'ok' | 'retry' | 'expired' | 'failed';
  /** Epoch milliseconds. */
  readonly startedAt: number;
  readonly durationMs: number;
  /** Time spent before this attempt on backoff, `Retry-After` or a limiter. */
  readonly waitedMs?: number;
  readonly error?: string;
  /** Set if the request was for something other than a page. */
  readonly side?: true;
  readonly http?: {
    readonly method: string;
    readonly url: string;
    readonly requestBody?: unknown;
    /** Absent when no response came. */
    readonly status?: number | undefined;
    readonly headers?: Readonly<Record<string, string | readonly string[] | undefined>>;
    readonly body?: unknown;
    /** The body's length once decompressed. */
    readonly bodyBytes?: number | undefined;
  };
  /** Removes the source's secrets from text made of this attempt, such as a body that echoes them. */
  readonly redact?: (text: string) => string;
}

/** An attempt, with its place in the walk. */
export interface Attempt extends AttemptReport {
  readonly request: PageRequest;
  /** What the source returned, if the outcome is `ok`. */
  readonly response?: SourceResponse<unknown>;
  readonly walk: number;
  readonly pass: number;
  /** How many pages of the pass came before. */
  readonly depth: number;
}
