import { randomUUID } from 'node:crypto';
import type { Job, JobsOptions, Queue } from 'bullmq';
import type { Slice } from '../backfill/plan.js';
import { childName } from '../children/names.js';

/** What `syncWorker` uses of a BullMQ `Queue`, on any backend. */
export interface SyncQueue extends Pick<
  Queue,
  | 'name'
  | 'qualifiedName'
  | 'defaultJobOptions'
  | 'add'
  | 'addBulk'
  | 'getJob'
  | 'getDeduplicationJobId'
  | 'upsertJobScheduler'
> {
  readonly opts: { readonly connection: unknown; readonly prefix?: string | undefined };
}

/** The version of `StepData`. A worker leaves jobs of any other version to newer workers. */
export const JOB_FORMAT = 1;
/** The version of a child's job, which a worker that knows only the first would take for the main step. */
export const CHILD_JOB_FORMAT = 2;

/** A child to sync. `parent` is JSON, and absent if the parents are an array, which every worker has. */
export interface ChildData {
  readonly id: string;
  readonly parent?: string | undefined;
}

/** The data of the jobs that workers add, which are called steps. Every other job is a trigger. */
export interface StepData {
  readonly pagesync: number;
  /** Times are nanoseconds since 1970, as decimal text. Absent for the main step. */
  readonly slice?: { readonly id: string; readonly since: string; readonly until: string };
  readonly child?: ChildData;
  /** The id of the trigger that it is linked to just after it is added. A quick worker can start it before that. */
  readonly trigger?: string | undefined;
}

/** A step to add, unless the queue has an unfinished one with the same deduplication id. */
export interface JobStep {
  readonly data: StepData;
  readonly deduplication: NonNullable<JobsOptions['deduplication']>;
}

const ID_PREFIX = 'pagesync-';
const KEPT_JOBS = 1000;

/** The queue's `defaultJobOptions` override these. */
const JOB_DEFAULTS: JobsOptions = {
  attempts: 5,
  backoff: { type: 'exponential', delay: 1000 },
  removeOnComplete: KEPT_JOBS,
  removeOnFail: KEPT_JOBS,
};

/** A step's failure is recorded on its trigger, which goes on waiting for the other steps. */
function stepOptions(queue: SyncQueue, jobId: string): JobsOptions {
  const onFailure = {
    ignoreDependencyOnFailure: true,
    continueParentOnFailure: false,
    failParentOnFailure: false,
    removeDependencyOnFailure: false,
  };
  return { ...JOB_DEFAULTS, ...queue.defaultJobOptions, ...onFailure, jobId };
}

export function mainJob(task: string): JobStep {
  return { data: { pagesync: JOB_FORMAT }, deduplication: { id: `pagesync-main-${task}`, keepLastIfActive: true } };
}

export function sliceJob({ id, since, until }: Slice): JobStep {
  return {
    data: { pagesync: JOB_FORMAT, slice: { id, since: String(since), until: String(until) } },
    deduplication: { id: `pagesync-slice-${id}` },
  };
}

export function childJob(task: string, child: ChildData): JobStep {
  return {
    data: { pagesync: CHILD_JOB_FORMAT, child },
    deduplication: { id: `pagesync-child-${childName(task, child.id)}` },
  };
}

/** The options of a scheduled trigger. BullMQ would keep every one of them for good. */
export function triggerOptions({
  defaultJobOptions: given,
}: SyncQueue): Pick<JobsOptions, 'removeOnComplete' | 'removeOnFail'> {
  return { removeOnComplete: given?.removeOnComplete ?? KEPT_JOBS, removeOnFail: given?.removeOnFail ?? KEPT_JOBS };
}

/**
 * Makes a step the child of a trigger, unless it has a parent already. BullMQ refuses `parent` beside `deduplication`,
 * but it links an existing job that is added again under its own id. Returns whether it did.
 */
async function linkToTrigger(queue: SyncQueue, stepId: string, triggerId: string): Promise<boolean> {
  // The ids that BullMQ gives are integers, which it does not take as a jobId.
  const step = stepId.startsWith(ID_PREFIX) ? await queue.getJob(stepId) : undefined;
  if (!step || step.parentKey) return false;
  const parent = { id: triggerId, queue: queue.qualifiedName };
  // It is refused if another trigger was quicker, or this one has been removed. The step runs all the same.
  return queue.add(step.name, step.data, { ...stepOptions(queue, stepId), parent }).then(
    () => true,
    () => false,
  );
}

/**
 * Stops a trigger from waiting for newly linked steps that have ended, and returns the reasons of those that failed.
 * BullMQ tells a parent nothing of a step that failed before the link or, on PostgreSQL, that ended during it.
 */
async function unlinkEnded(queue: SyncQueue, stepIds: readonly string[], triggerId: string): Promise<string[]> {
  const steps = await Promise.all(stepIds.map((id) => queue.getJob(id)));
  const ended = steps.filter((step): step is Job => Boolean(step?.finishedOn));
  if (ended.length === 0) return [];
  // On PostgreSQL, removing a dependency that has been resolved would count it off twice.
  const awaited = new Set((await (await queue.getJob(triggerId))?.getDependencies())?.unprocessed);
  const unreported = ended.filter(({ id }) => awaited.has(`${queue.qualifiedName}:${id}`));
  const failed = await Promise.all(unreported.map((step) => step.isFailed()));
  await Promise.allSettled(unreported.map((step) => step.removeChildDependency()));
  return unreported.filter((_, index) => failed[index]).map(({ failedReason }) => failedReason);
}

/** Adds steps of a task, as children of the trigger if there is one. Returns the reasons of those that have failed already. */
export async function addSteps(
  queue: SyncQueue,
  task: string,
  steps: readonly JobStep[],
  triggerId: string | undefined,
): Promise<string[]> {
  const jobs: Job[] = await queue.addBulk(
    steps.map(({ data, deduplication }) => ({
      name: task,
      data: { ...data, trigger: triggerId },
      opts: { ...stepOptions(queue, ID_PREFIX + randomUUID()), deduplication },
    })),
  );
  if (triggerId === undefined) return [];
  const ids = jobs.map(({ id }) => String(id));
  const isLinked = await Promise.all(ids.map((id) => linkToTrigger(queue, id, triggerId)));
  const linked = ids.filter((_, index) => isLinked[index]);
  return unlinkEnded(queue, linked, triggerId);
}

async function unfinishedMain(queue: SyncQueue, task: string): Promise<Job<StepData> | undefined> {
  const id = await queue.getDeduplicationJobId(mainJob(task).deduplication.id);
  return id ? queue.getJob(id) : undefined;
}

export async function isMainActive(queue: SyncQueue, task: string): Promise<boolean> {
  return (await (await unfinishedMain(queue, task))?.isActive()) ?? false;
}

/**
 * A main step that is added while another is active is held back by BullMQ, and gets a job with no parent when that one
 * ends. This links such a job to the trigger that it was added for. Gives the reasons as `addSteps` does, or `undefined`
 * if there is no such job.
 */
export async function linkHeldMain(queue: SyncQueue, task: string, triggerId: string): Promise<string[] | undefined> {
  const step = await unfinishedMain(queue, task);
  if (step?.data.trigger !== triggerId || !(await linkToTrigger(queue, step.id!, triggerId))) return undefined;
  return unlinkEnded(queue, [step.id!], triggerId);
}

/** Links a slice or a child that has started before the step that added it could, so that its failure reaches the trigger. */
export async function linkEarlyStep(queue: SyncQueue, step: Job<StepData>): Promise<void> {
  if (step.parentKey || !(step.data.slice ?? step.data.child)) return;
  const triggerId = await triggerOf(queue, step);
  if (triggerId !== undefined) await linkToTrigger(queue, step.id!, triggerId);
}

/** The id of the trigger that waits for a step, or is about to. The step is read again, as the link may be newer than it. */
export async function triggerOf(queue: SyncQueue, step: Job<StepData>): Promise<string | undefined> {
  const linked = (await queue.getJob(step.id!))?.parent?.id;
  if (linked !== undefined || step.data.trigger === undefined) return linked;
  const trigger = await queue.getJob(step.data.trigger);
  return trigger?.finishedOn ? undefined : trigger?.id;
}
