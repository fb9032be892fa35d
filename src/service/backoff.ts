import { ChildFailedError } from '../children/failure.js';
import { MAX_TIMER_MS } from '../core/values/options.js';
import { HttpError } from '../http/errors.js';

/** The wait stops doubling here, or at this many times `every`, so that a stream is back soon after a long outage. */
const MAX_BACKOFF_MS = 15 * 60_000;
const MAX_FACTOR = 32;
/** The share by which a wait is lengthened at random, so that streams which failed together do not return together. */
const JITTER = 0.25;

/** The wait that the API asked for, in milliseconds, or 0. */
export function retryAfterOf(error: unknown): number {
  if (error instanceof ChildFailedError)
    return error.failures.reduce((most, one) => Math.max(most, retryAfterOf(one.error)), 0);
  return (error instanceof HttpError && error.retryAfter) || 0;
}

/** The wait after `failures` failed runs in a row. It starts at `every` and doubles, and is no less than the API asked for. */
export function backoff(every: number, failures: number, error: unknown): number {
  const doubled = Math.min(every * Math.min(2 ** (failures - 1), MAX_FACTOR), Math.max(every, MAX_BACKOFF_MS));
  return Math.min(Math.ceil(Math.max(doubled * (1 + Math.random() * JITTER), retryAfterOf(error))), MAX_TIMER_MS);
}
