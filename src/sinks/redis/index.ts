export type { RedisClient } from './client.js';
export { consumeStream, type ConsumeOptions, type StreamEntry } from './consumeStream.js';
export { redisSink, type RedisSinkOptions } from './sink.js';
export { streamPaginate, type StreamPaginateOptions } from './streamPaginate.js';
