export { backfill, type BackfillOptions } from '../backfill/backfill.js';
export type { BackfillProgress } from '../backfill/pool.js';
export { ChildFailedError, type ChildFailure } from '../children/failure.js';
export type { ChildrenProgress } from '../children/family.js';
export { syncChildren, type ChildrenOptions } from '../children/syncChildren.js';
