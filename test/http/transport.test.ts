import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { cursorPaginate, httpSource, readPages } from 'rx-pagesync';
import { Agent, ProxyAgent, MockAgent, getGlobalDispatcher, setGlobalDispatcher } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../support/http.js';
import { PAGE, failure, fetchPage, replies } from './support.js';

const ROWS = [{ id: 1, name: 'Zoë 😀' }];
const JSON_TEXT = JSON.stringify(ROWS);
const encoded = (coding, body) => ({ headers: { 'content-encoding': coding }, body });

test('keeps its connections alive', async () => {
  const sockets = new Set();
  const { url } = await serve((_, response) => (sockets.add(response.socket), PAGE));
  for (let n = 0; n < 20; n++) await fetchPage({ url });
  expect(sockets.size).toBeLessThanOrEqual(2);
});

test.each([
  ['gzip', encoded('gzip', gzipSync(JSON_TEXT))],
  ['GZIP', encoded('GZIP', gzipSync(JSON_TEXT))],
  ['deflate', encoded('deflate', deflateSync(JSON_TEXT))],
  ['br', encoded('br', brotliCompressSync(JSON_TEXT))],
  ['identity', encoded('identity', JSON_TEXT)],
  ['a BOM', { body: `\uFEFF${JSON_TEXT}` }],
  ['a BOM inside gzip', encoded('gzip', gzipSync(`\uFEFF${JSON_TEXT}`))],
  ['blank lines and CRLF', { body: `\r\n\r\n${JSON_TEXT}\r\n` }],
  ['a wrong content-type', { headers: { 'content-type': 'text/html' }, body: JSON_TEXT }],
])('reads a body with %s', async (_, reply) => {
  const { url, requests } = await replies(reply);
  expect((await fetchPage({ url })).records).toEqual(ROWS);
  expect(requests).toMatchObject([{ headers: { 'accept-encoding': 'gzip, deflate, br' } }]);
});

test('takes no early hints for the response', async () => {
  const { url } = await serve((_, response) => {
    response.writeEarlyHints({ link: '</other>; rel=preload' });
    return { body: [{ id: 1 }] };
  });
  const { records, headers } = await httpSource({ url })({ signal: new AbortController().signal });
  expect([records, headers]).toEqual([[{ id: 1 }], expect.not.objectContaining({ link: expect.anything() })]);
});

test("goes through undici's global dispatcher, also one that mocks", async () => {
  const { url, requests } = await serve(() => ({ body: [] }));
  const [before, mock] = [getGlobalDispatcher(), new MockAgent()];
  mock
    .get(url)
    .intercept({ path: '/' })
    .reply(200, [{ id: 1 }]);
  setGlobalDispatcher(mock);
  try {
    const { records } = await httpSource({ url })({ signal: new AbortController().signal });
    expect([records, requests]).toEqual([[{ id: 1 }], []]);
  } finally {
    setGlobalDispatcher(before);
  }
});

test('reads a character that is split between two chunks', async () => {
  const bytes = Buffer.from(JSON_TEXT);
  const { url } = await serve((_, response) => {
    response.write(bytes.subarray(0, -5), () => response.end(bytes.subarray(-5)));
  });
  expect((await fetchPage({ url })).records).toEqual(ROWS);
});

test.each([
  [/not valid gzip/, encoded('gzip', gzipSync(JSON_TEXT).subarray(0, -6))],
  [/content-encoding 'compress'/, encoded('compress', JSON_TEXT)],
  [/not valid UTF-8/, { body: Buffer.from('["Zoë"]', 'latin1') }],
])('names a body that it cannot read: %s', async (message, reply) => {
  const { url } = await replies(reply);
  expect(await failure(fetchPage({ url }))).toMatchObject({
    code: 'BAD_RESPONSE',
    message: expect.stringMatching(message),
  });
});

describe('the cap on a body', () => {
  test('lets a body of exactly that size through', async () => {
    const { url } = await replies({ body: '[12]' });
    expect((await fetchPage({ url, maxBodyBytes: 4 })).records).toEqual([12]);
    expect((await failure(fetchPage({ url, maxBodyBytes: 3 }))).message).toMatch(/more than 3 bytes.*maxBodyBytes/);
  });

  test('hangs up on an endless body, and does not ask again', async () => {
    let closed: Promise<unknown> | undefined;
    const { url, requests } = await serve((_, response) => {
      closed = once(response, 'close');
      const pour = () => response.write(' '.repeat(65_536), (error) => error || setImmediate(pour));
      pour();
    });
    expect(await failure(fetchPage({ url, maxBodyBytes: 1e6 }))).toMatchObject({
      code: 'BAD_RESPONSE',
      retryable: false,
    });
    await closed;
    expect(requests).toHaveLength(1);
  });

  test.each([
    ['gzip', gzipSync],
    ['deflate', deflateSync],
    ['br', brotliCompressSync],
  ])('counts a %s body after inflation', async (coding, compress) => {
    const body = compress(`[${' '.repeat(2e6)}]`);
    expect(body.length).toBeLessThan(1e4);
    const { url } = await replies(encoded(coding, body));
    expect((await failure(fetchPage({ url, maxBodyBytes: 1e4 }))).message).toContain('more than 10000 bytes');
  });

  test('is 64 MiB by default, which stops a gigabyte in a megabyte of gzip', async () => {
    const member = gzipSync(Buffer.alloc(2 ** 22, ' '));
    const { url } = await replies(encoded('gzip', Buffer.concat(Array(256).fill(member))));
    expect((await failure(fetchPage({ url }))).message).toContain(`more than ${2 ** 26} bytes`);
  });
});

describe('the deadline', () => {
  test.each([
    ['headers that never come', () => {}],
    ['a body that stops', (response) => void response.write('[')],
    [
      'a body that drips',
      (response) => {
        const timer = setInterval(() => response.write(' '), 5);
        response.on('close', () => clearInterval(timer));
      },
    ],
  ])('covers %s', async (_, answer) => {
    const { url } = await serve((_, response) => answer(response));
    expect(await failure(fetchPage({ url, timeout: 150, retries: 1 }))).toMatchObject({
      code: 'REQUEST_FAILED',
      retryable: true,
      message: expect.stringMatching(/timeout of 150 ms.*tried 2 times/),
    });
  });
});

test.each([
  ['before the headers', (response) => response.destroy()],
  [
    'in a body that is valid JSON so far',
    (response) => response.writeHead(200, { 'content-length': 99 }).write('[]', () => response.destroy()),
  ],
])('tries again when the connection breaks %s', async (_, drop) => {
  const { url, requests } = await serve((_, response) => (requests.length === 1 ? void drop(response) : PAGE));
  expect((await fetchPage({ url })).records).toEqual(PAGE.body);
});

test('does not try again when TLS does not fit', async () => {
  const { url } = await replies(PAGE);
  const error = await failure(fetchPage({ url: url.replace('http:', 'https:') }));
  expect(error).toMatchObject({ code: 'REQUEST_FAILED', retryable: false, status: undefined });
});

describe('aborting', () => {
  test.each([
    ['the headers', () => {}],
    ['the body', (response) => void response.write('[')],
  ])('unsubscribing hangs up while it waits for %s', async (_, answer) => {
    let closed: Promise<unknown> | undefined;
    const { url, requests } = await serve((_, response) => {
      closed = once(response, 'close');
      answer(response);
    });
    const subscription = readPages(cursorPaginate(httpSource({ url, timeout: '1h' }), { next: 'next' })).subscribe();
    await vi.waitFor(() => expect(closed).toBeDefined(), 60_000);
    subscription.unsubscribe();
    await closed;
    expect(requests).toHaveLength(1);
  });

  test('ends a wait between attempts', async () => {
    const { url, requests } = await replies({ status: 503 });
    const controller = new AbortController();
    const classify = () => void setImmediate(() => controller.abort());
    const error = await failure(fetchPage({ url, backoff: '1h', classify }, { signal: controller.signal }));
    expect([error.code, requests.length]).toEqual(['ABORTED', 1]);
  });

  test.each(['headers', 'auth'])('ends a wait for %s', async (option) => {
    const { url } = await replies(PAGE);
    const controller = new AbortController();
    const never = () => new Promise(() => controller.abort());
    expect((await failure(fetchPage({ url, [option]: never }, { signal: controller.signal }))).code).toBe('ABORTED');
  });

  test('sends nothing once aborted', async () => {
    const { url, requests } = await replies(PAGE);
    expect((await failure(fetchPage({ url }, { signal: AbortSignal.abort() }))).code).toBe('ABORTED');
    expect(requests).toEqual([]);
  });
});

describe('a dispatcher', () => {
  test('takes the request through a proxy', async () => {
    const { url } = await replies(PAGE);
    const { host, port } = new URL(url);
    const tunnels: unknown[] = [];
    const proxy = createServer().on('connect', (request, client) => {
      tunnels.push(request.url);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      const upstream = connect(Number(port), '127.0.0.1').on('error', () => client.destroy());
      client.on('error', () => upstream.destroy());
      client.pipe(upstream).pipe(client);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const dispatcher = new ProxyAgent(`http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
    onTestFinished(() => dispatcher.destroy().finally(() => proxy.close()));
    expect((await fetchPage({ url, dispatcher })).records).toEqual(PAGE.body);
    expect(tunnels).toEqual([host]);
  });

  test('can trust a private CA, which is refused without it', async ({ skip }) => {
    const command =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    const { stdout: pem, error } = spawnSync('openssl', command.split(' '));
    skip(error !== undefined, 'It takes openssl on PATH.');
    const server = createTlsServer({ key: pem, cert: pem }, (_, response) => response.end('[1]'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const dispatcher = new Agent({ connect: { ca: pem } });
    onTestFinished(() => dispatcher.destroy().finally(() => server.close()));
    expect(await failure(fetchPage({ url }))).toMatchObject({
      retryable: false,
      message: expect.stringContaining('private CA'),
    });
    expect((await fetchPage({ url, dispatcher })).records).toEqual([1]);
  });

  test('that is closed fails for good', async () => {
    const { url } = await replies(PAGE);
    const dispatcher = new Agent();
    await dispatcher.close();
    expect(await failure(fetchPage({ url, dispatcher }))).toMatchObject({ code: 'REQUEST_FAILED', retryable: false });
  });
});
