import { type Observable, pipe, tap } from 'rxjs';
import { type BackfillRequest, toBackfillRequest } from '../backfill/request.js';
import { readPlan } from '../backfill/plan.js';
import { parentId, parentReader } from '../children/parents.js';
import type { ChildrenProgress } from '../children/child-runner.js';
import { syncChildren } from '../children/syncChildren.js';
import type { State } from '../core/checkpoint/codec.js';
import { readMark } from '../core/checkpoint/watermark.js';
import type { Sink } from '../core/contracts/sink.js';
import { SYNC_OPTIONS, type SyncOptions } from '../core/engine/sync.js';
import type { Pipeline } from '../core/pipeline/page.js';
import type { Run } from '../core/pipeline/run.js';
import type { Untyped } from '../core/values/field.js';
import { checkFunction, checkOptions, toCount } from '../core/values/options.js';
import { readReset } from '../core/reset/record.js';
import { type SharedConfig, toConcurrency, toSharedConfig } from '../supervise/options.js';
import type { StreamConfig } from './streams.js';

interface CommonTask extends SharedConfig<Untyped> {
  readonly pagesPerJob: number;
}

export interface ListTask extends CommonTask {
  readonly kind: 'list';
  readonly pipeline: Pipeline<Untyped>;
  readonly backfill: { readonly request: BackfillRequest; readonly concurrency: number } | undefined;
}

export interface ChildrenTask extends CommonTask {
  readonly kind: 'children';
  readonly parents: (signal?: AbortSignal) => Iterable<unknown> | AsyncIterable<unknown>;
  /** The parents by id, if they are an array, which every process has. */
  readonly fixedParents: ReadonlyMap<string, unknown> | undefined;
  readonly idOf: (parent: unknown) => string;
  readonly pipelineFor: (parent: Untyped) => Pipeline<Untyped>;
  /** `syncChildren` for this stream. `onRun` is told of each run of a child. */
  syncAll(
    sinkFor: (name: string) => Sink<Untyped>,
    options: SyncOptions,
    onRun?: (run: Run) => void,
  ): Observable<ChildrenProgress>;
}

/** A stream whose options have all been checked, as `runStreams` and `syncWorker` run it. */
export type Task = ListTask | ChildrenTask;

/** The options of `sync` that a stream takes. Whoever runs it owns the signal. */
export const STREAM_OPTIONS = SYNC_OPTIONS.filter((option) => option !== 'signal');

export function toTask({ name, owner, definition, sinkFor }: StreamConfig): Task {
  const { options = {}, pagesPerJob = Infinity } = definition;
  checkOptions(owner, options, STREAM_OPTIONS);
  const common = {
    ...toSharedConfig(owner, name, sinkFor, options),
    pagesPerJob: toCount(owner, 'pagesPerJob', pagesPerJob, 1),
  };
  if (definition.parents !== undefined) {
    const { parents, id, pipeline: pipelineFor, concurrency } = definition;
    if (concurrency !== undefined) toConcurrency(owner, 'concurrency', concurrency);
    const idOf = parentId(owner, id);
    return {
      ...common,
      kind: 'children',
      parents: parentReader(owner, parents, options),
      fixedParents: Array.isArray(parents) ? new Map(parents.map((parent) => [idOf(parent), parent])) : undefined,
      idOf,
      pipelineFor,
      syncAll(sinks, given, onRun) {
        const watched = (parent: Untyped): Pipeline<Untyped> => {
          const pipeline = pipelineFor(parent);
          checkFunction(owner, "a child's pipeline", pipeline);
          return pipe(tap<Run>(onRun), pipeline);
        };
        return syncChildren(parents, watched, sinks, { ...given, name, id, concurrency });
      },
    };
  }
  const list = { ...common, kind: 'list', pipeline: definition.pipeline } as const;
  if (definition.backfill === undefined) return { ...list, backfill: undefined };
  const { since, until, concurrency = 4, slices = concurrency } = definition.backfill;
  toConcurrency(owner, 'backfill.concurrency', concurrency);
  return { ...list, backfill: { request: toBackfillRequest(owner, since, until, slices), concurrency } };
}

/**
 * The range to backfill. After a reset to a time it starts there, whatever the stream's `since` is: that is what the
 * operator was told, and `backfill` would refuse to start before it.
 */
export function requestAfterReset(state: State, request: BackfillRequest): BackfillRequest {
  const action = readReset(state)?.action;
  if (action === undefined || action === 'start') return request;
  const mark = readMark(state);
  const since = readPlan(state)?.since ?? (mark?.scale === 'time' ? mark.floor : undefined) ?? request.since;
  return { ...request, since, until: request.until !== undefined && request.until < since ? undefined : request.until };
}
