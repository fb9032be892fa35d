import { setTimeout as sleep } from 'node:timers/promises';
import { lastValueFrom, pipe, take, toArray } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, iteratePages, readPages, rewindOnExpire } from 'rx-pagesync';
import { expect, test } from 'vitest';
import { failOn, ids, pagesApi, row } from '../support/lists.js';

const three = () => pagesApi([[row('a', 1)], [row('b', 2)], [row('c', 3)]]);
const pipeline = (api) =>
  pipe(
    cursorPaginate<any>(api.source, { next: 'next' }),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'ts', id: 'id' }),
  );
const read = async (pages) => (await lastValueFrom<any[]>(pages.pipe(toArray()))).flatMap((page) => ids(page.records));

test.each([1, 2])('readPages requests nothing before subscribe, and take(%i) costs as many requests', async (count) => {
  const api = three();
  const pages = readPages(pipeline(api)).pipe(take(count));
  await sleep(1);
  expect(api.requests).toHaveLength(0);
  await read(pages);
  await sleep(1);
  expect(api.requests).toHaveLength(count);
});

test('each subscription to readPages is a walk of its own, rewinds included', async () => {
  const api = three();
  api.before = failOn([3]);
  const pages = readPages(pipeline(api));
  expect([await read(pages), await read(pages)]).toEqual([[...'abc'], [...'abc']]);
});

test('readPages fails on a bad record rather than leave it out', async () => {
  await expect(read(readPages(pipeline(pagesApi([[{ id: 'a' }]]))))).rejects.toMatchObject({ code: 'BAD_RECORD' });
});

test('iteratePages requests a page only when the loop asks for it', async () => {
  const api = three();
  const requested = [];
  for await (const _page of iteratePages(pipeline(api))) requested.push(await sleep(2).then(() => api.requests.length));
  expect(requested).toEqual([1, 2, 3]);
});

test('break ends the walk', async () => {
  const api = three();
  for await (const _page of iteratePages(pipeline(api))) break;
  await sleep(1);
  expect(api.requests).toHaveLength(1);
});

test('iteratePages throws after the pages that came before the error', async () => {
  const [api, got] = [three(), [] as unknown[]];
  api.before = failOn([3], () => new Error('down'));
  const loop = async () => {
    for await (const { records } of iteratePages(pipeline(api), { prefetch: 3 }))
      got.push(...ids(await sleep(2, records)));
  };
  await expect(loop()).rejects.toThrow('down');
  expect(got).toEqual(['a', 'b']);
});
