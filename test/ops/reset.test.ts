import { pipe } from 'rxjs';
import {
  cursorPaginate,
  dedupeByWatermark,
  keysetPaginate,
  listDeadLetters,
  memorySink,
  pageBudget,
  readStatus,
  resetState,
  syncChildren,
} from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { T, ids, ms, pagesApi, row, run } from '../support/lists.js';
import { hundreds, stream, tamper } from './support.js';

/** r1@T100 to r4@T400 are delivered, and the floor is T340. `next()` gives the ids that one more run delivers. */
async function synced(order: 'asc' | 'desc' = 'asc', pages = Infinity) {
  const { api, pipeline } = stream(hundreds(4), order);
  const sink = memorySink();
  await run(pipe(pipeline, pageBudget(pages)), sink);
  const next = async (other: any = pipeline) => {
    const before = sink.records.length;
    const { error } = await run(other, sink.fork());
    return error?.code ?? ids(sink.records.slice(before));
  };
  const changed = pipe(
    cursorPaginate(api.source, { next: 'next' }),
    dedupeByWatermark({ time: 'ts', id: 'id', order }),
  );
  return { api, pipeline, changed, sink, next };
}

test('to the start, everything is delivered again', async () => {
  const { sink, next } = await synced();
  expect(await resetState(sink)).toMatchObject({
    applied: true,
    action: 'start',
    floorBefore: T(340),
    deliveredAgain: { from: undefined, to: T(400) },
    skipped: undefined,
  });
  expect([await next(), await next()]).toEqual([['r1', 'r2', 'r3', 'r4'], []]);
});

describe.each(['asc', 'desc'] as const)('to a time, in %s order', (order) => {
  test.each([
    [200, { from: T(200), to: T(400) }, undefined, ['r2', 'r3', 'r4', 'r5', 'r6']],
    [400, { from: T(400), to: T(400) }, { from: T(340), to: T(400) }, ['r4', 'r5', 'r6']],
    [550, undefined, { from: T(340), to: T(550) }, ['r6']],
  ])('T%i does what it says', async (to, deliveredAgain, skipped, delivered) => {
    const { api, sink, next } = await synced(order);
    api.rows = hundreds(6);
    const result = await resetState(sink, { to: T(to), now: () => ms(1000) });
    expect([result.deliveredAgain, result.skipped, result.floor]).toEqual([deliveredAgain, skipped, T(to)]);
    expect(result.effects.some((effect) => effect.includes('SKIPPED'))).toBe(skipped !== undefined);
    expect((await next()).toSorted()).toEqual(delivered);
  });
});

test('a second reset still knows what the sink has had', async () => {
  const { sink } = await synced();
  await resetState(sink);
  await resetState(sink, { to: T(100) });
  expect((await resetState(sink, { to: T(300) })).deliveredAgain).toEqual({ from: T(300), to: T(400) });
});

test('a time in the future is pointed out', async () => {
  const { effects } = await resetState((await synced()).sink, { to: T(2000), now: () => ms(1000), dryRun: true });
  expect(effects).toContainEqual(expect.stringContaining('in the future'));
});

test('a sequence is reset to a value', async () => {
  const pipeline = pipe(
    cursorPaginate<any>(pagesApi([[{ id: 1 }, { id: 2 }, { id: 3 }]]).source, { next: 'next' }),
    dedupeByWatermark({ time: 'id', id: 'id' }),
  );
  const sink = memorySink();
  await run(pipeline, sink);
  expect((await resetState(sink, { to: '2' })).deliveredAgain).toEqual({ from: 2, to: 3 });
  await run(pipeline, sink);
  expect(ids(sink.records)).toEqual([1, 2, 3, 2, 3]);
});

test('a dry run says the same, and changes and fences nothing', async () => {
  const { pipeline, sink } = await synced();
  const [before, options] = [await sink.read(), { to: T(200), now: () => ms(1000) }];
  const preview = await resetState(sink.fork(), { ...options, dryRun: true });
  expect([await sink.read(), preview.applied, (await run(pipeline, sink)).error]).toEqual([before, false, undefined]);
  const again = await resetState(sink, { ...options, dryRun: true });
  expect(await resetState(sink, options)).toEqual({ ...again, applied: true });
});

test('a running writer is fenced, and writes nothing over the reset', async () => {
  const { api, pipeline } = stream(hundreds(6));
  const sink = memorySink();
  api.before = (count) => count === 2 && resetState(sink.fork(), { to: T(600) });
  expect((await run(pipeline, sink)).error.code).toBe('FENCED');
  await run(pipeline, sink.fork());
  expect(ids(sink.records)).toEqual(['r1', 'r2', 'r6']);
});

test('dead letters stay, and are superseded when their records arrive', async () => {
  const { api, pipeline } = stream([row('a', 1, { bad: true })]);
  const sink = memorySink();
  await run(pipeline, sink, { deadLetters: true });
  await resetState(sink);
  api.rows = [row('a', 1)];
  await run(pipeline, sink);
  expect([ids(sink.records), await listDeadLetters(sink)]).toMatchObject([['a'], [{ superseded: true }]]);
});

describe('a changed pipeline', () => {
  test('is accepted once, with the floor and the versions kept', async () => {
    const { api, changed, sink, next } = await synced();
    api.rows = hundreds(5);
    expect(await next(changed)).toBe('STATE_MISMATCH');
    expect(await resetState(sink.fork(), { accept: true })).toMatchObject({
      action: 'accept',
      floor: T(340),
      deliveredAgain: undefined,
    });
    expect([await next(changed), await next()]).toEqual([['r5'], 'STATE_MISMATCH']);
  });

  test('does not get the position of an unfinished walk', async () => {
    const { changed, sink, next } = await synced('asc', 1);
    await resetState(sink, { accept: true });
    expect(await next(changed)).toEqual(['r3', 'r4']);
  });

  test('is told what an unfinished newest-first walk delivers again', async () => {
    const { changed, sink, next } = await synced('desc', 1);
    expect((await resetState(sink, { accept: true })).deliveredAgain).toEqual({ from: T(300), to: T(400) });
    const delivered = await next(changed);
    expect(delivered.filter((id) => id !== 'r3' && id !== 'r4')).toEqual(['r2', 'r1']);
  });

  test('starts again after a plain reset, but needs accept beside a time', async () => {
    const { changed, pipeline, sink, next } = await synced();
    await resetState(sink.fork(), { to: T(400) });
    expect(await next(changed)).toBe('STATE_MISMATCH');
    await resetState(sink.fork(), { to: T(400), accept: true });
    expect(await next(changed)).toEqual(['r4']);
    await resetState(sink.fork());
    expect(await next(pipeline)).toHaveLength(4);
  });

  test('whose times are of another kind needs a new floor, as the error says', async () => {
    const { api, sink, next } = await synced();
    const bySequence = pipe(
      cursorPaginate(api.source, { next: 'next' }),
      dedupeByWatermark({ time: (one: any) => Number(one.id.slice(1)), id: 'id' }),
    );
    await resetState(sink.fork(), { accept: true });
    expect((await run(bySequence, sink.fork())).error.message).toContain(
      '"pagesync reset --accept --to" with a sequence',
    );
    await resetState(sink.fork(), { accept: true, to: 3 });
    expect(await next(bySequence)).toEqual(['r3', 'r4']);
  });
});

test.each([
  { meta: null },
  { meta: '{' },
  { mark: '[' },
  { walk: '{}' },
  { 'seen:9': '7' },
  { 'dead:x': '{}' },
  { backfill: '{' },
])('the damage %j is repaired, as the error says', async (damage) => {
  const { pipeline, sink, next } = await synced();
  await tamper(sink, damage as any);
  expect((await run(pipeline, sink)).error).toMatchObject({
    code: 'STATE_CORRUPT',
    message: expect.stringContaining('pagesync reset'),
  });
  await resetState(sink);
  expect(await next()).toHaveLength(4);
});

test('an unfinished backfill is dropped, and what it has delivered counts as unknown', async () => {
  const sink = memorySink();
  await tamper(sink, { meta: '{"v":1,"committedAt":0}', backfill: '{"done":false}' });
  const { deliveredAgain, effects } = await resetState(sink, { to: T(100) });
  expect([deliveredAgain, effects.at(-1)]).toEqual([
    { from: T(100), to: undefined },
    expect.stringContaining('backfill'),
  ]);
  expect((await readStatus(sink)).backfill).toBeUndefined();
});

test('a reset of syncChildren says that it does not reach the children', async () => {
  const sink = memorySink();
  const { pipeline } = stream(hundreds(1));
  await syncChildren(
    ['north'],
    () => pipeline,
    (name) => sink.fork(name),
    { name: 'memory' },
  ).forEach(() => {});
  expect((await resetState(sink)).effects.at(-1)).toContain('Each child keeps its place');
});

test('a state in a newer format is left untouched', async () => {
  const { sink } = await synced();
  await tamper(sink, { meta: '{"v":2}' });
  const before = await sink.read();
  await expect(resetState(sink)).rejects.toMatchObject({ code: 'STATE_MISMATCH' });
  expect(await sink.read()).toEqual(before);
});

test.each([
  [{ to: 5 }, /is a sequence, but the stored floor is a time/],
  [{ to: '2030-01-01T00:00' }, /no time zone/],
  [{ to: '' }, /missing/],
  [{ accept: 'no' }, /true or false/],
  [{ time: T(1) }, /no option 'time'/],
])('%j is refused, and fences nobody', async (options: any, message) => {
  const { pipeline, sink } = await synced();
  await expect(resetState(sink.fork(), options)).rejects.toThrow(message);
  expect((await run(pipeline, sink)).error).toBeUndefined();
});

test('there must be a floor to move, and a state to accept', async () => {
  const { api } = stream(hundreds(1));
  const sink = memorySink();
  await expect(resetState(sink, { accept: true })).rejects.toThrow(/no state/);
  await run(keysetPaginate(api.source, { key: ['ts', 'id'] }), sink);
  await expect(resetState(sink, { to: T(1) })).rejects.toThrow(/no floor to move/);
});
