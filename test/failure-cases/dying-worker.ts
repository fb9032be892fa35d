// Syncs into Redis, and kills itself with SIGKILL just before its first commit is sent, or just after it is applied.
import { Redis } from 'ioredis';
import { lastValueFrom, pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, httpSource, sync } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';

const { REDIS_URL, API_URL, DIE } = process.env;
const sink = redisSink(new Redis(REDIS_URL!), { stream: 'items' });
const commit = sink.commit.bind(sink);
sink.commit = async (given) => {
  if (DIE === 'after') await commit(given);
  process.kill(process.pid, 'SIGKILL');
  return new Promise(() => {});
};
const api = httpSource({ url: API_URL!, query: ({ since, cursor }) => ({ since, cursor }), records: 'data' });
await lastValueFrom(
  sync(pipe(cursorPaginate(api, { next: 'next' }), dedupeByWatermark({ id: 'id', time: 'ts' })), sink),
);
