// `npm run servers`: Redis, Kafka and PostgreSQL on loopback, empty, until Ctrl-C.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { kafkaJars, startKafka } from './kafka.js';
import { postgresServer, startPostgres } from './postgres.js';
import { redisServer, startRedis } from './redis.js';

/** The usual port, or `undefined` for any free one if that is taken. */
async function usual(port: number) {
  const probe = createServer().listen(port, '127.0.0.1');
  try {
    await once(probe, 'listening');
  } catch {
    return undefined;
  }
  await new Promise((resolve) => probe.close(resolve));
  return port;
}

const interrupted = new Promise((resolve) =>
  process.on('SIGINT', resolve).on('SIGTERM', resolve).on('SIGHUP', resolve),
);
const started: { stop(): Promise<void> }[] = [];
try {
  if (redisServer) {
    const redis = await startRedis([], await usual(6379));
    started.push(redis);
    console.log(`REDIS_URL=${redis.url}`);
  }
  if (postgresServer) {
    const postgres = await startPostgres(await usual(5432));
    started.push(postgres);
    console.log(`DATABASE_URL=${postgres.url}`);
  }
  if (kafkaJars) {
    const kafka = await startKafka({}, await usual(9092));
    started.push(kafka);
    console.log(`KAFKA_BROKERS=${kafka.broker}`);
  }
  console.log('# Ctrl-C stops the servers and deletes their data.');
  await interrupted;
} finally {
  await Promise.all(started.map((server) => server.stop()));
}
