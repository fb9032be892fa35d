import type { Redis } from 'ioredis';
import { sync } from 'rx-pagesync';
import { type KafkaClient, kafkaSink } from 'rx-pagesync/kafka';
import { streamPaginate } from 'rx-pagesync/redis';
import type { Tap } from './tap.js';

export function tapsByCard(kafka: KafkaClient) {
  const sink = kafkaSink<Tap>(kafka, {
    topic: 'taps',
    key: 'card',
    headers: (tap) => ({ 'tapped-at': tap.tap_timestamp }),
  });
  return sink;
}

export function relayTaps(redis: Redis, kafka: KafkaClient) {
  const entries = streamPaginate<Tap>(redis, { stream: 'taps', id: 'transaction_id' });
  const relay = sync(entries, kafkaSink(kafka, { topic: 'taps' }));
  return relay;
}
