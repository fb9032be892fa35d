import { once } from 'node:events';
import { type IncomingMessage, createServer } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import { PageSyncError, messageOf } from '../../core/values/errors.js';
import { printable } from '../../trace/report/text.js';
import type { StreamMonitor, MonitoredStream } from '../monitor.js';
import type { Address } from './address.js';
import { Metrics } from './metrics.js';
import { PAGE_POLICY } from './page-assets.js';
import { renderPage } from './page.js';

export interface StatusListener {
  readonly url: string;
  close(): Promise<void>;
}

interface HttpReply {
  readonly status?: number;
  readonly type?: string;
  readonly body: string;
}

const HEADERS = {
  allow: 'GET, HEAD',
  'cache-control': 'no-store',
  'content-security-policy': PAGE_POLICY,
  'x-content-type-options': 'nosniff',
};

function readiness(streams: readonly MonitoredStream[]): HttpReply {
  const lines = streams
    .filter(({ ready }) => !ready)
    .map(({ stream, problems }) => `${printable(stream)}: ${problems.join(', and ')}\n`);
  return lines.length === 0 ? { body: 'ready\n' } : { status: 503, body: lines.join('') };
}

function routesFor(monitors: readonly StreamMonitor[]): Map<string, () => HttpReply | Promise<HttpReply>> {
  const metrics = new Metrics(monitors);
  const startedAt = new Date().toJSON();
  const statuses = (): MonitoredStream[] => monitors.map(({ status }) => status);
  const status = (): HttpReply => {
    const streams = statuses();
    return {
      type: 'application/json',
      body: JSON.stringify({ ready: streams.every(({ ready }) => ready), startedAt, streams }),
    };
  };
  return new Map<string, () => HttpReply | Promise<HttpReply>>([
    ['/', () => ({ type: 'text/html; charset=utf-8', body: renderPage(monitors, startedAt) })],
    ['/healthz', () => ({ body: 'ok\n' })],
    ['/readyz', () => readiness(statuses())],
    ['/status', status],
    ['/metrics', async () => ({ type: metrics.contentType, body: await metrics.text() })],
  ]);
}

/**
 * Whether a request names this machine. A web page can point its own domain at 127.0.0.1 (DNS rebinding) and then read
 * a loopback server through a visitor's browser, but its requests still name that domain.
 */
function namesThisMachine({ headers }: IncomingMessage, ownHost: string): boolean {
  // Browsers always send the header, and HTTP/1.0 health checks may not.
  if (headers.host === undefined) return true;
  const host = headers.host
    .toLowerCase()
    .replace(/:\d*$/, '')
    .replace(/^\[(.*)\]$/, '$1');
  return isIP(host) !== 0 || host === ownHost.toLowerCase() || /(^|\.)localhost\.?$/.test(host);
}

/** Starts the read-only HTTP server of a service. */
export async function startListener(
  monitors: readonly StreamMonitor[],
  { host, port }: Address,
): Promise<StatusListener> {
  const routes = routesFor(monitors);
  const server = createServer();
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    const message = `Could not listen on ${host}:${port}: ${messageOf(cause)}. Choose another address. No stream was started.`;
    throw new PageSyncError('BAD_OPTIONS', message, { cause });
  }
  const bound = server.address() as AddressInfo;
  const isLoopback = /^(::1$|(::ffff:)?127\.)/.test(bound.address);

  const answer = async (request: IncomingMessage): Promise<HttpReply> => {
    if (isLoopback && !namesThisMachine(request, host))
      return { status: 403, body: 'This server is on loopback, so ask for it as localhost or by its IP address.\n' };
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return { status: 405, body: 'This server is read-only.\n' };
    const route = routes.get(request.url!.split('?', 1)[0]!);
    return route?.() ?? { status: 404, body: `There is only ${[...routes.keys()].join(', ')}.\n` };
  };
  server.on('request', (request, response) => {
    void answer(request)
      .catch((): HttpReply => ({ status: 500, body: 'The status could not be read.\n' }))
      .then(({ status = 200, type = 'text/plain; charset=utf-8', body }) => {
        response
          .writeHead(status, { ...HEADERS, 'content-type': type, 'content-length': Buffer.byteLength(body) })
          .end(body);
      });
  });
  // A connection that cannot be accepted, as when file descriptors run out, must not stop the streams.
  server.on('error', (error) => process.emitWarning(`The listener failed: ${error.message}`));

  return {
    url: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}/`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
