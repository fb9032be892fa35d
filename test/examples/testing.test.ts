import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { httpSource, memorySink } from 'rx-pagesync';
import { checkHistory, exactlyOnce, simulatedApi, sinkConformance } from 'rx-pagesync/testing';
import { expect, test } from 'vitest';
import { type Tap, taps } from '../../examples/testing/taps.js';
import { ROOT } from '../support/process.js';

// The doc shows these tests with no seed, as users write them.
fc.configureGlobal({ seed: 1 });

const api = { style: 'keyset', lateness: '5m', fields: { id: 'transaction_id', time: 'tap_timestamp' } } as const;

test('taps arrive exactly once', async () => {
  await fc.assert(exactlyOnce({ api, pipeline: taps }), { numRuns: 500 });
});

test('the failure in the doc is the real one', async () => {
  const property = exactlyOnce({ api: { ...api, lateness: '10m' }, pipeline: taps });
  const { message, cause } = await fc.assert(property, { numRuns: 500 }).catch((error) => error);
  const doc = readFileSync(join(ROOT, 'docs/testing.md'), 'utf8');
  expect(doc).toContain(message.split('\n\nHint')[0]);
  expect(doc).toContain(cause.message);
});

test('a tap that is five minutes late arrives', async () => {
  await checkHistory(
    { api, pipeline: taps },
    {
      rows: [0],
      events: [
        { type: 'proceed', steps: 3 },
        { type: 'insert', late: 300_000 },
      ],
    },
  );
});

test('over HTTP', async () => {
  const property = exactlyOnce<Tap>({
    api,
    http: { records: 'transactions', parameters: { since: 'from_ts', afterTime: 'after_ts' } },
    pipeline: (_, { url }) =>
      taps(
        httpSource({
          url,
          query: ({ after, since }) => ({ limit: 500, from_ts: since, after_ts: after?.[0], after_id: after?.[1] }),
          records: 'transactions',
          backoff: 0,
        }),
      ),
  });
  await fc.assert(property, { numRuns: 40 });
});

const sink = () => {
  const store = memorySink();
  return { create: (name: string) => store.fork(name), records: () => store.records };
};

for (const { name, run } of sinkConformance(sink)) test(name, run);

test('my sink under crashes and rivals', () => fc.assert(exactlyOnce({ api, pipeline: taps, sink })));

test('the simulated API by itself', async () => {
  const simulated = simulatedApi({ style: 'link', pageSize: 2 });
  simulated.apply({ type: 'insert', count: 3 });
  const server = await simulated.listen();
  const response = await fetch(server.url);
  await server.close();
  expect(response.headers.get('link')).toMatch(/^<http:\/\/127\.0\.0\.1:.*>; rel="next"$/);
});
