import type { BackfillOptions } from '../backfill/backfill.js';
import { checkSink } from '../core/checkpoint/store.js';
import type { Sink } from '../core/contracts/sink.js';
import type { SyncOptions } from '../core/engine/sync.js';
import type { Pipeline } from '../core/pipeline/page.js';
import { PageSyncError } from '../core/values/errors.js';
import type { Fields, Untyped } from '../core/values/field.js';
import {
  type Duration,
  MAX_TIMER_MS,
  badOption,
  checkFunction,
  checkOptions,
  toMilliseconds,
} from '../core/values/options.js';
import { show } from '../core/values/show.js';
import type { ReplayOptions } from '../ops/replay.js';

/** What every stream has. A duration may be any string, as TypeScript widens `'30s'` in an exported object. */
export interface StreamSettings<T = Untyped> {
  /** Makes a new sink instance on every call. It gets the stream's name, or that of a slice or a child. */
  readonly sink: (name: string) => Sink<T>;
  /** The time between one run and the next, of at most 24 days. Default: the stream runs once. */
  readonly every?: Duration | (string & {}) | undefined;
  /** The lag past which the stream is not ready. Default: no limit. */
  readonly maxLag?: Duration | (string & {}) | undefined;
  /** The options of `sync`. Default: none. */
  readonly options?: Omit<SyncOptions, 'signal'> | undefined;
  /** Corrects a record for `pagesync dead-letters replay`. Default: none. */
  readonly fix?: ReplayOptions<T>['fix'];
  /** For `syncWorker` alone: after this many pages, a job goes back to the queue. Default: no limit. */
  readonly pagesPerJob?: number | undefined;
}

/** A stream that is one list. */
export interface ListStream<T = Untyped> extends StreamSettings<T> {
  readonly pipeline: Pipeline<T>;
  /** A range to backfill before the first poll. Default: none. */
  readonly backfill?: Pick<BackfillOptions, 'since' | 'until' | 'concurrency' | 'slices'> | undefined;
  readonly parents?: undefined;
}

/** A stream that is one list for each parent, as in `syncChildren`. */
export interface ChildrenStream<P = Untyped, T = Untyped> extends StreamSettings<T> {
  readonly parents: Pipeline<P> | readonly P[];
  /** What identifies a parent for good. Default: the parent itself, a string or a number. */
  readonly id?: Fields<P> | (string & {}) | readonly string[] | undefined;
  readonly pipeline: (parent: P) => Pipeline<T>;
  /** How many children are walked at once, from 1 to 1,000. Default: 4. */
  readonly concurrency?: number | undefined;
  readonly backfill?: undefined;
}

export type Stream = ListStream | ChildrenStream;

/** The syncs of one integration, by name. */
export type Streams = Readonly<Record<string, Stream>>;

/** A stream whose shape has been checked. Durations are in milliseconds. */
export interface StreamConfig {
  readonly name: string;
  /** What an error about its options begins with. */
  readonly owner: string;
  readonly definition: Stream;
  readonly every: number | undefined;
  readonly maxLag: number | undefined;
  /** Calls the factory, and checks what it made. */
  readonly sinkFor: (name: string) => Sink<Untyped>;
}

const SHARED = ['pipeline', 'sink', 'every', 'maxLag', 'options', 'fix', 'pagesPerJob'] as const;

function toPeriod(owner: string, option: string, value: StreamSettings['every'], max: number): number | undefined {
  if (value === undefined) return undefined;
  const ms = toMilliseconds(owner, option, value as Duration);
  if (ms > 0 && ms <= max) return ms;
  throw badOption(owner, option, max === Infinity ? 'more than 0' : 'more than 0 and at most 24d', value);
}

function checkShape(owner: string, stream: Stream): void {
  if (typeof stream !== 'object' || stream === null)
    throw new PageSyncError('BAD_OPTIONS', `${owner} must be an object with a pipeline and a sink.`);
  if (stream.parents === undefined) {
    checkOptions(owner, stream, [...SHARED, 'backfill', 'parents']);
    if (stream.backfill !== undefined)
      checkOptions(`${owner}: backfill`, stream.backfill, ['since', 'until', 'concurrency', 'slices']);
  } else {
    if (stream.backfill !== undefined) {
      const message = `${owner}: a stream with parents takes no backfill. Each child's first walk reads its history, from options.since if that is set.`;
      throw new PageSyncError('BAD_OPTIONS', message);
    }
    checkOptions(owner, stream, [...SHARED, 'parents', 'id', 'concurrency', 'backfill']);
  }
  checkFunction(owner, 'pipeline', stream.pipeline);
  checkFunction(owner, 'sink, as in (name) => redisSink(redis, { stream, name }),', stream.sink);
  if (stream.fix !== undefined) checkFunction(owner, 'fix', stream.fix);
}

/** Checks a stream's shape. The values of `options`, `backfill` and `parents` are checked by whoever runs it. */
export function toStreamConfig(
  caller: string,
  name: string,
  definition: Stream,
  noun: string = 'stream',
): StreamConfig {
  const owner = `${caller}: the ${noun} ${show(name)}`;
  if (name === '') throw badOption(caller, "a stream's name", 'a string that is not empty', name);
  checkShape(owner, definition);
  return {
    name,
    owner,
    definition,
    every: toPeriod(owner, 'every', definition.every, MAX_TIMER_MS),
    maxLag: toPeriod(owner, 'maxLag', definition.maxLag, Infinity),
    sinkFor(sinkName) {
      const sink = definition.sink(sinkName);
      checkSink(owner, sink);
      return sink;
    },
  };
}

export function toStreamConfigs(caller: string, streams: Streams): StreamConfig[] {
  const entries = typeof streams === 'object' && !Array.isArray(streams) ? Object.entries(streams ?? {}) : [];
  if (entries.length === 0) {
    const message = `${caller}: streams must be an object with at least one stream under its name, as in { orders: { pipeline, sink } }.`;
    throw new PageSyncError('BAD_OPTIONS', message);
  }
  return entries.map(([name, definition]) => toStreamConfig(caller, name, definition));
}
