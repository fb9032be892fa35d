export type Bytes = string | Buffer;

export interface Message {
  readonly key: Bytes | null;
  readonly value: Bytes | null;
  readonly headers?: Record<string, Bytes> | undefined;
  readonly partition?: number;
}

/** What `new Kafka(...)` gives, in the `KafkaJS` namespace of `@confluentinc/kafka-javascript` or in `kafkajs`. */
export interface KafkaClient {
  admin(): KafkaConnection;
  producer(config: never): KafkaConnection & { transaction(): Promise<unknown> };
  consumer(config: never): KafkaConnection;
}

/** An admin, a producer or a consumer. */
export interface KafkaConnection {
  connect(): Promise<void>;
  disconnect(): Promise<void>;
}

export interface Sender {
  send(batch: { topic: string; messages: Message[]; compression?: unknown }): Promise<{ baseOffset?: string }[]>;
}

export interface Transaction extends Sender {
  commit(): Promise<void>;
  abort(): Promise<void>;
}

export interface Producer extends KafkaConnection, Sender {
  transaction(): Promise<Transaction>;
}

export interface Admin extends KafkaConnection {
  listTopics(): Promise<string[]>;
  createTopics(options: { topics: object[]; timeout: number; waitForLeaders?: boolean }): Promise<boolean>;
  deleteTopics(options: { topics: string[]; timeout: number }): Promise<unknown>;
  fetchTopicOffsets(topic: string): Promise<{ partition: number; low: string; high: string }[]>;
  fetchTopicOffsetsByTimestamp(topic: string, timestamp: number): Promise<{ partition: number; offset: string }[]>;
  /** Confluent's client has none. */
  describeConfigs?(options: object): Promise<{ resources: { configEntries: { configValue: string }[] }[] }>;
}

export interface Fetched {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly offset: string;
}

export interface Consumer extends KafkaConnection {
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
  /** More options for each `send` of records. */
  readonly sendOptions: { readonly compression?: unknown };
  /** Whether the end offsets that it lists stop at the first open transaction, and so can lie below what was committed. */
  readonly listsStableOffsets: boolean;
  /** The most bytes of records for one `send`, until the broker has refused that many. */
  readonly sendBytes: number;
  /** The size above which the client itself refuses a message, as far as the sink can know it. */
  readonly maxMessageBytes: number;
  /** Prepares a producer for disconnecting, after the broker has refused a batch of this transaction. */
  abandon(transaction: Transaction): Promise<void>;
  /** A `read_committed` consumer in a group of its own, and the call that starts it from a topic's beginning. */
  reader(groupId: string): {
    consumer: Consumer;
    start(topic: string, eachBatch: BatchHandler, onCrash: (error: unknown) => void): Promise<void>;
  };
}

interface Factory {
  admin(config?: object): Admin;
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

/** kafkajs makes one batch per partition of a `send`, which must fit `max.message.bytes`. */
export const BATCH_BYTES = 900_000;

/**
 * librdkafka cuts its own batches, and sends them while it is given more, so one `send` takes a group of pages.
 * This many bytes of the smallest messages still fit its queue of 100,000.
 */
const CONFLUENT_SEND_BYTES = 5_000_000;

/** librdkafka's default for `message.max.bytes`. */
const CONFLUENT_MAX_MESSAGE_BYTES = 1_000_000;

type Settings = Readonly<Record<string, unknown>>;

function kafkaJs(kafka: Factory, { compression, ...settings }: Settings): Dialect {
  return {
    // It ignores `compression` among a producer's settings.
    sendOptions: compression === undefined ? {} : { compression },
    listsStableOffsets: true,
    sendBytes: BATCH_BYTES,
    maxMessageBytes: Infinity,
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

function confluent(kafka: Factory, all: Settings): Dialect {
  // librdkafka's own settings have dots in their names, and go beside `kafkaJS`.
  const [native, settings] = [true, false].map((dotted) =>
    Object.fromEntries(Object.entries(all).filter(([name]) => name.includes('.') === dotted)),
  );
  const common = { allowAutoTopicCreation: false, acks: -1, retry: QUICK_RETRY };
  return {
    sendOptions: {},
    listsStableOffsets: false,
    sendBytes: CONFLUENT_SEND_BYTES,
    maxMessageBytes: Number(all['message.max.bytes'] ?? CONFLUENT_MAX_MESSAGE_BYTES),
    // A new client waits half of `initialRetryTime` between its bootstrap connection and the next.
    admin: () => kafka.admin({ kafkaJS: { retry: QUICK_RETRY } }),
    createTopics: (admin, topics) => admin.createTopics({ topics, timeout: ADMIN_TIMEOUT_MS }),
    plainProducer: () => kafka.producer({ kafkaJS: common, 'linger.ms': 0, 'message.timeout.ms': 30_000 }),
    transactionalProducer: (transactionalId) =>
      kafka.producer({ ...native, kafkaJS: { ...settings, ...common, transactionalId, idempotent: true } }),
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
export function dialectOf(kafka: KafkaClient, settings: Settings): Dialect {
  // Only kafkajs has instrumentation events.
  return ('events' in kafka.admin() ? kafkaJs : confluent)(kafka as unknown as Factory, settings);
}

/** Disconnects, and ignores a failure, which says nothing about the work that was done. */
export async function disconnect(connection: KafkaConnection | undefined): Promise<void> {
  await connection?.disconnect().catch(() => {});
}

export async function using<C extends KafkaConnection, R>(
  connection: C,
  use: (connection: C) => Promise<R>,
): Promise<R> {
  try {
    await connection.connect();
    return await use(connection);
  } finally {
    await disconnect(connection);
  }
}
