export { traceTap, type TraceOptions } from '../../operators/traceTap.js';
export type { TraceLine } from '../trace/format.js';
