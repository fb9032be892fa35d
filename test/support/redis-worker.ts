// The worker that the Redis crash tests kill.
import { Redis } from 'ioredis';
import { Redis as Redis5 } from 'ioredis5';
import { redisSink } from 'rx-pagesync/redis';
import { work } from './crash-worker.js';

const { REDIS_URL, IOREDIS } = process.env;
const redis = IOREDIS === 'ioredis 5' ? new Redis5(REDIS_URL!) : new Redis(REDIS_URL!);
await work(redisSink(redis, { stream: 'taps' }));
