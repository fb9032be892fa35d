import {
  AclOperationTypes,
  AclPermissionTypes,
  AclResourceTypes,
  CompressionTypes,
  ConfigResourceTypes,
  ConfigSource,
  ResourcePatternTypes,
  type Kafka,
} from 'kafkajs';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { Subject, lastValueFrom, pipe, takeUntil, tap } from 'rxjs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import {
  ExactNumber,
  cursorPaginate,
  dedupeByWatermark,
  httpSource,
  listDeadLetters,
  markDeletes,
  replayDeadLetters,
  resetState,
  sync,
  whenStopped,
} from 'rx-pagesync';
import { type KafkaClient, kafkaSink } from 'rx-pagesync/kafka';
import { sinkConformance } from 'rx-pagesync/testing';
import { stateTopicOf } from '../../../src/sinks/kafka/topics.js';
import {
  confluentClient,
  confluentModule,
  kafkaClient,
  kafkaJars,
  readTopic,
  startKafka,
  topicRecords,
  withAdmin,
} from '../../support/kafka.js';
import { ids, ms, row, run } from '../../support/lists.js';
import { serve } from '../../support/http.js';
import { ROOT, TOOLS, launch, tempDir, until } from '../../support/process.js';
import { commitChanges, deliver, drop, put, snapshot } from '../support.js';
import { aroundCommit, newTopic, topicFixture } from './fixture.js';

const versions = (...pages: any[][]) => pipe(snapshot(...pages), dedupeByWatermark({ time: 'ts', id: 'id' }));
const change = (n: number, state: Record<string, string | null> = {}) => ({
  id: `${n}-x`,
  parent: n === 1 ? undefined : `${n - 1}-x`,
  entries: [],
  state: new Map(Object.entries(state)),
});

const LOST = expect.stringMatching(/^RECORDS_LOST: .*the topic /);

describe('kafkaSink: options', () => {
  const neverConnected = kafkaClient('127.0.0.1:0');
  const topic = 't';
  test.each<[any, RegExp]>([
    [{}, /topic must be/],
    [{ topic: 'a b' }, /topic must be/],
    [{ topic: '..' }, /topic must be/],
    [{ topic: 'x'.repeat(191) }, /topic must be/],
    [{ topic, name: '' }, /name must be/],
    [{ topic, topics: [] }, /no option 'topics'/],
    [{ topic, key: 5 }, /key must be/],
    [{ topic, value: 'data' }, /value must be a function/],
    [{ topic, headers: {} }, /headers must be a function/],
    [{ topic, producer: { connect() {} } }, /producer must be an object of settings/],
    [{ topic, producer: { transactionalId: 'mine' } }, /transactionalId is set by the sink/],
    [{ topic, stateTopicConfig: 'compact' }, /stateTopicConfig must be/],
    [{ topic, stateTopicConfig: { 'cleanup.policy': 'delete' } }, /must be 'compact'/],
  ])('refuses %j', (options, message) => {
    expect(() => kafkaSink(neverConnected, options)).toThrow(
      expect.objectContaining({ code: 'BAD_OPTIONS', message: expect.stringMatching(message) }),
    );
  });

  test('refuses a producer in place of the client', () => {
    expect(() => kafkaSink(neverConnected.producer() as any, { topic })).toThrow(/not a producer/);
  });

  test('gives each name a legal state topic of its own', () => {
    const long = 'x'.repeat(190);
    const names = [
      long,
      'a',
      'A',
      'a.b',
      'a_b',
      'a-b',
      'a/b',
      '日本',
      'y'.repeat(49),
      'y'.repeat(300),
      'y'.repeat(301),
    ];
    const topics = names.map((name) => stateTopicOf(long, name));
    for (const name of topics) expect(name).toMatch(/^[\w.-]{1,249}$/);
    // Kafka does not tell '.' from '_'.
    expect(new Set(topics.map((name) => name.replaceAll('.', '_'))).size).toBe(names.length);
  });
});

describe.skipIf(!kafkaJars)('kafkaSink', () => {
  let server: Awaited<ReturnType<typeof startKafka>>;
  let kafka: Kafka;
  beforeAll(async () => {
    server = await startKafka({
      'log.cleaner.backoff.ms': 200,
      'auto.create.topics.enable': 'false',
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'allow.everyone.if.no.acl.found': 'true',
    });
    kafka = kafkaClient(server.broker);
  });
  afterAll(() => server.stop());

  const entriesOf = (config: Record<string, string>) =>
    Object.entries(config).map(([name, value]) => ({ name, value }));
  async function createTopic(config = {}, { topic = newTopic(), numPartitions = 1 } = {}) {
    const topics = [{ topic, numPartitions, configEntries: entriesOf(config) }];
    await withAdmin(kafka, async (admin) => {
      await admin.createTopics({ topics, waitForLeaders: false });
      await until('the topic', async () => (await admin.listTopics()).includes(topic));
    });
    return topic;
  }
  async function produce(topic: string, key: string, value: string | null) {
    const producer = kafka.producer();
    await producer.connect();
    await producer.send({ topic, messages: [{ key, value }] });
    await producer.disconnect();
  }
  async function deleteTopic(topic: string) {
    await withAdmin(kafka, async (admin) => {
      await admin.deleteTopics({ topics: [topic] });
      await until('the topic to go', async () => !(await admin.listTopics()).includes(topic));
    });
  }
  /** Does what retention does in time. */
  const expire = (topic: string) =>
    withAdmin(kafka, async (admin) => {
      const [{ high }] = (await admin.fetchTopicOffsets(topic)) as any;
      await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: high }] });
    });
  const configOf = (name: string, configNames: string[]) =>
    withAdmin(kafka, async (admin) => {
      const resources = [{ type: ConfigResourceTypes.TOPIC, name, configNames }];
      const answer = await admin.describeConfigs({ resources, includeSynonyms: false });
      return Object.fromEntries(
        answer.resources[0]!.configEntries.map((entry) => [entry.configName, entry.configValue]),
      );
    });
  /** Leaves every right on a resource but one. */
  async function deny(operation: AclOperationTypes, resourceName: string, resourceType = AclResourceTypes.TOPIC) {
    const resource = {
      resourceType,
      resourceName,
      resourcePatternType: ResourcePatternTypes.LITERAL,
    };
    const rule = { ...resource, principal: 'User:*', host: '*' };
    const allow = { ...rule, operation: AclOperationTypes.ALL, permissionType: AclPermissionTypes.ALLOW };
    const denial = { ...rule, operation, permissionType: AclPermissionTypes.DENY };
    await withAdmin(kafka, async (admin) => {
      await admin.createAcls({ acl: [allow, denial] });
      await until('the rule', async () => (await admin.describeAcls(denial)).resources.length > 0);
    });
  }
  /** Another producer, in a transaction that has written to `topic`. */
  async function openTransaction(topic: string) {
    const producer = kafka.producer({ transactionalId: newTopic(), transactionTimeout: 600_000 });
    await producer.connect();
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: [{ key: 'head', value: '"stranger"' }] });
    return () => transaction.abort().finally(() => producer.disconnect());
  }

  describe.concurrent.for(['kafkajs', 'Confluent'])('on %s', (kind) => {
    const client = (): KafkaClient => (kind === 'kafkajs' ? kafka : confluentClient(server.broker));
    const it = test.skipIf(kind === 'Confluent' && kafkaJars && !confluentModule());

    for (const law of sinkConformance(() => topicFixture(kafka, client()))) it(law.name, law.run);

    it('writes a delete as a tombstone, and checks that the key is the id', async () => {
      const topic = newTopic();
      const sink = kafkaSink(client(), { topic, key: 'card', headers: ({ card }) => ({ card }) });
      await expect(commitChanges(sink, [put({ id: 'a', card: 'b' })])).rejects.toMatchObject({ code: 'BAD_OPTIONS' });
      await commitChanges(sink, [put({ id: 7, card: '7' }), drop('7')]);
      const [, { key, value, headers }] = (await readTopic(kafka, topic)) as any;
      expect([String(key), value, Object.entries(headers).join()]).toEqual(['7', null, 'pagesync-key,7#deleted']);
    });

    it('checks a page of deletes alone by the keys of earlier records', async () => {
      const topic = newTopic();
      const sinkOn = (name: string) => kafkaSink(client(), { topic, name, key: ({ card }) => card });
      await commitChanges(sinkOn('right'), [put({ id: 'a', card: 'a' })], { mayDelete: false });
      await commitChanges(sinkOn('right'), []);
      await commitChanges(sinkOn('right'), [drop('a')]);
      await commitChanges(sinkOn('wrong'), [put({ id: 'a', card: 'b' })], { mayDelete: false });
      await commitChanges(sinkOn('wrong'), []);
      await expect(commitChanges(sinkOn('wrong'), [drop('a')])).rejects.toThrow(/earlier records .* other keys/);
      expect((await readTopic(kafka, topic)).map(({ key }) => String(key))).toEqual(['a', 'a', 'b']);
    });

    it('checks it by the names of the fields where no record came before', async () => {
      const topic = newTopic();
      const gone = pipe(versions([row('a', 1, { gone: true })]), markDeletes('gone'));
      const refusal = /the key is read from card, and the id from id/;
      await expect(deliver(gone, kafkaSink(client(), { topic, key: 'card' }))).rejects.toThrow(refusal);
      expect(await deliver(gone, kafkaSink(client(), { topic }))).toMatchObject({ deleted: 1 });
    });

    it('writes the id as key, exact JSON as value, and the version as a header', async () => {
      const topic = newTopic();
      const record = row((2n ** 64n) as any, 1, { price: new ExactNumber('0.12345678901234567890') });
      await deliver(versions([record]), kafkaSink(client(), { topic }));
      const [{ key, value, headers }] = (await readTopic(kafka, topic)) as any;
      expect([key, value, headers['pagesync-key']].map(String)).toEqual([
        '18446744073709551616',
        '{"id":18446744073709551616,"ts":"2030-01-01T00:00:01.000Z","price":0.12345678901234567890}',
        `18446744073709551616@${ms(1)}000000`,
      ]);
    });

    it("writes the API's own bytes of each record that nobody has read", async ({ onTestFinished }) => {
      const topic = newTopic();
      const texts = [1, 2, 3].map((id) => `{"id":${id},"fare":2.50,"name":"Zoë"}`);
      const api = createServer((_, response) => response.end(`{"rows":[ ${texts.join(', ')} ]}`));
      await once(api.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => api.close().closeAllConnections());
      const source = httpSource({ url: `http://127.0.0.1:${(api.address() as any).port}`, records: 'rows' });
      const pipeline = pipe(
        cursorPaginate(source, { next: 'next' }),
        tap(({ records }) => (records[1].fare = 3)),
      );
      await deliver(pipeline, kafkaSink(client(), { topic }));
      const values = (await readTopic(kafka, topic)).map(({ value }) => String(value));
      expect(values).toEqual(texts.with(1, texts[1]!.replace('2.50', '3')));
    });

    it('takes a key, a value and headers', async () => {
      const topic = newTopic();
      const sink = kafkaSink(client(), {
        topic,
        key: 'owner.id',
        value: ({ gone }) => (gone ? null : Uint8Array.of(9, 0, 255).subarray(1)),
        headers: ({ gone }) => ({ op: gone ? 'delete' : undefined, note: null }),
      });
      await deliver(snapshot([{ owner: { id: 7 }, gone: true }, {}]), sink);
      const messages = await readTopic(kafka, topic);
      expect(messages.map(({ key, value, headers }) => [key, value, headers!.op])).toEqual([
        [Buffer.from('7'), null, Buffer.from('delete')],
        [null, Buffer.of(0, 255), undefined],
      ]);
    });

    it("keeps a record's versions in order, in one partition of several", async () => {
      const topic = await createTopic({}, { numPartitions: 4 });
      const pages = [1, 2, 3].map((n) => Array.from({ length: 20 }, (_, id) => row(id, n, { n })));
      await deliver(versions(...pages), kafkaSink(client(), { topic }));
      const messages = await readTopic(kafka, topic);
      expect(new Set(messages.map(({ partition }) => partition)).size).toBe(4);
      for (let id = 0; id < 20; id++) {
        const own = messages.filter(({ key }) => String(key) === `${id}`);
        expect(own.map(({ partition, value }) => [partition, JSON.parse(String(value)).n])).toEqual(
          [1, 2, 3].map((n) => [own[0]!.partition, n]),
        );
      }
    });

    it('fences a zombie in the middle of its transaction', async () => {
      const topic = newTopic();
      const pipeline = () => versions([row('a', 1)], [row('b', 2)]);
      const stalling = aroundCommit(client(), async (commit, count) => {
        if (count === 2) await deliver(pipeline(), kafkaSink(client(), { topic }));
        await commit();
      });
      expect((await run(pipeline(), kafkaSink(stalling, { topic }))).error.code).toBe('FENCED');
      expect(ids(await topicRecords(kafka, topic))).toEqual(['a', 'b']);
      expect((await readTopic(kafka, topic, { readUncommitted: true })).map(({ key }) => String(key))).toEqual([
        'a',
        'b',
        'b',
      ]);
    });

    it('finds out what became of a commit whose request or reply was lost', async () => {
      const topic = newTopic();
      const lossy = aroundCommit(client(), async (commit, count) => {
        if (count !== 1) await commit();
        if (count <= 2) throw new Error('Connection closed');
      });
      await deliver(versions([row('a', 1)], [row('b', 2)]), kafkaSink(lossy, { topic }), { sinkRetries: 0 });
      expect(ids(await topicRecords(kafka, topic))).toEqual(['a', 'b']);
    });

    it("waits for another producer's open transaction that lies before the newest checkpoint", async () => {
      const topic = newTopic();
      const stateTopic = `${topic}.pagesync`;
      const first = kafkaSink(client(), { topic });
      await first.commit(change(1, { at: 'old' }));
      const abort = await openTransaction(stateTopic);
      await first.commit(change(2, { at: 'new' }));
      await first.close!();
      const second = kafkaSink(client(), { topic });
      const answers = Promise.all([second.open(), kafkaSink(client(), { topic }).read()]);
      await until('both to be reading', () =>
        withAdmin(kafka, async (admin) => {
          const reading = (await admin.listGroups()).groups.filter(({ groupId }) => groupId.startsWith(stateTopic));
          const { groups } = await admin.describeGroups(reading.map(({ groupId }) => groupId));
          return groups.filter(({ state }) => state === 'Stable').length >= 2;
        }),
      );
      await abort();
      const newest = { head: '2-x', state: new Map([['at', 'new']]) };
      expect(await answers).toEqual([newest, newest]);
      await second.close!();
    });

    it("is not held up by another producer's open transaction on the records' topic", async () => {
      const topic = await createTopic();
      const abort = await openTransaction(topic);
      await deliver(versions([row('a', 1)]), kafkaSink(client(), { topic }));
      expect(await deliver(versions([row('a', 1), row('b', 2)]), kafkaSink(client(), { topic }))).toMatchObject({
        delivered: 1,
        warnings: expect.not.arrayContaining([LOST]),
      });
      await abort();
      expect(ids(await topicRecords(kafka, topic))).toEqual(['a', 'b']);
    });

    it("cuts a page to the topic's size limit, and blames only a message that is too large", async () => {
      const topic = await createTopic({ 'max.message.bytes': '10000' });
      const sizes = [3000, 3000, 12_000, 3000, 3000, 3000, 2_000_000, 3000];
      const page = sizes.map((size, id) => row(id, 1, { text: 'x'.repeat(size) }));
      const sink = kafkaSink(client(), { topic });
      expect((await run(versions(page), sink)).error).toMatchObject({
        code: 'BAD_RECORD',
        message: expect.stringMatching(/"2".*large/),
      });
      expect((await sink.read()).head).toBeUndefined();
      expect(await deliver(versions(page), sink, { deadLetters: true })).toMatchObject({
        delivered: 6,
        deadLettered: 2,
      });
      expect(ids(await topicRecords(kafka, topic))).toEqual([0, 1, 3, 4, 5, 7]);
      const letters = await listDeadLetters(sink);
      expect(letters.map(({ record }) => record.text.length).toSorted((a, b) => a - b)).toEqual([12_000, 2_000_000]);
      await replayDeadLetters(sink, { fix: (record) => ({ ...record, text: '' }) });
      expect(await topicRecords(kafka, topic)).toHaveLength(8);
    });

    it('finds a message that is too large among many, on several partitions', async () => {
      const topic = await createTopic({ 'max.message.bytes': '50000' }, { numPartitions: 6 });
      const page = Array.from({ length: 300 }, (_, id) => ({ id, text: 'x'.repeat(id === 40 ? 60_000 : 2000) }));
      const sink = kafkaSink(client(), { topic });
      await deliver(snapshot(page), sink, { deadLetters: true, sinkRetries: 0 });
      expect(await listDeadLetters(sink)).toMatchObject([{ record: { id: 40 } }]);
      expect((await topicRecords(kafka, topic)).toSorted((a, b) => a.id - b.id)).toEqual(page.toSpliced(40, 1));
    });

    it('blames a message with no key on a compacted topic', async () => {
      const topic = await createTopic({ 'cleanup.policy': 'compact' });
      const sink = kafkaSink(client(), { topic });
      await deliver(snapshot([{ id: 1 }, { name: 'keyless' }, { id: 3 }]), sink, { deadLetters: true });
      expect(ids(await topicRecords(kafka, topic))).toEqual([1, 3]);
      expect(await listDeadLetters(sink)).toMatchObject([{ record: { name: 'keyless' } }]);
    });

    it('says why a topic cannot be created, and not that it is an outage', async () => {
      const topic = newTopic();
      await createTopic({}, { topic: `${topic}.eu` });
      expect((await run(snapshot([{ id: 1 }]), kafkaSink(client(), { topic: `${topic}_eu` }))).error).toMatchObject({
        code: 'SINK_FAILED',
        retryable: false,
        message: expect.stringMatching(/refused to create \w+_eu.*: .*(invalid topic|collides)/i),
      });
    });

    it('names the rights that it needs, and blames no record for lacking them', async () => {
      const topic = await createTopic();
      await deny(AclOperationTypes.WRITE, topic);
      const sink = kafkaSink(client(), { topic });
      const { error } = await run(versions([row('a', 1)]), sink, { deadLetters: true, sinkRetries: 0 });
      expect(error).toMatchObject({
        code: 'SINK_FAILED',
        // Confluent's client does not pass the cause on, so it could be an outage.
        retryable: kind === 'Confluent',
        message: expect.stringContaining('It needs rights'),
      });
      expect(await sink.read()).toEqual({ head: undefined, state: new Map() });
    });

    it('empties a state topic that it may not delete', async () => {
      const topic = newTopic();
      await deny(AclOperationTypes.DELETE, 'kafka-cluster', AclResourceTypes.CLUSTER);
      await deny(AclOperationTypes.DELETE, `${topic}.pagesync`);
      const sink = kafkaSink(client(), { topic });
      await sink.commit(change(1, { at: 'old' }));
      await sink.remove();
      expect(await withAdmin(kafka, (admin) => admin.listTopics())).toContain(`${topic}.pagesync`);
      expect(await sink.read()).toEqual({ head: undefined, state: new Map() });
    });

    it('polls without reading the state topic again', async () => {
      const watched = client();
      const consumer = vi.fn((config: never) => watched.consumer(config));
      const sink = kafkaSink(
        { admin: () => watched.admin(), producer: (config) => watched.producer(config), consumer },
        { topic: newTopic() },
      );
      for (const n of [1, 2, 3]) expect((await deliver(versions([row(n, 999 + n)]), sink)).delivered).toBe(1);
      expect(consumer).not.toHaveBeenCalled();
    });

    it.for(['deleted', 'made again'])(
      'warns until a reset that the topic was %s, and not that it expired',
      async (how) => {
        const topic = await createTopic();
        const poll = () => deliver(versions([row('a', 1), row('b', 2)]), kafkaSink(client(), { topic }));
        await poll();
        await expire(topic);
        expect((await poll()).warnings).not.toContainEqual(LOST);
        await deleteTopic(topic);
        if (how === 'made again') await createTopic({}, { topic });
        for (const _again of [1, 2]) expect((await poll()).warnings).toContainEqual(LOST);
        await resetState(kafkaSink(client(), { topic }));
        expect((await poll()).warnings).not.toContainEqual(LOST);
        expect(ids(await topicRecords(kafka, topic))).toEqual(['a', 'b']);
      },
    );

    it('leaves out the settings of the state topic that the cluster forbids', async () => {
      const topic = newTopic();
      const real: any = client();
      // The broker refuses the value that is put in, as MSK Serverless refuses the setting.
      const spoil = (entry: any) => (entry.name === 'segment.bytes' ? { ...entry, value: 'forbidden' } : entry);
      const strict: KafkaClient = {
        producer: (config) => real.producer(config),
        consumer: (config) => real.consumer(config),
        admin() {
          const admin = real.admin();
          const create = admin.createTopics.bind(admin);
          admin.createTopics = ({ topics, ...rest }: any) =>
            create({
              ...rest,
              topics: topics.map((one: any) => ({ ...one, configEntries: one.configEntries.map(spoil) })),
            });
          return admin;
        },
      };
      const stateTopicConfig = { 'max.message.bytes': 2_000_000, 'compression.type': null };
      await deliver(snapshot([{ id: 1 }]), kafkaSink(strict, { topic, stateTopicConfig }));
      expect(
        await configOf(`${topic}.pagesync`, ['cleanup.policy', 'max.message.bytes', 'min.compaction.lag.ms']),
      ).toEqual({
        'cleanup.policy': 'compact',
        'max.message.bytes': '2000000',
        'min.compaction.lag.ms': '0',
      });
    });

    it('compresses records, so that one fits a topic that it would not fit plain', async () => {
      const topic = await createTopic({ 'max.message.bytes': '10000' });
      const compression = kind === 'kafkajs' ? CompressionTypes.GZIP : 'gzip';
      const record = { id: 1, text: 'x'.repeat(100_000) };
      await deliver(snapshot([record]), kafkaSink(client(), { topic, producer: { compression } }));
      expect(await topicRecords(kafka, topic)).toEqual([record]);
    });

    it('leaves no transaction open once whenStopped has resolved', async () => {
      const topic = newTopic();
      const stop = new Subject<void>();
      let committed = false;
      const stopping = aroundCommit(client(), async (commit) => {
        stop.next();
        await commit();
        committed = true;
      });
      const sink = kafkaSink(stopping, { topic });
      await lastValueFrom(sync(snapshot([{ id: 1 }], [{ id: 2 }]), sink).pipe(takeUntil(stop)), { defaultValue: 0 });
      expect(committed).toBe(false);
      await whenStopped(sink);
      expect(committed).toBe(true);
      expect(ids(await topicRecords(kafka, topic))).toEqual([1]);
    });

    it('reads the same state after the broker has compacted it', async () => {
      const topic = newTopic();
      const stateTopic = await createTopic(
        { 'cleanup.policy': 'compact', 'segment.ms': '1', 'min.cleanable.dirty.ratio': '0' },
        { topic: `${topic}.pagesync` },
      );
      const sink = kafkaSink(client(), { topic });
      await sink.commit(change(1, { kept: 'k', gone: 'g', shrunk: 'x'.repeat(250_000) }));
      await sink.commit(change(2, { gone: null, shrunk: 'small' }));
      await sink.close!();
      await until(
        'compaction',
        async () => !(await readTopic(kafka, stateTopic)).some(({ value }) => String(value).includes('xxx')),
      );
      const restarted = kafkaSink(client(), { topic });
      expect(await restarted.open()).toEqual({ head: '2-x', state: change(2, { kept: 'k', shrunk: 'small' }).state });
      await restarted.close!();
    });
  });

  describe.concurrent.skipIf(!confluentModule())("on Confluent's client alone", () => {
    const sinkOn = (topic: string, options = {}) => kafkaSink(confluentClient(server.broker), { topic, ...options });

    test('refuses a state topic that has expired, and goes on once it is deleted', async () => {
      const topic = newTopic();
      const stateTopic = await createTopic({}, { topic: `${topic}.pagesync` });
      await deliver(versions([row('a', 1)]), sinkOn(topic));
      await expire(stateTopic);
      const pipeline = () => versions([row('a', 1), row('b', 100)]);
      const refusal = { code: 'STATE_CORRUPT', message: expect.stringMatching(/not compact.*Delete that topic/) };
      expect((await run(pipeline(), sinkOn(topic))).error).toMatchObject(refusal);
      await expect(sinkOn(topic).read()).rejects.toMatchObject(refusal);
      await deleteTopic(stateTopic);
      await resetState(sinkOn(topic), { to: new Date(ms(50)) });
      await deliver(pipeline(), sinkOn(topic));
      expect(ids(await topicRecords(kafka, topic))).toEqual(['a', 'b']);
    });

    test("names the client's size limit, and delivers the record once it is raised", async () => {
      const topic = await createTopic({ 'max.message.bytes': '10000000' });
      const record = { id: 1, text: 'x'.repeat(2_000_000) };
      await deliver(snapshot([record, { id: 2 }]), sinkOn(topic), { deadLetters: true });
      const [letter] = await listDeadLetters(sinkOn(topic));
      expect(letter!.cause).toMatch(/Confluent's client.* is 1000000 .*producer: \{ 'message.max.bytes': \d+ \}/);
      await replayDeadLetters(sinkOn(topic, { producer: { 'message.max.bytes': 5_000_000 } }));
      expect(ids(await topicRecords(kafka, topic))).toEqual([2, 1]);
    });
  });

  test.skipIf(!confluentModule())(
    "the example for Confluent's client syncs and prints a topic",
    async ({ onTestFinished }) => {
      const record = { transaction_id: 't1', tap_timestamp: '2020-01-01T00:00:00.001Z' };
      const api = await serve(() => ({ body: JSON.stringify([record]) }));
      const dir = tempDir();
      onTestFinished(dir.remove);
      // The client is installed apart from the repository, so the example is bundled to import it from there.
      const client = join(
        TOOLS,
        `confluent-abi${process.versions.modules}/node_modules/@confluentinc/kafka-javascript/lib/index.js`,
      );
      const outfile = join(dir.path, 'example.mjs');
      buildSync({
        entryPoints: [join(ROOT, 'examples/sinks/confluent.mjs')],
        tsconfig: join(ROOT, 'tsconfig.json'),
        bundle: true,
        platform: 'node',
        format: 'esm',
        banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
        alias: { '@confluentinc/kafka-javascript': client },
        external: [client],
        outfile,
      });
      const env = { ...process.env, API_URL: api.url, KAFKA_BROKERS: server.broker };
      const example = launch(process.execPath, [outfile, newTopic()], { env });
      const printed = () => example.output().includes(JSON.stringify(record));
      await until('the tap', () => printed() || example.child.exitCode !== null).finally(() => example.stop('SIGTERM'));
      expect(example.output()).toContain(`t1@1577836800001000000 ${JSON.stringify(record)}`);
      expect(await example.exited).toEqual([0, null]);
    },
  );

  describe.concurrent('whatever the client', () => {
    test('creates a compacted state topic, and deletes it on remove', async () => {
      const topic = newTopic();
      const sink = kafkaSink(kafka, { topic, name: 'eu' });
      await sink.open();
      const name = `${topic}.pagesync.eu`;
      await withAdmin(kafka, async (admin) => {
        const resources = [{ type: ConfigResourceTypes.TOPIC, name, configNames: ['cleanup.policy'] }];
        expect((await admin.describeConfigs({ resources, includeSynonyms: false })).resources).toMatchObject([
          { configEntries: [{ configValue: 'compact' }] },
        ]);
        await sink.remove();
        expect((await admin.listTopics()).filter((found) => found.startsWith(topic))).toEqual([topic]);
      });
    });

    test('keeps its state topic out of a compression that the broker has as its default', async () => {
      const topic = newTopic();
      await deliver(snapshot([{ id: 1 }]), kafkaSink(kafka, { topic }));
      const resources = [
        { type: ConfigResourceTypes.TOPIC, name: `${topic}.pagesync`, configNames: ['compression.type'] },
      ];
      const answer = await withAdmin(kafka, (admin) => admin.describeConfigs({ resources, includeSynonyms: false }));
      expect(answer.resources[0]!.configEntries).toMatchObject([
        { configValue: 'producer', configSource: ConfigSource.TOPIC_CONFIG },
      ]);
    });

    test('finds all the messages with no key on a compacted topic in one transaction', async () => {
      const topic = await createTopic({ 'cleanup.policy': 'compact' });
      const producer = vi.fn((config: any) => kafka.producer(config));
      const sink = kafkaSink({ admin: () => kafka.admin(), consumer: (c) => kafka.consumer(c), producer }, { topic });
      const page = Array.from({ length: 100 }, (_, n) => (n % 4 === 0 ? { n } : { id: n }));
      expect(await deliver(snapshot(page), sink, { deadLetters: true })).toMatchObject({
        delivered: 75,
        deadLettered: 25,
      });
      // Each failed transaction costs a new transactional producer.
      expect(producer.mock.calls.filter(([config]) => config.transactionalId)).toHaveLength(2);
      expect((await listDeadLetters(sink))[0]!.cause).toContain('no Kafka key');
    });

    test('refuses a state topic that would expire', async () => {
      const topic = newTopic();
      await createTopic({}, { topic: `${topic}.pagesync` });
      await expect(kafkaSink(kafka, { topic }).open()).rejects.toThrow(/cleanup.policy=delete/);
    });

    test.for([
      ['head', '{"v":2}', 'STATE_MISMATCH'],
      ['head', 'garbage', 'STATE_CORRUPT'],
      ['state:0:mark', '{"v":1}', 'STATE_CORRUPT'],
      ['head', '{"v":1,"id":"2-x","keys":5}', 'STATE_CORRUPT'],
    ] as const)('refuses a state topic whose %s is %s', async ([key, value, code]) => {
      const topic = newTopic();
      await deliver(versions([row('a', 1)]), kafkaSink(kafka, { topic }));
      await produce(`${topic}.pagesync`, key, value);
      expect((await run(versions([row('b', 2)]), kafkaSink(kafka, { topic }))).error.code).toBe(code);
      expect(ids(await topicRecords(kafka, topic))).toEqual(['a']);
    });

    test('never blames a record for commits that keep failing', async () => {
      const topic = await createTopic();
      const sink = kafkaSink(kafka, { topic });
      const failing = aroundCommit(kafka, () => Promise.reject(new Error('Connection closed')));
      const { error } = await run(versions([row('a', 1)]), kafkaSink(failing, { topic }), {
        deadLetters: true,
        sinkRetries: 0,
      });
      expect(error).toMatchObject({ code: 'SINK_FAILED', retryable: true });
      expect(await listDeadLetters(sink)).toEqual([]);
    });

    test('blames a record on which a callback throws, but not for a callback that is asynchronous', async () => {
      const topic = newTopic();
      const page = [{ id: 1, tag: 'a' }, { id: 2 }, { id: 3, tag: [] }];
      const { error } = await run(snapshot(page), kafkaSink(kafka, { topic, value: (async () => '') as any }), {
        deadLetters: true,
      });
      expect(error).toMatchObject({
        code: 'BAD_OPTIONS',
        message: expect.stringContaining('value returned a promise'),
      });
      const sink = kafkaSink(kafka, { topic, key: ({ tag }) => tag.slice(0) });
      expect(await deliver(snapshot(page), sink, { deadLetters: true })).toMatchObject({
        delivered: 1,
        deadLettered: 2,
      });
    });
  });
});
