// Prints what kafkaSink writes to a topic, until Ctrl-C:
//   KAFKA_BROKERS=127.0.0.1:9092 npx tsx examples/kafka-consumer.ts taps
import kafkajs from 'kafkajs';

const topic = process.argv[2] ?? 'taps';
const brokers = (process.env.KAFKA_BROKERS ?? '127.0.0.1:9092').split(',');
const kafka = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.ERROR });

// Only a read_committed consumer is spared the messages of aborted transactions.
// Where several names write to one topic, mind the limit of kafkajs in docs/sinks.md.
const consumer = kafka.consumer({ groupId: `${topic}-printer`, readUncommitted: false, maxWaitTimeInMs: 500 });
await consumer.connect();
await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({
  async eachMessage({ message }) {
    // A consumer that dies before it commits its offset gets a message again, with the same pagesync-key.
    const idempotencyKey = String(message.headers?.['pagesync-key']);
    console.log(idempotencyKey, String(message.value));
  },
});

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void consumer.disconnect());
