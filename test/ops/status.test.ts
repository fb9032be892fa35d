import { pipe } from 'rxjs';
import { backfill, memorySink, pageBudget, readStatus, resetState } from 'rx-pagesync';
import { expect, test } from 'vitest';
import { T, ms, row, run } from '../support/lists.js';
import { hundreds, stream, tamper } from './support.js';

const at = (sink, n: number) => readStatus(sink, { now: () => ms(n) });

test('a new sink has nothing to show', async () => {
  expect(await readStatus(memorySink())).toEqual({
    name: 'memory',
    state: { keys: 0, bytes: 0, versions: 0 },
    deadLetters: 0,
  });
});

test('an unfinished walk shows its position, and lags by what it has not read', async () => {
  const sink = memorySink();
  await run(pipe(stream([row('x', 50, { bad: true }), ...hundreds(6)]).pipeline, pageBudget(2)), sink, {
    deadLetters: true,
  });
  const status = await at(sink, 1010);
  expect(status).toMatchObject({
    walk: { id: 1, done: false, pages: 2 },
    watermark: T(300),
    floor: T(240),
    lagMs: 710_000,
    lastCommitAt: T(1000),
    deadLetters: 1,
  });
  expect(JSON.stringify(status.position)).toContain(`["${T(300)}","r3"]`);
  const { state } = await sink.read();
  expect(status.state).toEqual({ keys: state.size, bytes: [...state].flat().join('').length, versions: 1 });
});

test('a quiet source lags only by the time since the last walk began', async () => {
  const { pipeline } = stream(hundreds(2));
  const sink = memorySink();
  await run(pipeline, sink);
  await run(pipeline, sink, { now: () => ms(5000) });
  expect(await at(sink, 5003)).toMatchObject({
    walk: { id: 2, done: true },
    position: undefined,
    watermark: T(200),
    lagMs: 3000,
  });
});

test('a walk that stopped at until lags from there', async () => {
  const sink = memorySink();
  await run(stream(hundreds(6)).pipeline, sink, { until: T(250) });
  expect((await at(sink, 1000)).lagMs).toBe(750_000);
});

test('a newest-first walk is not caught up by its first page', async () => {
  const { api, pipeline } = stream(hundreds(1), 'desc');
  const sink = memorySink();
  await run(pipeline, sink);
  api.rows = hundreds(9);
  await run(pipe(pipeline, pageBudget(1)), sink);
  expect(await at(sink, 1000)).toMatchObject({ watermark: T(900), lagMs: 900_000 });
});

test('a future-dated record hides no lag', async () => {
  const sink = memorySink();
  await run(pipe(stream([row('a', 1), row('z', 9000)]).pipeline, pageBudget(1)), sink);
  expect((await at(sink, 1500)).lagMs).toBe(500_000);
});

test('the last reset is on record, also after later runs', async () => {
  const { pipeline } = stream(hundreds(2));
  const sink = memorySink();
  await run(pipeline, sink);
  await resetState(sink, { to: T(900), now: () => ms(950) });
  await run(pipeline, sink);
  expect((await readStatus(sink)).lastReset).toEqual({
    at: T(950),
    action: 'time',
    floor: T(900),
    floorBefore: T(140),
    watermarkBefore: T(200),
  });
});

test('a backfill shows whether it is finished', async () => {
  const { api, pipeline } = stream(hundreds(8));
  const sink = memorySink();
  const fill = () =>
    backfill(pipeline, (name) => sink.fork(name), {
      name: 'memory',
      since: T(0),
      until: T(900),
      concurrency: 2,
      now: () => ms(1000),
    }).forEach(() => {});
  api.before = (count) => count > 1 && Promise.reject(new Error('down'));
  await expect(fill()).rejects.toThrow('down');
  expect((await readStatus(sink)).backfill).toEqual({ done: false, slicesLeft: expect.toSatisfy((left) => left > 0) });
  api.before = () => {};
  await fill();
  expect(await at(sink, 1000)).toMatchObject({
    backfill: { done: true, slicesLeft: 0 },
    floor: T(900),
    lagMs: 100_000,
  });
});

test('it fences nobody', async () => {
  const { api, pipeline } = stream(hundreds(6));
  const sink = memorySink();
  api.before = () => readStatus(sink.fork());
  expect((await run(pipeline, sink)).report).toMatchObject({ delivered: 6, done: true });
});

test.each([
  [{ meta: '{"v":2}' }, 'STATE_MISMATCH'],
  [{ mark: '{' }, 'STATE_CORRUPT'],
])('%j is %s', async (changes, code) => {
  const sink = memorySink();
  await run(stream([]).pipeline, sink);
  await tamper(sink, changes);
  await expect(readStatus(sink)).rejects.toMatchObject({ code });
});

test('a sink that is down is SINK_FAILED', async () => {
  const down = { ...memorySink(), read: () => Promise.reject(new Error('ECONNREFUSED')) };
  await expect(readStatus(down)).rejects.toMatchObject({ code: 'SINK_FAILED', retryable: true });
});
