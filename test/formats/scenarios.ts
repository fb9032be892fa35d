// Syncs that an outage stops halfway. What they stored is in test/fixtures, so their data and options must stay as they are.
import { type Observable, pipe } from 'rxjs';
import {
  type Sink,
  backfill,
  cursorPaginate,
  dedupeByWatermark,
  keysetPaginate,
  offsetPaginate,
  pageNumberPaginate,
  skewAlarm,
  sync,
  syncChildren,
  traceTap,
  verifyTotal,
} from 'rx-pagesync';
import { T, listApi, ms, row } from '../support/lists.js';

export interface Stage {
  sinkFor(this: void, name: string): Sink<any>;
  /** Called before each request. It throws for the outage. */
  before(this: void): void;
  trace?: string;
}

export const ROWS = 9;
const rowsOf = (list: string) => Array.from({ length: ROWS }, (_, n) => row(`${list}-${n}`, 100.5 + (n >> 1) * 10));
const apiOf = (list: string, { before }: Stage) => Object.assign(listApi(rowsOf(list)), { before });
const dedupe = () => dedupeByWatermark<any>({ time: 'ts', id: 'id' });
const keyset = (list: string, stage: Stage) =>
  pipe(keysetPaginate(apiOf(list, stage).source, { key: ['ts', 'id'] }), dedupe());
const now = () => ms(1000);

const slicing =
  (list: string, { before }: Stage, start: (request) => number) =>
  async (request) => {
    before();
    const from = start(request);
    const body = { total: ROWS, ...(from + 3 < ROWS ? { next: from + 3 } : { token: ROWS }) };
    return { records: rowsOf(list).slice(from, from + 3), body };
  };

export const SCENARIOS: Record<string, { lists: string[]; outageAt: number; run(stage: Stage): Observable<unknown> }> =
  {
    keyset: {
      lists: ['keyset'],
      outageAt: 3,
      run(stage) {
        const { source } = apiOf('keyset', stage);
        const withPoison = async (request) => {
          const { records } = await source(request);
          return { records: request.after ? records : [{ id: 'undated', n: 2n ** 64n } as any, ...records] };
        };
        const pipeline = pipe(
          keysetPaginate(withPoison, { key: ['ts', 'id'] }),
          dedupe(),
          skewAlarm(),
          traceTap(stage.trace ?? (() => {})),
        );
        return sync(pipeline, stage.sinkFor('keyset'), { now, deadLetters: true });
      },
    },
    offset: {
      lists: ['offset'],
      outageAt: 3,
      run(stage) {
        const paginator = offsetPaginate(
          slicing('offset', stage, ({ offset }) => offset),
          { key: ['ts', 'id'], limit: 3 },
        );
        return sync(
          pipe(paginator, dedupe(), verifyTotal<any>({ id: 'id', total: 'total' })),
          stage.sinkFor('offset'),
          { now },
        );
      },
    },
    page: {
      lists: ['page'],
      outageAt: 4,
      run: (stage) =>
        sync(
          pageNumberPaginate(
            slicing('page', stage, ({ page }) => 3 * page - 3),
            { key: 'id' },
          ),
          stage.sinkFor('page'),
          { now },
        ),
    },
    feed: {
      lists: ['feed'],
      outageAt: 3,
      run(stage) {
        const source = slicing('feed', stage, ({ cursor, syncToken }) => cursor ?? syncToken ?? 0);
        const pipeline = pipe(
          cursorPaginate<any>(source, { next: 'next', syncToken: 'token' }),
          dedupeByWatermark<any>({ id: 'id' }),
        );
        return sync(pipeline, stage.sinkFor('feed'), { now });
      },
    },
    backfill: {
      lists: ['backfill'],
      outageAt: 5,
      run: (stage) =>
        backfill(keyset('backfill', stage), stage.sinkFor, {
          name: 'backfill',
          since: T(100),
          until: T(150),
          concurrency: 1,
          slices: 2,
          now,
        }),
    },
    children: {
      lists: ['left', 'right'],
      outageAt: 9,
      run: (stage) =>
        syncChildren(['left', 'right'], (list) => keyset(list, stage), stage.sinkFor, {
          name: 'children',
          concurrency: 1,
          now,
        }),
    },
  };
