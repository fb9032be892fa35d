import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import {
  type TraceLine,
  cursorPaginate,
  dedupeByWatermark,
  filterRecords,
  httpSource,
  keysetPaginate,
  mapRecords,
  memorySink,
  offsetPaginate,
  pageBudget,
  readPages,
  rewindOnExpire,
  sync,
  traceTap,
} from 'rx-pagesync';
import { firstValueFrom, lastValueFrom, pipe, tap } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { serve } from '../support/http.js';
import { type Row, failOn, ids, listApi, pagesApi, row, run } from '../support/lists.js';
import { operatorLaws } from '../support/operator-laws.js';
import { tempDir, until } from '../support/process.js';

const CARD = '4111111111111111';
const rows = (count: number) =>
  Array.from({ length: count }, (_, n) => row(`r${n}`, n, { card: { pan: CARD, brand: 'visa' } }));
const byCursor = (source: any) => cursorPaginate<Row>(source, { next: 'next' });
const outcomes = (lines: TraceLine[]) =>
  lines.map(({ pagesync, response }) => `${pagesync.outcome} ${response.status}`);

function tempFile() {
  const dir = tempDir();
  onTestFinished(dir.remove);
  return join(dir.path, 'trace.jsonl');
}

function read(file: string): TraceLine[] {
  return readFileSync(file, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

/** A stream that finishes each write only when it is told to. */
function heldStream() {
  const held: (() => void)[] = [];
  const written: string[] = [];
  const stream = new Writable({ write: (chunk, _, done) => held.push(() => (written.push(String(chunk)), done())) });
  return { stream, held, written };
}

const settle = async () => {
  for (let turn = 0; turn < 20; turn++) await new Promise(setImmediate);
};

operatorLaws(() => traceTap(() => {}));

test('writes each request as a line of PageTrace JSONL', async () => {
  const server = await serve(({ query }) => ({
    headers: { link: '<a>; rel="first"', 'set-cookie': 'session=1' },
    body: { data: { rows: [row(query.cursor ?? 'a', 1)] }, next: query.cursor ? null : 'b' },
  }));
  const source = httpSource({ url: server.url, query: ({ cursor }) => ({ cursor }), records: 'data.rows' });
  const file = tempFile();
  await run(pipe(byCursor(source), traceTap(pathToFileURL(file))), memorySink());
  const [first, second, ...rest] = read(file);
  expect(rest).toEqual([]);
  expect(first!.response.headers).toEqual({ link: '<a>; rel="first"' });
  expect(second).toMatchObject({
    v: 1,
    request: { method: 'GET', url: `${server.url}/?cursor=b` },
    response: { status: 200, body: { data: { rows: [row('b', 1)] }, next: null } },
    pagesync: { v: 1, outcome: 'page', depth: 1, end: 'list', items: ['data', 'rows'], from: first!.pagesync.to },
  });
});

test('writes a number that a double cannot hold digit for digit', async () => {
  const server = await serve(() => ({ body: '{"items":[{"id":12345678901234567890}],"next":null}' }));
  const file = tempFile();
  await run(pipe(byCursor(httpSource({ url: server.url, records: 'items' })), traceTap(file)), memorySink());
  expect(readFileSync(file, 'utf8')).toContain('{"id":12345678901234567890}');
});

test('does without a body that has no JSON form', async () => {
  const body: any = { next: null };
  body.client = body;
  const lines: TraceLine[] = [];
  const pipeline = pipe(
    byCursor(async () => ({ records: [row('a', 1)], body })),
    traceTap((line) => lines.push(line)),
  );
  expect((await run(pipeline, memorySink())).error).toBeUndefined();
  expect(lines[0]!.response.body).toEqual({ items: [row('a', 1)] });
});

describe('failed attempts', () => {
  test('come before the page that they led to, and before the error that ends the run', async () => {
    const statuses = [503, 429, 200, 500, 400];
    const server = await serve(() => ({ status: statuses.shift()!, body: { items: [row('a', 1)], next: 'b' } }));
    const file = tempFile();
    const source = httpSource({ url: server.url, records: 'items', backoff: 0 });
    const { error } = await run(pipe(byCursor(source), traceTap(file)), memorySink());
    expect(outcomes(read(file))).toEqual(['retry 503', 'retry 429', 'page 200', 'retry 500', 'failed 400']);
    expect(read(file).at(-1)!.pagesync.stop).toBe(error.code);
  });

  test('have status 0 when no response came', async () => {
    const server = await serve((_, response) => void response.destroy());
    const file = tempFile();
    await run(pipe(byCursor(httpSource({ url: server.url, retries: 1, backoff: 0 })), traceTap(file)), memorySink());
    expect(outcomes(read(file))).toEqual(['retry 0', 'failed 0']);
  });

  test('include the page that an operator before traceTap threw on', async () => {
    const file = tempFile();
    const refuse = mapRecords<Row, Row>((record) => (record.id === 'r2' ? Promise.reject(new Error('no')) : record));
    await run(pipe(byCursor(listApi(rows(4)).source), refuse, traceTap(file)), memorySink());
    expect(read(file).map(({ response }) => ids(response.body.items))).toEqual([
      ['r0', 'r1'],
      ['r2', 'r3'],
    ]);
  });
});

test.each([0, 1, 2, 3, 4])('writes what the API sent, each request once, at place %i of the pipe', async (place) => {
  const api = listApi(rows(5));
  api.before = failOn([3]);
  const file = tempFile();
  const operators: any[] = [
    rewindOnExpire(),
    dedupeByWatermark<Row>({ time: 'ts', id: 'id' }),
    filterRecords<Row>(({ id }) => id !== 'r1'),
    pageBudget(10),
  ];
  const sink = memorySink<Row>();
  await run((pipe as any)(byCursor(api.source), ...operators.toSpliced(place, 0, traceTap(file))), sink);
  expect(ids(sink.records)).toEqual(['r0', 'r2', 'r3', 'r4']);
  expect(read(file).map(({ response }) => ids(response.body?.items ?? []).join() || response.status)).toEqual([
    'r0,r1',
    'r2,r3',
    410,
    'r0,r1',
    'r2,r3',
    'r4',
  ]);
});

describe('fields', () => {
  test('keeps only those of each record, and nothing else of a request or response body', async () => {
    const replies = [
      { status: 500, body: { error: `card ${CARD} is locked` } },
      { body: { items: rows(1), next: 'b', owner: CARD, total: 2 } },
      { status: 400, body: `bad card ${CARD}` },
    ];
    const server = await serve(() => replies.shift());
    const source = httpSource({ url: server.url, method: 'POST', body: { pan: CARD }, records: 'items', backoff: 0 });
    const [file, sink] = [tempFile(), memorySink<Row>()];
    await run(pipe(byCursor(source), traceTap(file, { fields: ['id', 'card.brand'] })), sink);
    expect(readFileSync(file, 'utf8')).not.toContain(CARD);
    expect(read(file).map(({ response }) => response.body)).toEqual([
      undefined,
      { items: [{ id: 'r0', 'card.brand': 'visa' }], next_cursor: 'b', total: 2 },
      undefined,
    ]);
    expect(sink.records).toEqual(rows(1));
  });

  test('keeps a sort key that is not among them out of the positions and the addresses', async () => {
    const server = await serve(({ query }) => ({ body: query.after ? [] : [{ id: 1, pan: CARD }] }));
    const source = httpSource({ url: server.url, query: ({ after }) => ({ after: after?.[0], limit: 5 }) });
    const file = tempFile();
    await run(pipe(keysetPaginate<any>(source, { key: 'pan' }), traceTap(file, { fields: ['id'] })), memorySink());
    expect(server.requests[1]!.query.after).toBe(CARD);
    expect(read(file)).toHaveLength(2);
    expect(readFileSync(file, 'utf8')).not.toContain(CARD);
  });

  test('keeps such a key out of the path, however it is spelled there', async () => {
    const server = await serve(() => ({ body: server.requests.length > 1 ? [] : [{ id: 1, pan: CARD }] }));
    const source = httpSource({ url: ({ after }) => `${server.url}/cards/after-${after?.[0] ?? 0}.json` });
    const file = tempFile();
    await run(pipe(keysetPaginate<any>(source, { key: 'pan' }), traceTap(file, { fields: ['id'] })), memorySink());
    expect(outcomes(read(file))).toEqual(['page 200', 'page 200']);
    expect(readFileSync(file, 'utf8')).not.toContain(CARD);
  });

  test.each([
    ['keysetPaginate', (source: any) => keysetPaginate<any>(source, { key: 'pan' })],
    ['offsetPaginate', (source: any) => offsetPaginate<any>(source, { key: 'pan', limit: 5 })],
  ])('writes nothing for %s that a guess at such a key could be tried against', async (_, paginator) => {
    const traceOf = async (pan: string) => {
      const source = async ({ after, offset = 0 }: any) => ({ records: after || offset ? [] : [{ id: 1, pan }] });
      const file = tempFile();
      await run(pipe(paginator(source), traceTap(file, { fields: ['id'] })), memorySink());
      expect(outcomes(read(file))[0]).toBe('page 200');
      return readFileSync(file, 'utf8').replace(/"(session|startedAt|durationMs)":[^,]*/g, '');
    };
    expect(await traceOf(CARD)).toBe(await traceOf('4242424242424242'));
  });
});

test("holds none of the source's secrets, even where the API echoes them", async () => {
  const [token, key] = ['tok"en/1234567890', 'key+1234567890'];
  const server = await serve(({ query, headers }) => ({
    status: server.requests.length === 1 ? 503 : 200,
    headers: { link: `</?api_key=${encodeURIComponent(query.api_key!)}>; rel="first"` },
    body: { items: [row('a', 1, { echo: headers.authorization })], key: query.api_key, next: null },
  }));
  const headers = { authorization: `Bearer ${token}` };
  const source = httpSource({ url: server.url, headers, query: { api_key: key }, records: 'items', backoff: 0 });
  const file = tempFile();
  await run(pipe(byCursor(source), traceTap(file)), memorySink());
  expect(outcomes(read(file))).toEqual(['retry 503', 'page 200']);
  expect(readFileSync(file, 'utf8')).not.toContain('1234567890');
});

describe('a file', () => {
  test('has the line of each page before that page is committed', async () => {
    const file = tempFile();
    const behind: number[] = [];
    const progress = sync(pipe(byCursor(listApi(rows(6)).source), traceTap(file)), memorySink());
    await lastValueFrom(progress.pipe(tap(({ pages }) => behind.push(Math.max(0, pages - read(file).length)))));
    expect(behind).toEqual([0, 0, 0]);
  });

  test('is whole when the reader leaves early', async () => {
    const file = tempFile();
    await firstValueFrom(readPages(pipe(byCursor(listApi(rows(6)).source), traceTap(file))));
    expect(outcomes(read(file))).toEqual(['page 200']);
  });

  test('is not made before a subscription, and is appended to below a torn line', async () => {
    const file = tempFile();
    const pipeline = pipe(byCursor(listApi(rows(1)).source), traceTap(file));
    expect(existsSync(file)).toBe(false);
    writeFileSync(file, '{"v":1,"pagesy');
    await run(pipeline, memorySink());
    const [torn, line] = readFileSync(file, 'utf8').split('\n');
    expect([torn, JSON.parse(line!).response.status]).toEqual(['{"v":1,"pagesy', 200]);
  });

  test('that cannot be opened fails the run before any request', async () => {
    const api = listApi(rows(1));
    const { error } = await run(pipe(byCursor(api.source), traceTap(join(tempFile(), 'no/such'))), memorySink());
    expect([error.code, api.requests]).toEqual(['TRACE_FAILED', []]);
  });
});

describe('a slow stream', () => {
  test('holds the walk back, so that no more than the prefetched pages wait in memory', async () => {
    const api = listApi(rows(40));
    const { stream, held, written } = heldStream();
    const running = run(pipe(byCursor(api.source), traceTap(stream)), memorySink(), { prefetch: 3 });
    const waiting: number[] = [];
    while (written.length < 20) {
      await until('a write', () => held.length);
      await settle();
      waiting.push(api.requests.length - written.length);
      held.shift()!();
    }
    expect((await running).report.delivered).toBe(40);
    expect(Math.max(...waiting)).toBe(3);
    expect(stream.writableEnded).toBe(false);
  });

  test.each([
    ['completes', []],
    ['fails', [1]],
  ])('is flushed before the run %s', async (_, failing) => {
    const api = listApi(rows(1));
    api.before = failOn(failing);
    const { stream, held, written } = heldStream();
    let ended = false;
    const running = run(pipe(byCursor(api.source), traceTap(stream)), memorySink()).then(() => (ended = true));
    await until('a write', () => held.length);
    await settle();
    expect(ended).toBe(false);
    held.shift()!();
    await running;
    expect(written).toHaveLength(1);
  });
});

test('a stream that fails ends the run, and the page is not committed', async () => {
  const stream = new Writable({ write: (_chunk, _encoding, done) => done(new Error('disk full')) });
  const sink = memorySink();
  const { error } = await run(pipe(byCursor(listApi(rows(1)).source), traceTap(stream)), sink);
  expect(error).toMatchObject({ code: 'TRACE_FAILED', message: expect.stringContaining('disk full') });
  expect(sink.records).toEqual([]);
});

test("a callback's error ends the run as it is, after the pages before it", async () => {
  const error = new Error('mine');
  const sink = memorySink<Row>();
  const throwing = traceTap(({ pagesync }) => (pagesync.depth === 1 ? Promise.reject(error) : undefined));
  const outcome = await run(pipe(byCursor(pagesApi([[row('a', 1)], [row('b', 2)]]).source), throwing), sink);
  expect(outcome.error).toBe(error);
  expect(ids(sink.records)).toEqual(['a']);
});

test.each([
  [() => traceTap(''), /the target must be/],
  [() => traceTap('t', { fields: 'id' as any }), /fields must be an array/],
  [() => traceTap('t', { field: ['id'] } as any), /no option 'field'/],
])('refuses bad options at once', (make, message) => {
  expect(make).toThrow(message);
});
