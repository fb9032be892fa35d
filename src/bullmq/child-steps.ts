/*
 * A stream with parents, as jobs: the main step reads the parents, and adds one job for each child. Checkpoints have the
 * names that `syncChildren` gives them, so a stream can move between one process and a queue.
 *
 * Children that use `reconcile` are the exception. Their deletes are judged together, at the end of a round, so the main
 * step runs that whole round itself.
 */
import { pipe, tap } from 'rxjs';
import { pendingReset, resetChild, warnedChanges } from '../children/child-resets.js';
import { childWarningChanges } from '../children/child-warnings.js';
import { letterCountChanges } from '../children/letter-counts.js';
import { childName } from '../children/names.js';
import { mirroredChange, mirroredChildren } from '../children/round-mirror.js';
import { Round } from '../children/round.js';
import type { State } from '../core/checkpoint/codec.js';
import type { Sink, StateChanges } from '../core/contracts/sink.js';
import type { Page } from '../core/pipeline/page.js';
import type { Run } from '../core/pipeline/run.js';
import { PageSyncError } from '../core/values/errors.js';
import { parseJson, stringifyJson } from '../core/values/json.js';
import { checkFunction } from '../core/values/options.js';
import type { ChildrenTask } from '../service/task.js';
import { partOptions } from '../supervise/options.js';
import type { ChildData } from './jobs.js';
import { retryIfFenced } from './retry-if-fenced.js';
import { type StepHost, type StepOutcome, syncStep, unlessFenced } from './steps.js';

/** How many jobs are added with one command. */
const BATCH = 500;

/** Ends a child's sync before its first commit. */
const MIRRORED = new PageSyncError('ABORTED', 'The child uses reconcile, so it is synced with all the others.');

function peekRound({ name, sinkFor, storeOf }: ChildrenTask): Promise<State> {
  return storeOf(sinkFor(name)).peek();
}

/** Commits to the state that has the stream's name, where a status finds what the children hold. */
function updateRound(task: ChildrenTask, changesTo: (state: State) => StateChanges): Promise<void> {
  const { name, sinkFor, storeOf, settings } = task;
  return retryIfFenced(name, async () => {
    const round = new Round(name, storeOf(sinkFor(name)), settings.now);
    try {
      await round.begin();
      await round.end({ changes: changesTo(round.state) });
    } finally {
      await round.close();
    }
  });
}

export async function parentsStep(task: ChildrenTask, host: StepHost): Promise<StepOutcome> {
  if (mirroredChildren(await peekRound(task)).length > 0) {
    const round = task.syncAll(task.sinkFor, { ...task.options, signal: host.signal });
    return unlessFenced(round.forEach((progress) => host.report(progress)).then(() => 'synced'));
  }
  await updateRound(task, () => new Map());
  const batch: ChildData[] = [];
  try {
    for await (const parent of task.parents(host.signal)) {
      batch.push({ id: task.idOf(parent), parent: task.fixedParents ? undefined : stringifyJson(parent) });
      if (batch.length === BATCH) await host.addChildren(batch.splice(0));
    }
  } finally {
    // The parents that were read before their list failed are still synced.
    await host.addChildren(batch);
  }
  return 'listed';
}

/** Stores a child's number of dead letters and its open warnings, if they have changed. */
async function noteChild(task: ChildrenTask, id: string, child: State): Promise<void> {
  const changesTo = (round: State): StateChanges =>
    new Map([
      ...letterCountChanges(round, id, child),
      ...warnedChanges(round, id, child),
      ...childWarningChanges(round, childName(task.name, id), child),
    ]);
  if (changesTo(await peekRound(task)).size > 0) await updateRound(task, changesTo);
}

async function resetIfPending(task: ChildrenTask, id: string, sink: Sink<unknown>): Promise<void> {
  const reset = pendingReset(await peekRound(task), id);
  if (!reset) return;
  const changes = await resetChild(task.storeOf(sink), id, reset, task.settings.now());
  await updateRound(task, () => changes);
}

export async function childStep(
  task: ChildrenTask,
  { id, parent: json }: ChildData,
  host: StepHost,
): Promise<StepOutcome> {
  const parent = task.fixedParents ? task.fixedParents.get(id) : json === undefined ? undefined : parseJson(json);
  if (parent === undefined) return 'dropped';
  const own = task.pipelineFor(parent);
  checkFunction('syncWorker', "a child's pipeline", own);
  let state: State | undefined;
  const pipeline = pipe(
    tap((run: Run) => void ({ state } = run)),
    own,
    tap((page: Page<unknown>) => {
      if (page?.mirror) throw MIRRORED;
    }),
  );
  const sink = task.sinkFor(childName(task.name, id));
  const [result] = await Promise.allSettled([
    unlessFenced(
      resetIfPending(task, id, sink).then(() => syncStep(task, pipeline, host, sink, partOptions(task, 'child'))),
    ),
  ]);
  if (result.status === 'rejected' && result.reason === MIRRORED) {
    if (mirroredChildren(await peekRound(task)).length === 0)
      await updateRound(task, () => new Map([mirroredChange(id, parent)]));
    await host.addMain();
    return 'dropped';
  }
  const noted = state && noteChild(task, id, state);
  if (result.status === 'fulfilled') return Promise.resolve(noted).then(() => result.value);
  await Promise.allSettled([noted]);
  throw result.reason;
}
