export type { RedisClient } from './client.js';
export { redisSink, type RedisSinkOptions } from './sink.js';
