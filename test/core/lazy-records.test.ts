import { deepStrictEqual } from 'node:assert';
import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { firstValueFrom, identity, lastValueFrom, map, pipe, tap } from 'rxjs';
import { Writable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import {
  cursorPaginate,
  customPaginate,
  dedupeByWatermark,
  filterRecords,
  httpSource,
  keysetPaginate,
  listDeadLetters,
  mapRecords,
  memorySink,
  offsetPaginate,
  readPages,
  statefulOperator,
  sync,
  traceTap,
  verifyTotal,
} from 'rx-pagesync';
import { RecordEntry } from '../../src/core/contracts/entry.js';
import { joinJson } from '../../src/core/contracts/join-json.js';
import { parseJson } from '../../src/core/values/json.js';
import { parseLazily } from '../../src/core/values/lazy-json.js';
import { peekItems } from '../../src/core/values/lazy-list.js';
import { serve } from '../support/http.js';

// JSON.stringify would write 2.5, so 2.50 shows that a record went as the API's own bytes.
const ROWS = [1, 2, 3].map((id) => `{"id":${id},"at":{"v":${id}},"fare":2.50,"items":[{"n":"é, \\u00e9"},{}]}`);
const LIST = `[${ROWS.join()}]`;
const VALUES = JSON.parse(LIST);
const REWRITTEN = VALUES.map((row) => JSON.stringify(row));
const BODY = `{"total":3,"rows":${LIST}}`;

const onePage = (api) => cursorPaginate(api, { next: 'next' });

/** Syncs one response, and gives the id, key and JSON that the sink was handed. */
async function deliver(how: any = {}) {
  const {
    body = BODY,
    headers,
    options,
    wrap = identity,
    paginate = onePage,
    before = identity,
    after = identity,
  } = how;
  const { dedupe = dedupeByWatermark<any>({ id: 'id', time: 'at.v' }), inSink } = how;
  let requests = 0;
  const { url } = await serve(() => (requests++ === 0 || !how.thenEmpty ? { body, headers } : { body: '{"rows":[]}' }));
  const api = httpSource({ url, records: 'rows', ...options });
  const memory = memorySink();
  const got: any[] = [];
  const commit = (one) => {
    inSink?.(one.entries);
    got.push(...one.entries.map(({ id, key, json }) => ({ id, key, json })));
    return memory.commit(one);
  };
  const sink = { ...memory, commit };
  await lastValueFrom(sync(pipe(paginate(wrap(api)), before, dedupe, after) as any, sink, how.sync));
  return Object.assign(got, { sink });
}

const texts = async (how) => (await deliver(how)).map(({ json }) => json);
const onResponse = (use) => (api) => async (request) => {
  const response = await api(request);
  return use(response) ?? response;
};
const onPage = (use) => tap((page: any) => void use(page));

describe("the sink gets the API's own bytes", () => {
  const spaced = BODY.replaceAll(/(?<=[{[:\d}\]],|[{[:])(?=["{[\d])/g, '\r\n\t ');
  const ndjson = { 'content-type': 'application/x-ndjson' };
  const discard = () => new Writable({ write: (_, __, done) => done() });
  test.each([
    ['of nested records', {}],
    ['of an indented body with a BOM', { body: `\ufeff${spaced}\n` }],
    ['of a gzipped body', { body: gzipSync(BODY), headers: { 'content-encoding': 'gzip' } }],
    ['in another charset', { body: Buffer.from(BODY, 'latin1'), options: { charset: 'windows-1252' } }],
    ['of a body that is an array', { body: LIST, options: { records: undefined } }],
    ['of NDJSON', { body: ROWS.join('\r\n\n'), headers: ndjson, options: { records: undefined } }],
    ['of a list inside a list', { body: `{"r":[{"hits":${LIST}}]}`, options: { records: 'r.0.hits' } }],
    ['under a key that is repeated and escaped', { body: `{"rows":[{"id":9}],"r\\u006fws":${LIST}}` }],
    ['under a key with a dot', { body: `{"a":{"b":[]},"a.b":${LIST}}`, options: { records: 'a.b' } }],
    ['under __proto__', { body: `{"__proto__":${LIST}}`, options: { records: '__proto__' } }],
    ['with a records function', { options: { records: (body) => body.rows } }],
    ['with classify', { options: { classify: ({ body }) => (body.rows.length > 0 ? 'ok' : 'end') } }],
    ['through a wrapper', { wrap: (api) => (request) => api({ ...request }) }],
    ['through a wrapper that spreads and counts', { wrap: onResponse((got) => ({ ...got, n: got.records.length })) }],
    ['through operators that spread and count', { after: map((page: any) => ({ ...page, n: page.records.length })) }],
    ['through a statefulOperator', { after: statefulOperator({ name: 'x', start: () => () => {} }) }],
    [
      'through traceTap and verifyTotal',
      { after: pipe(traceTap(discard()), verifyTotal({ id: 'id', total: 'total' })) },
    ],
    ['with no dedupe', { dedupe: identity }],
    ['with versions by content', { dedupe: dedupeByWatermark<any>({ id: 'id', version: 'content', ignore: 'fare' }) }],
    ['of keysetPaginate', { paginate: (api) => keysetPaginate<any>(api, { key: ['at.v', 'id'] }), thenEmpty: true }],
    [
      'of offsetPaginate',
      { paginate: (api) => offsetPaginate<any>(api, { key: 'id', limit: 9, hasMore: () => false }) },
    ],
    ['of customPaginate', { paginate: (api) => customPaginate(api, { name: 'x', step: () => ({ next: null }) }) }],
  ])('%s', async (_, how) => {
    expect(await texts(how)).toEqual(ROWS);
  });

  test('of every record but the one that a next function read', async () => {
    const paginate = (api) => cursorPaginate(api, { next: (body: any) => body.rows.at(-1).cursor });
    expect(await texts({ paginate })).toEqual([ROWS[0], ROWS[1], REWRITTEN[2]]);
  });
});

describe('a change reaches the sink', () => {
  const mark = (record): any => {
    if (record.id === 2) record.items[1].x = 1;
  };
  const marked = expect.stringContaining('{"x":1}');
  test.each([
    ['through response.body', { after: onPage((page) => mark(page.response.body.rows[1])) }],
    ['through response.records', { after: onPage((page) => mark(page.response.records[1])) }],
    ['through an entry whose JSON was read', { after: onPage(({ entries: [, one] }) => one.json && mark(one.record)) }],
    ['in a filter', { after: filterRecords((record) => mark(record) ?? true) }],
    ['in the function of a field', { dedupe: dedupeByWatermark<any>({ id: (record) => mark(record) ?? record.id }) }],
    ['in a sink that wraps it', { inSink: (entries) => entries.forEach(({ record }) => mark(record)) }],
    ['in a frozen array', { wrap: onResponse((got) => Object.freeze(got.records).forEach(mark)) }],
  ])('%s', async (_, how) => {
    expect((await texts(how))[1]).toEqual(marked);
  });

  const other = { id: 7, at: { v: 7 } };
  const edits: [string, (rows: any[]) => unknown][] = [
    ['sort', (rows) => rows.sort((a, b) => b.id - a.id)],
    ['splice', (rows) => rows.splice(1, 1)],
    ['push', (rows) => rows.push(other)],
    ['assignment', (rows) => (rows[0] = other)],
    ['a shorter length', (rows) => (rows.length = 1)],
    ['a refill to the same length', (rows) => ((rows.length = 2), rows.push(other))],
  ];
  test.each(edits)('when made to the array by %s', async (_, edit) => {
    const expected = structuredClone(VALUES);
    edit(expected);
    for (const how of [
      { wrap: onResponse((got) => void edit(got.records)) },
      { wrap: onResponse((got) => void edit(got.body.rows)) },
      { options: { classify: ({ body }) => void edit(body.rows) } },
      { before: onPage((page) => edit(page.records)) },
      { after: onPage((page) => edit(page.records)) },
    ])
      expect((await texts(how)).map((text) => JSON.parse(text))).toEqual(expected);
  });

  test.each([
    ['response.records', { wrap: onResponse((got) => void (got.records = [other])) }],
    ['a field of the body', { options: { classify: ({ body }) => void (body.rows = [other]) } }],
    ['page.records', { before: onPage((page) => (page.records = [other])) }],
  ])('when %s is assigned', async (_, how) => {
    expect(await texts(how)).toEqual([JSON.stringify(other)]);
  });
});

test.each([
  ['toStrictEqual', (value, expected) => expect(value).toStrictEqual(expected)],
  ['deepStrictEqual', deepStrictEqual],
  ['structuredClone', (value, expected) => expect(structuredClone(value)).toEqual(expected)],
  ['JSON.stringify', (value, expected) => expect(JSON.stringify(value)).toBe(JSON.stringify(expected))],
  ['console.log', (value, expected) => expect(inspect(value, { depth: 9 })).toBe(inspect(expected, { depth: 9 }))],
  ['a spread', (value, expected) => expect({ ...value }).toStrictEqual({ ...expected })],
])('records, bodies and entries are ordinary values to %s', async (_, compare: any) => {
  const { url } = await serve(() => ({ body: BODY }));
  const read = () => firstValueFrom(readPages(onePage(httpSource({ url, records: 'rows' }))));
  compare((await read()).records, VALUES);
  compare((await read()).response.records, VALUES);
  compare((await read()).response.body, JSON.parse(BODY));
  const page = await read();
  compare(page.entries[0], new RecordEntry(VALUES[0]));
  expect(page.response.body.rows).toBe(page.response.records);
  expect(page.records[0]).toBe(page.response.records[0]);
  expect(page.records[0]).toBe(page.entries[0]!.record);
});

test('records can be frozen deeply, and a frozen array refuses a change', async () => {
  const freeze = (value) => {
    for (const key of Reflect.ownKeys(value)) if (value[key] instanceof Object) freeze(value[key]);
    return Object.freeze(value);
  };
  const check = ({ records }) => expect(() => freeze(records).reverse()).toThrow(TypeError);
  const wrap = onResponse((got) => void freeze(got.body));
  for (const how of [{ wrap }, { after: onPage((page) => freeze(page.records)) }, { before: onPage(check) }])
    expect(await texts(how)).toEqual(REWRITTEN);
});

test('entries that an operator has frozen still get their ids and keys', async () => {
  const before = tap((page: any) => page.entries.forEach(Object.freeze));
  const [frozen, plain] = [await deliver({ before }), await deliver()];
  expect(frozen).toHaveLength(3);
  expect([...frozen]).toEqual([...plain]);
});

test('a record that was enlarged in place is measured as it is', () => {
  const entry = new RecordEntry<any>(peekItems(parseLazily(Buffer.from(LIST)) as unknown[])[0]);
  entry.record.text = 'x'.repeat(10_000);
  expect(entry.size).toBeGreaterThan(10_000);
});

test.each([
  ['none', identity],
  ['an id', dedupeByWatermark<any>({ id: 'id' })],
  ['a time', dedupeByWatermark<any>({ id: ['id', 'big'], time: 'at.v' })],
  ['fields', dedupeByWatermark<any>({ id: 'big', version: ['at', 'items.0.n', 'fine', 'absent'] })],
  ['content', dedupeByWatermark<any>({ id: 'id', time: 'id', version: 'content', ignore: 'at.v' })],
])('ids and keys do not depend on whether a record was parsed, with %s as its version', async (_, dedupe) => {
  const body = BODY.replaceAll(/"id":(\d)/g, '"id":0,"big":123456789012345678$1,"fine":0.1000000000000000$1, "id":$1');
  const lazy = await deliver({ body, dedupe });
  const eager = await deliver({ body, dedupe, options: { parse: parseJson } });
  const meaning = ({ json, ...rest }) => ({ ...rest, record: parseJson(json) });
  expect(lazy.map(meaning)).toEqual(eager.map(meaning));
  expect(lazy.map(({ json }) => json.includes('2.50'))).toEqual([true, true, true]);
});

test.each(['"x"', '"1234567890123456789"', '"1E345\u00a0"'])(
  'a key with 1e22 is that of a whole parse, beside the id %s',
  async (id) => {
    const body = `{"rows":[{"id":1,"n":1e22,"m":[1.5E+20]},{"id":${id}}]}`;
    const dedupe = dedupeByWatermark<any>({ id: 'id', version: 'content' });
    const keys = async (options) => (await deliver({ body, dedupe, options })).map(({ key }) => key);
    expect(await keys({})).toEqual(await keys({ parse: parseJson }));
  },
);

test('a dead letter does not depend on the spelling, and holds a record that nests too deep', async () => {
  const body = `{"rows":[{"fare":2.50},{"id":1,"at":{"v":1},"a":${'['.repeat(1000)}${']'.repeat(1000)}},${ROWS[1]}]}`;
  const letters = async (how) => {
    const { sink, length } = await deliver({ body, sync: { deadLetters: true }, ...how });
    expect(length).toBe(1);
    return (await listDeadLetters(sink)).map(({ id, cause }) => ({ id, cause }));
  };
  const lazy = await letters({});
  expect(lazy).toEqual(await letters({ before: mapRecords(identity) }));
  expect(lazy.map(({ cause }) => cause)).toEqual([
    expect.stringMatching(/its id/),
    expect.stringMatching(/nests more/),
  ]);
});

test('joinJson gives the JSON of any choice of entries, read or not, from any responses', () => {
  const choices = fc.array(fc.record({ at: fc.nat(6), isRead: fc.boolean(), isPlain: fc.integer({ min: 0, max: 5 }) }));
  const check = (picks) => {
    const records = [
      ...peekItems(parseLazily(Buffer.from(LIST)) as unknown[]),
      ...peekItems(parseLazily(Buffer.from(`${ROWS.join('\n')}\n1`), { lines: true }) as unknown[]),
    ];
    const entries = picks.map(({ at, isRead, isPlain }) => {
      const entry = new RecordEntry(records[at]);
      if (isRead && at % 3 === 0) expect(entry.record).toBeDefined();
      return isPlain === 0 ? { json: '"€"' } : entry;
    });
    expect(joinJson(entries, '\n').toString()).toBe(entries.map(({ json }) => `${json}\n`).join(''));
  };
  fc.assert(fc.property(choices, check), { seed: 1, numRuns: 500 });
});

describe('a trace', () => {
  async function traceOf(body, how = {}) {
    let text = '';
    const stream = new Writable({
      write(chunk, _, done) {
        text += chunk;
        done();
      },
    });
    await deliver({ body, after: traceTap(stream), ...how });
    return text.split('\n')[0];
  }
  const row = (note) => `{"id":1,"at":{"v":1},"fare":2.50,"note":"${note}"}`;

  test("holds the API's own text of records that nobody has read", async () => {
    const body = `{"next":null,"rows":[${row('$& é')}]}`;
    const line = await traceOf(body);
    expect(line).toContain(`"body":${body}`);
    expect(JSON.parse(line).pagesync.items).toEqual(['rows']);
  });

  test.each(['hunter2/key', 'hunter2\\/key', '\\u0068unter2/key'])('hides a secret spelled %s', async (spelling) => {
    const line = await traceOf(`{"next":null,"rows":[${row(spelling)}]}`, { options: { secrets: ['hunter2/key'] } });
    expect(JSON.parse(line).response.body.rows[0].note).toMatch(/^__redacted/);
  });
});

describe('pages after one that mapRecords has read', () => {
  const bodies = [1, 2, 3].map(
    (id) => `{"rows":[{"id":${id},"fare":2.50,"big":12345678901234567890}],"next":${id < 3 ? id : null}}`,
  );
  async function read(before) {
    let requests = 0;
    const { url } = await serve(() => ({ body: bodies[requests++] }));
    const sink = memorySink();
    const pipeline = pipe(
      onePage(httpSource({ url, records: 'rows' })),
      before,
      mapRecords((record: any) => ({ ...record, seen: true })),
    );
    await lastValueFrom(sync(pipeline as any, sink));
    return sink.records;
  }

  test('keep their numbers exact', async () => {
    expect(await read(identity)).toEqual(
      [1, 2, 3].map((id) => ({ id, fare: 2.5, big: 12345678901234567890n, seen: true })),
    );
  });

  test('are quoted alike in an error, whether their NDJSON came first or later', async () => {
    const headers = { 'content-type': 'application/x-ndjson' };
    const messageAt = async (failing) => {
      const { url, requests } = await serve(() => ({ headers, body: '{"id": 1}\r\n{"id": 2}' }));
      const api = httpSource({ url, classify: () => (requests.length === failing ? 'fail' : undefined) });
      const pipeline = pipe(cursorPaginate(api, { next: () => 'more' }), mapRecords(identity));
      return lastValueFrom(sync(pipeline, memorySink())).catch(({ message }) => message.replace(url, ''));
    };
    expect(await messageAt(2)).toBe(await messageAt(1));
  });

  test("still show the API's JSON to an earlier statefulOperator", async () => {
    const seen: string[] = [];
    await read(statefulOperator({ name: 'look', start: () => (page) => void seen.push(page.entries[0].json) }));
    expect(seen.map((json) => json.includes('2.50'))).toEqual([true, true, true]);
  });
});
