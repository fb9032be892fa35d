/*
 * Finds what a command acts on: the one sync of a module, a stream of its `streams`, or a child of that stream.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, InvalidArgumentError } from 'commander';
import { warnedChildren } from '../children/child-resets.js';
import { childrenWithLetters } from '../children/letter-counts.js';
import { childName } from '../children/names.js';
import { mirroredChildren } from '../children/round-mirror.js';
import { checkSink } from '../core/checkpoint/store.js';
import type { Sink } from '../core/contracts/sink.js';
import type { SyncOptions } from '../core/engine/sync.js';
import type { Pipeline } from '../core/pipeline/page.js';
import { hasCode } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import { show } from '../core/values/show.js';
import { peek } from '../ops/read-state.js';
import type { ReplayOptions } from '../ops/replay.js';
import { type Status, readStatus } from '../ops/status.js';
import { type ChildrenStream, type StreamConfig, toStreamConfigs } from '../service/streams.js';
import { type ModuleExports, badModule, moduleCommand, withExports } from './module.js';

/** The flags that pick a target. */
export interface Selection {
  readonly stream?: string | undefined;
  readonly child?: string | undefined;
}

/** One checkpoint that a command acts on. */
export interface Target {
  readonly sink: Sink<Untyped>;
  /** Absent for children, and for a module that exports only a sink. */
  readonly pipeline?: Pipeline<Untyped> | undefined;
  readonly options?: SyncOptions | undefined;
  readonly fix?: ReplayOptions['fix'];
  /** Set if it comes from `streams`, with the name that the stream's factory was given. */
  readonly from?: { readonly stream: StreamConfig; readonly name: string } | undefined;
  /** The parent's id, if it is a child. */
  readonly child?: string | undefined;
}

/** How long a write waits for its turn beside a running service, in milliseconds. */
const BUSY_WAIT = 30_000;

/** Otherwise the last would win, and a command would act on less than it was told to. */
function onlyOnce(value: string, earlier: string | undefined): string {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError('This command takes only one. Run it once for each.');
}

export function withSelectionOptions(command: Command): Command {
  return command
    .option('--stream <name>', 'the stream to act on, if the module exports several', onlyOnce)
    .option('--child <id>', 'only the child of this parent, in a stream with parents', onlyOnce);
}

/** A command that takes a module, `--stream` and `--child`. Its action calls `withTarget`. */
export function streamCommand(name: string, exports: string = 'sink'): Command {
  return withSelectionOptions(moduleCommand(name, exports));
}

/**
 * The module's streams, or those that are named. `undefined` for a module of one sync. One that exports a sink is such
 * a module unless a stream is named, since its `streams` may be something of its own.
 */
export function selectStreams(
  path: string,
  module: ModuleExports,
  names: readonly string[] = [],
): StreamConfig[] | undefined {
  if (names.length === 0 && (module.streams === undefined || typeof module.sink?.open === 'function')) return undefined;
  if (module.streams === undefined) throw badModule(path, 'exports no streams, so leave out --stream.');
  const all = toStreamConfigs(path, module.streams);
  const unknown = names.find((name) => !all.some((stream) => stream.name === name));
  if (unknown !== undefined) throw badModule(path, `has no stream ${show(unknown)}. It has ${namesOf(all)}.`);
  return names.length === 0 ? all : all.filter(({ name }) => names.includes(name));
}

function namesOf(streams: readonly StreamConfig[]): string {
  return streams.map(({ name }) => name).join(', ');
}

function selectStream(
  path: string,
  module: ModuleExports,
  { stream: name, child }: Selection,
): StreamConfig | undefined {
  const streams = selectStreams(path, module, name === undefined ? [] : [name]) ?? [];
  if (streams.length > 1) throw badModule(path, `has several streams. Add --stream with one of ${namesOf(streams)}.`);
  if (child !== undefined && streams[0]?.definition.parents === undefined)
    throw badModule(path, 'has no children there: --child is for a stream with parents.');
  return streams[0];
}

/** A stream's own checkpoint, or that of its slice or child with this name. */
export function targetOf(stream: StreamConfig, name: string = stream.name): Target {
  const { parents, pipeline, options, fix } = stream.definition;
  const isList = parents === undefined && name === stream.name;
  return { sink: stream.sinkFor(name), pipeline: isList ? pipeline : undefined, options, fix, from: { stream, name } };
}

function childTarget(stream: StreamConfig, child: string): Target {
  return { ...targetOf(stream, childName(stream.name, child)), child };
}

export function selectTarget(path: string, module: ModuleExports, selection: Selection): Target {
  const stream = selectStream(path, module, selection);
  if (stream) return selection.child === undefined ? targetOf(stream) : childTarget(stream, selection.child);
  const { sink, pipeline, options, fix } = module;
  if (sink === undefined) throw badModule(path, 'exports no sink. Add "export const sink = ...", or export streams.');
  checkSink(path, sink);
  return { sink, pipeline, options, fix };
}

/** Imports a module, and calls `action` with the target that the flags pick. */
export function withTarget(
  path: string,
  selection: Selection,
  action: (target: Target) => Promise<void>,
): Promise<void> {
  return withExports(path, (module) => action(selectTarget(path, module, selection)));
}

/** The status of a target, with the dead letters of its slices and children counted afresh. */
export function statusOf({ sink, from, child }: Target): Promise<Status> {
  return readStatus(sink, { sinkFor: child === undefined ? from?.stream.sinkFor : undefined });
}

/** The slices and children of a stream that hold dead letters. It does not call the API. */
export async function partsWithLetters(target: Target): Promise<Target[]> {
  const stream = target.from?.stream;
  if (!stream || !(stream.definition.parents ?? stream.definition.backfill)) return [];
  return Object.keys((await statusOf(target)).deadLettersByName ?? {}).map((name) => targetOf(stream, name));
}

async function* readParents(
  owner: string,
  { parents, id, options = {} }: ChildrenStream,
): AsyncIterable<[id: string, parent: unknown]> {
  // Loaded here, so that the other commands start without RxJS.
  const { parentId, parentReader } = await import('../children/parents.js');
  const idOf = parentId(owner, id);
  for await (const parent of parentReader(owner, parents, options)()) yield [idOf(parent), parent];
}

/**
 * The children of a stream with parents, or `undefined` for any other target. No list of them is stored, so it reads
 * the parents from the API, and adds the children that hold dead letters, wait for a reset or use `reconcile`.
 */
export async function childrenOf({ from, child, sink }: Target): Promise<Target[] | undefined> {
  if (from?.stream.definition.parents === undefined || child !== undefined) return undefined;
  const state = await peek(sink);
  const ids = new Set([...childrenWithLetters(state), ...warnedChildren(state), ...mirroredChildren(state)]);
  for await (const [id] of readParents(from.stream.owner, from.stream.definition)) ids.add(id);
  return [...ids].map((id) => childTarget(from.stream, id));
}

/** The pipeline that the flags pick. Of a stream with parents, it is that of `--child`, or else of the first parent. */
export async function selectPipeline(
  path: string,
  module: ModuleExports,
  selection: Selection,
): Promise<{ readonly pipeline: Pipeline<Untyped>; readonly options?: SyncOptions | undefined }> {
  const stream = selectStream(path, module, selection);
  if (!stream) {
    if (!module.pipeline) throw badModule(path, 'exports no pipeline. Add "export const pipeline = ...".');
    return { pipeline: module.pipeline, options: module.options };
  }
  const { definition, owner, name } = stream;
  if (definition.parents === undefined) return definition;
  const { child } = selection;
  for await (const [id, parent] of readParents(owner, definition))
    if (child === undefined || id === child)
      return { pipeline: definition.pipeline(parent), options: definition.options };
  throw badModule(path, `lists no parent${child === undefined ? '' : ` with the id ${show(child)}`} in ${show(name)}.`);
}

/**
 * Runs a command's write. A running service can hold a stream's file, or take the stream back between the command's
 * open and its commit. Nothing has been written then, so it is tried again with a new sink instance.
 */
export async function writeTo<R>({ sink, from }: Target, write: (sink: Sink<Untyped>) => Promise<R>): Promise<R> {
  if (!from) return write(sink);
  const deadline = performance.now() + BUSY_WAIT;
  for (;;) {
    try {
      return await write(from.stream.sinkFor(from.name));
    } catch (error) {
      if (!(hasCode(error, 'FENCED') || hasCode(error, 'LOCKED')) || performance.now() > deadline) throw error;
      await sleep(Math.random() * 200);
    }
  }
}
