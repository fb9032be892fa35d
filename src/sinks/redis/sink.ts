import { randomBytes } from 'node:crypto';
import { PageSyncError } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import { type Duration, checkOptions, toMilliseconds } from '../../core/values/options.js';
import { show } from '../../core/values/show.js';
import { type Checkpoint, type OpenContext, type Sink, fencedError } from '../../core/contracts/sink.js';
import { takingJson } from '../../core/contracts/json-sink.js';
import { newerFormat } from '../../core/checkpoint/codec.js';
import { hasReadRecords } from '../../core/checkpoint/sink-facts.js';
import { DEFAULT_SINK_TIMEOUT_MS } from '../../core/checkpoint/sink-timeout.js';
import type { SinkIndex } from '../../core/contracts/mirror.js';
import { lostIndexError } from '../lost-index.js';
import { toRequests } from '../requests.js';
import {
  type Argument,
  type AnyRedisClient,
  type Script,
  checkClient,
  checkName,
  evaluate,
  keyPrefixOf,
  redisError,
} from './client.js';
import { commitArguments } from './commit-arguments.js';
import { INDEX_FORMAT } from './index-scripts.js';
import {
  COMMIT,
  HASH_FORMAT,
  INDEX_GET,
  INDEX_LIST,
  OPEN,
  READ,
  REMOVE,
  REQUEST,
  REQUEST_FIELD_PREFIX,
  STATE_FIELD_PREFIX,
} from './sink-scripts.js';
import { stateKey } from './state-key.js';
import { locatedAt } from './stream-location.js';
import { trimAcknowledged } from './trim.js';
import { withGroupCommit } from '../group-commit.js';

export interface RedisSinkOptions {
  /** The key of the stream. The client's `keyPrefix` goes before it. */
  readonly stream: string;
  /** Scopes the state, so that several pipelines can feed one stream. Default: `stream`. */
  readonly name?: string | undefined;
  /**
   * Removes entries older than this that every consumer group has read and acknowledged. A stream with no group is
   * left whole. Default: nothing is removed.
   */
  readonly trimAfter?: Duration | undefined;
}

const NAME = 'redisSink';

type Reply = [status: string, detail: Untyped, output?: string];

function toCheckpoint(hash: readonly string[]): Checkpoint & { readonly epoch: string | undefined } {
  const own = new Map<string, string>();
  const state = new Map<string, string>();
  for (let index = 0; index < hash.length; index += 2) {
    const field = hash[index]!;
    if (field.startsWith(STATE_FIELD_PREFIX)) state.set(field.slice(STATE_FIELD_PREFIX.length), hash[index + 1]!);
    else own.set(field, hash[index + 1]!);
  }
  const requests = toRequests((kind) => own.get(REQUEST_FIELD_PREFIX + kind));
  return { head: own.get('head') || undefined, state, epoch: own.get('epoch'), ...requests };
}

function stateError(key: string, indexKey: string, [status, detail]: Reply): PageSyncError | undefined {
  const where = `${NAME}: the state at ${JSON.stringify(key)}`;
  switch (status) {
    case 'corrupt':
      return new PageSyncError(
        'STATE_CORRUPT',
        `${where} ${detail}. It was left untouched. Restore it from a backup, or delete that key to start again.`,
      );
    case 'newer':
      return newerFormat(where, detail, HASH_FORMAT);
    case 'foreign':
      return new PageSyncError(
        'STATE_MISMATCH',
        `${where} belongs to the stream ${show(detail)}. It was left untouched. Give this sink another name.`,
      );
    case 'newer-index':
      return newerFormat(`${NAME}: the index at ${JSON.stringify(indexKey)}`, detail, INDEX_FORMAT);
    case 'foreign-index':
      return new PageSyncError(
        'STATE_CORRUPT',
        `${NAME}: the key ${JSON.stringify(indexKey)} holds something other than the index of reconcile. It was left untouched. Delete that key, or give this sink another name.`,
      );
    case 'lost-index':
      return lostIndexError(NAME, JSON.stringify(indexKey));
    default:
      return undefined;
  }
}

/**
 * A sink that appends to a Redis stream, exactly once: a page's records and its state are one Lua call. An entry has
 * the fields `data`, the record's JSON, and `key`, which is the same each time that this version is delivered. A
 * delete has `op`, `id` and `key`.
 *
 * It needs Redis 7 or later, or Valkey, and works on Cluster. It never closes the client.
 *
 * @example
 * await lastValueFrom(sync(taps, redisSink(redis, { stream: 'taps', trimAfter: '7d' })));
 */
export function redisSink<T = Untyped>(redis: AnyRedisClient, options: RedisSinkOptions): Sink<T> {
  checkClient(NAME, redis);
  checkOptions(NAME, options, ['stream', 'name', 'trimAfter']);
  const stream = checkName(NAME, 'stream', options.stream);
  const name = checkName(NAME, 'name', options.name ?? stream);
  const keepMs = options.trimAfter === undefined ? undefined : toMilliseconds(NAME, 'trimAfter', options.trimAfter);
  const key = stateKey(redis, stream, name);
  const indexKey = stateKey(redis, stream, `index:${name}`);
  const token = randomBytes(12).toString('base64url');
  let epoch: string | undefined;
  const destination = `the stream ${show(stream)}`;
  let fenced = false;
  /** The head that this instance last read or wrote. */
  let lastHead: string | undefined;
  /** Whether the stream is gone, by the evidence of a state that has no `output` field. The next commit records it. */
  let lossInferred = false;

  async function run(
    verb: string,
    script: Script,
    args: readonly Argument[],
    withIndex: boolean = false,
  ): Promise<Reply> {
    const keys = withIndex ? [stream, key, indexKey] : [stream, key];
    const reply = await evaluate<Reply>(redis, script, keys, args).catch((error: unknown) => {
      throw redisError('SINK_FAILED', `${NAME}: could not ${verb} ${show(stream)}`, error);
    });
    if (reply[0] === 'needs-index') return run(verb, script, args, true);
    const error = stateError(keyPrefixOf(redis) + key, keyPrefixOf(redis) + indexKey, reply);
    if (error) throw error;
    return reply;
  }

  async function runAsOwner(
    verb: string,
    script: Script,
    args: readonly Argument[],
    withIndex?: boolean,
  ): Promise<Reply> {
    if (fenced) throw fencedError(name);
    const reply = await run(verb, script, args, withIndex);
    fenced ||= reply[0] === 'fenced';
    if (fenced) throw fencedError(name);
    return reply;
  }

  /** Runs before the writes, because a full server refuses those until trimming has made room. */
  async function trim(): Promise<void> {
    if (keepMs === undefined || fenced) return;
    await trimAcknowledged(redis, stream, keepMs).catch((error: unknown) => {
      throw redisError('SINK_FAILED', `${NAME}: could not trim ${show(stream)}`, error);
    });
  }

  async function open(context?: OpenContext): Promise<Checkpoint> {
    await trim();
    const known = context?.known;
    // Correctness does not depend on the clock. It lets the newer runner win even where the stored epoch has been lost.
    const args = [epoch ?? String(Date.now()), token, epoch === undefined ? 'take' : '', known?.head ?? ''];
    const [status, hash, output] = await runAsOwner('open', OPEN, args);
    const stored = toCheckpoint(hash);
    const { head, state } = status === 'unchanged' ? known! : stored;
    epoch = stored.epoch;
    lastHead = head;
    lossInferred = output === 'missing' && hasReadRecords(state);
    const { requests } = stored;
    return {
      head,
      state,
      ...((output === 'lost' || lossInferred) && { lost: destination }),
      ...(requests && { requests }),
    };
  }

  const mirrorIndex: SinkIndex = {
    async get(keys) {
      const [, json = '[]'] = await run('read the index of', INDEX_GET, [JSON.stringify(keys)], true);
      const values: (string | false | undefined)[] = JSON.parse(json);
      return keys.map((_, at) => (values[at] === false ? undefined : values[at]));
    },
    async list(cursor, limit) {
      const [, json = '{}'] = await run('read the index of', INDEX_LIST, [cursor ?? '0', String(limit)], true);
      const { keys = [], values = [], next }: { keys?: string[]; values?: string[]; next?: string } = JSON.parse(json);
      return { items: keys.map((rowKey, at) => [rowKey, values[at]!]), cursor: next };
    },
  };

  const sink: Sink<T> = {
    name,
    defaultTimeout: DEFAULT_SINK_TIMEOUT_MS,
    takesDeletes: true,
    destination: { name: stream, client: redis },
    mirrorIndex,
    open,
    async read() {
      const { head, state, requests } = toCheckpoint((await run('read the state of', READ, []))[1]);
      return { head, state, ...(requests && { requests }) };
    },
    async storeRequest(kind, value) {
      await run('send a request to', REQUEST, [REQUEST_FIELD_PREFIX + kind, value]);
    },
    async commit(commit) {
      if (epoch === undefined) await open();
      await trim();
      const record = commit.context?.reset ? 'kept' : lossInferred ? 'lost' : '';
      const args = commitArguments(epoch!, token, record, commit);
      const [status, output] = await runAsOwner('commit to', COMMIT, args, Boolean(commit.index?.size));
      if (status !== 'committed') return 'conflict';
      lastHead = commit.id;
      lossInferred = false;
      if (output === 'lost') commit.context?.report({ lost: destination });
      return 'committed';
    },
    async remove() {
      if (epoch === undefined) await open();
      await runAsOwner('remove the state of', REMOVE, [epoch!, token, lastHead ?? '']);
    },
  };
  return locatedAt({ redis, stream }, withGroupCommit(takingJson(sink)));
}
