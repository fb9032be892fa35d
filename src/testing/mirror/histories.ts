import * as fc from 'fast-check';
import type { ApiEvent } from '../api/events.js';
import type { ApiSettings } from '../api/options.js';
import { DAY } from '../api/times.js';

/** Something that happens to the API, beyond an `ApiEvent`. `row` counts as it does there. */
export type MirrorApiEvent =
  /** The row that was deleted last comes back as it was. */
  | { readonly type: 'return' }
  /** A row goes back to its version before, with that version's time. */
  | { readonly type: 'revert'; readonly row: number }
  /** `restore` brings the whole list back to the last `backup`, or else to the start. */
  | { readonly type: 'backup' | 'restore' }
  /** The next request is answered from the list as it was before its last change, as by a replica that lags. */
  | { readonly type: 'stale' }
  /** While it is `on`, every other row is hidden, as by a lost permission. `confirm` finds them gone too. */
  | { readonly type: 'hide'; readonly on: boolean }
  /** While it is `on`, a first page has its token under another name, so that a walk ends there. Only with cursors. */
  | { readonly type: 'loseToken'; readonly on: boolean };

/** Something that happens to the sync, or that is done to it. */
export type MirrorProcessEvent =
  /** A run starts if there is none, and makes so many requests, commits and confirms, or goes to its end. */
  | { readonly type: 'proceed'; readonly steps: number }
  | { readonly type: 'finish' }
  /** The process dies: at once, or just after its next commit has been applied. */
  | { readonly type: 'crash'; readonly afterCommit: boolean }
  /** Another process takes over, and makes a whole run. */
  | { readonly type: 'rival' }
  /** The store loses its last commits, as in a failover. */
  | { readonly type: 'loseCommits'; readonly count: number }
  | { readonly type: 'requestScan' | 'releaseDeletes' | 'reset' };

export type MirrorEvent = ApiEvent | MirrorApiEvent | MirrorProcessEvent;

/** One test case of `mirrorsSource`. It is plain JSON. */
export interface MirrorHistory {
  /** The age, in milliseconds, of each record that the list starts with. */
  readonly rows: readonly number[];
  /** They begin after a first run, which fills the index, unless `fresh` is set. */
  readonly events: readonly MirrorEvent[];
  readonly fresh?: boolean | undefined;
  /** Unless the API has its own. Default: 2, as for `prefetch`. */
  readonly pageSize?: number | undefined;
  readonly prefetch?: number | undefined;
}

const AGES = [0, 1, 1000, 120_000, 3_600_000, 2 * DAY];

type MirrorChoice = readonly [weight: number, events: fc.Arbitrary<readonly MirrorEvent[]>];

function one(
  weight: number,
  type: MirrorEvent['type'],
  fields: Record<string, fc.Arbitrary<unknown>> = {},
): MirrorChoice {
  const event = fc.record({ type: fc.constant(type), ...fields }, { noNullPrototype: true });
  return [weight, event.map((made) => [made as MirrorEvent])];
}

function choicesFor({ style, tokens, times, body }: ApiSettings): MirrorChoice[] {
  const [row, on, count] = [fc.nat(11), fc.boolean(), fc.constantFrom(1, 1, 1, 2, 5)];
  const late = times === 'sequence' ? fc.constant(0) : fc.constantFrom(...AGES);
  const scan: MirrorEvent[] = [{ type: 'requestScan' }, { type: 'finish' }];
  const tick: MirrorEvent = { type: 'tick', ms: 1000 };
  // A false delete takes the same fault in two scans in a row, which chance alone would seldom give.
  const inTwoScans = (...fault: MirrorEvent[]): MirrorChoice => [
    1,
    fc.integer({ min: 2, max: 9 }).map((steps): MirrorEvent[] => {
      const once: MirrorEvent[] = [{ type: 'requestScan' }, { type: 'proceed', steps }, ...fault, { type: 'finish' }];
      return [...once, ...once];
    }),
  ];
  const flaps: MirrorEvent[] = [
    { type: 'insert' },
    ...scan,
    { type: 'delete', row: 0 },
    ...scan,
    { type: 'return' },
    ...scan,
  ];
  const loseTwo: MirrorEvent[] = [{ type: 'delete', row: 0, count: 2 }, ...scan, ...scan];
  return [
    [8, fc.constant(scan)],
    [3, fc.constant([...scan, ...scan])],
    [1, row.map((last): MirrorEvent[] => [...flaps, { type: 'delete', row: last }, ...scan])],
    [1, fc.constant([...loseTwo, { type: 'releaseDeletes' }, ...loseTwo])],
    inTwoScans(tick, { type: 'update', row: 0 }),
    one(10, 'proceed', { steps: fc.integer({ min: 1, max: 14 }) }),
    one(4, 'finish'),
    one(2, 'requestScan'),
    one(3, 'tick', { ms: fc.constantFrom(1000, 120_000, 3_600_000, DAY) }),
    one(3, 'insert', { count, late }),
    one(4, 'update', { row, count }),
    one(3, 'silentUpdate', { row }),
    one(6, 'delete', { row, count }),
    one(3, 'return'),
    one(2, 'revert', { row }),
    one(1, 'backup'),
    one(1, 'restore'),
    one(2, 'stale'),
    one(2, 'hide', { on }),
    one(2, 'outage', { requests: fc.constantFrom(0, 1, 1000) }),
    one(1, 'otherList', { rows: fc.array(fc.constantFrom(...AGES), { maxLength: 6 }) }),
    one(1, 'fail', { with: fc.constant(500) }),
    one(3, 'crash', { afterCommit: on }),
    one(2, 'rival'),
    one(2, 'loseCommits', { count: fc.integer({ min: 1, max: 8 }) }),
    one(2, 'releaseDeletes'),
    one(1, 'reset'),
    ...(style === 'offset' || style === 'page'
      ? []
      : [one(2, 'expire'), inTwoScans({ type: 'expire' }), one(1, 'replay', { back: fc.constant(1) })]),
    ...(style === 'page' ? [] : [one(1, 'short')]),
    ...(tokens ? [one(1, 'empty'), inTwoScans({ type: 'empty' })] : []),
    ...(style === 'cursor' && !body ? [one(1, 'loseToken', { on }), inTwoScans({ type: 'loseToken', on: true })] : []),
  ];
}

/** Histories of up to 12 choices of events, without the types in `without`. */
export function mirrorHistories(settings: ApiSettings, without: readonly string[]): fc.Arbitrary<MirrorHistory> {
  const choice = fc.oneof(...choicesFor(settings).map(([weight, arbitrary]) => ({ weight, arbitrary })));
  const overlaps = settings.inclusive || settings.style === 'offset';
  return fc.record(
    {
      events: fc
        .array(choice, { maxLength: 12, size: 'max' })
        .map((chosen) => chosen.flat().filter(({ type }) => !without.includes(type))),
      rows: fc.array(fc.constantFrom(...AGES), { maxLength: 6, size: 'max' }),
      fresh: fc.constantFrom(false, false, false, true),
      pageSize: fc.constantFrom(2, 3, 3, 4, 4, overlaps ? 5 : 1),
      prefetch: fc.constantFrom(1, 2, 16),
    },
    { noNullPrototype: true },
  );
}
