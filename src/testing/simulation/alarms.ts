import { PageSyncError } from '../../core/values/errors.js';

/** Warnings that describe the API or the run, and are no evidence that rows are missing or doubled. */
const NOTICES: ReadonlySet<string> = new Set([
  'COARSE_TIMES',
  'FILTERS_UNCHECKED',
  'FUTURE_DATED',
  'REPEATED_PAGE',
  'STATE_RELOADED',
  'TIES_FILL_PAGE',
  'TOTAL_UNCHECKED',
]);

/** Errors that blame the pipeline, the store or a position, and so say nothing about a rude API. */
const OTHER_CAUSES: ReadonlySet<string> = new Set([
  'BAD_OPTIONS',
  'BAD_RECORD',
  'CURSOR_EXPIRED',
  'FENCED',
  'INCOMPLETE',
  'LOCKED',
  'PAGE_SEQUENCE',
  'REQUEST_FAILED',
  'SINK_FAILED',
  'STATE_CORRUPT',
]);

/** The code of a `"CODE: message"`. */
export function warningCode(warning: string): string {
  return warning.slice(0, warning.indexOf(':'));
}

/** Whether a warning tells the user that the sink may be wrong. */
export function isAlarm(code: string): boolean {
  return !NOTICES.has(code);
}

/** Whether an error tells the user that the API does not keep a condition. */
export function blamesApi(error: unknown): boolean {
  return error instanceof PageSyncError && !error.retryable && !OTHER_CAUSES.has(error.code);
}
