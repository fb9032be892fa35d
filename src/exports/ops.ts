export { fileSink, type FileSinkOptions } from '../sinks/file/index.js';
export { callbackSink, type CallbackSinkOptions } from '../sinks/callback.js';
