export type Bytes = string | Buffer;

export interface Message {
  readonly key: Bytes | null;
  readonly value: Bytes | null;
  readonly headers?: Record<string, Bytes>;
  readonly partition?: number;
}

/** What `new Kafka(...)` gives, in `kafkajs` or in the `KafkaJS` namespace of `@confluentinc/kafka-javascript`. */
export interface KafkaClient {
  admin(): Connection;
  producer(config: never): Connection & { transaction(): Promise<unknown> };
  consumer(config: never): Connection;
}

interface Connection {
  connect(): Promise<void>;
  disconnect(): Promise<void>;
}

export interface Sender {
  send(batch: { topic: string; messages: Message[] }): Promise<{ baseOffset?: string }[]>;
}

export interface Transaction extends Sender {
  commit(): Promise<void>;
  abort(): Promise<void>;
}

export interface Producer extends Connection, Sender {
  transaction(): Promise<Transaction>;
}

export interface Admin extends Connection {
  listTopics(): Promise<string[]>;
  createTopics(options: { topics: object[]; timeout: number; waitForLeaders?: boolean }): Promise<boolean>;
  deleteTopics(options: { topics: string[]; timeout: number }): Promise<unknown>;
  fetchTopicOffsetsByTimestamp(topic: string, timestamp: number): Promise<{ partition: number; offset: string }[]>;
  /** Confluent's client has none. */
  describeConfigs?(options: object): Promise<{ resources: { configEntries: { configValue: string }[] }[] }>;
}

export interface Fetched {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly offset: string;
}

export interface Consumer extends Connection {
  subscribe(options: object): Promise<void>;
  run(options: object): Promise<void>;
  on(event: string, listener: (event: { payload: { error: unknown } }) => void): unknown;
}

export type BatchHandler = (payload: { batch: { partition: number; messages: Fetched[] } }) => Promise<void>;

/** The two clients take the same calls, but spell their settings differently. Nothing made here is connected yet. */
export interface Dialect {
  admin(): Admin;
  createTopics(admin: Admin, topics: object[]): Promise<unknown>;
  plainProducer(): Producer;
  transactionalProducer(transactionalId: string): Producer;
  /** Readies a producer for hanging up, after the broker has refused a batch of this transaction. */
  abandon(transaction: Transaction): Promise<void>;
  /** A `read_committed` consumer in a group of its own, and the call that starts it from a topic's beginning. */
  reader(groupId: string): {
    consumer: Consumer;
    start(topic: string, eachBatch: BatchHandler, onCrash: (error: unknown) => void): Promise<void>;
  };
}

interface Factory {
  admin(): Admin;
  producer(config: object): Producer;
  consumer(config: object): Consumer;
}

export const ADMIN_TIMEOUT_MS = 30_000;

const READER = {
  readUncommitted: false,
  allowAutoTopicCreation: false,
  maxWaitTimeInMs: 50,
  maxBytesPerPartition: 4 << 20,
};
const QUICK_RETRY = { initialRetryTime: 20, maxRetryTime: 2000, retries: 10 };

function kafkaJs(kafka: Factory, settings: object): Dialect {
  return {
    admin: () => kafka.admin(),
    // Its wait for leaders fails on a KRaft broker that has not heard of the topic yet.
    createTopics: (admin, topics) => admin.createTopics({ topics, timeout: ADMIN_TIMEOUT_MS, waitForLeaders: false }),
    plainProducer: () =>
      kafka.producer({ allowAutoTopicCreation: false, createPartitioner: () => () => 0, retry: QUICK_RETRY }),
    // When kafkajs repeats a send, it picks partitions and brokers anew, which can drop or double messages inside the
    // transaction. So it repeats none: a failed send costs the whole transaction. Its transactions are always idempotent.
    transactionalProducer: (transactionalId) =>
      kafka.producer({
        ...settings,
        transactionalId,
        allowAutoTopicCreation: false,
        idempotent: false,
        retry: { retries: 0 },
      }),
    // Its sends to other brokers may still be under way, and could land after an abort. The next producer fences them.
    abandon: async () => {},
    reader(groupId) {
      const retry = { ...QUICK_RETRY, restartOnFailure: async () => false };
      const consumer = kafka.consumer({ ...READER, groupId, retry });
      return {
        consumer,
        async start(topic, eachBatch, onCrash) {
          consumer.on('consumer.crash', ({ payload }) => onCrash(payload.error));
          await consumer.subscribe({ topic, fromBeginning: true });
          await consumer.run({ autoCommit: false, eachBatch });
        },
      };
    },
  };
}

function confluent(kafka: Factory, settings: object): Dialect {
  const common = { allowAutoTopicCreation: false, acks: -1, retry: QUICK_RETRY };
  return {
    admin: () => kafka.admin(),
    createTopics: (admin, topics) => admin.createTopics({ topics, timeout: ADMIN_TIMEOUT_MS }),
    plainProducer: () => kafka.producer({ kafkaJS: common, 'linger.ms': 0, 'message.timeout.ms': 30_000 }),
    transactionalProducer: (transactionalId) =>
      kafka.producer({ kafkaJS: { ...settings, ...common, transactionalId, idempotent: true } }),
    // It would otherwise spend seconds trying to flush the rest.
    abandon: (transaction) => transaction.abort().catch(() => {}),
    reader(groupId) {
      const consumer = kafka.consumer({ kafkaJS: { ...READER, groupId, fromBeginning: true, autoCommit: false } });
      return {
        consumer,
        async start(topic, eachBatch) {
          await consumer.subscribe({ topic });
          await consumer.run({ eachBatch });
        },
      };
    },
  };
}

/** `settings` are the user's, for the transactional producer. */
export function dialectOf(kafka: KafkaClient, settings: object): Dialect {
  // Only kafkajs has instrumentation events.
  return ('events' in kafka.admin() ? kafkaJs : confluent)(kafka as unknown as Factory, settings);
}

/** A failure to hang up says nothing of the work that was done, so it is not passed on. */
export async function hangUp(connection: Connection | undefined): Promise<void> {
  await connection?.disconnect().catch(() => {});
}

export async function using<C extends Connection, R>(connection: C, use: (connection: C) => Promise<R>): Promise<R> {
  try {
    await connection.connect();
    return await use(connection);
  } finally {
    await hangUp(connection);
  }
}
