import type { State } from '../core/checkpoint/codec.js';
import { Store, checkSink } from '../core/checkpoint/store.js';
import { updateState, withStore } from '../core/checkpoint/update.js';
import type { Sink } from '../core/contracts/sink.js';
import { checkFlag, checkFunction, checkOptions } from '../core/values/options.js';
import { type Bound, toPoint } from '../core/values/time.js';
import { peek } from './read-state.js';
import { type ResetPlan, type ResetResult, planReset } from '../core/reset/plan.js';
import { checkHasFloor, withParts } from './reset-parts.js';

export type { ResetResult, ResetSpan } from '../core/reset/plan.js';
export type { ResetRecord } from '../core/reset/record.js';

export interface ResetOptions {
  /** The new floor: a time, or a value of a sequence. Default: none, so the next run starts from the beginning. */
  readonly to?: Bound | undefined;
  /** Lets the next run's pipeline differ from the stored fingerprint. Without `to`, the floor is kept. Default: false. */
  readonly accept?: boolean | undefined;
  /** Only says what would happen. It changes nothing and fences nobody. Default: false. */
  readonly dryRun?: boolean | undefined;
  /** The clock, in epoch milliseconds. Default: `Date.now`. */
  readonly now?: (() => number) | undefined;
}

const NAME = 'resetState';

/**
 * Moves a stream, in one commit: to the start, to a time, or on to a changed pipeline. Delivered records and dead
 * letters stay. A reset to the start or to a time also repairs a state whose keys are damaged.
 *
 * Under the name of a `syncChildren`, it reaches only the children that hold a warning which takes a reset to clear.
 *
 * It opens the sink, so every older sink instance of that name is fenced. A reset that is refused fences nobody.
 *
 * @example
 * const { effects } = await resetState(sink, { to: '2024-01-10T00:00:00Z', dryRun: true });
 */
export async function resetState(sink: Sink<never>, options: ResetOptions = {}): Promise<ResetResult> {
  checkSink(NAME, sink);
  checkOptions(NAME, options, ['to', 'accept', 'dryRun', 'now']);
  const { now = Date.now } = options;
  checkFunction(NAME, 'now', now);
  const to = options.to === undefined ? undefined : toPoint(NAME, 'to', options.to);
  const accept = checkFlag(NAME, 'accept', options.accept);
  const dryRun = checkFlag(NAME, 'dryRun', options.dryRun);

  const plan = (state: State): ResetPlan => {
    if (to) checkHasFloor(state);
    return withParts(state, planReset(state, to, accept, now()));
  };
  const preview = plan(await peek(sink));
  if (dryRun) return preview.result;
  const { result } = await withStore(new Store(sink), (store) => updateState(store, plan));
  return { ...result, applied: true };
}
