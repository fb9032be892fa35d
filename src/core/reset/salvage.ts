import { type Identity, type State, readMeta, unlessCorrupt } from '../checkpoint/codec.js';
import { type Walk, readWalk } from '../checkpoint/walk.js';
import { type Mark, pointOn, readMark } from '../checkpoint/watermark.js';
import { deadLetterKeys, readDeadLetter } from '../engine/dead-letters.js';
import { type Point, parsePoint } from '../values/time.js';
import { readReset } from './record.js';

/** What can still be read of a state that may be damaged. */
export interface Salvaged {
  readonly identity: Identity | undefined;
  readonly mark: Mark | undefined;
  readonly walk: Walk | undefined;
  /** The highest time that the sink has had. It is above the watermark while a run catches up after a reset. */
  readonly reached: Point | undefined;
  /** Whether it is unknown how far the stream had come. */
  readonly damaged: boolean;
  /** The keys of the dead letters that cannot be read. They stop every run. */
  readonly brokenLetters: ReadonlySet<string>;
}

export function salvage(state: State): Salvaged {
  const whole = unlessCorrupt(() => [readMeta(state), readMark(state), readWalk(state)]);
  const mark = unlessCorrupt(() => readMark(state));
  const watermark = pointOn(mark, mark?.watermark);
  const earlier = parsePoint(unlessCorrupt(() => readReset(state))?.watermarkBefore, {});
  const wasFurther =
    typeof earlier !== 'string' &&
    (!watermark || (watermark.scale === earlier.scale && watermark.ticks < earlier.ticks));
  return {
    identity: unlessCorrupt(() => readMeta(state))?.identity,
    mark,
    walk: unlessCorrupt(() => readWalk(state)),
    reached: wasFurther ? earlier : watermark,
    damaged: whole === undefined,
    brokenLetters: new Set(deadLetterKeys(state).filter((key) => !unlessCorrupt(() => readDeadLetter(state, key)))),
  };
}
