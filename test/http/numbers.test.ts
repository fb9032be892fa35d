import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipe } from 'rxjs';
import { cursorPaginate, fileSink, httpSource, keysetPaginate, memorySink, pageBudget } from 'rx-pagesync';
import { expect, onTestFinished, test } from 'vitest';
import { run } from '../support/lists.js';
import { fetchPage, replies } from './support.js';

test.each(['9007199254740993', '-18446744073709551617', '12345678.123456789012', '1.00000000000000001e+30'])(
  '%s reaches the sink, the checkpoint and the next request digit for digit',
  async (number) => {
    const folder = await mkdtemp(join(tmpdir(), 'pagesync-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const path = join(folder, 'out.jsonl');
    const { url, requests } = await replies({ body: `[{"id":${number}}]` }, { body: [] });
    const position = ({ after }: any) => ({ after: after?.[0] });
    const api = httpSource({ url, query: position, body: position, headers: position });
    const pipeline = pipe(keysetPaginate(api, { key: 'id' }), pageBudget(1));

    expect((await run(pipeline, fileSink(path))).error.code).toBe('BUDGET_EXCEEDED');
    expect((await run(pipeline, fileSink(path))).report.done).toBe(true);
    expect(await readFile(path, 'utf8')).toBe(`{"id":${number}}\n`);
    expect(requests[1]).toMatchObject({
      query: { after: number },
      headers: { after: number },
      text: `{"after":${number}}`,
    });
  },
);

test('a cursor that is a large number survives a restart', async () => {
  const { url, requests } = await replies({ body: '{"ids":[1],"next":1374004777531007833}' }, { body: { ids: [] } });
  const api = httpSource({ url, records: 'ids', query: ({ cursor }) => ({ cursor }) });
  const [pipeline, sink] = [pipe(cursorPaginate(api, { next: 'next' }), pageBudget(1)), memorySink()];
  await run(pipeline, sink);
  await run(pipeline, sink.fork());
  expect(requests[1].query).toEqual({ cursor: '1374004777531007833' });
});

test('the other values beside a large number are read as JSON.parse reads them', async () => {
  const rest = '{"n":1.5,"text":"9007199254740993","__proto__":{"admin":true}}';
  const { url } = await replies({ body: `[9007199254740993,${rest}]` });
  const { records } = await fetchPage({ url });
  expect([records[0], JSON.stringify(records[1]), records[1].admin]).toEqual([9007199254740993n, rest, undefined]);
});
