export type { KafkaClient } from './client.js';
export { kafkaSink, type KafkaSinkOptions } from './sink.js';
