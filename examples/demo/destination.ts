import { randomUUID } from 'node:crypto';
import { mkdtemp, readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { type Sink, fileSink } from 'rx-pagesync';
import { redisSink } from 'rx-pagesync/redis';
import type { Tap } from './fare-api.js';

/** A new file or stream for each demo, as each has a new API. */
export interface Destination {
  label: string;
  sink: Sink<Tap>;
  read(): Promise<Tap[]>;
  close(): void;
}

export async function toFile(): Promise<Destination> {
  const path = join(await mkdtemp(join(tmpdir(), 'pagesync-demo-')), 'taps.jsonl');
  return {
    label: `the file ${path}`,
    sink: fileSink(path),
    async read() {
      const lines = (await readFile(path, 'utf8')).split('\n').filter(Boolean);
      return lines.map((line) => JSON.parse(line) as Tap);
    },
    close() {},
  };
}

export async function toRedis(url: string): Promise<Destination> {
  const redis = new Redis(url, { lazyConnect: true, retryStrategy: () => null });
  let cause: Error | undefined;
  redis.on('error', (error: Error & { code?: string }) => (cause ??= new Error(error.message || error.code)));
  await redis.connect().catch((error: Error) => {
    throw new Error(
      `Cannot connect to REDIS_URL: ${(cause ?? error).message}. Start Redis, or unset it to use a file.`,
    );
  });
  const stream = `pagesync-demo:${randomUUID().slice(0, 8)}`;
  return {
    label: `the Redis stream ${stream}`,
    sink: redisSink(redis, { stream }),
    async read() {
      const entries = await redis.xrange(stream, '-', '+');
      return entries.map(([, fields]) => JSON.parse(fields[fields.indexOf('data') + 1]!) as Tap);
    },
    close: () => redis.disconnect(),
  };
}
