import { Redis } from 'ioredis';
import { lastValueFrom, repeat, tap } from 'rxjs';
import { sync } from 'rx-pagesync';
import { kafkaSink } from 'rx-pagesync/kafka';
import { streamPaginate } from 'rx-pagesync/redis';
import { work } from '../../support/crash-worker.js';
import { confluentClient, kafkaClient } from '../../support/kafka.js';

const { CLIENT, BROKER, TOPIC, REDIS_URL } = process.env;
const sink = kafkaSink((CLIENT === 'Confluent' ? confluentClient : kafkaClient)(BROKER!), { topic: TOPIC! });

if (REDIS_URL) {
  const relay = sync(streamPaginate(new Redis(REDIS_URL), { stream: TOPIC!, limit: 5 }), sink);
  await lastValueFrom(
    relay.pipe(
      tap(() => console.log('committed')),
      repeat(),
    ),
  );
} else {
  await work(sink);
}
