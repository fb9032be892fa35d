export { backfill, type BackfillOptions } from '../backfill/backfill.js';
export type { BackfillProgress } from '../backfill/pool.js';
