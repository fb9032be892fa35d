import { setImmediate } from 'node:timers';
import type { PageFields } from './page.js';

/** A walk of fewer pages gains too little to risk a request that is not needed. */
const MIN_PAGES = 8;
/** An API that answers faster is not what the walk waits for. */
const MIN_LATENCY_MS = 10;

/** Lets the next request leave, so that the API works while a page is handled. undici writes in the loop's check phase. */
export function afterNextRequest(): Promise<void> {
  return new Promise((resolve) => process.nextTick(() => setImmediate(resolve)));
}

/**
 * Whether the next request should leave before the operators get this page. That is so in a long walk of a slow HTTP API,
 * unless `dedupeByWatermark` may end it at a bound. The request is then wasted only if an operator fails or rewinds.
 */
export function sendsRequestFirst({ run, walk, next, origin }: PageFields): boolean {
  const attempt = origin.attempts.at(-1);
  const { since, until } = walk.query;
  const isLong = run.committed >= MIN_PAGES && origin.phase.kind === 'poll' && !next && walk.stage !== 'capped';
  const isUnbounded = !until && (!since || origin.pager.direction === 'asc');
  return isLong && isUnbounded && attempt?.http !== undefined && attempt.durationMs >= MIN_LATENCY_MS;
}
