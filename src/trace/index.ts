export { checkTrace } from './check.js';
export type { TraceLine } from './format.js';
export type { CheckOptions } from './options.js';
export type { TraceInput } from './read/input.js';
export { formatReport, type ReportFormat } from './report/format.js';
export type { Finding, TimelineEntry, TraceReport } from './report/types.js';
