import { once } from 'node:events';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export interface Seen {
  method: string;
  url: URL;
  query: Record<string, string>;
  headers: IncomingMessage['headers'];
  text: string;
}

export interface Reply {
  status?: number;
  headers?: Record<string, string>;
  /** Sent as JSON, unless it is a string or bytes. */
  body?: unknown;
}

/** A loopback API for the current test. A handler that returns nothing answers through `response` itself. */
export async function serve(handle: (request: Seen, response: ServerResponse) => Reply | void | Promise<Reply | void>) {
  const requests: Seen[] = [];
  const answer = async (request: IncomingMessage, response: ServerResponse) => {
    const url = new URL(request.url!, origin);
    const seen = {
      method: request.method!,
      url,
      query: Object.fromEntries(url.searchParams),
      headers: request.headers,
      text: await text(request),
    };
    requests.push(seen);
    const reply = await handle(seen, response);
    if (!reply) return;
    const { status = 200, headers, body = '' } = reply;
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' || body instanceof Uint8Array ? body : JSON.stringify(body));
  };
  const server = createServer((request, response) => void answer(request, response)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const origin = `http://127.0.0.1:${(server.address() as { port: number }).port}`;
  onTestFinished(() => server.close().closeAllConnections());
  return { url: origin, requests };
}
