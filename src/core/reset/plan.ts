import {
  BACKFILL_KEY,
  type Identity,
  type State,
  decodeState,
  metaChange,
  readMeta,
  unlessCorrupt,
} from '../checkpoint/codec.js';
import type { CheckpointKey } from '../checkpoint/keys.js';
import { readWarnings } from '../checkpoint/open-warnings.js';
import { type Walk, readWalk, walkChange } from '../checkpoint/walk.js';
import { type Mark, markChange, pointOn, readMark } from '../checkpoint/watermark.js';
import type { StateChanges } from '../contracts/sink.js';
import { SeenVersions } from '../dedupe/seen.js';
import { DEAD_LETTER_PREFIX } from '../engine/dead-letters.js';
import { PageSyncError } from '../values/errors.js';
import { type Point, formatPoint, fromMilliseconds } from '../values/time.js';
import { type ResetRecord, resetChange } from './record.js';
import { type Salvaged, salvage } from './salvage.js';
import { isMirrorKey, mirrorAfterAccept, mirrorAfterReset } from './mirror.js';
import { MIRROR_KEY } from '../checkpoint/mirror.js';

/** A range of record times or sequence values. A missing end is open. */
export interface ResetSpan {
  readonly from: string | number | undefined;
  readonly to: string | number | undefined;
}

export interface ResetResult extends ResetRecord {
  /** False for a dry run. */
  readonly applied: boolean;
  /** The records that the sink has had and will get again, if any. */
  readonly deliveredAgain: ResetSpan | undefined;
  /** The range that was not settled and will now never be read, if any. */
  readonly skipped: ResetSpan | undefined;
  /** The same and all other consequences, in sentences. */
  readonly effects: readonly string[];
}

/** The commit that makes a reset, and what it means. */
export interface ResetPlan {
  readonly changes: StateChanges;
  readonly result: ResetResult;
}

const NAME = 'resetState';

/** What one kind of reset does. */
interface ResetAction {
  readonly changes: StateChanges;
  readonly identity?: Identity | undefined;
  readonly floor?: Point | undefined;
  readonly deliveredAgain?: ResetSpan | undefined;
  readonly skipped?: ResetSpan | undefined;
  readonly effects: readonly (string | false | undefined)[];
}

function isFeed(walk: Walk | undefined): boolean {
  return (walk?.nextSyncToken ?? walk?.syncToken) !== undefined;
}

function isBackfilling(state: State): boolean {
  return (
    state.has(BACKFILL_KEY) &&
    !unlessCorrupt(() => decodeState<{ done?: boolean }>(state, BACKFILL_KEY, () => true))?.done
  );
}

function spanOf(mark: Mark | undefined, from: bigint | undefined, to: bigint | undefined): ResetSpan {
  const [low, high] = [from, to].map((ticks) => pointOn(mark, ticks));
  return { from: low && formatPoint(low), to: high && formatPoint(high) };
}

/** Deletes every key but the dead letters and the mirror's. */
function deleteProgress(state: State, { brokenLetters }: Salvaged, to?: Point): [string, string | null][] {
  const isKept = (key: string): boolean =>
    key.startsWith(DEAD_LETTER_PREFIX) ? !brokenLetters.has(key) : isMirrorKey(state, key);
  const deletes = [...state.keys()].filter((key) => !isKept(key)).map((key): [string, null] => [key, null]);
  return [...deletes, ...mirrorAfterReset(state, to)];
}

function losses(state: State, { walk, damaged, brokenLetters }: Salvaged): (string | false)[] {
  return [
    brokenLetters.size > 0 && `${brokenLetters.size} damaged dead letter(s) will be deleted.`,
    damaged && 'The state is damaged, so how far the stream had come is unknown.',
    isFeed(walk) && "The feed's sync token is dropped. Deletes that it has not brought yet will be missed.",
    state.has(MIRROR_KEY) &&
      "reconcile's index keeps its ids, so a row that has gone is still deleted, unless it lies before the new start.",
  ];
}

function toStart(state: State, salvaged: Salvaged): ResetAction {
  const { walk, reached, damaged } = salvaged;
  const any = damaged || walk !== undefined || reached !== undefined || state.has(BACKFILL_KEY);
  const deliveredAgain = any ? { from: undefined, to: reached && formatPoint(reached) } : undefined;
  const upTo = deliveredAgain?.to === undefined ? '' : ` up to ${deliveredAgain.to}`;
  return {
    changes: new Map(deleteProgress(state, salvaged)),
    deliveredAgain,
    effects: [
      "The next run starts from the beginning, or from sync's since.",
      deliveredAgain && `Every record${upTo} that the API still lists will be delivered again.`,
      ...losses(state, salvaged),
    ],
  };
}

function checkFits({ identity, mark }: Salvaged, to: Point): void {
  const refuse = (message: string): never => {
    throw new PageSyncError('BAD_OPTIONS', `${NAME}: ${message} If the pipeline has changed, add accept (--accept).`);
  };
  if (mark?.scale && mark.scale !== to.scale)
    refuse(
      `to (${formatPoint(to)}) is a ${to.scale}, but the stored floor is a ${mark.scale}. Give one like ${formatPoint({ scale: mark.scale, ticks: mark.floor ?? 0n })}.`,
    );
  if (identity && !mark?.scale && !identity.dedupeByWatermark?.includes('"time":'))
    refuse('this stream has no floor to move, as its pipeline has no dedupeByWatermark({ time }).');
}

function toTime(state: State, salvaged: Salvaged, to: Point, accept: boolean, now: number): ResetAction {
  if (!accept) checkFits(salvaged, to);
  const after: Mark = { scale: to.scale, floor: to.ticks };
  const { mark, walk, reached, damaged } = salvaged;
  const scale = reached?.scale ?? mark?.scale;
  // A backfill's slices keep their progress under other names.
  const comparable = !damaged && !isBackfilling(state) && (scale ? scale === to.scale : !walk?.touched);
  const floor = comparable && mark?.scale === to.scale ? mark.floor : undefined;
  const watermark = comparable ? reached?.ticks : undefined;
  const repeats = !comparable || (watermark !== undefined && watermark >= to.ticks);
  const deliveredAgain = repeats ? spanOf(after, to.ticks, watermark) : undefined;
  const skipped = floor === undefined || floor < to.ticks ? spanOf(after, floor, to.ticks) : undefined;
  const range = (span: ResetSpan): string =>
    span.from === undefined
      ? `before ${span.to}`
      : `from ${span.from} ${span.to === undefined ? 'on' : `to ${span.to}`}`;
  return {
    changes: new Map([...deleteProgress(state, salvaged, to), markChange(after)]),
    identity: accept ? undefined : salvaged.identity,
    floor: to,
    deliveredAgain,
    skipped,
    effects: [
      `The next run starts at ${formatPoint(to)}.`,
      deliveredAgain ? `Records ${range(deliveredAgain)} will be delivered again.` : 'Nothing is delivered again.',
      skipped ? `Records ${range(skipped)} that have not been delivered will be SKIPPED.` : 'Nothing is skipped.',
      to.scale === 'time' &&
        to.ticks > fromMilliseconds(now) &&
        'That time is in the future, so every change until then will be SKIPPED too.',
      ...losses(state, salvaged),
    ],
  };
}

/** What describes the API as it was before the change that is accepted. */
const ACCEPTED_KEYS: readonly CheckpointKey[] = ['warnings', 'witnesses', 'sample'];

function acceptChange(state: State): ResetAction {
  // What is kept has to be whole, so here damage is an error.
  if (!readMeta(state))
    throw new PageSyncError('BAD_OPTIONS', `${NAME}: the sink has no state, so no change to accept. Check its name.`);
  const [mark, walk] = [readMark(state), readWalk(state)];
  const remembered = new SeenVersions(state).size;
  const unfinished = walk !== undefined && walk.stage !== 'done';
  const open = unlessCorrupt(() => readWarnings(state)) ?? [];
  const changes = new Map<string, string | null>(
    ACCEPTED_KEYS.filter((key) => state.has(key)).map((key) => [key, null]),
  );
  for (const change of mirrorAfterAccept(state)) changes.set(...change);
  // Another paginator would misread the position, and another order or filter the span that was covered.
  if (unfinished) changes.set(...walkChange({ ...walk, stage: 'lost', position: undefined, loop: undefined }));
  if (mark)
    changes.set(
      ...markChange({
        ...mark,
        coverage: undefined,
        horizon: undefined,
        doubt: undefined,
        clock: undefined,
        watermarkSeenLocally: undefined,
        watermarkSeenAt: undefined,
      }),
    );

  const { order, edge } = mark?.coverage ?? {};
  let deliveredAgain: ResetSpan | undefined;
  if (unfinished && walk.touched && !mark) deliveredAgain = spanOf(mark, undefined, undefined);
  if (order === 'desc' && edge !== undefined) deliveredAgain = spanOf(mark, edge, mark?.watermark);
  const floor = pointOn(mark, mark?.floor);
  return {
    changes,
    floor,
    deliveredAgain,
    effects: [
      "The next run's pipeline is taken as this stream's fingerprint.",
      open.length > 0 && `The open warnings are cleared: ${open.map(({ code }) => code).join(', ')}.`,
      floor &&
        `The floor stays at ${formatPoint(floor)}. Older records that only the new pipeline reads will be SKIPPED.`,
      isFeed(walk) && "The feed's sync token is kept. If it belongs to the old query, reset to the start instead.",
      unfinished && 'The unfinished walk loses its position and begins again.',
      deliveredAgain &&
        `What that walk has delivered${mark ? ` from ${deliveredAgain.from} to ${deliveredAgain.to}` : ''} will be delivered again.`,
      remembered > 0 &&
        `If id, time or version has changed, the ${remembered} newest version(s) will be delivered again.`,
    ],
  };
}

/** The changes of a reset and what they mean. It has no effect of its own. */
export function planReset(state: State, to: Point | undefined, accept: boolean, now: number): ResetPlan {
  const salvaged = salvage(state);
  const action = to
    ? toTime(state, salvaged, to, accept, now)
    : accept
      ? acceptChange(state)
      : toStart(state, salvaged);
  const floorBefore = pointOn(salvaged.mark, salvaged.mark?.floor);
  const record: ResetRecord = {
    at: new Date(now).toISOString(),
    action: to ? 'time' : accept ? 'accept' : 'start',
    floor: action.floor && formatPoint(action.floor),
    floorBefore: floorBefore && formatPoint(floorBefore),
    watermarkBefore: salvaged.reached && formatPoint(salvaged.reached),
  };
  const { deliveredAgain, skipped, effects } = action;
  return {
    changes: new Map([...action.changes, resetChange(record), metaChange(now, action.identity)]),
    result: {
      ...record,
      applied: false,
      deliveredAgain,
      skipped,
      effects: effects.filter((effect) => typeof effect === 'string'),
    },
  };
}
