import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { messageOf } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import { badOption, checkFunction, checkOptions } from '../../core/values/options.js';
import type { Collection } from './collection.js';
import type { ApiSettings } from './options.js';
import type { Query, ErrorReply, SimulatedReply } from './pages.js';
import { PARAMETERS, type ApiParameter, type ApiRequest, toQuery, toResponse } from './wire.js';

/** An HTTP request to the simulated API. */
export interface ServedRequest {
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  /** The JSON body, or `{}` if there is none. */
  readonly body: Untyped;
}

/** How the simulated API is served over HTTP. */
export interface ListenOptions {
  /**
   * Your API's names for the parameters, which are read from the query or from a JSON body. Default: `since`, `until`,
   * `limit`, `after_time`, `after_id`, `cursor`, `sync_token`, `offset` and `page`.
   */
  readonly parameters?: Partial<Record<ApiParameter, string>> | undefined;
  /** Reads parameters that are nested or sent in a header: `({ body }) => ({ cursor: body.variables.after })`. */
  readonly request?: ((request: ServedRequest) => ApiRequest) | undefined;
  /** The key of the default body that holds the records. Default: `'records'`. */
  readonly records?: string | undefined;
  /** Default: a free one. The address is always 127.0.0.1. */
  readonly port?: number | undefined;
}

/** A running HTTP server of the simulated API. */
export interface Listener {
  /** The address of the list. Every other path serves it too. */
  readonly url: string;
  close(): Promise<void>;
}

export function checkListenOptions(owner: string, options: ListenOptions, { body }: ApiSettings): void {
  checkOptions(owner, options, ['parameters', 'request', 'records', 'port']);
  if (options.request !== undefined) checkFunction(owner, 'request', options.request);
  if (body && options.records !== undefined)
    throw badOption(owner, 'records', 'left out, as the API has its own body', options.records);
  checkOptions(`${owner}: parameters`, options.parameters ?? {}, PARAMETERS);
}

/** Serves replies over loopback HTTP. The names of parameters that it does not read are added to `ignored`. */
export async function serve(
  collection: Collection,
  { parameters, request: readOwn, records: recordsKey = 'records', port = 0 }: ListenOptions,
  answer: (query: Query | ErrorReply) => SimulatedReply | Promise<SimulatedReply>,
  ignored?: Set<string>,
): Promise<Listener> {
  const names: Partial<Record<ApiParameter, string>> = {
    afterTime: 'after_time',
    afterId: 'after_id',
    syncToken: 'sync_token',
    ...parameters,
  };
  const known = new Set(PARAMETERS.map((key) => names[key] ?? key));

  const read = async (request: IncomingMessage, url: URL): Promise<Query | ErrorReply> => {
    try {
      const body = JSON.parse((await text(request)) || '{}');
      const given = { ...Object.fromEntries(url.searchParams), ...body };
      if (!readOwn) for (const name of Object.keys(given)) if (!known.has(name)) ignored?.add(name);
      const own = readOwn?.({ url, headers: request.headers, body }) ?? {};
      checkOptions('what request returns', own, PARAMETERS);
      const values = PARAMETERS.map((key) => [key, (key in own ? own[key] : given[names[key] ?? key]) ?? undefined]);
      return toQuery(collection, Object.fromEntries(values));
    } catch (error) {
      return { status: 400, reason: error instanceof SyntaxError ? 'the body is not JSON' : messageOf(error) };
    }
  };

  const handle = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const url = new URL(origin + request.url);
    const reply = await answer(await read(request, url));
    response.setHeader('content-type', 'application/json');
    if ('rows' in reply) {
      const { body, headers } = toResponse(collection, reply, (token) => {
        url.searchParams.set(names.cursor ?? 'cursor', token);
        return url.href;
      });
      const { records, ...rest } = body;
      const sent = collection.settings.body ? body : { [recordsKey]: records, ...rest };
      // Node.js would add the real date to a response that has none.
      response.sendDate = false;
      response.writeHead(200, headers).end(JSON.stringify(sent));
    } else if (reply.status === 'reset') {
      request.socket.resetAndDestroy();
    } else {
      response.writeHead(reply.status, reply.status === 429 ? { 'retry-after': '0' } : {});
      response.end(JSON.stringify({ error: reply.reason }));
    }
  };

  const server = createServer((request, response) => {
    // Only a user's function throws here. A 400 is not retried, and shows the message.
    handle(request, response).catch((error) => response.writeHead(400).end(JSON.stringify({ error: messageOf(error) })));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url: `${origin}/records`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
