import { pipe } from 'rxjs';
import { httpSource, linkPaginate, memorySink, pageBudget } from 'rx-pagesync';
import { describe, expect, test } from 'vitest';
import { serve } from '../support/http.js';
import { run } from '../support/lists.js';
import { PAGE, failure, fetchPage, replies } from './support.js';

const headers = { authorization: 'Bearer hunter22' };
const walk = (options) => linkPaginate(httpSource({ headers, ...options }));
const byLink = (to) => ({ body: [{ id: 0 }], headers: { link: `<${to}>; rel="next"` } });
const byRedirect = (location, status = 302) => ({ status, headers: { location } });

describe.each([
  ['a link', byLink],
  ['a redirect', byRedirect],
])('%s to another origin', (_, pointTo) => {
  test.each([
    ['absolute', (other) => other.href],
    ['with no scheme', (other) => `//${other.host}/`],
    ['with backslashes', (other) => `/\\${other.host}/`],
    ['with our host as its user', (other, home) => `http://${home.host}@${other.host}/`],
    ['under another scheme', (_, home) => `https://${home.host}/`],
    ['that is not HTTP', (_, home) => `blob:${home.origin}/x`],
  ])('is not followed: %s', async (_, spell) => {
    const other = await replies(PAGE);
    const home = await serve(({ url }) => pointTo(spell(new URL(other.url), url)));
    const { error } = await run(walk({ url: home.url }), memorySink());
    expect(error).toMatchObject({ code: 'FOREIGN_ORIGIN', message: expect.stringContaining('allowOrigins') });
    expect([home.requests.length, other.requests.length]).toEqual([1, 0]);
  });

  test('gets the credentials once it is allowed', async () => {
    const other = await replies(PAGE);
    const { url } = await replies(pointTo(other.url));
    expect((await run(walk({ url, allowOrigins: [other.url] }), memorySink())).report.done).toBe(true);
    expect(other.requests).toMatchObject([{ headers }]);
  });

  test('can be rewritten to our own', async () => {
    const other = await replies(PAGE);
    const { url, requests } = await replies(pointTo(`${other.url}/two?a=1`), PAGE);
    const rewriteUrl = (link) => void (link.host = new URL(url).host);
    expect((await run(walk({ url, rewriteUrl }), memorySink())).report.done).toBe(true);
    expect([requests[1].url.href, other.requests]).toEqual([`${url}/two?a=1`, []]);
  });
});

test('a stored link is checked again by the process that resumes from it', async () => {
  const other = await replies(PAGE);
  const [{ url }, sink] = [await replies(byLink(other.url)), memorySink()];
  await run(pipe(walk({ url, allowOrigins: [other.url] }), pageBudget(1)), sink);
  expect((await run(walk({ url }), sink.fork())).error.code).toBe('FOREIGN_ORIGIN');
  expect(other.requests).toEqual([]);
});

test('a url function that hands the link back does not make it trusted', async () => {
  const other = await replies(PAGE);
  const home = await replies(byLink(other.url));
  expect((await run(walk({ url: ({ url }) => url ?? home.url }), memorySink())).error.code).toBe('FOREIGN_ORIGIN');
});

test.each([
  [301, 'POST'],
  [302, 'POST'],
  [303, 'GET'],
  [307, 'POST'],
  [308, 'POST'],
])('a POST follows a %i within the origin as a %s', async (status, method) => {
  const { url, requests } = await replies(byRedirect('/moved', status), PAGE);
  await fetchPage({ url, headers, body: { cursor: 'c' } });
  expect(requests[1]).toMatchObject({ method, headers, text: method === 'GET' ? '' : '{"cursor":"c"}' });
});

test('endless redirects fail after five', async () => {
  const { url, requests } = await replies(byRedirect('/again'));
  expect((await failure(fetchPage({ url }))).message).toContain('redirected more than 5 times');
  expect(requests).toHaveLength(6);
});
