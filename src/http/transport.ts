import { Dispatcher, getGlobalDispatcher } from 'undici';
import { messageOf } from '../core/values/errors.js';
import type { Untyped } from '../core/values/field.js';
import { abortedError } from './abort.js';
import { type BodyFormat, type ParsedBody, parseBody } from './body.js';
import { decompress } from './compression.js';
import type { HttpDispatcher, ResponseHead } from './options.js';
import { type Received, ResponseCollector } from './response-collector.js';

export interface Outgoing {
  readonly method: string;
  readonly url: URL;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | undefined;
}

export interface TransportOptions extends BodyFormat {
  /** Milliseconds. */
  readonly timeout: number;
  readonly maxBodyBytes: number;
  /** From `adaptDispatcher`. Default: undici's global one. */
  readonly dispatcher: Dispatcher | undefined;
}

export interface Incoming extends ResponseHead, ParsedBody {
  readonly tooLarge?: boolean;
  /** The body's length once decompressed. Absent if it could not be read. */
  readonly bodyBytes?: number;
}

/** A request that got no complete response. `reason` may hold secrets. */
export interface NetworkFailure {
  readonly reason: string;
  readonly code: string | undefined;
  readonly transient: boolean;
}

/** Failures that a retry cannot fix: a request that undici refuses, and TLS that does not fit. */
const PERMANENT = /^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|CLOSED|DESTROYED)$|CERT|^UNABLE_TO_|WRONG_VERSION_NUMBER/;

/**
 * Makes a dispatcher of any undici version usable by ours. undici 8 accepts only the newer handler interface and
 * undici 6 only the older; `compose` passes on a handler that has both.
 */
export function adaptDispatcher(dispatcher: HttpDispatcher): Dispatcher {
  return new Dispatcher().compose(() => (options, handler) => dispatcher.dispatch(options, handler));
}

async function parseResponse({ bytes: received, ...head }: Received, options: TransportOptions): Promise<Incoming> {
  const codings = head.headers['content-encoding'];
  const bytes = codings && received?.length ? await decompress(received, codings, options.maxBodyBytes) : received;
  if (!bytes) return { ...head, body: '', tooLarge: true };
  if ('what' in bytes) return { ...head, body: '', problem: bytes };
  return Object.assign(head, await parseBody(bytes, head, options), { bodyBytes: bytes.length });
}

/** One request and its whole response, within the deadline. It rejects only when `signal` aborts. */
export async function exchange(
  { method, url, headers, body }: Outgoing,
  options: TransportOptions,
  signal?: AbortSignal,
): Promise<Incoming | NetworkFailure> {
  if (signal?.aborted) throw abortedError();
  const request = { origin: url.origin, path: url.pathname + url.search, method, headers, body };
  const collector = new ResponseCollector(options.maxBodyBytes);
  const dispatcher = options.dispatcher ?? getGlobalDispatcher();
  let fail: (error: unknown) => void;
  let isStopped = false;
  const stop = (): void => {
    isStopped = true;
    fail(abortedError());
    collector.cancel();
  };
  const deadline = setTimeout(stop, options.timeout);
  signal?.addEventListener('abort', stop);
  try {
    return await new Promise<Incoming>((resolve, reject) => {
      fail = reject;
      collector.response.then((response) => parseResponse(response, options)).then(resolve, reject);
      dispatcher.dispatch({ headersTimeout: 0, bodyTimeout: 0, ...request }, collector);
    });
  } catch (error: Untyped) {
    if (signal?.aborted) throw abortedError();
    if (isStopped) {
      return {
        reason: `no whole response within the timeout of ${options.timeout} ms`,
        code: 'ETIMEDOUT',
        transient: true,
      };
    }
    const code = typeof error?.code === 'string' ? (error.code as string) : undefined;
    const text = messageOf(error).trim();
    const reason = code === undefined || text.includes(code) ? text : `${text} (${code})`;
    return { reason, code, transient: !PERMANENT.test(code ?? '') };
  } finally {
    clearTimeout(deadline);
    signal?.removeEventListener('abort', stop);
  }
}
