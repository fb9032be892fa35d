/*
 * The fields of a checkpoint that only some runs store. `npx tsx test/formats/record-fields.ts` adds each case that
 * `optional-fields-1.json` lacks, by running its `record`. The test goes on from what is stored there.
 */
import { map, pipe } from 'rxjs';
import {
  CursorExpiredError,
  PageSyncError,
  type Pipeline,
  backfill,
  mapRecords,
  pageBudget,
  readStatus,
  reconcile,
  replayDeadLetters,
  resetState,
  statefulOperator,
  syncChildren,
  verifyTotal,
} from 'rx-pagesync';
import { collect } from '../backfill/support.js';
import { DAY, HOUR, MINUTE, SECOND, START, type Setup, World, iso } from '../floor/support.js';

export const FIELDS_FIXTURE = 'test/fixtures/optional-fields-1.json';

export interface FieldCase {
  /** Each as `<key>.<field>`, at any depth of that key's value. Without any one of them, `resume` gives something else. */
  readonly fields: readonly string[];
  /** Further fields that the recorded state has. */
  readonly alsoHolds?: readonly string[];
  readonly setup?: Setup;
  /** How the API behaves throughout. */
  readonly prepare?: (world: World) => unknown;
  record(world: World): Promise<unknown>;
  resume(world: World): Promise<unknown>;
  readonly expected: unknown;
}

const delivered = ({ sink }: World) => sink.records.map(({ id }) => Number(id.slice(1))).toSorted((a, b) => a - b);
const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, at) => from + at);
const codesOf = async (world: World, wait: number) => (await world.poll(wait)).codes;
const pollPages = (world: World, pages: number, pipeline: Pipeline<any> = world.pipeline) =>
  world.poll(SECOND, {}, pipe(pipeline, pageBudget(pages)));

async function pollDaily(world: World, days: number) {
  const codes: string[] = [];
  for (let day = 0; day < days; day++) codes.push(...(await codesOf(world, DAY)));
  return codes;
}

function fill(
  world: World,
  pipeline: Pipeline<any> = world.pipeline,
  sinkFor = (name: string) => world.sink.fork(name),
) {
  const options = { name: world.sink.name, since: new Date(START), concurrency: 1, slices: 2, now: () => world.now };
  return collect(backfill(pipeline, sinkFor, options));
}

/** An operator that raises this warning on every page that has records. */
const warning = (code: string) =>
  statefulOperator({
    name: 'warning',
    start: (run) => (page) => (page.records.length > 0 ? run.warn(code, 'It is raised by a test.') : undefined),
  });

/** A unit that was learned from earlier times holds for a later time that would fit a longer one. */
function unitCase(length: number, name: string): FieldCase {
  return {
    fields: ['mark.precision'],
    setup: { cut: (time) => time - (time % length) },
    async record(world) {
      await world.add(3, length).poll();
      await world.poll(3 * DAY);
    },
    async resume(world) {
      world.now = Date.UTC(2030, 1, 1);
      const { report } = await world.add(1, 1).poll();
      return /Times are whole (.*?)s,/.exec(report.warnings.join())?.[1];
    },
    expected: name,
  };
}

const syncRound = (world: World, pipeline: Pipeline<any>) =>
  collect(
    syncChildren(
      ['a'],
      () => pipeline,
      (name) => world.sink.fork(name),
      { name: world.sink.name, now: () => world.now },
    ),
  );

function counted(world: World) {
  return pipe(world.pipeline, verifyTotal<any>({ id: 'id', manifest: () => world.items.length }));
}

export const FIELD_CASES: Record<string, FieldCase> = {
  'times in whole minutes': unitCase(MINUTE, 'minute'),
  ...Object.fromEntries(
    [5, 10, 15, 20, 30].map((n) => [`times in steps of ${n} minutes`, unitCase(n * MINUTE, `${n}-minute step`)]),
  ),
  'times in whole hours': unitCase(HOUR, 'hour'),
  'times in whole days': unitCase(DAY, 'day'),

  'times in whole months, which keep the floor below the running one': {
    fields: ['mark.severalMonths'],
    alsoHolds: ['mark.precision'],
    setup: { cut: (time) => Date.parse(iso(time).slice(0, 7)) },
    record: (world) => world.add(2, 31 * DAY).poll(),
    async resume(world) {
      await pollDaily(world, 3);
      await world.add(1).poll();
      return delivered(world);
    },
    expected: [2],
  },

  'a search for witnesses that found nothing at the watermark': {
    fields: ['mark.missedWatermark'],
    setup: { style: 'keyset' },
    async record(world) {
      world.add(9, HOUR + 1).now += HOUR;
      await fill(world);
      world.matches = () => false;
      await world.add(2).poll();
      await world.poll(HOUR);
    },
    async resume(world) {
      world.matches = () => false;
      return [await codesOf(world, HOUR), await codesOf(world, HOUR)];
    },
    expected: [[], ['SINCE_MISREAD']],
  },

  'a Date that went back in the middle of a walk': {
    fields: ['mark.lowestDate'],
    setup: { order: 'any' },
    async record(world) {
      world.isDown = () => {
        world.ahead = world.requests.length === 2 ? -DAY : 0;
        return false;
      };
      await pollPages(world.add(12, MINUTE + 1), 2);
    },
    resume: (world) => codesOf(world, SECOND),
    expected: ['CLOCK_BEHIND_FLOOR'],
  },

  'a clock that has jumped ahead, and may come back': {
    fields: ['mark.offsetBeforeJump'],
    async record(world) {
      world.ahead = HOUR;
      await world.add(1, SECOND, -HOUR).poll();
      world.ahead = DAY;
      await world.add(3, SECOND, -DAY).poll();
      await world.poll(10 * MINUTE);
    },
    resume(world) {
      world.ahead = HOUR;
      return codesOf(world, 2 * DAY);
    },
    expected: ['CLOCK_BEHIND_FLOOR'],
  },

  'a future-dated record, which shows that the list is the same': {
    fields: ['witnesses.future'],
    record: (world) =>
      world
        .add(3)
        .add(1, 1, -30 * DAY)
        .poll(),
    async resume(world) {
      world.items.splice(0, 3);
      return (await codesOf(world, HOUR)).includes('RECORDS_VANISHED');
    },
    expected: false,
  },

  'the candidates for witnesses of an unfinished walk, newest first': {
    fields: ['witnesses.candidates'],
    setup: { order: 'desc' },
    async record(world) {
      await world.add(2, HOUR + 1).poll();
      await pollPages(world.add(15, HOUR + 1), 2);
    },
    async resume(world) {
      await world.poll();
      world.items = world.items.slice(12, 15);
      return codesOf(world, HOUR);
    },
    expected: [],
  },

  'a record that stands in for witnesses which are pages away': {
    fields: ['witnesses.standIn'],
    setup: { order: 'any' },
    async record(world) {
      await world.add(12, 0).settle();
      for (let n = 0; n < 12; n++) world.items.push({ id: `a${n}`, at: world.now - 10 * MINUTE - SECOND });
      await world.poll(HOUR);
    },
    resume: async (world) => (await world.poll(HOUR)).cost,
    expected: 2,
  },

  'an API that has refused an old since': {
    fields: ['witnesses.refusedSince', 'walk.maxSinceAge'],
    prepare: (world) => (world.maxAge = 30 * DAY),
    record: (world) => pollDaily(world.add(5, HOUR + 1), 45),
    resume: async (world) => (await world.poll(DAY)).cost,
    expected: 1,
  },

  'an API that is about to raise an old since without a word': {
    fields: ['witnesses.provenAge'],
    prepare: (world) => (world.matches = (time, since) => time >= Math.max(+since, world.now - 30 * DAY)),
    record: (world) => pollDaily(world.add(20, HOUR + 1), 29),
    resume: (world) => codesOf(world, 2 * DAY),
    expected: [],
  },

  'what an unfinished walk, newest first, has delivered and not stored': {
    fields: ['mark.omitted'],
    setup: { order: 'desc' },
    record: (world) => pollPages(world.add(18, HOUR + 1), 2),
    async resume(world) {
      world.isDown = () => true;
      await world.poll();
      world.isDown = () => false;
      await world.poll();
      return delivered(world);
    },
    expected: range(0, 7),
  },

  'the same of a walk that an outage has ended': {
    fields: ['mark.spans'],
    setup: { order: 'desc' },
    async record(world) {
      world.isDown = () => world.requests.length > 2;
      await world.add(18, HOUR + 1).poll();
    },
    resume: async (world) => (await world.poll(), delivered(world)),
    expected: range(0, 7),
  },

  'versions that were stored before the order was declared': {
    fields: ['mark.inherited'],
    setup: { order: 'desc', dedupe: { maxVersions: 20 } },
    async record(world) {
      world.setup = { ...world.setup, dedupe: { maxVersions: 20, order: 'any', lookback: '1h' } };
      await world.add(40, MINUTE + 1).poll();
      world.setup.dedupe = { maxVersions: 20, lookback: '1h' };
      await pollPages(world, 1);
    },
    async resume(world) {
      world.setup = { ...world.setup, dedupe: { maxVersions: 20, lookback: '1h' } };
      return (await world.poll()).error?.code ?? delivered(world);
    },
    expected: range(0, 14),
  },

  'a window of maxRange that has been read to its end': {
    fields: ['walk.read'],
    alsoHolds: ['mark.windowOrder'],
    setup: { order: 'desc', paginator: { maxRange: '10d' } },
    record: (world) =>
      world.add(3, 12 * DAY + 1).poll(0, { since: new Date(START) }, pipe(world.pipeline, pageBudget(1))),
    resume: async (world) => (await world.poll(0, { since: new Date(START) }), delivered(world)),
    expected: [0, 1, 2],
  },

  'the samples of several records, of which only an older one has a volatile field': {
    fields: ['sample.others'],
    setup: { dedupe: { version: 'content' } },
    prepare(world) {
      world.isDown = () => {
        world.items[1]!.more = { url: `signed at ${world.now}` };
        return false;
      };
    },
    record: (world) => world.add(3).poll(),
    resume: async (world) => (await world.poll(), codesOf(world, SECOND)),
    expected: ['VOLATILE_FIELD'],
  },

  "a slice's warning, which no walk of sync clears": {
    fields: ['warnings.lasting'],
    setup: { style: 'keyset' },
    record: (world) => fill(world.add(2, HOUR + 1), pipe(world.pipeline, warning('TOTAL_MISMATCH'))),
    resume: async (world) => (await world.add(1).poll(), world.open()),
    expected: ['TOTAL_MISMATCH'],
  },

  'an unfinished backfill with a slice that ended in doubt': {
    fields: ['backfill.doubtful'],
    setup: { paginator: { next: 'nxt' } },
    async record(world) {
      world.add(8, MINUTE + 1).add(1, 9 * HOUR).now += HOUR;
      const { sink } = world;
      // The plan's sink fails at the handover.
      const commit: typeof sink.commit = (made) =>
        made.state.has('mark') ? Promise.reject(new PageSyncError('SINK_FAILED', 'down')) : plans.commit(made);
      const plans = sink.fork();
      await fill(world, world.pipeline, (name) => (name === sink.name ? { ...plans, commit } : sink.fork(name)));
    },
    async resume(world) {
      world.setup = {};
      await fill(world);
      await world.poll();
      return delivered(world);
    },
    expected: range(5, 8),
  },

  'a dead letter whose id an operator has lost': {
    fields: ['dead.idLost'],
    record(world) {
      const refuse = mapRecords(() => Promise.reject(new PageSyncError('BAD_RECORD', 'refused')));
      const copy = map((page: any) => ({ ...page, records: page.records.map((one: object) => ({ ...one })) }));
      return world.add(2).poll(SECOND, { deadLetters: true }, pipe(world.pipeline, copy, refuse) as any);
    },
    resume: async (world) => (await replayDeadLetters(world.sink, { fix: (record) => record })).kept.length,
    expected: 2,
  },

  'a count of verifyTotal that knows how far it has come': {
    fields: ['total.depth'],
    record: (world) => pollPages(world.add(14), 1, counted(world)),
    async resume(world) {
      await pollPages(world, 1);
      const { error, codes } = await world.poll(SECOND, {}, counted(world));
      return error?.code ?? codes;
    },
    expected: ['TOTAL_UNCHECKED'],
  },

  'a reset that waits for a child': {
    fields: ['warned.reset'],
    async record(world) {
      await syncRound(world.add(2), pipe(world.pipeline, warning('RECORDS_LOST')));
      await resetState(world.sink.fork());
    },
    resume: async (world) => (await syncRound(world, world.pipeline), [delivered(world), await world.open()]),
    expected: [[0, 1], []],
  },

  'a scan whose position has expired between two runs': {
    fields: ['scan.unsplit'],
    async record(world) {
      const pipeline = pipe(world.pipeline, reconcile({ every: 0, scanPages: 2 }));
      await world.add(27).poll(SECOND, {}, pipeline);
      await world.poll(HOUR, {}, pipeline);
      let hasExpired = false;
      world.isDown = ({ cursor }) => {
        if (cursor && !hasExpired && (hasExpired = true)) throw new CursorExpiredError();
        if (cursor) throw new Error('down');
        return false;
      };
      await world.poll(SECOND, {}, pipeline);
    },
    async resume(world) {
      const { report } = await world.poll(SECOND, {}, pipe(world.pipeline, reconcile({ every: 0, scanPages: 2 })));
      return report.scan?.stage;
    },
    expected: 'done',
  },

  'a mirror whose live ids are to be counted again': {
    fields: ['mirror.uncounted'],
    async record(world) {
      await world.add(3).poll(SECOND, {}, pipe(world.pipeline, reconcile()));
      await resetState(world.sink.fork(), { accept: true });
    },
    async resume(world) {
      // The index is not in the fixture, as if it had been lost.
      world.items.pop();
      await world.poll(2 * DAY, {}, pipe(world.pipeline, reconcile()));
      return (await readStatus(world.sink)).mirror?.liveIds;
    },
    expected: 2,
  },
};

export function worldOf({ setup, prepare }: FieldCase): World {
  const world = new World(setup);
  prepare?.(world);
  return world;
}
