export { fileSink, type FileSinkOptions } from '../sinks/file/index.js';
export { callbackSink, type CallbackSinkOptions } from '../sinks/callback.js';
export { validateRecords, type RecordSchema } from '../../operators/validateRecords.js';
export { discardDeadLetters, listDeadLetters, type DeadLetter } from '../ops/dead-letters.js';
export { replayDeadLetters, type ReplayOptions, type ReplayResult } from '../ops/replay.js';
export { resetState, type ResetOptions, type ResetRecord, type ResetResult, type ResetSpan } from '../ops/reset.js';
export { readStatus, type Status, type StatusOptions } from '../ops/status.js';
