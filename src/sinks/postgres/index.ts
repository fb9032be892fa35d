export { postgresSink, type PostgresSinkOptions } from './sink.js';
