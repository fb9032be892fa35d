export { fileSink, type FileSinkOptions } from '../sinks/file/index.js';
