import { memorySink, resetState } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { T, row } from '../support/lists.js';
import { from, itemsApi, walk } from './support.js';

describe('an access token that expires after the first page', () => {
  async function expiring() {
    const issued = { token: 't1', renewed: 't2' };
    const api = await itemsApi(({ query: { cursor }, headers }) => {
      if (!cursor) return { body: { data: [row('a', 1)], next: 'p2' } };
      return headers.authorization === 'Bearer t2' ? { body: { data: [row('b', 2)], next: null } } : { status: 401 };
    });
    const auth = ({ rejected }) => (rejected ? (issued.token = issued.renewed) : issued.token);
    const sent = () => api.requests.map(({ query, headers }) => `${query.cursor ?? 'p1'} ${headers.authorization}`);
    return { issued, sent, pipeline: api.pipeline({}, { auth }) };
  }

  test('is renewed once, and the same page is asked for again', async () => {
    const { pipeline, sent } = await expiring();
    expect((await walk(pipeline)).got).toEqual(['a', 'b']);
    expect(sent()).toEqual(['p1 Bearer t1', 'p2 Bearer t1', 'p2 Bearer t2']);
  });

  test('fails on a second 401, with the position intact', async () => {
    const { pipeline, sent, issued } = await expiring();
    const sink = memorySink();
    issued.renewed = 'revoked';
    expect(await walk(pipeline, sink)).toMatchObject({ got: ['a'], error: { status: 401 } });
    issued.token = 't2';
    expect((await walk(pipeline, sink)).got).toEqual(['a', 'b']);
    expect(sent()).toEqual(['p1 Bearer t1', 'p2 Bearer t1', 'p2 Bearer revoked', 'p2 Bearer t2']);
  });
});

describe('state that was written under another query', () => {
  async function synced() {
    const rows = [row('a', 2, { status: 'closed' }), row('b', 9, { status: 'open' })];
    const api = await itemsApi(({ query: { since, status } }) => ({
      body: { data: from(rows, since).filter((found) => status === 'all' || found.status === status) },
    }));
    const sink = memorySink();
    const run = (status: string, key = 'first-key') => {
      const source = { query: ({ since }) => ({ status, since, api_key: key }), headers: { 'x-token': key } };
      return walk(api.pipeline({ lookback: 0 }, source), sink.fork(), { since: T(0) });
    };
    expect((await run('open')).got).toEqual(['b']);
    return { api, sink, run };
  }

  test('stops the run before any request', async () => {
    const { api, run } = await synced();
    expect([(await run('all')).error.code, api.requests.length]).toEqual(['STATE_MISMATCH', 1]);
  });

  test.each([
    ['reset, which reads everything again', {}, ['b', 'a', 'b']],
    ['accepted, which keeps the floor', { accept: true }, ['b']],
  ])('can be %s', async (_how, options, got) => {
    const { sink, run } = await synced();
    await resetState(sink.fork(), options);
    expect(await run('all')).toMatchObject({ got, error: undefined });
  });

  test('is still good when only a secret has changed', async () => {
    expect(await (await synced()).run('open', 'second-key')).toMatchObject({ got: ['b'], error: undefined });
  });
});
